{{/* The rules of files/alerts.yaml, narrowed to this release, so that two releases don't fire each other's alerts. */}}
{{- define "keystrap.v3.alerts" -}}
{{- if .Values.metrics.rules.enabled -}}
{{- $name := .Name -}}
{{- $instance := printf "%v.%v" (.Plan.namespace | default .Release.Namespace) .Plan.name | lower -}}
{{- $rules := .Files.Get "files/alerts.yaml" -}}
{{- $rules = replace "cronjob=~\".*keystrap.*-renew\"" (printf "namespace=%q, cronjob=\"%s-renew\"" .Release.Namespace $name) $rules -}}
{{- $rules = replace "plan!=\"\"" (printf "instance=%q" $instance) $rules -}}
{{- $metadata := include "keystrap.metadata" (list . $name dict) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml (mergeOverwrite $metadata (dict "labels" (.Values.metrics.rules.labels | default dict))) | nindent 2 }}
spec:
  {{- toYaml (fromYaml $rules) | nindent 2 }}
{{- end -}}
{{- end -}}
