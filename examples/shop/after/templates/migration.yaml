apiVersion: batch/v1
kind: Job
metadata:
  name: shop-migration
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ .Values.image }}
          command: [psql, -c, "CREATE TABLE IF NOT EXISTS orders (id serial)"]
          env:
            {{- include "shop.env" . | nindent 12 }}
