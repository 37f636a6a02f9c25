{{- if include "etcd.isDefaultPlan" .Values.keystrap.plan }}
{{ include "keystrap.resources" (dict "context" $ "plan" (include "etcd.keystrapPlan" $)) }}
{{- else if and (include "etcd.hasLauncher" .) (ne (include "etcd.settings" .) (include "etcd.settings" (pick . "Values"))) }}
{{- fail "a keystrap.plan of your own doesn't see this chart's top-level values: set them under global.etcd" }}
{{- else if not (include "etcd.hasLauncher" .) }}
{{- $settings := include "etcd.settings" . | fromJson }}
{{- range $name, $default := include "etcd.settings" (dict "Values" dict) | fromJson }}
{{- if and (not (has $name (list "fullnameOverride" "replicas" "clusterDomain"))) (ne (toJson $default) (toJson (get $settings $name))) }}
{{- fail (printf "only this chart's plan reads the value `%s`, and keystrap.plan doesn't include that: put it into your own plan" $name) }}
{{- end }}
{{- end }}
{{- end }}
