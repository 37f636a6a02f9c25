{{/* The components that call for a CronJob, with commas between. Empty if there is no CronJob. */}}
{{- define "keystrap.v3.renewed" -}}
{{- $names := list -}}
{{- range .Plan.components | default list | compact -}}
{{- if or .pki .secrets .etcd (include "keystrap.isOn" (.rollout).replaceOutdated) }}{{ $names = append $names .name }}{{ end -}}
{{- end -}}
{{- if .Values.renewal.enabled }}{{ join "," $names }}{{ end -}}
{{- end -}}

{{/* The ordinary ConfigMap with the plan. `--release` reads it, and a change to it starts an Argo CD sync. */}}
{{- define "keystrap.v3.storedPlanName" -}}
{{ .Name }}-{{ empty (include "keystrap.v3.renewed" .) | ternary "plan" "renew" }}
{{- end -}}

{{/* Hook objects come and go, so the CronJob has ordinary ones of its own. */}}
{{- define "keystrap.v3.renewal" -}}
{{- $name := include "keystrap.v3.storedPlanName" . -}}
{{- if not (include "keystrap.v3.renewed" .) -}}
{{- include "keystrap.v3.configMap" (list . $name dict) -}}
{{- else -}}
{{- $args := list "deploy" -}}
{{- $env := list (dict "name" "KEYSTRAP_RENEWAL" "value" "true") -}}
{{- $url := .Values.metrics.pushgateway | default "" -}}
{{- if regexMatch "[@?]" $url -}}
{{- $source := dict "name" (printf "%s-pushgateway" .Name) "key" "url" -}}
{{- $env = append $env (dict "name" "KEYSTRAP_PUSHGATEWAY" "valueFrom" (dict "secretKeyRef" $source)) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "keystrap.metadata" (list . $source.name dict) | nindent 2 }}
data:
  url: {{ b64enc $url | quote }}
{{- else if $url }}{{ $args = append $args (printf "--pushgateway=%s" $url) }}{{ end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "keystrap.metadata" (list . $name .Values.renewal.annotations) | nindent 2 }}
spec:
  schedule: {{ .Values.renewal.schedule | quote }}
  {{- with .Values.renewal.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels:
        {{- include "keystrap.v3.labels" . | nindent 8 }}
    spec:
      {{- include "keystrap.v3.jobSpec" (dict "root" . "name" $name "args" $args "limits" .Values.renewal "env" $env) | nindent 6 }}
{{- include "keystrap.v3.support" (dict "root" . "name" $name "annotations" dict "destroys" false "isHook" false) -}}
{{- end -}}
{{- end -}}
