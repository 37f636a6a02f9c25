# An admission webhook: its serving certificate, and the CA in its configuration's caBundle.
apiVersion: keystrap/v1
name: webhook
components:
  - name: certs
    pki:
      authority:
        secretName: webhook-ca
      certificates:
        - secretName: webhook-tls
          profile: server
          services: [webhook]
      trust:
        - {object: validatingwebhookconfiguration/webhook}
      consumers:
        - {object: deployment/webhook}
  - name: server
    rollout: {objects: [deployment/webhook]}
