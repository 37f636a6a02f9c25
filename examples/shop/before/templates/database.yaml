apiVersion: v1
kind: Service
metadata:
  name: shop-db
spec:
  clusterIP: None
  selector: {app: shop-db}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop-db
spec:
  serviceName: shop-db
  selector:
    matchLabels: {app: shop-db}
  template:
    metadata:
      labels: {app: shop-db, app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      securityContext: {runAsUser: 65534, fsGroup: 65534}
      containers:
        - name: postgres
          image: {{ .Values.image }}
          command: [sh, -ec]
          args:
            # As in most images, the password counts only for an empty volume.
            - |
              if ! test -f /data/db/PG_VERSION; then
                printf %s "$PASSWORD" >/tmp/password
                initdb --locale C --username shop --pwfile /tmp/password --auth scram-sha-256 --pgdata /data/db
                echo 'host all all all scram-sha-256' >/data/db/pg_hba.conf
              fi
              exec postgres -D /data/db -h "$POD_IP" -k /tmp
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: {{ include "shop.secretName" . }}, key: password}}}
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
