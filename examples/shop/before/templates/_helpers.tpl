{{- define "shop.secretName" -}}
{{ .Values.auth.existingSecret | default "shop" }}
{{- end }}

{{/* How the application and its migration reach the database. */}}
{{- define "shop.env" -}}
- {name: PGHOST, value: shop-db-0.shop-db.{{ .Release.Namespace }}.svc.cluster.local}
- {name: PGUSER, value: shop}
- {name: PGDATABASE, value: postgres}
- {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: {{ include "shop.secretName" . }}, key: password}}}
{{- end }}
