# Bootstraps a stack in order: a CRD and its first object, certificates, a release that uses both, and a wait.
apiVersion: keystrap/v1
name: stack
components:
  - name: base
    bundle: {paths: [manifests/]}
  - name: certs
    pki:
      authority: {secretName: shop-ca}
      certificates:
        - {secretName: shop-tls, profile: server, services: [shop]}
      consumers:
        - {object: deployment/shop}
  - name: shop
    release:
      chart: ./chart
      valuesFrom: shops.stack.example.com/main
      owner: shops.stack.example.com/main
      values: {tlsSecret: shop-tls}
      atomic: true
  - name: ready
    rollout: {selector: app.kubernetes.io/name=shop}
