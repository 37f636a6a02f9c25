{{- if include "etcd.hasLauncher" . }}
{{- /* For the first start. It is kept out of the pod template, so that a new size restarts no member. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "etcd.fullname" . }}-size
  {{- include "etcd.metadata" . | nindent 2 }}
data:
  replicas: {{ (include "etcd.settings" . | fromJson).replicas | int | quote }}
{{- end }}
