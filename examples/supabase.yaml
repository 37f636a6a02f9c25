# Supabase's signing keys, its API tokens and its passwords.
# For the community's chart supabase 0.7.2, as a release named supabase, with these values:
#
#   secret:
#     jwt: {secretRef: supabase-jwt}
#     apikey: {secretRef: supabase-jwt}
#     db: {secretRef: supabase-db, secretRefKey: {passwordEncoded: password_encoded}}
#     dashboard: {secretRef: supabase-dashboard}
#     realtime: {secretRef: supabase-realtime}
#     meta: {secretRef: supabase-meta}
#     s3: {secretRef: supabase-s3}
#     analytics: {secretRef: supabase-analytics}
#     minio: {secretRef: supabase-minio}
#
# The mail server's login is yours to set, under `secret.smtp`.
apiVersion: keystrap/v1
name: supabase
components:
  - name: keys
    secrets:
      items:
        - secretName: supabase-jwt
          data:
            secret: {random: {length: 40}}
            anonKey:
              jwt: {key: $(secret), duration: 1825d, claims: {role: anon, iss: supabase}}
            serviceKey:
              jwt: {key: $(secret), duration: 1825d, claims: {role: service_role, iss: supabase}}
            signingKey: {privateKey: {algorithm: ECDSA, size: 256}}
            anonKeyAsymmetric:
              jwt: {key: $(signingKey), duration: 1825d, claims: {role: anon, iss: supabase}}
            serviceRoleKeyAsymmetric:
              jwt: {key: $(signingKey), duration: 1825d, claims: {role: service_role, iss: supabase}}
            # What clients send. The gateway swaps them for the two tokens above.
            publishableKey: {once: {text: sb_publishable_$(id), parts: {id: {random: {}}}}}
            secretKey: {once: {text: sb_secret_$(id), parts: {id: {random: {}}}}}
            # Both hold the shared secret too, so neither is public.
            jwtKeys: '[$(signingKey | jwk),{"kty":"oct","alg":"HS256","k":"$(secret | base64url)"}]'
            jwtJwks: '{"keys":[$(signingKey | publicJwk),{"kty":"oct","alg":"HS256","k":"$(secret | base64url)"}]}'
        - secretName: supabase-db
          data:
            database: postgres
            password: {random: {}}
            password_encoded: $(password | url)
        - secretName: supabase-dashboard
          data:
            username: supabase
            password: {random: {}}
            # Studio doesn't start without this key. Put yours into the Secret, or leave it empty.
            openAiApiKey: ""
        - secretName: supabase-realtime
          data:
            secretKeyBase: {random: {bytes: 64}}
            dbEncKey: {random: {length: 16, alphabet: hex}}
        - secretName: supabase-meta
          data:
            cryptoKey: {random: {length: 64, alphabet: hex}}
        - secretName: supabase-s3
          data:
            keyId: {random: {length: 32, alphabet: hex}}
            accessKey: {random: {length: 64, alphabet: hex}}
        - secretName: supabase-analytics
          data:
            publicAccessToken: {random: {}}
            privateAccessToken: {random: {}}
        - secretName: supabase-minio
          data:
            user: storage
            password: {random: {}}
      # With analytics, vector or minio switched on, list their Deployments too.
      consumers:
        - object: statefulset/supabase-supabase-db
        - object: deployment/supabase-supabase-auth
        - object: deployment/supabase-supabase-functions
        - object: deployment/supabase-supabase-kong
        - object: deployment/supabase-supabase-meta
        - object: deployment/supabase-supabase-realtime
        - object: deployment/supabase-supabase-rest
        - object: deployment/supabase-supabase-storage
        - object: deployment/supabase-supabase-studio
