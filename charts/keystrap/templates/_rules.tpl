{{/*
The rules that `keystrap rbac` prints for the plan, as JSON: a list for each namespace, and under ""
for the cluster. A test holds the two equal. Takes: root, destroys, isHook.
*/}}
{{- define "keystrap.v3.rules" -}}
{{- $plan := .root.Plan -}}
{{- $grants := dict -}}
{{- range $plan.components | default list | compact -}}
{{- $at := dict "grants" $grants "namespace" (.namespace | default $plan.namespace | default $.root.Release.Namespace) "destroys" $.destroys "isHook" $.isHook "plan" ($plan.name | toString) "namespaces" dict -}}
{{- with .pki }}{{ include "keystrap.v3.needs.pki" (list $at .) }}{{ end -}}
{{- with .secrets }}{{ include "keystrap.v3.needs.secrets" (list $at .) }}{{ end -}}
{{- with .rollout }}{{ include "keystrap.v3.needs.rollout" (list $at .) }}{{ end -}}
{{- with .etcd }}{{ range compact (list .clientSecret .caSecret) }}{{ include "keystrap.v3.allow" (list $at "" "secret" . "get") }}{{ end }}{{ end -}}
{{- with ((.etcd).members).statefulSet }}{{ include "keystrap.v3.allow" (list $at "" "sts" . "get") }}{{ end -}}
{{- if and (include "keystrap.isOn" (.etcd).manageMembers) ((.etcd).members).statefulSet -}}
{{- range list (list "cm" "" "create") (list "cm" (printf "%s-cluster" .etcd.members.statefulSet) "get patch") (list "pvc" "" "list") }}{{ include "keystrap.v3.allow" (concat (list $at "") .) }}{{ end -}}
{{- end -}}
{{- if and .migration $.isHook }}{{ include "keystrap.v3.needs.migration" (list $at .migration) }}{{ end -}}
{{- end -}}
{{- include "keystrap.v3.allow" (list (dict "grants" $grants) .root.Release.Namespace "event" "" "create") -}}

