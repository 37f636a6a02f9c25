{{/*
What both the StatefulSet and the plan depend on, as JSON. A top-level value comes before the one under
global.etcd, unless it is at its default. `--reuse-values` may bring either set without the other.
*/}}
{{- define "etcd.settings" -}}
{{- $settings := dict "fullnameOverride" "" "replicas" 3 "clusterDomain" "cluster.local" "privateKey" dict "authority" dict "certificate" dict "extraDnsNames" list "auth" true "clients" list "roles" list "deletionPolicy" "Retain" -}}
{{- range $name, $default := deepCopy $settings -}}
{{- range $values := list (($.Values.global).etcd | default dict) $.Values -}}
{{- $value := index $values $name -}}
{{- if kindIs "map" $value -}}
{{- $_ := set $settings $name (mergeOverwrite (get $settings $name) $value) -}}
{{- else if not (has (toJson $value) (list "null" (toJson $default))) -}}
{{- $_ := set $settings $name $value -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}

{{/* Empty unless the post hook is there to replace outdated pods, one at a time and only while etcd can spare one. */}}
{{- define "etcd.isRolledByKeystrap" -}}
{{- $keystrap := .Subcharts.keystrap -}}
{{- $otherPlan := include "keystrap.text" (list . ($keystrap.Values.plan | default "")) | trim -}}
{{- if and $keystrap.Values.hooks.post.enabled (not $otherPlan) }}true{{ end -}}
{{- end -}}
