# CockroachDB's certificates, under the file names that its --certs-dir expects.
# For the chart cockroachdb 21.0.1, as a release named cockroachdb, with these values:
#
#   tls:
#     certs:
#       provided: true
#       selfSigner: {enabled: false}
apiVersion: keystrap/v1
name: cockroachdb
components:
  - name: certs
    pki:
      privateKey: {algorithm: RSA, size: 2048}
      authority:
        secretName: cockroachdb-ca
        commonName: Cockroach CA
      certificates:
        - secretName: cockroachdb-node
          keys: {cert: node.crt, key: node.key}
          profile: peer
          commonName: node
          services: [cockroachdb-public]
          # With a wildcard, more nodes need no new certificate.
          dnsNames:
            - localhost
            - "*.cockroachdb"
            - "*.cockroachdb.$(NAMESPACE)"
            - "*.cockroachdb.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)"
          ipAddresses: [127.0.0.1]
        - secretName: cockroachdb-root
          keys: {cert: client.root.crt, key: client.root.key}
          profile: client
          commonName: root
      consumers:
        - {object: statefulset/cockroachdb}
  - name: nodes
    rollout: {objects: [statefulset/cockroachdb]}
