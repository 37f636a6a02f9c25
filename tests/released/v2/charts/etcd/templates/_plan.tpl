{{/* For a keystrap.plan that adds to this chart's. As that whole value it is empty, so that the include counts. */}}
{{- define "etcd.plan" -}}
{{- if not (include "etcd.isDefaultPlan" .Values.plan) }}{{ include "etcd.keystrapPlan" . }}{{ end -}}
{{- end -}}

{{- define "etcd.keystrapPlan" -}}
{{- $etcd := include "etcd.settings" . | fromJson -}}
{{- $name := include "etcd.fullname" . -}}
{{- $members := dict "statefulSet" $name "service" $name "replicas" (int $etcd.replicas) -}}
{{- /* Only this common name opens the peer port. etcd dials its own client port with the server's certificate, hence that profile. */ -}}
{{- $leaves := list
  (dict "secretName" (printf "%s-peer" $name) "profile" "peer" "commonName" "etcd:peer" "members" $members "ipAddresses" (list "127.0.0.1"))
  (dict "secretName" (printf "%s-server" $name) "profile" "peer" "commonName" "etcd:server" "members" $members "ipAddresses" (list "127.0.0.1")
    "services" (list (printf "%s-client" $name)) "dnsNames" (prepend $etcd.extraDnsNames "localhost"))
  (dict "secretName" (printf "%s-root" $name) "profile" "client" "commonName" "root") -}}
{{- $users := list -}}
{{- range $etcd.clients -}}
{{- $leaves = append $leaves (merge (dict "secretName" (printf "%s-client-%s" $name .name) "profile" "client" "commonName" .name) (pick . "namespace")) -}}
{{- $users = append $users (pick . "name" "roles") -}}
{{- end -}}
apiVersion: keystrap/v1
name: {{ quote $name }}
components:
  - name: certs
    pki:
      clusterDomain: {{ quote $etcd.clusterDomain }}
      privateKey: {{ toJson $etcd.privateKey }}
      deletionPolicy: {{ $etcd.deletionPolicy }}
      authority:
        {{- toYaml (merge (deepCopy $etcd.authority) (dict "secretName" (printf "%s-ca" $name))) | nindent 8 }}
      certificates:
        {{- range $leaves }}
        - {{ toYaml (merge . $etcd.certificate) | indent 10 | trim }}
        {{- end }}
      consumers:
        - {object: statefulset/{{ $name }}, restartOn: trust, gate: db}
  - name: members
    rollout: {objects: [statefulset/{{ $name }}], replaceOutdated: {{ include "etcd.isRolledByKeystrap" . | default "false" }}, gate: db}
  - name: db
    etcd:
      members: {{ toJson $members }}
      clientSecret: {{ $name }}-root
      auth: {{ toJson (dict "enabled" $etcd.auth "users" $users "roles" $etcd.roles) }}
{{- end -}}
