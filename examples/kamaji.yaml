# The etcd layout of the Kamaji charts: it adopts what their cfssl Job made, or makes it first.
# The names are those of the chart kamaji 1.0.0, with its default values. To adopt or renew under
# that Job's Role, add `patch` on the two Secrets, which kamaji-etcd 0.17.0 already grants.
#
# For the chart kamaji-etcd 0.17.0 with `fullnameOverride: etcd`, rename `root-client-certs` to
# `etcd-root-client-certs`, and add `etcd-client.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)` to the server's
# names. Under another full name, also put that in place of `etcd` in the names of the Secrets, the
# StatefulSet, its pods and those two Services, but leave `etcd-server`.
# With `certManager.enabled`, which later kamaji charts set, this plan doesn't fit.
apiVersion: keystrap/v1
name: kamaji-etcd
components:
  - name: certs
    pki:
      # Older versions of Kamaji parse no other CA key.
      privateKey: {algorithm: RSA, size: 2048, encoding: PKCS1}
      authority:
        secretName: etcd-certs
        keys: {cert: ca.crt, key: ca.key}
      certificates:
        - name: peer
          secretName: etcd-certs
          keys: {cert: peer.pem, key: peer-key.pem}
          profile: peer
          commonName: etcd
          dnsNames:
            - etcd-0
            - etcd-0.etcd
            - etcd-0.etcd.$(NAMESPACE).svc
            - etcd-0.etcd.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)
            - etcd-1
            - etcd-1.etcd
            - etcd-1.etcd.$(NAMESPACE).svc
            - etcd-1.etcd.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)
            - etcd-2
            - etcd-2.etcd
            - etcd-2.etcd.$(NAMESPACE).svc
            - etcd-2.etcd.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)
          ipAddresses: [127.0.0.1]
        - name: server
          secretName: etcd-certs
          keys: {cert: server.pem, key: server-key.pem}
          profile: peer
          commonName: etcd
          dnsNames:
            - etcd-0.etcd.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)
            - etcd-1.etcd.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)
            - etcd-2.etcd.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)
            - etcd-server
            - etcd-server.$(NAMESPACE).svc
            - etcd-server.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)
          ipAddresses: [127.0.0.1]
        - secretName: root-client-certs
          keys: {ca: ""}
          profile: client
          commonName: root
          subject: {organizations: ["system:masters"]}
      consumers:
        # Only a change of the CA restarts pods. That needs the Role that `keystrap rbac` prints.
        - {object: statefulset/etcd, restartOn: trust, gate: db}
  - name: members
    rollout: {objects: [statefulset/etcd]}
  - name: db
    etcd:
      members: {statefulSet: etcd, service: etcd, replicas: 3}
      clientSecret: root-client-certs
      caSecret: etcd-certs
      auth: {enabled: true}
