{{- /* Helm runs hooks before it creates ordinary objects, so all that these Jobs need is a hook too. */ -}}
{{- if .Values.plan }}
{{- $name := include "keystrap.fullname" . }}
{{- $jobs := dict }}
{{- if .Values.hooks.pre.enabled }}
{{- $_ := set $jobs "pre" (dict "events" "pre-install,pre-upgrade" "args" (list "deploy" "--hook=pre")) }}
{{- end }}
{{- if .Values.hooks.post.enabled }}
{{- $_ := set $jobs "post" (dict "events" "post-install,post-upgrade" "args" (list "deploy" "--hook=post")) }}
{{- end }}
{{- if .Values.cleanup.enabled }}
{{- $_ := set $jobs "cleanup" (dict "events" "post-delete" "args" (list "destroy")) }}
{{- end }}
{{- /* A Job that failed stays, with its log, until the next try replaces it. */}}
{{- $policy := "before-hook-creation,hook-succeeded" }}
{{- $events := list }}
{{- range $suffix, $job := $jobs }}
{{- $events = append $events $job.events }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ printf "%s-%s" $name $suffix | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "keystrap.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $job.events }}
    helm.sh/hook-weight: {{ int $.Values.hooks.weight | quote }}
    helm.sh/hook-delete-policy: {{ $policy }}
spec:
  {{- include "keystrap.jobSpec" (dict "root" $ "name" (printf "%s-hook" $name) "args" $job.args "limits" $.Values.hooks) | nindent 2 }}
{{- end }}
{{- if $jobs }}
{{- $annotations := dict "helm.sh/hook" (join "," $events) "helm.sh/hook-weight" (sub (int .Values.hooks.weight) 10 | toString) "helm.sh/hook-delete-policy" $policy }}
{{- include "keystrap.support" (dict "root" . "name" (printf "%s-hook" $name) "annotations" $annotations "destroys" .Values.cleanup.enabled "migrates" true) }}
{{- end }}
{{- end }}
