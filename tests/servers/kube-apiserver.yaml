apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: api
          image: kube-apiserver
          command:
            - kube-apiserver
            - --etcd-servers=$SERVERS
            - --etcd-cafile=/etcd/ca.crt
            - --etcd-certfile=/etcd/tls.crt
            - --etcd-keyfile=/etcd/tls.key
            - --bind-address=$(IP)
            - --advertise-address=$(IP)
            - --endpoint-reconciler-type=none
            - --service-cluster-ip-range=127.97.0.0/16
            - --tls-cert-file=/api/api.crt
            - --tls-private-key-file=/api/api.key
            - --token-auth-file=/api/tokens.csv
            - --service-account-key-file=/api/accounts.key
            - --service-account-signing-key-file=/api/accounts.key
            - --service-account-issuer=https://127.0.0.1
            # A watch then resumes from etcd itself, on whichever pod serves.
            - --watch-cache=false
          env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          readinessProbe: {tcpSocket: {port: 6443}, periodSeconds: 1}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: etcd, mountPath: /etcd}, {name: api, mountPath: /api}]
      volumes:
        - {name: etcd, secret: {secretName: etcd-client-api}}
        - {name: api, secret: {secretName: api}}
