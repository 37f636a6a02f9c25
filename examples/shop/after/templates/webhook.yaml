{{- if .Values.webhook.host }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shop.{{ .Release.Namespace }}
webhooks:
  - name: pods.shop.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
    matchConditions:
      {{- include "keystrap.exemptPods" $ | nindent 6 }}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    clientConfig:
      url: https://{{ .Values.webhook.host }}:{{ .Values.webhook.port }}/
      {{- include "keystrap.caBundle" (dict "object" (printf "validatingwebhookconfiguration/shop.%s" .Release.Namespace)) | nindent 6 }}
{{- end }}
