# These are the defaults. They are also read under global.etcd, where a value that is set here would hide them.
#
# fullnameOverride: ""
# replicas: 3               # Fixed at install: nothing here adds a member to a running cluster or removes one.
# clusterDomain: cluster.local
# privateKey: {}            # As in a plan, such as {algorithm: RSA, size: 2048}.
# authority: {}             # Further fields of the authority, such as generation, overlap and duration.
# certificate: {}           # Further fields of every certificate, such as duration and renewBefore.
# extraDnsNames: []         # Further names for the client port.
# auth: true
# clients: []               # Each, such as {name: app, roles: [app], namespace: apps}, gets an etcd user and the Secret <fullname>-client-<name>.
# roles: []                 # Such as {name: app, permissions: [{prefix: /app/, access: readwrite}]}.
# deletionPolicy: Retain    # With keystrap.cleanup.enabled, Delete removes the Secrets on uninstall.

# The values of charts/keystrap.
keystrap:
  # This stands for the chart's own plan. Null runs no keystrap at all.
  plan: '{{ include "etcd.plan" . }}'

commonLabels: {}
commonAnnotations: {}

image:
  # Replaces the repository's registry. global.imageRegistry comes first.
  registry: ""
  repository: quay.io/coreos/etcd
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

extraArgs: []
extraVolumes: []
extraVolumeMounts: []
# Whether a pod's first address is IPv6.
ipv6: false

persistence:
  size: 8Gi
  storageClassName: ""

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Set either to null to leave it out.
readinessProbe:
  # A full database still serves reads and deletes, and its repair needs the Service.
  httpGet: {path: "/health?exclude=NOSPACE", port: metrics}
  periodSeconds: 2
  timeoutSeconds: 3
  failureThreshold: 3
# Not /health, which fails without a quorum and would restart the members that are left.
livenessProbe:
  tcpSocket: {port: metrics}
  initialDelaySeconds: 60
  periodSeconds: 10
  failureThreshold: 12

resources:
  requests:
    cpu: 100m
    memory: 256Mi

podLabels: {}
podAnnotations: {}
# OpenShift assigns the three IDs itself, so there they are left out. Default: whether the cluster is one.
openShift:
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

nodeSelector: {}
tolerations: []
# Default: members prefer different nodes.
affinity: {}
priorityClassName: ""
