# Redis with `tls-port` and `tls-auth-clients yes`.
apiVersion: keystrap/v1
name: redis
components:
  - name: certs
    pki:
      authority:
        secretName: redis-ca
      certificates:
        - secretName: redis-server
          profile: peer # a replica is a client of its primary
          members: {statefulSet: redis, service: redis-headless, replicas: 3}
          services: [redis]
        - secretName: redis-client
          profile: client
          commonName: app
      consumers:
        # Redis doesn't watch its files, so it restarts for any change. Its handshake lists no CAs,
        # so the probe proves the leaf, and only the restart vouches for whom it trusts.
        - object: statefulset/redis
          probes:
            - {port: 6379, serverName: redis}
  - name: server
    rollout: {objects: [statefulset/redis]}
