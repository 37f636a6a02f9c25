{{/*
A Job's spec. Takes: root; name, of the account and ConfigMap; args; limits, with timeoutSeconds and retries; env, if any.
*/}}
{{- define "keystrap.v3.jobSpec" -}}
{{- $values := .root.Values -}}
{{- $timeout := int .limits.timeoutSeconds -}}
{{- $labels := dict "app.kubernetes.io/name" "keystrap" "app.kubernetes.io/instance" .root.Release.Name -}}
{{- $annotations := dict -}}
{{- if $values.meshOptOut -}}
{{- $labels = merge $labels (dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled") -}}
{{- $annotations = dict "sidecar.istio.io/inject" "false" "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" -}}
{{- end -}}
{{- /* The charts of one release share a plan's name, and so a state Secret. */ -}}
{{- $env := append (.env | default list) (dict "name" "KEYSTRAP_CHART" "value" (dir .root.Template.BasePath)) -}}
{{- $env = append $env (dict "name" "KEYSTRAP_HELM_RELEASE" "value" (printf "%s/%s" .root.Release.Namespace .root.Release.Name)) -}}
{{- if $values.renewal.enabled }}{{ $env = append $env (dict "name" "KEYSTRAP_SCHEDULE" "value" $values.renewal.schedule) }}{{ end -}}
{{- with ($values.apiServer).host -}}
{{- $env = concat $env (list (dict "name" "KUBERNETES_SERVICE_HOST" "value" .) (dict "name" "KUBERNETES_SERVICE_PORT" "value" ($values.apiServer.port | default 443 | int | toString))) -}}
{{- end -}}
backoffLimit: {{ int .limits.retries }}
{{- /* Only for a pod that never starts: keystrap ends first, and so keeps its log. */}}
activeDeadlineSeconds: {{ mul (add $timeout 50) (add (int .limits.retries) 1) }}
podFailurePolicy:
  rules:
    - action: FailJob
      onExitCodes: {containerName: keystrap, operator: In, values: [2, 3]}
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
template:
  metadata:
    labels:
      {{- toYaml (merge (deepCopy ($values.podLabels | default dict)) $labels ($values.commonLabels | default dict)) | nindent 6 }}
    annotations:
      {{- toYaml (merge (deepCopy ($values.podAnnotations | default dict)) $annotations ($values.commonAnnotations | default dict)) | nindent 6 }}
  spec:
    restartPolicy: Never
    serviceAccountName: {{ $values.serviceAccount.name | default .name | quote }}
    automountServiceAccountToken: true
    enableServiceLinks: false
    {{- range $field, $value := dict "imagePullSecrets" (include "keystrap.pullSecrets" .root | fromJsonArray) "hostNetwork" $values.hostNetwork "dnsPolicy" $values.dnsPolicy "securityContext" $values.podSecurityContext "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations "affinity" $values.affinity "priorityClassName" $values.priorityClassName }}
    {{- if $value }}
    {{- toYaml (dict $field $value) | nindent 4 }}
    {{- end }}
    {{- end }}
    containers:
      - name: keystrap
        image: {{ include "keystrap.image" .root | quote }}
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args: {{ concat .args (list "--file=/etc/keystrap/plan.yaml" (printf "--timeout=%ds" $timeout)) | toJson }}
        env:
          - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          {{- with concat $env ($values.extraEnv | default list) }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          {{- toYaml $values.securityContext | nindent 10 }}
        resources:
          {{- toYaml $values.resources | nindent 10 }}
        volumeMounts:
          - {name: plan, mountPath: /etc/keystrap, readOnly: true}
          - {name: tmp, mountPath: /tmp}
          {{- with $values.extraVolumeMounts }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
    volumes:
      - name: plan
        {{- if .root.HasValues }}
        secret:
          secretName: {{ .name | quote }}
        {{- else }}
        configMap:
          name: {{ .name | quote }}
        {{- end }}
          items:
            - {key: plan.yaml, path: plan.yaml}
            {{- range $path, $_ := .root.PlanFiles }}
            - {key: {{ include "keystrap.fileKey" $path | quote }}, path: {{ quote $path }}}
            {{- end }}
      - name: tmp
        emptyDir: {}
      {{- with $values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end -}}
