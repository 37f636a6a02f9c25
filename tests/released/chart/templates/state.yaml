apiVersion: v1
kind: ConfigMap
metadata: {name: state}
data: {version: {{ quote .Chart.Version }}}
