{{- $name := include "etcd.fullname" . }}
{{- $replicas := int (include "etcd.settings" . | fromJson).replicas }}
{{- $domain := include "etcd.domain" . }}
{{- $address := ternary "[$(POD_IP)]" "$(POD_IP)" .Values.ipv6 }}
{{- $peers := list }}
{{- range until $replicas }}
{{- $peers = append $peers (printf "%s-%d=https://%s-%d.%s:2380" $name . $name . $domain) }}
{{- end }}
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
      {{- range $field, $value := dict "imagePullSecrets" (include "keystrap.pullSecrets" . | fromJsonArray) "securityContext" $security "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" $affinity "priorityClassName" .Values.priorityClassName }}
      {{- if $value }}
      {{- toYaml (dict $field $value) | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: etcd
          image: {{ include "keystrap.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --initial-cluster={{ join "," $peers }}
            - --initial-cluster-token={{ $domain }}
            - --initial-advertise-peer-urls=https://$(POD_NAME).{{ $domain }}:2380
            - --advertise-client-urls=https://$(POD_NAME).{{ $domain }}:2379
            - --listen-peer-urls=https://{{ $address }}:2380
            - --listen-client-urls=https://{{ $address }}:2379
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
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: server, secret: {secretName: {{ $name }}-server}}
        - {name: peer, secret: {secretName: {{ $name }}-peer}}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
