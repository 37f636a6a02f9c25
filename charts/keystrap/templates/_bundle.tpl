{{/*
For a parent chart whose earlier versions rendered a caBundle: that field as the cluster has it, or nothing.
Helm removes a field that a template stops rendering, and the webhook would fail until the post hook.
Takes: object, as under `trust`; and webhook, its name, if the configuration has several.
*/}}
{{- define "keystrap.caBundle" -}}
{{- $object := include "keystrap.object" (required "keystrap.caBundle needs an `object`" .object) | fromJson -}}
{{- $kinds := dict "validatingwebhookconfigurations" "ValidatingWebhookConfiguration" "mutatingwebhookconfigurations" "MutatingWebhookConfiguration" "customresourcedefinitions" "CustomResourceDefinition" "apiservices" "APIService" -}}
{{- $kind := get $kinds $object.resource | required (printf "keystrap.caBundle: %s has no caBundle" .object) -}}
{{- $live := lookup (printf "%s/v1" $object.group) $kind "" $object.name -}}
{{- $bundle := ($live.spec).caBundle | default (((($live.spec).conversion).webhook).clientConfig).caBundle -}}
{{- range $live.webhooks -}}
{{- if or (not $bundle) (eq .name ($.webhook | default "")) }}{{ $bundle = .clientConfig.caBundle | default $bundle }}{{ end -}}
{{- end -}}
{{- with $bundle }}caBundle: {{ quote . }}{{ end -}}
{{- end -}}

{{/*
For a parent chart's webhook on pods: an entry of its `matchConditions` that spares the release's own pods.
They bring the webhook its CA and renew its certificate, so they must start while it fails. Takes the parent's $.
*/}}
{{- define "keystrap.exemptPods" -}}
- name: not-a-pod-of-this-release
  expression: {{ printf "!(request.namespace == '%s' && object != null && has(object.metadata.labels) && 'app.kubernetes.io/instance' in object.metadata.labels && object.metadata.labels['app.kubernetes.io/instance'] == '%s')" .Release.Namespace .Release.Name | quote }}
{{- end -}}
