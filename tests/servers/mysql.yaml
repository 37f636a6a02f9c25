apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mysql}
spec:
  selector: {matchLabels: {app: mysql}}
  template:
    metadata: {labels: {app: mysql}}
    spec:
      terminationGracePeriodSeconds: 20
      containers:
        - name: main
          image: mysql
          command: [sh, -ec]
          args:
            - |
              common='--no-defaults --datadir=/data/db --tmpdir=/run --innodb-redo-log-capacity=8M --skip-log-bin --performance-schema=0'
              test -d /data/db || mysqld $common --initialize-insecure
              echo "CREATE USER IF NOT EXISTS app@'%' REQUIRE X509;" >/run/init.sql
              exec mysqld $common --init-file=/run/init.sql --bind-address=$(POD_IP) --socket=/run/mysql.sock --mysqlx=0 --skip-name-resolve \
                --require-secure-transport --ssl-cert=/tls/tls.crt --ssl-key=/tls/tls.key --ssl-ca=/tls/ca.crt
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          readinessProbe: {tcpSocket: {port: 3306}, periodSeconds: 1}
          volumeMounts: [{name: tls, mountPath: /tls}, {name: data, mountPath: /data}]
      volumes: [{name: tls, secret: {secretName: mysql-server}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
