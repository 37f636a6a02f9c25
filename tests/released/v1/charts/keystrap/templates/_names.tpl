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

{{- define "keystrap.labels" -}}
app.kubernetes.io/name: keystrap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* The plan's text. */}}
{{- define "keystrap.plan" -}}
{{- $text := regexReplaceAll "^(\\s|#.*\n)*--- *\n" (include "keystrap.text" (list . .Values.plan)) "" | trim -}}
{{- $plan := fromYaml $text -}}
{{- if $plan.Error -}}
{{- fail (printf "keystrap's plan is not a YAML map: %s" $plan.Error) -}}
{{- end -}}
{{- $defaults := dict -}}
{{- if not $plan.apiVersion }}{{ $_ := set $defaults "apiVersion" "keystrap/v1" }}{{ end -}}
{{- if not $plan.name }}{{ $_ := set $defaults "name" (.Release.Name | replace "." "-") }}{{ end -}}
{{- if not $defaults -}}
{{- $text -}}
{{- else if regexMatch "^(\\s|#.*\n)*[{]" $text -}}
{{- toYaml (merge $defaults $plan) -}}
{{- else -}}
{{- printf "%s\n%s" (toYaml $defaults) $text -}}
{{- end -}}
{{- end -}}

{{/* Text or a map, rendered as a template, as text. Takes a list: the root, and the value. */}}
{{- define "keystrap.text" -}}
{{- if kindIs "string" (last .) -}}
{{- tpl (last .) (first .) -}}
{{- else -}}
{{- get (include "keystrap.json" . | printf "{\"all\": %s}" | fromJson) "all" | toYaml -}}
{{- end -}}
{{- end -}}

{{/* The same as JSON. Each string is rendered by itself, since YAML would fold and escape a template. */}}
{{- define "keystrap.json" -}}
{{- $root := first . -}}
{{- $value := last . -}}
{{- $parts := list -}}
{{- if kindIs "map" $value -}}
{{- range $key, $inner := $value -}}
{{- $parts = append $parts (printf "%s:%s" (include "keystrap.json" (list $root $key)) (include "keystrap.json" (list $root $inner))) -}}
{{- end -}}
{{- join "," $parts | printf "{%s}" -}}
{{- else if kindIs "slice" $value -}}
{{- range $value }}{{ $parts = append $parts (include "keystrap.json" (list $root .)) }}{{ end -}}
{{- join "," $parts | printf "[%s]" -}}
{{- else if and (kindIs "string" $value) (contains "{{" (toString $value)) -}}
{{- tpl $value $root | toJson -}}
{{- else -}}
{{- toJson $value -}}
{{- end -}}
{{- end -}}

{{/* The ConfigMap key of a file's path. */}}
{{- define "keystrap.fileKey" -}}
{{- ternary (printf "%s-%s" (sha256sum . | trunc 8) (base .)) . (contains "/" .) -}}
{{- end -}}
