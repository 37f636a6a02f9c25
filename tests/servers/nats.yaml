apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: nats}}
  template:
    metadata: {labels: {app: nats}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: nats
          command: [sh, -ec]
          # The loop stands for the reloader that the NATS chart runs beside the server.
          args:
            - |
              echo 'tls {cert_file: "/tls/tls.crt", key_file: "/tls/tls.key", ca_file: "/tls/ca.crt", verify: true}' >/run/nats.conf
              cat /tls/tls.crt /tls/ca.crt >/run/loaded
              while sleep 0.3; do
                cat /tls/tls.crt /tls/ca.crt >/run/mounted
                cmp -s /run/mounted /run/loaded || { mv /run/mounted /run/loaded; kill -HUP 1; }
              done &
              exec nats-server -a $(POD_IP) -c /run/nats.conf
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          readinessProbe: {tcpSocket: {port: 4222}, periodSeconds: 1}
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: nats-server}}]
