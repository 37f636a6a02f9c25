{{/* The components that call for a CronJob, with commas between. Empty if there is no CronJob. */}}
{{- define "keystrap.renewed" -}}
{{- $names := list -}}
{{- range .Plan.components | default list | compact -}}
{{- if or .pki .secrets .etcd (include "keystrap.isOn" (.rollout).replaceOutdated) }}{{ $names = append $names .name }}{{ end -}}
{{- end -}}
{{- if .Values.renewal.enabled }}{{ join "," $names }}{{ end -}}
{{- end -}}

{{/* The ordinary ConfigMap with the plan. `--release` reads it, and a change to it starts an Argo CD sync. */}}
{{- define "keystrap.storedPlanName" -}}
{{ include "keystrap.fullname" . }}-{{ empty (include "keystrap.renewed" .) | ternary "plan" "renew" }}
{{- end -}}

{{/* Hook objects come and go, so the CronJob has ordinary ones of its own. */}}
{{- define "keystrap.v3.renewal" -}}
{{- $name := include "keystrap.storedPlanName" . -}}
{{- if not (include "keystrap.renewed" .) -}}
{{- include "keystrap.configMap" (list . $name dict) -}}
{{- else -}}
{{- $args := list "deploy" -}}
{{- with .Values.metrics.pushgateway }}{{ $args = append $args (printf "--pushgateway=%s" .) }}{{ end }}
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
      {{- include "keystrap.v3.jobSpec" (dict "root" . "name" $name "args" $args "limits" .Values.renewal "env" (list (dict "name" "KEYSTRAP_RENEWAL" "value" "true"))) | nindent 6 }}
{{- include "keystrap.v3.support" (dict "root" . "name" $name "annotations" dict "destroys" false "isHook" false) -}}
{{- end -}}
{{- end -}}
