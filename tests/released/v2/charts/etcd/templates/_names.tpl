{{- define "etcd.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-etcd" .Release.Name) (contains "etcd" .Release.Name) -}}
{{- (include "etcd.settings" . | fromJson).fullnameOverride | default $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "etcd.selector" -}}
app.kubernetes.io/name: etcd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "etcd.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- toYaml (merge (include "etcd.selector" . | fromYaml) (dict "app.kubernetes.io/managed-by" .Release.Service) (.Values.commonLabels | default dict)) | nindent 2 }}
{{- with .Values.commonAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* What follows a pod's name in its full DNS name. */}}
{{- define "etcd.domain" -}}
{{ include "etcd.fullname" . }}.{{ .Release.Namespace }}.svc.{{ trimSuffix "." (include "etcd.settings" . | fromJson).clusterDomain }}
{{- end -}}
