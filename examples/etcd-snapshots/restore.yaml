# Makes the first member's volume anew from that snapshot, as a cluster of one. The other pods then join it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-etcd-0}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}} # as under the chart's `persistence`
---
apiVersion: batch/v1
kind: Job
metadata: {name: etcd-restore}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: restore
          image: etcd # the members' image
          command: [etcdctl, snapshot, restore, /snapshots/etcd.db] # etcdutl from etcd 3.6 on
          args:
            - --data-dir=/var/lib/etcd/data
            - --skip-hash-check=false # true for what rescue.yaml has copied, which has no hash
            - --name=etcd-0
            - --initial-cluster=etcd-0=https://etcd-0.etcd.$(NAMESPACE).svc.cluster.local:2380
            - --initial-advertise-peer-urls=https://etcd-0.etcd.$(NAMESPACE).svc.cluster.local:2380
            - --initial-cluster-token=$(POD)
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: snapshots, mountPath: /snapshots}, {name: data, mountPath: /var/lib/etcd}]
      volumes:
        - {name: snapshots, persistentVolumeClaim: {claimName: etcd-snapshots}}
        - {name: data, persistentVolumeClaim: {claimName: data-etcd-0}}
