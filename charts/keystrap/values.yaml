# The plan, as a map or as text. It is rendered as a template, so it may use .Release, .Values.global
# and the named templates of a parent chart. apiVersion and name may be left out. A parent chart
# usually leaves it empty, and includes "keystrap.resources" with a plan of its own.
plan:

# Files to put beside the plan, by their path. They are rendered as templates too.
files: {}

# The plan's name, if it states none. Default: the release's. The name of a release that is gone takes over its Secrets.
planName: ""

nameOverride: ""
fullnameOverride: ""

# For every object, beside a parent chart's values of these names.
commonLabels: {}
commonAnnotations: {}

image:
  # Replaces the repository's registry. global.imageRegistry comes first.
  registry: ""
  repository: keystrap
  # Default: the chart's appVersion. A plan with a `release` needs the tag that ends in -helm.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
# Added to global.imagePullSecrets.
imagePullSecrets: []

hooks:
  pre:
    enabled: true
    # Default: -5, so that a chart's own hooks find the Secrets.
    weight:
  post:
    enabled: true
    # Default: 0.
    weight:
  # For both Jobs, in place of those defaults. Their account, roles and plan have ten less than the lower one.
  weight:
  # For each try. All tries must fit into Helm's --timeout, which is 300 seconds by default.
  timeoutSeconds: 240
  # Further tries after exit 1. keystrap retries by itself within its time, so none is needed.
  retries: 0

# Runs `keystrap destroy` after an uninstall. That deletes Secrets only under `deletionPolicy: Delete`.
cleanup:
  enabled: false

# Renews what is due, carries on what a hook has left, and judges the whole plan.
renewal:
  enabled: true
  # A phase of a CA rotation ends at the first run after its overlap. A run with nothing to do writes nothing.
  schedule: "17 * * * *"
  timeZone: ""
  timeoutSeconds: 1800
  retries: 2
  # For the CronJob itself.
  annotations: {}

metrics:
  # A Prometheus Pushgateway's URL, to which each run of the CronJob sends its metrics.
  pushgateway: ""
  # The alerts, as a PrometheusRule of the Prometheus Operator.
  rules:
    enabled: false
    # For the Prometheus's ruleSelector.
    labels: {}

serviceAccount:
  # An existing account for all the Jobs, in place of those that this chart creates.
  name: ""
  annotations: {}

rbac:
  # The rules for pki, secrets, rollout, etcd and migration components are derived from the plan.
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

# For a network plugin's own chart, whose Jobs run before there is a pod network.
hostNetwork: false
dnsPolicy: ""
# Where the API server is reached, in place of its Service.
apiServer:
  host: ""
  port: 443

extraEnv: []
extraVolumes: []
extraVolumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
