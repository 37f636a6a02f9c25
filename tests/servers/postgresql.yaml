apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgresql}
spec:
  selector: {matchLabels: {app: postgresql}}
  template:
    metadata: {labels: {app: postgresql}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: main
          image: postgres
          command: [sh, -ec]
          args:
            - |
              test -f /data/db/PG_VERSION || initdb --no-sync --locale C -U app -D /data/db
              echo 'hostssl all all all cert' >/data/db/pg_hba.conf
              rm -f /data/db/postmaster.pid
              exec postgres -D /data/db -F -h $(POD_IP) -k /run -c ssl=on \
                -c ssl_cert_file=/tls/tls.crt -c ssl_key_file=/tls/tls.key -c ssl_ca_file=/tls/ca.crt
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
          volumeMounts: [{name: tls, mountPath: /tls}, {name: data, mountPath: /data}]
      volumes: [{name: tls, secret: {secretName: postgresql-server, defaultMode: 384}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
