{{- if .Values.webhook.host }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace "shop-webhook").data }}
{{- if not $data }}
{{- $ca := genCA "shop" 3650 }}
{{- $leaf := genSignedCert "webhook" (list .Values.webhook.host) nil 365 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: shop-webhook
type: kubernetes.io/tls
data: {{ toJson $data }}
---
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
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    clientConfig:
      url: https://{{ .Values.webhook.host }}:{{ .Values.webhook.port }}/
      caBundle: {{ get $data "ca.crt" }}
{{- end }}
