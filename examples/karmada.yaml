# Karmada's two CAs, their certificates, and a kubeconfig for its administrator.
# For the chart karmada 1.18.2, as a release named karmada. It takes certificates as values and has none
# that names a Secret, so write them to a folder, and keep that for renewals:
#
#   keystrap deploy -f karmada.yaml -n karmada-system --dir out
#   from=out/karmada-system
#   helm upgrade --install karmada CHART -n karmada-system --create-namespace --set certs.mode=custom \
#     --set-file certs.custom.caCrt=$from/karmada-ca/tls.crt \
#     --set-file certs.custom.caKey=$from/karmada-ca/tls.key \
#     --set-file certs.custom.crt=$from/karmada-server/tls.crt \
#     --set-file certs.custom.key=$from/karmada-server/tls.key \
#     --set-file certs.custom.frontProxyCaCrt=$from/karmada-front-proxy-ca/tls.crt \
#     --set-file certs.custom.frontProxyCrt=$from/karmada-front-proxy-client/tls.crt \
#     --set-file certs.custom.frontProxyKey=$from/karmada-front-proxy-client/tls.key
#
# To renew, run these again and restart the release's pods. Don't rotate karmada-ca under it:
# its kube-controller-manager refuses a signing file that holds two CAs.
apiVersion: keystrap/v1
name: karmada
components:
  - name: certs
    pki:
      privateKey: {algorithm: RSA, size: 3072}
      authority: {secretName: karmada-ca, commonName: karmada}
      certificates:
        # The API servers, etcd and the webhook all serve this one, and every part logs in with it.
        - secretName: karmada-server
          profile: peer
          commonName: system:admin
          subject: {organizations: ["system:masters"]}
          dnsNames:
            - "*.$(NAMESPACE).svc"
            - "*.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)"
            - "*.etcd.$(NAMESPACE).svc.$(CLUSTER_DOMAIN)"
            # The APIServices point into the chart's `systemNamespace`, wherever the release is.
            - "*.karmada-system.svc"
            - kubernetes.default.svc
            - localhost
          ipAddresses: [127.0.0.1]
          # This key also signs service-account tokens, which a new one would void.
          privateKey: {rotationPolicy: Never}
        - secretName: karmada-admin
          profile: client
          commonName: admin
          subject: {organizations: ["system:masters"]}
          data:
            kubeconfig:
              kubeconfig: {server: "https://karmada-apiserver.$(NAMESPACE).svc.$(CLUSTER_DOMAIN):5443"}
  - name: front-proxy
    pki:
      authority: {secretName: karmada-front-proxy-ca, commonName: front-proxy-ca}
      certificates:
        # The API server allows no other name.
        - {secretName: karmada-front-proxy-client, profile: client, commonName: front-proxy-client}
