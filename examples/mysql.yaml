# MySQL or MariaDB with `ssl_ca`, and users that `REQUIRE X509`.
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
  - name: server
    rollout: {objects: [statefulset/mysql]}
