# PostgreSQL with `sslmode=verify-full`, a client that logs in by its certificate, and one with a password:
#   hostssl all app all cert
#   hostssl all all all scram-sha-256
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
  - name: passwords
    secrets:
      items:
        - secretName: postgresql-admin
          data:
            password: {random: {}}
        - secretName: postgresql-login
          data:
            password:
              random: {}
              maxAge: 90d
              login:
                postgres: {host: postgresql.$(NAMESPACE).svc}
                user: shop
                alternate: shop_b # the two roles take turns, so no login fails
                userKey: username
                caSecret: postgresql-server
                admin: {user: postgres, password: $(postgresql-admin/password)}
      consumers:
        - {selector: app.kubernetes.io/part-of=shop}
  - name: server
    rollout: {objects: [statefulset/postgresql]}
