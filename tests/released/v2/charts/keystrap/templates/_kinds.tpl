{{/* KIND/NAME, as JSON: what "keystrap.kind" gives, with kind and name. */}}
{{- define "keystrap.object" -}}
{{- $part := splitn "/" 2 (toString .) -}}
{{- if not $part._1 }}{{ fail (printf "`%v` in keystrap's plan is not KIND/NAME" .) }}{{ end -}}
{{- merge (dict "kind" $part._0 "name" (trim $part._1)) (include "keystrap.kind" $part._0 | fromJson) | toJson -}}
{{- end -}}

{{/* A kind as kubectl names it, as JSON. One that is not built in is taken for a namespaced plural. */}}
{{- define "keystrap.kind" -}}
{{- $part := splitn "." 2 (toString . | trim | lower) -}}
{{- $word := $part._0 -}}
{{- $group := regexReplaceAll "^v[0-9][^.]*[.]" ($part._1 | default "") "" -}}
{{- $plural := regexReplaceAll "([^aeiou])y$" (regexReplaceAll "(x|ch|sh)$" $word "${1}e") "${1}ie" | trimSuffix "s" | printf "%ss" -}}
{{- $found := dict "group" $group "resource" $plural "clusterWide" false "builtIn" false -}}
{{- range include "keystrap.builtInKinds" . | splitList "\n" -}}
{{- $row := splitList "," . -}}
{{- if and (has $word (slice $row 0 3)) (has $group (list "" (index $row 3))) -}}
{{- $found = dict "group" (index $row 3) "resource" (index $row 1) "clusterWide" (eq (last $row) "cluster") "builtIn" true -}}
{{- end -}}
{{- end -}}
{{- toJson $found -}}
{{- end -}}

{{/* Kind, resource, short name, group and scope. */}}
{{- define "keystrap.builtInKinds" -}}
secret,secrets,,,
configmap,configmaps,cm,,
pod,pods,po,,
event,events,ev,,
service,services,svc,,
serviceaccount,serviceaccounts,sa,,
persistentvolumeclaim,persistentvolumeclaims,pvc,,
persistentvolume,persistentvolumes,pv,,cluster
resourcequota,resourcequotas,quota,,
limitrange,limitranges,limits,,
namespace,namespaces,ns,,cluster
node,nodes,no,,cluster
statefulset,statefulsets,sts,apps,
deployment,deployments,deploy,apps,
daemonset,daemonsets,ds,apps,
replicaset,replicasets,rs,apps,
job,jobs,,batch,
cronjob,cronjobs,cj,batch,
horizontalpodautoscaler,horizontalpodautoscalers,hpa,autoscaling,
poddisruptionbudget,poddisruptionbudgets,pdb,policy,
lease,leases,,coordination.k8s.io,
role,roles,,rbac.authorization.k8s.io,
rolebinding,rolebindings,,rbac.authorization.k8s.io,
clusterrole,clusterroles,,rbac.authorization.k8s.io,cluster
clusterrolebinding,clusterrolebindings,,rbac.authorization.k8s.io,cluster
ingress,ingresses,ing,networking.k8s.io,
ingressclass,ingressclasses,,networking.k8s.io,cluster
networkpolicy,networkpolicies,netpol,networking.k8s.io,
storageclass,storageclasses,sc,storage.k8s.io,cluster
csidriver,csidrivers,,storage.k8s.io,cluster
priorityclass,priorityclasses,pc,scheduling.k8s.io,cluster
runtimeclass,runtimeclasses,,node.k8s.io,cluster
customresourcedefinition,customresourcedefinitions,crd,apiextensions.k8s.io,cluster
apiservice,apiservices,,apiregistration.k8s.io,cluster
validatingwebhookconfiguration,validatingwebhookconfigurations,,admissionregistration.k8s.io,cluster
mutatingwebhookconfiguration,mutatingwebhookconfigurations,,admissionregistration.k8s.io,cluster
validatingadmissionpolicy,validatingadmissionpolicies,,admissionregistration.k8s.io,cluster
validatingadmissionpolicybinding,validatingadmissionpolicybindings,,admissionregistration.k8s.io,cluster
eviction,pods/eviction,,,
{{- end -}}
