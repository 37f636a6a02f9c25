{{- /* The rules of files/alerts.yaml, narrowed to this release, so that two releases don't fire each other's alerts. */ -}}
{{- if and .Values.plan ((.Values.metrics).rules).enabled }}
{{- $name := include "keystrap.fullname" . }}
{{- $plan := include "keystrap.plan" . | fromYaml }}
{{- $instance := printf "%v.%v" ($plan.namespace | default .Release.Namespace) $plan.name | lower }}
{{- $rules := .Files.Get "files/alerts.yaml" }}
{{- $rules = replace "cronjob=~\".*keystrap.*-renew\"" (printf "namespace=%q, cronjob=\"%s-renew\"" .Release.Namespace $name) $rules }}
{{- $rules = replace "plan!=\"\"" (printf "instance=%q" $instance) $rules }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml (merge (deepCopy (.Values.metrics.rules.labels | default dict)) (include "keystrap.labels" . | fromYaml)) | nindent 4 }}
spec:
  {{- toYaml (fromYaml $rules) | nindent 2 }}
{{- end }}
