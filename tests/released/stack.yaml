apiVersion: keystrap/v1
name: released
components:
  - name: base
    bundle:
      objects:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: stays}, data: {a: b}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: leaves}, data: {a: b}}
  - name: app
    release:
      chart: ./chart
      hooks:
        - version: 2.0.0
          after: [{patch: {object: configmap/target, patch: [{op: remove, path: /data/old}]}}]
