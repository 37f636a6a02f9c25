# The plan whose stored objects are kept for each release. The lifetimes are long so that nothing falls due.
apiVersion: keystrap/v1
name: released
components:
  - name: certs
    pki:
      authority: {secretName: ca, duration: 36500d, overlap: 0s}
      certificates:
        - {secretName: server, profile: server, dnsNames: [localhost], duration: 30000d}
        - {secretName: client, profile: client, commonName: client, duration: 30000d}
      trust: [{object: configmap/roots}]
      consumers: [{object: statefulset/db}, {object: deployment/web}]
