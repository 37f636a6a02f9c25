{{/*
What both the StatefulSet and the plan depend on, as JSON: the defaults, then global.etcd, then the top-level values.
Another chart's scope has only the global ones.
*/}}
{{- define "etcd.settings" -}}
{{- $settings := dict "fullnameOverride" "" "replicas" 3 "newCluster" 0 "clusterDomain" "cluster.local" "privateKey" dict "authority" dict "certificate" dict "extraDnsNames" list "auth" true "clients" list "consumers" list "roles" list "deletionPolicy" "Retain" -}}
{{- $layers := list ((.Values.global).etcd | default dict) -}}
{{- if hasKey ((.Chart).Annotations | toJson | fromJson) "keystrap/etcd" }}{{ $layers = append $layers .Values }}{{ end -}}
{{- range $values := $layers -}}
{{- range $name := keys $settings -}}
{{- $value := index $values $name -}}
{{- if kindIs "map" $value -}}
{{- $_ := set $settings $name (mergeOverwrite (get $settings $name) (deepCopy $value)) -}}
{{- else if not (kindIs "invalid" $value) -}}
{{- $_ := set $settings $name $value -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* Empty unless this value of keystrap.plan is the default, which stands for the included plan. */}}
{{- define "etcd.isDefaultPlan" -}}
{{- if eq (toString .) `{{ include "etcd.plan" . }}` }}true{{ end -}}
{{- end -}}

{{/* Empty unless the post hook is there to replace outdated pods, one at a time and only while etcd can spare one. */}}
{{- define "etcd.isRolledByKeystrap" -}}
{{- if and (include "etcd.isDefaultPlan" (.Values.keystrap).plan) .Subcharts.keystrap.Values.hooks.post.enabled }}true{{ end -}}
{{- end -}}

{{/* Empty unless the chart's plan is in use, or a part of the user's. Then keystrap starts etcd in each pod. */}}
{{- define "etcd.hasLauncher" -}}
{{- if contains "etcd.plan" (toString (.Values.keystrap).plan) }}true{{ end -}}
{{- end -}}
