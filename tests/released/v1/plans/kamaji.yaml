# The etcd layout of the Kamaji charts: it adopts what their cfssl Job made, and runs under its Role.
# For the kamaji-etcd chart, put the release's name in place of `etcd` in the names of Secrets, pods
# and Services, and list the client Service's full name in the server certificate.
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
