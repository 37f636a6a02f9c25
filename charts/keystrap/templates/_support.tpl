{{/*
What a Job needs around it: its ConfigMap, account, roles and bindings.
Takes: root; name; annotations; destroys and isHook, which widen the roles.
*/}}
{{- define "keystrap.v3.support" -}}
{{- $root := .root -}}
{{- $home := $root.Release.Namespace -}}
{{- $account := $root.Values.serviceAccount.name | default .name -}}
{{- $metadata := include "keystrap.metadata" (list $root .name .annotations) | fromYaml -}}
{{- include "keystrap.v3.configMap" (list $root .name .annotations) -}}
{{- if not $root.Values.serviceAccount.name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml (merge (deepCopy $metadata) (dict "annotations" ($root.Values.serviceAccount.annotations | default dict))) | nindent 2 }}
{{- end }}
{{- if $root.Values.rbac.create }}
{{- $rules := include "keystrap.v3.rules" . | fromJson }}
{{- range $namespace, $extra := dict $home $root.Values.rbac.extraRules "" $root.Values.rbac.extraClusterRules }}
{{- if $extra }}
{{- $_ := set $rules $namespace (concat (get $rules $namespace | default list) (include "keystrap.text" (list $root $extra) | fromYamlArray)) }}
{{- end }}
{{- end }}
{{- range $namespace, $list := $rules }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $own := omit $metadata "namespace" }}
{{- if $namespace }}{{ $_ := set $own "namespace" $namespace }}{{ end }}
{{- if ne $namespace $home }}{{ $_ := set $own "name" (printf "%s:%s" $metadata.name $home) }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $own | nindent 2 }}
rules:
  {{- toYaml $list | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $own | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $own.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $home }}}
{{- end }}
{{- end }}
{{- end -}}

{{/*
The plan and its files. Takes a list: the root, a name, and annotations.
A plan with a `value` lies in a Secret, and the ConfigMap, by which `--release` finds it, says so.
*/}}
{{- define "keystrap.v3.configMap" -}}
{{- $root := first . -}}
{{- $data := dict "plan.yaml" (printf "%s\n" $root.PlanText) -}}
{{- $paths := dict -}}
{{- range $path, $content := $root.PlanFiles -}}
{{- $_ := set $data (include "keystrap.fileKey" $path) $content -}}
{{- $_ := set $paths (include "keystrap.fileKey" $path) $path -}}
{{- end -}}
{{- $annotations := merge (dict "keystrap/chart" (dir $root.Template.BasePath)) (last .) -}}
{{- if $root.Values.renewal.enabled }}{{ $_ := set $annotations "keystrap/schedule" $root.Values.renewal.schedule }}{{ end -}}
{{- with $paths }}{{ $_ := set $annotations "keystrap/files" (toJson .) }}{{ end -}}
{{- if $root.HasValues }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "keystrap.metadata" (list $root (index . 1) $annotations) | nindent 2 }}
data:
  {{- range $key, $content := $data }}
  {{ quote $key }}: {{ b64enc $content | quote }}
  {{- end }}
{{- $data = dict -}}
{{- $_ := set $annotations "keystrap/plan-in-secret" "true" -}}
{{- end -}}
{{- if $root.Values.cleanup.enabled }}{{ $_ := set $data ".installed" "true" }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "keystrap.metadata" (list $root (index . 1) $annotations) | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end -}}
