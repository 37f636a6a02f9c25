{{/* Also called from the subchart, so it may use only .Release and global values. */}}
{{- define "etcd.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-etcd" .Release.Name) (contains "etcd" .Release.Name) -}}
{{- .Values.global.etcd.fullnameOverride | default $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "etcd.selector" -}}
app.kubernetes.io/name: etcd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "etcd.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "etcd.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* What follows a pod's name in its full DNS name. */}}
{{- define "etcd.domain" -}}
{{ include "etcd.fullname" . }}.{{ .Release.Namespace }}.svc.{{ trimSuffix "." .Values.global.etcd.clusterDomain }}
{{- end -}}
