# NATS with `verify: true`, and a reloader beside it.
# For the chart nats 2.14.2, as a release named nats, with these values:
#
#   tlsCA: {enabled: true, secretName: nats-server}
#   config:
#     nats:
#       tls: {enabled: true, secretName: nats-server, merge: {verify: true}}
#     cluster:
#       enabled: true
#       tls: {enabled: true, secretName: nats-server}
#   natsBox: {enabled: false}
apiVersion: keystrap/v1
name: nats
components:
  - name: certs
    pki:
      authority:
        secretName: nats-ca
      certificates:
        - secretName: nats-server
          profile: peer # a server is a client on its routes
          members: {statefulSet: nats, service: nats-headless, replicas: 3}
          services: [nats]
        - secretName: nats-client
          profile: client
          commonName: app
      consumers:
        # It reloads leaf and CAs, and its handshake lists the CAs. So only a pod that fails to reload restarts.
        # Without a reloader, leave out restartOn and refresh.
        - object: statefulset/nats
          restartOn: stale
          refresh: true
          probes:
            - {port: 4222, protocol: nats, serverName: nats}
            # In a cluster of servers, add the route port, which starts with TLS: - {port: 6222}
  - name: server
    rollout: {objects: [statefulset/nats]}
