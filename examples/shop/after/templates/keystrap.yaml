{{- define "shop.plan" }}
components:
  - name: passwords
    secrets:
      items:
        {{- if not .Values.auth.existingSecret }}
        - secretName: shop
          data:
            password: {random: {}, value: {{ .Values.auth.password | quote }}}
            smtp: {value: {{ .Values.smtp.password | quote }}}
        {{- end }}
      consumers:
        - {object: deployment/shop}
        # It reads the password only to set up an empty volume.
        - {object: statefulset/shop-db, reloads: true}
  {{- with .Values.webhook.host }}
  - name: webhook
    pki:
      authority: {secretName: shop-ca, ifMissing: rotate}
      certificates:
        - {secretName: shop-webhook, profile: peer, commonName: webhook, ipAddresses: [{{ quote . }}]}
      trust:
        - {object: validatingwebhookconfiguration/shop.{{ $.Release.Namespace }}}
  {{- end }}
{{- end }}
{{ include "keystrap.resources" (dict "context" $ "plan" (include "shop.plan" $)) }}
