{{- define "app.plan" }}
{{- $name := include "app.fullname" . }}
components:
  - name: certs
    pki:
      authority: {secretName: {{ $name }}-ca}
      certificates:
        - {secretName: {{ $name }}-tls, profile: server, services: [{{ $name }}]}
      consumers:
        - {object: deployment/{{ $name }}}
{{- end }}
{{ include "keystrap.resources" (dict "context" $ "plan" (include "app.plan" $)) }}
