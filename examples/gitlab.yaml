# The Secrets of GitLab's shared-secrets Job, also those of Pages, Praefect, OpenBao and incoming mail.
# For the chart gitlab 9.9.1, as a release named gitlab, with your own PostgreSQL, Redis and object
# storage, whose logins you bring. Set these values beside theirs:
#
#   shared-secrets: {enabled: false}
#   postgresql: {install: false}
#   redis: {install: false}
#   global:
#     minio: {enabled: false}
#
# It makes neither the self-signed wildcard certificate nor the key for AutoFlow.
# Only later charts read the `iam` and `ai-gateway` Secrets.
apiVersion: keystrap/v1
name: gitlab
components:
  - name: shared
    secrets:
      items:
        - {secretName: gitlab-gitlab-initial-root-password, data: {password: &token {random: {length: 64}}}}
        - {secretName: gitlab-gitlab-shell-secret, data: {secret: *token}}
        - {secretName: gitlab-gitaly-secret, data: {token: *token}}
        - {secretName: gitlab-praefect-secret, data: {token: *token}}
        - {secretName: gitlab-oauth-gitlab-pages-secret, data: {appid: *token, appsecret: *token}}
        - {secretName: gitlab-iam-auth-secret, data: {iam_auth_service_token: *token}}
        - {secretName: gitlab-iam-data-access-secret, data: {iam_data_access_service_token: *token}}
        - {secretName: gitlab-gitlab-runner-secret, data: {runner-registration-token: *token, runner-token: ""}}
        - {secretName: gitlab-praefect-dbsecret, data: {secret: &short {random: {length: 32}}}}
        - {secretName: gitlab-openbao-audit-secret, data: {token: *short}}

        - {secretName: gitlab-gitlab-workhorse-secret, data: {shared_secret: &encoded {random: {length: 32, encoding: base64}}}}
        - {secretName: gitlab-gitlab-pages-secret, data: {shared_secret: *encoded}}
        - {secretName: gitlab-gitlab-kas-secret, data: {kas_shared_secret: *encoded}}
        - {secretName: gitlab-kas-private-api, data: {kas_private_api_secret: *encoded}}
        - {secretName: gitlab-incoming-email-auth-token, data: {authToken: *encoded}}
        - {secretName: gitlab-service-desk-email-auth-token, data: {authToken: *encoded}}
        - {secretName: gitlab-gitlab-pages-auth-secret, data: {password: {random: {length: 64, encoding: base64}}}}
        - {secretName: gitlab-kas-websocket-token, data: {kas_websocket_token_secret: {random: {bytes: 72}}}}
        - {secretName: gitlab-openbao-unseal, data: {key: {random: {bytes: 32, encoding: raw}}}}
        - secretName: gitlab-registry-httpsecret
          data:
            secret: {random: {length: 128, characters: abcdefghijklmnopqrstuvwxyz0123456789, encoding: base64}}
        - secretName: gitlab-registry-notification
          data:
            secret: {once: {text: "[$(token | json)]", parts: {token: *short}}}

        - secretName: gitlab-rails-secret
          data:
            secrets.yml:
              once:
                text: |
                  production:
                    secret_key_base: $(base | json)
                    otp_key_base: $(otp | json)
                    db_key_base: $(db | json)
                    encrypted_settings_key_base: $(settings | json)
                    openid_connect_signing_key: $(openid | json)
                    active_record_encryption_primary_key: [$(primary | json)]
                    active_record_encryption_deterministic_key: [$(deterministic | json)]
                    active_record_encryption_key_derivation_salt: $(salt | json)
                parts:
                  base: &hex {random: {length: 128, alphabet: hex}}
                  otp: *hex
                  db: *hex
                  settings: *hex
                  openid: {privateKey: {algorithm: RSA, size: 2048}}
                  primary: *short
                  deterministic: *short
                  salt: *short

        - secretName: gitlab-gitlab-shell-host-keys
          data:
            ssh_host_rsa_key: {privateKey: {algorithm: RSA, size: 3072, encoding: OpenSSH}}
            ssh_host_ecdsa_key: {privateKey: {algorithm: ECDSA, encoding: OpenSSH}}
            ssh_host_ed25519_key: {privateKey: {algorithm: Ed25519, encoding: OpenSSH}}
            ssh_host_rsa_key.pub: $(ssh_host_rsa_key | ssh)
            ssh_host_ecdsa_key.pub: $(ssh_host_ecdsa_key | ssh)
            ssh_host_ed25519_key.pub: $(ssh_host_ed25519_key | ssh)

        - {secretName: gitlab-ai-gateway-duo-workflow-signing-secret, data: {duoWorkflowSigningKey: &rsa {privateKey: {size: 4096}}}}
        - {secretName: gitlab-ai-gateway-duo-workflow-validation-secret, data: {duoWorkflowValidationKey: *rsa}}
        - {secretName: gitlab-ai-gateway-aigw-signing-secret, data: {aigwSigningKey: *rsa}}
        - {secretName: gitlab-ai-gateway-aigw-validation-secret, data: {aigwValidationKey: *rsa}}

  # A self-signed certificate is a CA without leaves.
  - name: registry
    pki:
      authority:
        secretName: gitlab-registry-secret
        commonName: gitlab-issuer
        keys: {cert: registry-auth.crt, key: registry-auth.key}
        privateKey: {size: 4096}
