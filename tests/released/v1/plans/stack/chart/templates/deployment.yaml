apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: {app.kubernetes.io/name: shop}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: shop
          image: {{ quote .Values.image }}
          command: [sleep, infinity]
          volumeMounts:
            - {name: tls, mountPath: /etc/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ quote .Values.tlsSecret }}}}
