# The plan, as a map or as text. It is rendered as a template, so it may use .Release, .Values.global
# and the named templates of a parent chart. apiVersion and name may be left out. Without a plan,
# this chart renders nothing.
plan:

# Files to put beside the plan, by their path. They are rendered as templates too.
files: {}

nameOverride: ""
fullnameOverride: ""

image:
  repository: keystrap
  # Default: the chart's appVersion. A plan with a `release` needs the tag that ends in -helm.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

hooks:
  pre:
    enabled: true
  post:
    enabled: true
  # The Jobs' weight. Their account, roles and ConfigMap have ten less.
  weight: 0
  # For each try. All tries must fit into Helm's --timeout, which is 300 seconds by default.
  timeoutSeconds: 240
  # Further tries after exit 1. keystrap retries by itself within its time, so none is needed.
  retries: 0

# Runs `keystrap destroy` after an uninstall. That deletes Secrets only under `deletionPolicy: Delete`.
cleanup:
  enabled: false

# Runs the plan's pki components, to renew what is due and to carry on a rotation.
renewal:
  enabled: true
  schedule: "17 3 * * *"
  timeZone: ""
  timeoutSeconds: 1800
  retries: 2

serviceAccount:
  # An existing account for all the Jobs, in place of the two that this chart creates.
  name: ""
  annotations: {}

rbac:
  # The rules for pki, rollout, etcd and migration components are derived from the plan.
  create: true
  # For bundles, releases and a migration's `apply`. `keystrap rbac` prints what they need.
  extraRules: []
  extraClusterRules: []

resources:
  requests:
    cpu: 50m
    memory: 32Mi
  limits:
    memory: 256Mi

podLabels: {}
podAnnotations: {}
# A sidecar would outlive the Job, and is not up yet when keystrap starts.
meshOptOut: true

podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

extraEnv: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
