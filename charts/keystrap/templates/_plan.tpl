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

{{/* Takes the empty items and components out of a parsed plan, as keystrap does. */}}
{{- define "keystrap.v3.dropEmpty" -}}
{{- $components := list -}}
{{- range $component := .components | default list | compact -}}
{{- $body := omit $component "name" "namespace" "timeout" "hook" -}}
{{- $isEmpty := false -}}
{{- if eq (keys $body | toString) "[secrets]" -}}
{{- $secrets := $body.secrets | default dict -}}
{{- $items := list -}}
{{- range get $secrets "items" | default list | compact -}}
{{- if or .data (include "keystrap.isOn" .external) (omit . "secretName" "namespace" "type" "secretTemplate" "formerly" "external" "data") }}{{ $items = append $items . }}{{ end -}}
{{- end -}}
{{- $_ := set $secrets "items" $items -}}
{{- $isEmpty = and (not $items) (not (omit $secrets "items" "consumers" "clusterDomain" "deletionPolicy")) -}}
{{- else if eq (keys $body | toString) "[pki]" -}}
{{- $isEmpty = not (omit ($body.pki | default dict) "consumers" "privateKey" "clusterDomain" "deletionPolicy" | values | compact) -}}
{{- else if eq (keys $body | toString) "[rollout]" -}}
{{- $rollout := $body.rollout | default dict -}}
{{- $isEmpty = not (or ($rollout.objects | default list | compact) (omit $rollout "objects" "replaceOutdated" "gate" | values | compact)) -}}
{{- end -}}
{{- if not $isEmpty }}{{ $components = append $components $component }}{{ end -}}
{{- end -}}
{{- $_ := set . "components" $components -}}
{{- end -}}

{{/*
Blanks each `value` in a parsed plan, so that nothing made from that can depend on one. Empty if there was none.
A field that is unknown beside a generator may be a misspelt `value`, and an admin's password may be typed in.
*/}}
{{- define "keystrap.v3.dropValues" -}}
{{- range .components -}}
{{- range concat (get (.secrets | default dict) "items" | default list) ((.pki).certificates | default list) ((.pki).trust | default list) | compact -}}
{{- range $entry := .data | default dict -}}
{{- if kindIs "map" $entry -}}
{{- range $field, $_ := omit $entry "random" "uuid" "privateKey" "once" "bcrypt" "jwt" "keyStore" "trustStore" "kubeconfig" "generation" "previous" "formerly" "disposable" "confirmed" "maxAge" "login" -}}
{{- $_ := set $entry $field "" }}true
{{- end -}}
{{- if and (($entry.login).admin).password (not (regexMatch "^[$][(][^)]*[)]$" (toString $entry.login.admin.password))) -}}
{{- $_ := set $entry.login.admin "password" "" }}true
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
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
