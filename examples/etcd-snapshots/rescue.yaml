# Copies the database from the volume of a member that has been stopped, into the claim etcd-snapshots.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: etcd-snapshots}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: etcd-rescue}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: rescue
          image: busybox
          command: [cp, /member/data/member/snap/db, /snapshots/etcd.db]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: snapshots, mountPath: /snapshots}, {name: data, mountPath: /member, readOnly: true}]
      volumes:
        - {name: snapshots, persistentVolumeClaim: {claimName: etcd-snapshots}}
        - {name: data, persistentVolumeClaim: {claimName: data-etcd-0}} # the member that still has its volume
