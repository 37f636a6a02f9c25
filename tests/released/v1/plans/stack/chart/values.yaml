replicas: 1
tlsSecret: tls
image: busybox:1.37
