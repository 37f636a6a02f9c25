# Mutual TLS between a Service and its client, and the CA bundle in a ConfigMap for everyone else.
apiVersion: keystrap/v1
name: mtls
components:
  - name: certs
    pki:
      authority:
        secretName: mtls-ca
      certificates:
        - secretName: api-server
          profile: server
          services: [api]
        - secretName: api-client
          profile: client
          commonName: api-client
      trust:
        - {object: configmap/mtls-ca}
      # List every workload that reads these. One that is left out keeps its old files.
      consumers:
        - object: deployment/api
          probes:
            - {port: 8443, serverName: api}
        - object: deployment/api-client
