apiVersion: v2
name: etcd
description: etcd with mutual TLS and authentication, whose certificates keystrap issues and rotates
type: application
version: 0.1.0
appVersion: v3.5.33
kubeVersion: ">=1.27.0-0"
keywords: [etcd, tls]
annotations:
  # By this, the templates tell their own scope from that of a chart that calls them.
  keystrap/etcd: "true"
dependencies:
  # charts/keystrap links there, so a checkout installs without `helm dependency build`.
  - name: keystrap
    version: 0.1.0
    repository: file://../keystrap
