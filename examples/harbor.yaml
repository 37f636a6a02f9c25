# Harbor's passwords and its token key. Name each Secret in the chart's `existingSecret` values.
apiVersion: keystrap/v1
name: harbor
components:
  - name: passwords
    secrets:
      items:
        - secretName: harbor-admin
          data:
            HARBOR_ADMIN_PASSWORD: {random: {require: [upper, lower, digit]}}
        - secretName: harbor-core-secrets
          data:
            # Harbor wants exactly these lengths.
            secretKey: {random: {length: 16}}
            secret: {random: {length: 16}}
            CSRF_KEY: {random: {length: 32}}
        - secretName: harbor-jobservice-secret
          data:
            JOBSERVICE_SECRET: {random: {length: 16}}
        - secretName: harbor-registry-secrets
          data:
            REGISTRY_HTTP_SECRET: {random: {length: 16}}
            REGISTRY_PASSWD: {random: {}}
            REGISTRY_HTPASSWD: {bcrypt: {of: $(REGISTRY_PASSWD), user: harbor_registry_user}}
        - secretName: harbor-database-password
          data:
            password: {random: {}}
  - name: token
    pki:
      authority: {secretName: harbor-token-ca}
      certificates:
        - secretName: harbor-token
          commonName: harbor-token
          usages: [digital signature]
          # Any other kind of key fails only at login.
          privateKey: {algorithm: RSA, size: 4096, encoding: PKCS1, rotationPolicy: Never}
      consumers:
        - object: deployment/harbor-core
