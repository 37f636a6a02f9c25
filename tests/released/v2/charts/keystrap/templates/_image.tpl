{{/* The image of the chart whose scope this is. A registry that is set replaces the repository's own. */}}
{{- define "keystrap.image" -}}
{{- $image := .Values.image -}}
{{- $repository := $image.repository -}}
{{- with (.Values.global).imageRegistry | default $image.registry -}}
{{- $repository = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $repository "") -}}
{{- end -}}
{{- printf "%s:%v" $repository ($image.tag | default .Chart.AppVersion) -}}
{{- with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* The global pull secrets and the chart's own, as a JSON list. Either may be given by bare names. */}}
{{- define "keystrap.pullSecrets" -}}
{{- $secrets := list -}}
{{- range concat ((.Values.global).imagePullSecrets | default list) (.Values.imagePullSecrets | default list) | compact -}}
{{- $secrets = append $secrets (ternary . (dict "name" (toString .)) (kindIs "map" .)) -}}
{{- end -}}
{{- toJson (uniq $secrets) -}}
{{- end -}}
