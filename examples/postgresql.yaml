# PostgreSQL with `sslmode=verify-full`, and a client that logs in by its certificate:
#   hostssl all all all cert
apiVersion: keystrap/v1
name: postgresql
components:
  - name: certs
    pki:
      authority:
        secretName: postgresql-ca
      certificates:
        - secretName: postgresql-server
          profile: server
          members: {statefulSet: postgresql, service: postgresql-headless, replicas: 1}
          services: [postgresql]
          dnsNames: [localhost]
        - secretName: postgresql-app
          profile: client
          commonName: app # the database user
      consumers:
        # PostgreSQL rereads its files only when it is told to, so it restarts for any change.
        - object: statefulset/postgresql
          probes:
            - {port: 5432, protocol: postgres, serverName: postgresql}
  - name: server
    rollout: {objects: [statefulset/postgresql]}
