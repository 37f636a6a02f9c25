# Certificates for a three-member etcd in the StatefulSet `etcd`, then its rollout and authentication.
apiVersion: keystrap/v1
name: etcd
components:
  - name: certs
    pki:
      authority:
        secretName: etcd-ca
        commonName: etcd-ca
      certificates:
        - secretName: etcd-peer
          profile: peer
          commonName: etcd
          members: {statefulSet: etcd, service: etcd, replicas: 3}
          ipAddresses: [127.0.0.1]
        - secretName: etcd-server
          profile: peer # etcd dials itself with this one
          members: {statefulSet: etcd, service: etcd, replicas: 3}
          services: [etcd-client]
          dnsNames: [localhost]
          ipAddresses: [127.0.0.1]
        - secretName: etcd-root
          profile: client
          commonName: root
      consumers:
        # etcd rereads its own certificates, and restarts only to trust another CA.
        - {object: statefulset/etcd, restartOn: trust, gate: db}
  - name: members
    rollout: {objects: [statefulset/etcd]}
  - name: db
    etcd:
      members: {statefulSet: etcd, service: etcd, replicas: 3}
      clientSecret: etcd-root
      auth: {enabled: true}
