{{/* Short enough for a CronJob's name with its suffix. A cut name gets a digest, so that it stays unique. */}}
{{- define "keystrap.fullname" -}}
{{- /* Below a subchart it takes that one's name too, since a release may hold several. */ -}}
{{- $path := splitList "/charts/" ((.Template).BasePath | default "") -}}
{{- $own := .Chart.Name -}}
{{- if gt (len $path) 2 }}{{ $own = printf "%s-%s" (last (initial $path)) $own }}{{ end -}}
{{- $chart := .Values.nameOverride | default $own -}}
{{- $name := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name)) | replace "." "-" | lower -}}
{{- if gt (len $name) 46 -}}
{{- printf "%s-%s" (trunc 39 $name | trimAll "-") (sha256sum $name | trunc 6) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{/*
That name, unless another chart of the release has it: one subchart may stand under two parents.
A chart can't see its cousins, but all share one .Release, so the names that are taken are noted there.
*/}}
{{- define "keystrap.v3.name" -}}
{{- if not (hasKey .Release "keystrapNames") }}{{ $_ := set .Release "keystrapNames" dict }}{{ end -}}
{{- $taken := .Release.keystrapNames -}}
{{- $path := dir .Template.BasePath -}}
{{- $whole := splitList "/charts/" $path | rest | join "-" -}}
{{- $chosen := "" -}}
{{- range $values := list .Values (dict "nameOverride" $whole) (dict "nameOverride" (printf "%s-%s" $whole (sha256sum $path | trunc 6))) -}}
{{- $name := include "keystrap.fullname" (dict "Values" $values "Chart" $.Chart "Release" $.Release "Template" $.Template) -}}
{{- if and (not $chosen) (eq (get $taken $name | default $path) $path) }}{{ $chosen = $name }}{{ end -}}
{{- end -}}
{{- $_ := set $taken $chosen $path -}}
{{- $chosen -}}
{{- end -}}

{{/* Labels or annotations, as JSON, with the templates in them rendered. Takes a list: their scope, and a map or its text. */}}
{{- define "keystrap.v3.common" -}}
{{- $common := last . -}}
{{- if kindIs "string" $common }}{{ $common = tpl $common (first .) | fromYaml }}{{ end -}}
{{- $rendered := dict -}}
{{- range $key, $value := $common -}}
{{- $text := toString $value -}}
{{- /* Other programs have templates in braces too. */ -}}
{{- if regexMatch "[{][{].*([.](Release|Values|Chart|Capabilities)\\b|include )" $text }}{{ $text = tpl $text (first $) }}{{ end -}}
{{- $_ := set $rendered $key $text -}}
{{- end -}}
{{- toJson $rendered -}}
{{- end -}}

{{- define "keystrap.v3.labels" -}}
{{- $own := dict "app.kubernetes.io/name" "keystrap" "app.kubernetes.io/instance" .Release.Name "app.kubernetes.io/managed-by" .Release.Service -}}
{{- toYaml (merge $own (.Values.commonLabels | default dict)) -}}
{{- end -}}

{{/* An object's metadata. Takes a list: the root, its name, and its own annotations. */}}
{{- define "keystrap.metadata" -}}
{{- $root := first . -}}
{{- $metadata := dict "name" (index . 1) "namespace" $root.Release.Namespace "labels" (include "keystrap.v3.labels" $root | fromYaml) -}}
{{- with merge (deepCopy (last . | default dict)) ($root.Values.commonAnnotations | default dict) }}{{ $_ := set $metadata "annotations" . }}{{ end -}}
{{- toYaml $metadata -}}
{{- end -}}

{{/* The ConfigMap key of a file's path. */}}
{{- define "keystrap.fileKey" -}}
{{- ternary (printf "%s-%s" (sha256sum . | trunc 8) (base .)) . (contains "/" .) -}}
{{- end -}}
