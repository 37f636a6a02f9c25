{{/* The plan's text, with the fields that it leaves out. Takes a list: the text, and those fields. */}}
{{- define "keystrap.withDefaults" -}}
{{- $text := regexReplaceAll "^(\\s|#.*\n)*--- *\n|^( *\n)*" (first . | replace "\r\n" "\n" | trimPrefix "\ufeff") "" -}}
{{- $text = replace (printf "\n%s" (regexFind "^ *" $text)) "\n" $text | trim -}}
{{- $plan := include "keystrap.parse" $text | fromJson -}}
{{- $missing := dict -}}
{{- range $field, $value := last . -}}
{{- if not (hasKey $plan $field) }}{{ $_ := set $missing $field $value }}{{ end -}}
{{- end -}}
{{- $brace := regexFind "^(\\s|#.*\n)*[{]" $text -}}
{{- if not $missing -}}
{{- $text -}}
{{- else if $brace -}}
{{- printf "%s, %s" (toJson $missing | trimSuffix "}") (trimPrefix $brace $text) -}}
{{- else -}}
{{- printf "%s\n%s" (toYaml $missing) $text -}}
{{- end -}}
{{- end -}}

{{/*
A plan's text as JSON, in which every scalar is the text that was typed, as keystrap reads it.
fromYaml would turn the names 010, 1.10 and no into 8, 1.1 and false, so such words get a prefix while it runs.
*/}}
{{- define "keystrap.parse" -}}
{{- $plan := regexReplaceAll "([\\s\\[{,])([0-9]|(?i:true|false|yes|no|on|off|y|n)\\b)" . "${1}KEYSTRAPTEXT${2}" | fromYaml -}}
{{- if $plan.Error -}}
{{- fail (printf "keystrap's plan is not a YAML map: %s" (replace "KEYSTRAPTEXT" "" $plan.Error)) -}}
{{- end -}}
{{- toJson $plan | replace "KEYSTRAPTEXT" "" -}}
{{- end -}}

{{/* Empty unless this field of a parsed plan is true. */}}
{{- define "keystrap.isOn" -}}
{{- if has (toString . | lower) (list "true" "yes" "on" "y") }}true{{ end -}}
{{- end -}}

{{/* Text as it is, or a map as YAML. Takes a list with that value. */}}
{{- define "keystrap.asText" -}}
{{- if kindIs "string" (first .) }}{{ first . }}{{ else }}{{ toYaml (first .) }}{{ end -}}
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
