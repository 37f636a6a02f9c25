{{/*
For a parent chart: all that this chart renders, for a plan made in the parent's own scope.
Takes: context, the parent's `$`; plan, as text or a map; files, if any; and dependency, the alias, if there are several.
*/}}
{{- define "keystrap.resources" -}}
{{- $context := required "keystrap.resources needs `context`, which is the calling chart's $" .context -}}
{{- $found := list -}}
{{- range $name, $dependency := $context.Subcharts -}}
{{- if and (hasKey ($dependency.Chart.Annotations | toJson | fromJson) "keystrap/chart") (eq $name ($.dependency | default $name)) -}}
{{- $found = append $found $name -}}
{{- end -}}
{{- end -}}
{{- if not $found -}}
{{- fail (printf "keystrap.resources: the chart %s has no enabled dependency on keystrap" $context.Chart.Name) -}}
{{- else if gt (len $found) 1 -}}
{{- fail (printf "keystrap.resources: say which `dependency` is meant: %s" (join ", " $found)) -}}
{{- end -}}
{{- $own := get $context.Subcharts (first $found) -}}
{{- $scope := dict "Values" (deepCopy $own.Values) "Chart" $own.Chart "Files" $own.Files "Release" $context.Release "Capabilities" $context.Capabilities -}}
{{- $_ := set $scope "Template" (dict "Name" $context.Template.Name "BasePath" (printf "%s/charts/%s/templates" (dir $context.Template.BasePath) (first $found))) -}}
{{- range $field, $common := pick $context.Values "commonLabels" "commonAnnotations" -}}
{{- $_ := set $scope.Values $field (merge (get $scope.Values $field | default dict) (include "keystrap.v3.common" (list $context $common) | fromJson)) -}}
{{- end -}}

{{- /* A plan among the values takes this one's place, and resources.yaml renders it. */ -}}
{{- if not (include "keystrap.text" (list $scope ($scope.Values.plan | default "")) | trim) -}}
{{- $files := dict -}}
{{- range $path, $content := $scope.Values.files }}{{ $_ := set $files $path (include "keystrap.text" (list $scope $content)) }}{{ end -}}
{{- range $path, $content := .files }}{{ $_ := set $files $path (include "keystrap.asText" (list $content)) }}{{ end -}}
{{- if not (hasKey . "plan") }}{{ fail "keystrap.resources needs a `plan`" }}{{ end -}}
{{- $plan := .plan | default "" -}}
{{- $defaults := dict "strict" true -}}
{{- if $scope.Values.renewal.enabled }}{{ $_ := set $defaults "schedule" $scope.Values.renewal.schedule }}{{ end -}}
{{- include "keystrap.v3.all" (dict "scope" $scope "plan" (include "keystrap.asText" (list $plan)) "files" $files "defaults" $defaults) -}}
{{- end -}}
{{- end -}}

{{/*
Takes: scope, this chart's; plan and files, as text; and defaults, for fields that the plan leaves out.
The templates below get a root: that scope, with Name, PlanText, Plan (parsed, less what is empty), PlanFiles, and HasValues.

All charts of a release share one set of named templates, and an older keystrap may be among them.
So the "v3" in a name must go up whenever that template comes to take or give something else.
*/}}
{{- define "keystrap.v3.all" -}}
{{- if trim .plan -}}
{{- $root := pick .scope "Values" "Chart" "Files" "Release" "Capabilities" "Template" -}}
{{- $defaults := merge (dict "apiVersion" "keystrap/v1" "name" ($root.Values.planName | default $root.Release.Name | toString | replace "." "-")) .defaults -}}
{{- $_ := set $root "PlanText" (include "keystrap.withDefaults" (list .plan $defaults)) -}}
{{- $_ := set $root "Plan" (include "keystrap.parse" $root.PlanText | fromJson) -}}
{{- $_ := set $root "PlanFiles" .files -}}
{{- include "keystrap.v3.dropEmpty" $root.Plan -}}
{{- /* A misspelt `components` is left for keystrap to refuse. */ -}}
{{- if or $root.Plan.components (omit $root.Plan "apiVersion" "name" "namespace" "strict" "schedule" "components") -}}
{{- $_ := set $root "HasValues" (include "keystrap.v3.dropValues" $root.Plan) -}}
{{- $_ := set $root "Name" (include "keystrap.v3.name" $root) -}}
{{- $_ := set $root "Values" (deepCopy $root.Values) -}}
{{- range $field := list "commonLabels" "commonAnnotations" -}}
{{- $_ := set $root.Values $field (include "keystrap.v3.common" (list $.scope (get $root.Values $field | default dict)) | fromJson) -}}
{{- end -}}
{{- include "keystrap.v3.hooks" $root -}}
{{- include "keystrap.v3.renewal" $root -}}
{{- include "keystrap.v3.alerts" $root -}}
{{- end -}}
{{- end -}}
{{- end -}}
