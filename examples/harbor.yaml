# Harbor's passwords and its token key.
# For a first install of the chart harbor 1.19.1, as a release named harbor, with these values:
#
#   existingSecretAdminPassword: harbor-admin
#   existingSecretSecretKey: harbor-core-secrets
#   core:
#     existingSecret: harbor-core-secrets
#     existingXsrfSecret: harbor-core-secrets
#     secretName: harbor-token
#   jobservice: {existingSecret: harbor-jobservice-secret}
#   registry:
#     existingSecret: harbor-registry-secrets
#     credentials: {existingSecret: harbor-registry-secrets}
#   database:
#     # Harbor logs in with this one, to the internal database too.
#     external: {existingSecret: harbor-database-password}
#     # That database has no such value, so a variable overrides its default password.
#     internal:
#       extraEnvVars:
#         - name: POSTGRES_PASSWORD
#           valueFrom: {secretKeyRef: {name: harbor-database-password, key: password}}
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
      consumers:
        - object: statefulset/harbor-database
        - object: deployment/harbor-core
        - object: deployment/harbor-jobservice
        - object: deployment/harbor-registry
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
