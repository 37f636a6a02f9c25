{{- $name := include "etcd.fullname" . }}
{{- $replicas := int (include "etcd.settings" . | fromJson).replicas }}
{{- $domain := include "etcd.domain" . }}
{{- $address := ternary "[$(POD_IP)]" "$(POD_IP)" .Values.ipv6 }}
{{- $peers := list }}
{{- range until $replicas }}
{{- $peers = append $peers (printf "%s-%d=https://%s-%d.%s:2380" $name . $name . $domain) }}
{{- end }}
{{- $hasLauncher := include "etcd.hasLauncher" . }}
{{- $live := (lookup "apps/v1" "StatefulSet" .Release.Namespace $name).spec }}
{{- if and $live (not (has (int $live.replicas) (list 0 $replicas))) (not (and $hasLauncher .Subcharts.keystrap.Values.hooks.pre.enabled)) }}
{{- fail (printf "etcd has %d replicas, and only the pre hook of this chart's plan can change that safely" (int $live.replicas)) }}
{{- end }}
{{- $pullSecrets := include "keystrap.pullSecrets" . | fromJsonArray }}
{{- if $hasLauncher }}{{ $pullSecrets = concat $pullSecrets (include "keystrap.pullSecrets" .Subcharts.keystrap | fromJsonArray) | uniq }}{{ end }}
{{- $selector := include "etcd.selector" . | fromYaml }}
{{- $spread := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $selector)) }}
{{- $affinity := .Values.affinity | default (dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $spread))) }}
{{- $security := .Values.podSecurityContext | default dict }}
{{- if ternary (.Values.openShift | default false) (.Capabilities.APIVersions.Has "security.openshift.io/v1") (kindIs "bool" .Values.openShift) }}
{{- $security = omit $security "runAsUser" "runAsGroup" "fsGroup" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote $name }}
  {{- include "etcd.metadata" . | nindent 2 }}
spec:
  serviceName: {{ quote $name }}
  replicas: {{ $replicas }}
  {{- /* No member is ready before a quorum has formed, so they must start together. */}}
  podManagementPolicy: Parallel
  {{- if include "etcd.isRolledByKeystrap" . }}
  {{- /* The controller would stop a member while another is down. The null clears what the API server has defaulted; under server-side apply the pre hook does. */}}
  updateStrategy: {type: OnDelete, rollingUpdate: null}
  {{- else }}
  updateStrategy: {type: RollingUpdate}
  {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml (merge (deepCopy $selector) (.Values.podLabels | default dict) (.Values.commonLabels | default dict)) | nindent 8 }}
      {{- with merge dict (.Values.podAnnotations | default dict) (.Values.commonAnnotations | default dict) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      {{- /* A Service named etcd would set ETCD_* variables, which etcd reads as flags. */}}
      enableServiceLinks: false
      {{- range $field, $value := dict "imagePullSecrets" $pullSecrets "securityContext" $security "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" $affinity "priorityClassName" .Values.priorityClassName }}
      {{- if $value }}
      {{- toYaml (dict $field $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if $hasLauncher }}
      initContainers:
        - name: keystrap
          image: {{ include "keystrap.image" .Subcharts.keystrap | quote }}
          imagePullPolicy: {{ .Subcharts.keystrap.Values.image.pullPolicy }}
          args: [member, install, /keystrap/keystrap]
          {{- range $field, $value := pick .Values "resources" "securityContext" }}
          {{- if $value }}
          {{- toYaml (dict $field $value) | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: keystrap, mountPath: /keystrap}
      {{- end }}
      containers:
        - name: etcd
          image: {{ include "keystrap.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if $hasLauncher }}
          {{- /* It adds the flags for the initial cluster, and then becomes etcd. */}}
          command: [/keystrap/keystrap, member, run, --pod=$(POD_NAME), --domain={{ $domain }}, --data=/var/lib/etcd/data, --mounts=/etc/etcd, --, etcd]
          {{- /* /health passes for a learner too. Joining may take long, and so may the wait for a quorum. */}}
          startupProbe:
            exec: {command: [/keystrap/keystrap, member, started]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 86400
          {{- else }}
          command: [etcd]
          {{- end }}
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            {{- if not $hasLauncher }}
            - --initial-cluster={{ join "," $peers }}
            - --initial-cluster-token={{ $domain }}
            {{- end }}
            - --initial-advertise-peer-urls=https://$(POD_NAME).{{ $domain }}:2380
            - --advertise-client-urls=https://$(POD_NAME).{{ $domain }}:2379
            - --listen-peer-urls=https://{{ $address }}:2380
            - --listen-client-urls=https://{{ $address }}:2379,https://127.0.0.1:2379
            - --listen-metrics-urls=http://{{ $address }}:2381
            - --client-cert-auth
            - --cert-file=/etc/etcd/server/tls.crt
            - --key-file=/etc/etcd/server/tls.key
            - --trusted-ca-file=/etc/etcd/server/ca.crt
            - --peer-client-cert-auth
            - --peer-cert-allowed-cn=etcd:peer
            - --peer-cert-file=/etc/etcd/peer/tls.crt
            - --peer-key-file=/etc/etcd/peer/tls.key
            - --peer-trusted-ca-file=/etc/etcd/peer/ca.crt
            {{- /* Before 3.5, a member that comes back would otherwise unseat the leader. */}}
            - --pre-vote
            - --auto-compaction-retention=1h
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          {{- range $field, $value := pick .Values "readinessProbe" "livenessProbe" "resources" "securityContext" }}
          {{- if $value }}
          {{- toYaml (dict $field $value) | nindent 10 }}
          {{- end }}
          {{- end }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: server, mountPath: /etc/etcd/server, readOnly: true}
            - {name: peer, mountPath: /etc/etcd/peer, readOnly: true}
            {{- if $hasLauncher }}
            - {name: root, mountPath: /etc/etcd/root, readOnly: true}
            - {name: cluster, mountPath: /etc/etcd/cluster, readOnly: true}
            - {name: keystrap, mountPath: /keystrap}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: server, secret: {secretName: {{ $name }}-server}}
        - {name: peer, secret: {secretName: {{ $name }}-peer}}
        {{- if $hasLauncher }}
        - {name: root, secret: {secretName: {{ $name }}-root}}
        - name: cluster
          projected:
            sources:
              - configMap: {name: {{ $name }}-size}
              - configMap: {name: {{ $name }}-cluster, optional: true}
        - {name: keystrap, emptyDir: {}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
