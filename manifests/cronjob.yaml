apiVersion: batch/v1
kind: CronJob
metadata:
  name: keystrap-renew
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # Three tries of 30 minutes. A pod that never starts would otherwise never fail.
      activeDeadlineSeconds: 5550
      podFailurePolicy:
        rules:
          - {action: FailJob, onExitCodes: {operator: In, values: [2, 3]}}
      template:
        metadata:
          labels: {app.kubernetes.io/name: keystrap, sidecar.istio.io/inject: "false"}
          annotations: {linkerd.io/inject: disabled}
        spec:
          restartPolicy: Never
          serviceAccountName: keystrap
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: keystrap
              image: keystrap
              args: [deploy, --file=/etc/keystrap/plan.yaml, --timeout=30m]
              env:
                - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
                - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
              resources: {requests: {cpu: 50m, memory: 32Mi}, limits: {memory: 256Mi}}
              volumeMounts:
                - {name: plan, mountPath: /etc/keystrap, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: plan, configMap: {name: keystrap}}
            - {name: tmp, emptyDir: {}}
