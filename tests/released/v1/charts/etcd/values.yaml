# What both the StatefulSet and the plan depend on is global, because the plan is rendered inside the
# keystrap subchart.
global:
  etcd:
    fullnameOverride: ""
    # Fixed at install: nothing here adds a member to a running cluster or removes one.
    replicas: 3
    clusterDomain: cluster.local
    # As in a plan, such as {algorithm: RSA, size: 2048}.
    privateKey: {}
    # Further fields of the authority, such as generation, overlap and duration.
    authority: {}
    # Further fields of every certificate, such as duration and renewBefore.
    certificate: {}
    # Further names for the client port.
    extraDnsNames: []
    auth: true
    # Each gets the Secret <fullname>-client-<name>, and an etcd user of that name:
    #   - {name: app, roles: [app], namespace: apps}
    clients: []
    #   - {name: app, permissions: [{prefix: /app/, access: readwrite}]}
    roles: []
    # With keystrap.cleanup.enabled, Delete removes the Secrets on uninstall.
    deletionPolicy: Retain

keystrap:
  plan: '{{ include "etcd.plan" . }}'

image:
  repository: quay.io/coreos/etcd
  # Default: the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

extraArgs: []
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
  httpGet: {path: /health, port: metrics}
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
