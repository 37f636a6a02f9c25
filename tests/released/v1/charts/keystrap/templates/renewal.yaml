{{- /* Hook objects come and go, so the CronJob has ordinary ones of its own. */ -}}
{{- if and .Values.plan .Values.renewal.enabled }}
{{- $only := list }}
{{- range (include "keystrap.plan" . | fromYaml).components | default list | compact }}
{{- if .pki }}{{ $only = append $only .name }}{{ end }}
{{- end }}
{{- if $only }}
{{- $name := printf "%s-renew" (include "keystrap.fullname" .) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "keystrap.labels" . | nindent 4 }}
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
        {{- include "keystrap.labels" . | nindent 8 }}
    spec:
      {{- include "keystrap.jobSpec" (dict "root" . "name" $name "args" (list "deploy" (printf "--only=%s" (join "," $only))) "limits" .Values.renewal) | nindent 6 }}
{{- include "keystrap.support" (dict "root" . "name" $name "annotations" dict "destroys" false "migrates" false) }}
{{- end }}
{{- end }}
