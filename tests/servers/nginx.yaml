apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx}
spec:
  replicas: 2
  selector: {matchLabels: {app: nginx}}
  template:
    metadata: {labels: {app: nginx}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: nginx
          command: [sh, -ec]
          args:
            - |
              cat >/run/nginx.conf <<END
              daemon off; master_process off; pid /run/nginx.pid; events {}
              http {
                access_log off; client_body_temp_path /run; proxy_temp_path /run; fastcgi_temp_path /run;
                uwsgi_temp_path /run; scgi_temp_path /run;
                server {
                  listen $(POD_IP):8443 ssl; ssl_certificate /tls/tls.crt; ssl_certificate_key /tls/tls.key;
                  ssl_client_certificate /tls/ca.crt; ssl_verify_client on;
                  location / { return 200; }
                }
              }
              END
              exec nginx -e stderr -c /run/nginx.conf
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          ports: [{name: https, containerPort: 8443}]
          readinessProbe: {tcpSocket: {port: https}, periodSeconds: 1}
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: nginx-server}}]
