# Saves a snapshot of the release `etcd` of charts/etcd into the claim etcd-snapshots.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: etcd-snapshots}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: etcd-save}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: save
          image: etcd # the members' image
          command: [etcdctl, snapshot, save, /snapshots/etcd.db]
          args:
            - --endpoints=https://etcd-0.etcd.$(NAMESPACE).svc.cluster.local:2379
            - --cacert=/root-user/ca.crt
            - --cert=/root-user/tls.crt
            - --key=/root-user/tls.key
          env: [{name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: snapshots, mountPath: /snapshots}, {name: root, mountPath: /root-user}]
      volumes:
        - {name: snapshots, persistentVolumeClaim: {claimName: etcd-snapshots}}
        - {name: root, secret: {secretName: etcd-root}}
