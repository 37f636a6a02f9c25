# Istio's `cacerts`, for the chart istiod 1.30.3 with its default values.
# Deploy it into istio-system first: an istiod that starts without it makes a CA of its own.
apiVersion: keystrap/v1
name: istio
components:
  - name: mesh
    pki:
      privateKey: {algorithm: RSA, size: 4096}
      authority:
        secretName: istio-root
        commonName: Root CA
        subject: {organizations: [Istio]}
        # Longer than the certificates that istiod issues, which last a day.
        overlap: 48h
      certificates:
        - secretName: cacerts
          isCA: true
          maxPathLen: 0
          duration: 730d
          commonName: Intermediate CA
          subject: {organizations: [Istio]}
          dnsNames: [istiod.$(NAMESPACE).svc]
          keys: {cert: ca-cert.pem, key: ca-key.pem, ca: root-cert.pem}
          data:
            cert-chain.pem: $(ca-cert.pem)$(root-cert.pem)
      consumers:
        - object: deployment/istiod
