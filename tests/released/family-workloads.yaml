# The consumers of family.yaml, besides those of workloads.yaml.
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: busybox, args: [infinity]}]
      volumes: [{name: material, secret: {secretName: login}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: inner}
spec:
  selector: {matchLabels: {app: inner}}
  template:
    metadata: {labels: {app: inner}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: busybox, args: [infinity]}]
      volumes: [{name: material, secret: {secretName: inner}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: partner}
spec:
  selector: {matchLabels: {app: partner}}
  template:
    metadata: {labels: {app: partner}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: busybox, args: [infinity]}]
      volumes: [{name: material, secret: {secretName: partner}}]
