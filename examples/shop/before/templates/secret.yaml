{{- if not .Values.auth.existingSecret }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace "shop").data | default dict }}
{{- $password := .Values.auth.password | default ($stored.password | default "" | b64dec) | default (randAlphaNum 32) }}
apiVersion: v1
kind: Secret
metadata:
  name: shop
  annotations:
    helm.sh/resource-policy: keep
data:
  password: {{ b64enc $password }}
  {{- with .Values.smtp.password }}
  smtp: {{ b64enc . }}
  {{- end }}
{{- end }}
