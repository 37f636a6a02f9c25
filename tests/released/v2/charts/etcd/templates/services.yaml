apiVersion: v1
kind: Service
metadata:
  name: {{ include "etcd.fullname" . | quote }}
  {{- include "etcd.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  {{- /* Members must find each other before any is ready. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "etcd.selector" . | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
    - {name: metrics, port: 2381}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "etcd.fullname" . }}-client
  {{- include "etcd.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "etcd.selector" . | nindent 4 }}
  ports:
    - {name: client, port: 2379}
