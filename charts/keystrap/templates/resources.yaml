{{- /* For a plan that is given as a value. A parent chart's own plan comes in by "keystrap.resources". */ -}}
{{- if .Values.plan }}
{{- $files := dict }}
{{- range $path, $content := .Values.files }}
{{- $_ := set $files $path (include "keystrap.text" (list $ $content)) }}
{{- end }}
{{- include "keystrap.v3.all" (dict "scope" . "plan" (include "keystrap.text" (list . .Values.plan)) "files" $files "defaults" dict) }}
{{- end }}
