apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop, app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        # All that this application does is log in.
        - name: shop
          image: {{ .Values.image }}
          command: [sh, -c, "while sleep 0.5; do psql -Atc \"SELECT 'logged in'\"; done"]
          readinessProbe: {exec: {command: [psql, -c, SELECT]}, periodSeconds: 1}
          env:
            {{- include "shop.env" . | nindent 12 }}
            - {name: SMTP_PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "shop.secretName" . }}, key: smtp, optional: true}}}