{{- $rules := dict -}}
{{- $known := dict -}}
{{- range $key, $names := $grants -}}
{{- $part := splitList " " $key -}}
{{- $rule := dict "apiGroups" (list (index $part 1)) "resources" (list (index $part 2)) -}}
{{- if not (hasKey $names "") }}{{ $_ := set $rule "resourceNames" (keys $names | sortAlpha) }}{{ end -}}
{{- $same := printf "%s %s" (first $part) (toJson $rule) -}}
{{- if not (hasKey $known $same) -}}
{{- $_ := set $known $same $rule -}}
{{- $_ := set $rules (first $part) (append (get $rules (first $part) | default list) $rule) -}}
{{- end -}}
{{- $rule = get $known $same -}}
{{- $_ := set $rule "verbs" (append ($rule.verbs | default list) (last $part)) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{- define "keystrap.v3.needs.pki" -}}
{{- $at := first . -}}
{{- $pki := last . -}}
{{- $authority := required "a pki component needs an authority" $pki.authority -}}
{{- $leaves := $pki.certificates | default list | compact -}}
{{- $write := ternary "get patch delete" "get patch" (and $at.destroys (eq (lower (toString $pki.deletionPolicy)) "delete")) -}}
{{- include "keystrap.v3.allow" (list $at $authority.namespace "secret" $authority.secretName "get") -}}
{{- range ternary $leaves (append $leaves $authority) (eq (include "keystrap.isOn" $authority.external) "true") -}}
{{- include "keystrap.v3.needs.material" (list $at .namespace "secret") -}}
{{- include "keystrap.v3.allow" (list $at .namespace "secret" (required "every certificate and authority needs a secretName" .secretName) $write) -}}
{{- if .members }}{{ include "keystrap.v3.allow" (list $at .namespace "sts" (required "`members` needs a statefulSet" .members.statefulSet) "get") }}{{ end -}}
{{- end -}}
{{- range $pki.trust | default list | compact -}}
{{- $object := include "keystrap.object" .object | fromJson -}}
{{- $holdsKeys := has $object.resource (list "secrets" "configmaps") -}}
{{- if $holdsKeys }}{{ include "keystrap.v3.needs.material" (list $at .namespace $object.kind) }}{{ end -}}
{{- include "keystrap.v3.allow" (list $at .namespace $object.kind $object.name (ternary $write "get update" $holdsKeys)) -}}
{{- end -}}
{{- range concat $leaves ($pki.trust | default list | compact) -}}
{{- include "keystrap.v3.needs.originals" (list $at . $write $pki.consumers) -}}
{{- end -}}
{{- include "keystrap.v3.needs.consumers" (list $at $pki.consumers) -}}
{{- end -}}

{{- define "keystrap.v3.needs.secrets" -}}
{{- $at := first . -}}
{{- $secrets := last . -}}
{{- $write := ternary "get patch delete" "get patch" (and $at.destroys (eq (lower (toString $secrets.deletionPolicy)) "delete")) -}}
{{- range get $secrets "items" | default list | compact -}}
{{- $name := required "every item needs a secretName" .secretName -}}
{{- if include "keystrap.isOn" .external -}}
{{- include "keystrap.v3.allow" (list $at .namespace "secret" $name "get") -}}
{{- else -}}
{{- include "keystrap.v3.allow" (list $at .namespace "secret" $name $write) -}}
{{- include "keystrap.v3.needs.stateSecret" (list $at .namespace $write) -}}
{{- include "keystrap.v3.needs.originals" (list $at . $write $secrets.consumers) -}}
{{- end -}}
{{- end -}}
{{- include "keystrap.v3.needs.consumers" (list $at $secrets.consumers) -}}
{{- end -}}

{{/* Takes a list: the component's place; an item, certificate or trust target; the verbs for writing; the consumers. */}}
{{- define "keystrap.v3.needs.originals" -}}
{{- $at := index . 0 -}}
{{- $holder := index . 1 -}}
{{- range $value := $holder.data | default dict -}}
{{- if and (kindIs "map" $value) ($value.bcrypt).user (ne ($holder.formerly | default "none" | toString | trim) "none") -}}
{{- include "keystrap.v3.allow" (list $at $holder.namespace "secret" $holder.formerly "get patch") -}}
{{- end -}}
{{- if and (kindIs "map" $value) (pick $value "random" "uuid" "privateKey" "once" "value") -}}
{{- include "keystrap.v3.needs.stateSecret" (list $at $holder.namespace (index $ 2)) -}}
{{- range index $ 3 | default list | compact -}}
{{- $object := include "keystrap.object" (.object | default "pod/any") | fromJson -}}
{{- if and $object.builtIn (eq $object.resource "statefulsets") }}{{ include "keystrap.v3.allow" (list $at .namespace "pvc" "" "list") }}{{ end -}}
{{- end -}}
{{- with ($value.login).caSecret }}{{ include "keystrap.v3.allow" (list $at $holder.namespace "secret" . "get") }}{{ end -}}
{{- $own := $value.formerly | default "" | toString | trim -}}
{{- $former := $holder.formerly | default "none" | toString | trim -}}
{{- if contains "/" $own }}{{ include "keystrap.v3.allow" (list $at $holder.namespace "secret" (first (splitList "/" $own)) "get patch") }}{{ end -}}
{{- if and (ne $own "none") (ne $former "none") }}{{ include "keystrap.v3.allow" (list $at $holder.namespace "secret" $former "get patch") }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes a list: the component's place, a namespace, and the verbs for writing. */}}
{{- define "keystrap.v3.needs.stateSecret" -}}
{{- $at := first . -}}
{{- include "keystrap.v3.needs.material" (list $at (index . 1) "secret") -}}
{{- include "keystrap.v3.allow" (list $at (index . 1) "secret" (printf "keystrap.%s" (trim $at.plan)) (last .)) -}}
{{- end -}}

{{/* For a namespace in which a component writes. Takes a list: the component's place, that namespace, and a kind. */}}
{{- define "keystrap.v3.needs.material" -}}
{{- $at := first . -}}
{{- $_ := set $at.namespaces (index . 1 | default $at.namespace | toString) true -}}
{{- include "keystrap.v3.allow" (list $at (index . 1) (last .) "" "create") -}}
{{- include "keystrap.v3.allow" (list $at (index . 1) "event" "" "create") -}}
{{- include "keystrap.v3.allow" (list $at (index . 1) "pod" "" "list") -}}
{{- end -}}

{{- define "keystrap.v3.needs.consumers" -}}
{{- $at := first . -}}
{{- range $consumer := last . | default list | compact -}}
{{- $restarts := and (ne (lower (trim (toString .restartOn))) "never") (not (include "keystrap.isOn" .reloads)) -}}
{{- $namespaces := ternary (keys $at.namespaces) (list .namespace) (and (empty .object) (empty .namespace)) -}}
{{- range $namespaces -}}
{{- include "keystrap.v3.allow" (list $at . "pod" "" (ternary "list patch" "list" (eq (include "keystrap.isOn" $consumer.refresh) "true"))) -}}
{{- include (ternary "keystrap.v3.needs.selector" "keystrap.v3.needs.consumer" (empty $consumer.object)) (list $at . $consumer $restarts) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* This and the next take a list: the component's place, a namespace, the entry of `consumers`, and whether it restarts. */}}
{{- define "keystrap.v3.needs.consumer" -}}
{{- $at := index . 0 -}}
{{- $namespace := index . 1 -}}
{{- $consumer := index . 2 -}}
{{- $object := include "keystrap.object" $consumer.object | fromJson -}}
{{- $hasTemplate := and $object.builtIn (has $object.resource (list "deployments" "daemonsets")) -}}
{{- include "keystrap.v3.allow" (list $at $namespace $object.kind $object.name (ternary "get patch" "get" (and (last .) $hasTemplate))) -}}
{{- if not $object.builtIn }}{{ include "keystrap.v3.allow" (list $at $namespace "rs" "" "get") }}{{ end -}}
{{- $isDeployment := and $object.builtIn (eq $object.resource "deployments") -}}
{{- if and (last .) (or (not $isDeployment) ($consumer.probes | default list | compact) (include "keystrap.isOn" $consumer.evict)) -}}
{{- include "keystrap.v3.needs.evictions" (list $at $namespace $object) -}}
{{- include "keystrap.v3.allow" (list $at $namespace "pdb" "" "list") -}}
{{- end -}}
{{- end -}}

{{- define "keystrap.v3.needs.selector" -}}
{{- $grants := dict "deploy" "get" "ds" "get" "rs" "get" -}}
{{- if last . }}{{ $grants = dict "deploy" "get patch" "ds" "get patch" "rs" "get" "eviction" "create" "lease" "create get update" "pdb" "list" }}{{ end -}}
{{- range $kind, $verbs := $grants }}{{ include "keystrap.v3.allow" (list (first $) (index $ 1) $kind "" $verbs) }}{{ end -}}
{{- end -}}

{{/* Takes a list: the component's place, the workload's namespace, and the workload. */}}
{{- define "keystrap.v3.needs.evictions" -}}
{{- $kind := ternary (trimSuffix "s" (last .).resource) (printf "%s.%s" (last .).resource (last .).group) (last .).builtIn -}}
{{- $lease := printf "keystrap-%s-%s" $kind (lower (last .).name) -}}
{{- include "keystrap.v3.allow" (list (first .) (index . 1) "eviction" "" "create") -}}
{{- include "keystrap.v3.allow" (list (first .) (index . 1) "lease" "" "create") -}}
{{- include "keystrap.v3.allow" (list (first .) (index . 1) "lease" $lease "get update") -}}
{{- end -}}

{{- define "keystrap.v3.needs.rollout" -}}
{{- $at := first . -}}
{{- $rollout := last . -}}
{{- $runsPods := not (empty $rollout.selector) -}}
{{- range $rollout.objects | default list | compact -}}
{{- $object := include "keystrap.object" . | fromJson -}}
{{- include "keystrap.v3.allow" (list $at "" $object.kind $object.name "get list watch") -}}
{{- if and (include "keystrap.isOn" $rollout.replaceOutdated) $object.builtIn (has $object.resource (list "statefulsets" "daemonsets")) -}}
{{- include "keystrap.v3.needs.evictions" (list $at "" $object) -}}
{{- if and $at.isHook (eq $object.resource "statefulsets") }}{{ include "keystrap.v3.allow" (list $at "" "sts" $object.name "patch") }}{{ end -}}
{{- end -}}
{{- $runsPods = or $runsPods (and $object.builtIn (has $object.resource (list "statefulsets" "deployments" "daemonsets" "replicasets" "jobs" "pods"))) -}}
{{- end -}}
{{- if $rollout.selector }}{{ range list "sts" "deploy" "ds" }}{{ include "keystrap.v3.allow" (list $at "" . "" "list watch") }}{{ end }}{{ end -}}
{{- if $runsPods }}{{ range list "pod" "event" }}{{ include "keystrap.v3.allow" (list $at "" . "" "list") }}{{ end }}{{ end -}}
{{- end -}}

{{- define "keystrap.v3.needs.migration" -}}
{{- $at := first . -}}
{{- include "keystrap.v3.allow" (list $at (last .).storageNamespace "secret" "" "list") -}}
{{- range (last .).hooks | default list | compact -}}
{{- range concat (.before | default list) (.after | default list) | compact -}}
{{- with .wait }}{{ include "keystrap.v3.needs.rollout" (list $at .) }}{{ end -}}
{{- range $verb, $action := pick . "delete" "patch" -}}
{{- $object := $action -}}
{{- if $action.object }}{{ $object = include "keystrap.object" $action.object | fromJson }}{{ end -}}
{{- include "keystrap.v3.allow" (list $at $action.namespace $object.kind $object.name (printf "get list watch %s" $verb)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Notes a grant. Takes a list: the component's place; a namespace, or none for its own; a kind; a name, or none for all; the verbs. */}}
{{- define "keystrap.v3.allow" -}}
{{- $at := index . 0 -}}
{{- $kind := include "keystrap.kind" (index . 2) | fromJson -}}
{{- $namespace := ternary "" (index . 1 | default $at.namespace | toString | trim | lower) $kind.clusterWide -}}
{{- $name := index . 3 | default "" | toString | trim -}}
{{- if and $kind.builtIn (has $kind.group (list "" "apps" "batch")) }}{{ $name = lower $name | trimSuffix "." }}{{ end -}}
{{- range splitList " " (index . 4) -}}
{{- $key := printf "%s %s %s %s" $namespace $kind.group $kind.resource . -}}
{{- $_ := set $at.grants $key (set (get $at.grants $key | default dict) $name true) -}}
{{- end -}}
{{- end -}}
