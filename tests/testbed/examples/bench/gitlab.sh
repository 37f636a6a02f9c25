#!/usr/bin/env bash
# Makes the Secrets of examples/gitlab.yaml. One that exists costs a single `kubectl get`.
set -euo pipefail
cd "$(mktemp -d)"

lacks() { name=gitlab-$1; ! kubectl get secret "$name" >/dev/null 2>&1; }
create() { kubectl create secret generic "$name" "$@"; }
alnum() { openssl rand -base64 192 | tr -dc "${2:-A-Za-z0-9}" | cut -c "1-$1" | tr -d '\n'; }
encoded() { alnum "$@" | openssl base64 -A; }

for place in gitlab-initial-root-password/password gitlab-shell-secret/secret gitaly-secret/token \
  praefect-secret/token iam-auth-secret/iam_auth_service_token iam-data-access-secret/iam_data_access_service_token; do
  if lacks "${place%/*}"; then create --from-literal "${place#*/}=$(alnum 64)"; fi
done
for place in praefect-dbsecret/secret openbao-audit-secret/token; do
  if lacks "${place%/*}"; then create --from-literal "${place#*/}=$(alnum 32)"; fi
done
for place in gitlab-workhorse-secret/shared_secret gitlab-pages-secret/shared_secret gitlab-kas-secret/kas_shared_secret \
  kas-private-api/kas_private_api_secret incoming-email-auth-token/authToken service-desk-email-auth-token/authToken; do
  if lacks "${place%/*}"; then create --from-literal "${place#*/}=$(encoded 32)"; fi
done
for place in duo-workflow-signing/duoWorkflowSigningKey duo-workflow-validation/duoWorkflowValidationKey \
  aigw-signing/aigwSigningKey aigw-validation/aigwValidationKey; do
  if lacks "ai-gateway-${place%/*}-secret"; then create --from-literal "${place#*/}=$(openssl genrsa 4096)"; fi
done
if lacks oauth-gitlab-pages-secret; then create --from-literal "appid=$(alnum 64)" --from-literal "appsecret=$(alnum 64)"; fi
if lacks gitlab-runner-secret; then create --from-literal "runner-registration-token=$(alnum 64)" --from-literal runner-token=; fi
if lacks gitlab-pages-auth-secret; then create --from-literal "password=$(encoded 64)"; fi
if lacks kas-websocket-token; then create --from-literal "kas_websocket_token_secret=$(openssl rand 72 | openssl base64 -A)"; fi
if lacks registry-httpsecret; then create --from-literal "secret=$(encoded 128 a-z0-9)"; fi
if lacks registry-notification; then create --from-literal "secret=[\"$(alnum 32)\"]"; fi
if lacks openbao-unseal; then
  openssl rand -out key 32
  create --from-file key
fi
if lacks rails-secret; then
  {
    echo production:
    for field in secret_key_base otp_key_base db_key_base encrypted_settings_key_base; do
      echo "  $field: $(openssl rand -hex 64)"
    done
    echo "  openid_connect_signing_key: |"
    openssl genrsa 2048 | sed 's/^/    /'
    echo "  active_record_encryption_primary_key: [$(alnum 32)]"
    echo "  active_record_encryption_deterministic_key: [$(alnum 32)]"
    echo "  active_record_encryption_key_derivation_salt: $(alnum 32)"
  } >secrets.yml
  create --from-file secrets.yml
fi
if lacks gitlab-shell-host-keys; then
  mkdir hosts
  for kind in rsa ecdsa ed25519; do ssh-keygen -q -t "$kind" -N '' -f "hosts/ssh_host_${kind}_key"; done
  create --from-file hosts
fi
if lacks registry-secret; then
  openssl req -x509 -newkey rsa:4096 -nodes -subj /CN=gitlab-issuer -days 3650 -keyout registry-auth.key -out registry-auth.crt 2>/dev/null
  create --from-file registry-auth.key --from-file registry-auth.crt
fi
