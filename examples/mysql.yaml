# MySQL or MariaDB with `ssl_ca`, a user that must `REQUIRE X509`, and one with a password.
apiVersion: keystrap/v1
name: mysql
components:
  - name: certs
    pki:
      authority:
        secretName: mysql-ca
      certificates:
        - secretName: mysql-server
          profile: server
          commonName: mysql
          services: [mysql]
        - secretName: mysql-client
          profile: client
          commonName: app
      consumers:
        # The server rereads its files only on a statement, so it restarts for any change.
        - object: statefulset/mysql
          probes:
            - {port: 3306, protocol: mysql, serverName: mysql}
  - name: passwords
    secrets:
      items:
        - secretName: mysql-root
          data:
            password: {random: {}}
        - secretName: mysql-login
          data:
            password:
              random: {}
              maxAge: 90d
              login:
                mysql: {host: mysql.$(NAMESPACE).svc}
                user: shop
                caSecret: mysql-server
                admin: {user: root, password: $(mysql-root/password)}
      consumers:
        - {selector: app.kubernetes.io/part-of=shop}
  - name: server
    rollout: {objects: [statefulset/mysql]}
