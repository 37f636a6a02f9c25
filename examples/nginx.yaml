# nginx with `ssl_client_certificate` and `ssl_verify_client on`.
apiVersion: keystrap/v1
name: nginx
components:
  - name: certs
    pki:
      authority:
        secretName: nginx-ca
      certificates:
        - secretName: nginx-server
          profile: server
          services: [nginx]
        - secretName: nginx-client
          profile: client
          commonName: app
      consumers:
        # nginx rereads its files only on a reload, so it restarts for any change.
        # If something reloads it when they change, add `restartOn: stale`.
        - object: deployment/nginx
          probes:
            - {port: https, serverName: nginx}
  - name: server
    rollout: {objects: [deployment/nginx]}
