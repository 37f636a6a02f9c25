# Istio's `cacerts`. Deploy it into istio-system.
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
