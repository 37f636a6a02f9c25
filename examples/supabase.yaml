# Supabase's signing keys, its API tokens and its passwords.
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
            serviceKeyAsymmetric:
              jwt: {key: $(signingKey), duration: 1825d, claims: {role: service_role, iss: supabase}}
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
        - secretName: supabase-realtime
          data:
            secretKeyBase: {random: {bytes: 64}}
            dbEncKey: {random: {length: 16, alphabet: hex}}
