# Karmada's API server, and a kubeconfig for it.
apiVersion: keystrap/v1
name: karmada
components:
  - name: certs
    pki:
      privateKey: {algorithm: RSA, size: 3072}
      authority: {secretName: karmada-ca, commonName: karmada}
      certificates:
        - secretName: karmada-cert
          profile: peer
          commonName: system:admin
          subject: {organizations: ["system:masters"]}
          services: [karmada-apiserver]
          dnsNames: [localhost]
          ipAddresses: [127.0.0.1]
          keys: {cert: karmada.crt, key: karmada.key, ca: server-ca.crt}
          # This key also signs service-account tokens, which a new one would void.
          privateKey: {rotationPolicy: Never}
        - secretName: karmada-kubeconfig
          profile: client
          commonName: system:admin
          subject: {organizations: ["system:masters"]}
          data:
            kubeconfig:
              kubeconfig: {server: "https://karmada-apiserver.$(NAMESPACE).svc.$(CLUSTER_DOMAIN):5443"}
      consumers:
        - object: deployment/karmada-apiserver
        - object: deployment/karmada-controller-manager
        - object: deployment/karmada-scheduler
