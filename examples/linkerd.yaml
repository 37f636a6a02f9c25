# Linkerd's trust anchor and issuer. Deploy it into the namespace linkerd.
# For the chart linkerd-control-plane of edge-26.8.3, with these values:
#
#   identity:
#     externalCA: true
#     issuer: {scheme: kubernetes.io/tls}
apiVersion: keystrap/v1
name: linkerd
components:
  - name: identity
    pki:
      authority:
        secretName: linkerd-trust-anchor
        commonName: root.linkerd.cluster.local
        # A proxy gets the roots only when its pod starts. Restart every meshed
        # workload within this time in each phase, or hold the phase with --until.
        overlap: 14d
      certificates:
        - secretName: linkerd-identity-issuer
          isCA: true
          maxPathLen: 0
          commonName: identity.linkerd.cluster.local
          dnsNames: [identity.linkerd.cluster.local]
          privateKey: {algorithm: ECDSA, size: 256}
      trust:
        - {object: configmap/linkerd-identity-trust-roots, key: ca-bundle.crt}
      consumers:
        - object: deployment/linkerd-identity
        - object: deployment/linkerd-destination
        - object: deployment/linkerd-proxy-injector
