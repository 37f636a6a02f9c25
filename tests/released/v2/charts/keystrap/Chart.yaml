apiVersion: v2
name: keystrap
description: Issues a chart's certificates before its pods start, waits for them afterwards, and renews on a schedule
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [certificates, tls, pki, hook]
annotations:
  # By this, "keystrap.resources" finds the chart among its parent's dependencies, under any alias.
  keystrap/chart: "true"
