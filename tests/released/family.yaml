# The plan whose stored objects are kept from format version 2 on. The lifetimes are long so that nothing falls due.
# It is first deployed with the lines that end in "leftover", and then without them.
apiVersion: keystrap/v1
name: released
components:
  - name: passwords
    secrets:
      deletionPolicy: Delete
      items:
        - secretName: login
          data:
            username: app
            password: {random: {}, generation: 1, previous: old-password}
            uri: postgresql://$(username):$(password | url)@db/app
            htpasswd: {bcrypt: {of: $(password), user: app, cost: 4}}
            token: {jwt: {key: $(password), claims: {sub: app}, duration: 30000d}}
        - secretName: host-keys
          data:
            id: {uuid: {}}
            settings: {once: {text: "key: $(part)", parts: {part: {random: {bytes: 16}}}}}
            ed25519: {privateKey: {algorithm: Ed25519, encoding: OpenSSH}}
            ed25519.pub: $(ed25519 | ssh)
            ecdsa: {privateKey: {algorithm: ECDSA, encoding: OpenSSH}}
            ecdsa.pub: $(ecdsa | ssh)
            rsa: {privateKey: {algorithm: RSA, encoding: OpenSSH}}
            rsa.pub: $(rsa | ssh)
            rsa.pem: $(rsa | publicKey)
        - {secretName: copy, data: {login: app=$(login/password)}}
        - {secretName: spare-password, data: {password: {random: {}}}} # leftover
      consumers: [{object: statefulset/app}]
  - name: root
    pki:
      deletionPolicy: Delete
      authority: {secretName: ca, duration: 36500d, overlap: 0s}
      certificates:
        - secretName: server
          profile: server
          dnsNames: [localhost]
          duration: 30000d
          data: {combined.pem: $(tls.crt)$(tls.key)}
        - secretName: client
          profile: client
          commonName: client
          duration: 30000d
          data:
            keystore.p12: {keyStore: {password: $(host-keys/id)}}
            kubeconfig: {kubeconfig: {server: "https://localhost:6443"}}
        - {secretName: issuer, isCA: true, maxPathLen: 0, duration: 33000d}
        - {secretName: spare-leaf, profile: client, commonName: spare, duration: 30000d} # leftover
      trust:
        - {object: configmap/roots, data: {truststore.p12: {trustStore: {password: changeit}}}}
      consumers: [{object: statefulset/db}, {object: deployment/web}]
  - name: follower
    pki:
      deletionPolicy: Delete
      authority: {secretName: issuer, external: true}
      certificates:
        - {secretName: inner, profile: server, dnsNames: [localhost], duration: 30000d}
      consumers: [{object: statefulset/inner}]
  - name: external
    pki:
      deletionPolicy: Delete
      authority: {secretName: corporate, external: true}
      certificates:
        - {secretName: partner, profile: peer, dnsNames: [localhost], duration: 30000d}
      consumers: [{object: statefulset/partner}]
