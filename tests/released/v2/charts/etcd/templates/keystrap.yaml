{{- if include "etcd.isDefaultPlan" .Values.keystrap.plan }}
{{ include "keystrap.resources" (dict "context" $ "plan" (include "etcd.keystrapPlan" $)) }}
{{- else if and (contains "etcd.plan" (toString .Values.keystrap.plan)) (ne (include "etcd.settings" .) (include "etcd.settings" (pick . "Values"))) }}
{{- fail "a keystrap.plan of your own doesn't see this chart's top-level values: set them under global.etcd" }}
{{- end }}
