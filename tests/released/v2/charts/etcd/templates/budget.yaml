{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "etcd.fullname" . | quote }}
  {{- include "etcd.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ int .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "etcd.selector" . | nindent 6 }}
{{- end }}
