# Three Kafka nodes in KRaft mode, with a key store for each.
apiVersion: keystrap/v1
name: kafka
components:
  - name: passwords
    secrets:
      items:
        - secretName: kafka-kraft
          data:
            cluster-id: &id {random: {bytes: 16, encoding: base64url}}
            controller-0-id: *id
            controller-1-id: *id
            controller-2-id: *id
        - secretName: kafka-passwords
          data:
            store-password: {random: {}}
            app-password: {random: {}}
            client.properties: |
              security.protocol=SASL_SSL
              sasl.mechanism=SCRAM-SHA-512
              sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="app" password=$(app-password | json | properties);
              ssl.truststore.type=PKCS12
              ssl.truststore.location=/tls/truststore.p12
              ssl.truststore.password=changeit
      consumers:
        - object: statefulset/kafka
  - name: certs
    pki:
      authority: {secretName: kafka-ca}
      certificates:
        - secretName: kafka-tls
          profile: peer
          services: [kafka]
          members: {statefulSet: kafka, service: kafka-headless, replicas: 3, perMember: true}
          data:
            # One for each pod: kafka-0.keystore.p12 and so on.
            keystore.p12: {keyStore: {password: $(kafka-passwords/store-password)}}
            truststore.p12: {trustStore: {password: $(kafka-passwords/store-password)}}
      trust:
        - object: configmap/kafka-roots
          data:
            truststore.p12: {trustStore: {password: changeit}}
      consumers:
        - object: statefulset/kafka
          probes: [{port: 9092}]
