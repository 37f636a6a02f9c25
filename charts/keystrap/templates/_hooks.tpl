{{/* Helm runs hooks before it creates ordinary objects, so all that these Jobs need is a hook too. */}}
{{- define "keystrap.v3.hooks" -}}
{{- $name := .Name -}}
{{- $events := list -}}
{{- /* The chart's own hooks, which have 0 unless they say otherwise, find the Secrets; and the post hook waits for pods that may need them. */ -}}
{{- $weights := dict "pre" -5 "post" 0 -}}
{{- range $side := list "pre" "post" -}}
{{- range list $.Values.hooks.weight (get $.Values.hooks $side).weight -}}
{{- if not (kindIs "invalid" .) }}{{ $_ := set $weights $side (int .) }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $lowest := sub (min $weights.pre $weights.post) 10 -}}
{{- $env := list (dict "name" "KEYSTRAP_REVISION" "value" (toString .Release.Revision)) -}}
{{- if not .Values.hooks.post.enabled }}{{ $env = append $env (dict "name" "KEYSTRAP_LAST_HOOK" "value" "true") }}{{ end -}}
{{- range $side := list "post" "pre" -}}
{{- if (get $.Values.hooks $side).enabled -}}
{{- $own := printf "%s-install,%s-upgrade,%s-rollback" $side $side $side -}}
{{- $events = append $events $own -}}
{{- $job := dict "root" $ "name" (printf "%s-hook" $name) "args" (list "deploy" (printf "--hook=%s" $side)) "limits" $.Values.hooks "env" $env "weight" (get $weights $side) -}}
{{- include "keystrap.v3.hookJob" (list (printf "%s-%s" $name $side) $own $job) -}}
{{- end -}}
{{- end -}}

{{- if .Values.cleanup.enabled -}}
{{- /* Argo CD before 3.3.5 takes an object for a delete hook only if that is its one event. */ -}}
{{- $account := printf "%s-clean" $name -}}
{{- if or .Values.rbac.create .Values.serviceAccount.name -}}
{{- $annotations := include "keystrap.v3.hookAnnotations" (list "post-delete" $lowest) | fromYaml -}}
{{- include "keystrap.v3.support" (dict "root" . "name" $account "annotations" $annotations "destroys" true "isHook" true) -}}
{{- else -}}
{{- /* Roles that the user binds are bound to the hooks' account. */ -}}
{{- $account = printf "%s-hook" $name -}}
{{- $events = append $events "post-delete" -}}
{{- end -}}
{{- /* `kubectl apply` starts this Job at once. While the stored plan is there, it only says what it would do. */ -}}
{{- $installed := dict "name" (include "keystrap.v3.storedPlanName" .) "key" ".installed" "optional" true -}}
{{- $env := list (dict "name" "KEYSTRAP_DRY_RUN" "valueFrom" (dict "configMapKeyRef" $installed)) -}}
{{- $job := dict "root" . "name" $account "args" (list "destroy") "limits" .Values.hooks "env" $env "weight" $weights.post -}}
{{- include "keystrap.v3.hookJob" (list (printf "%s-cleanup" $name) "post-delete" $job) -}}
{{- end -}}

{{- if $events -}}
{{- $annotations := include "keystrap.v3.hookAnnotations" (list (join "," $events) $lowest) | fromYaml -}}
{{- include "keystrap.v3.support" (dict "root" . "name" (printf "%s-hook" $name) "annotations" $annotations "destroys" false "isHook" true) -}}
{{- end -}}
{{- end -}}

{{/* Takes a list: the Job's name, its events, and what "keystrap.v3.jobSpec" takes, with a weight. */}}
{{- define "keystrap.v3.hookJob" -}}
{{- $name := first . -}}
{{- $root := (last .).root -}}
{{- $spec := include "keystrap.v3.jobSpec" (last .) -}}
{{- $annotations := include "keystrap.v3.hookAnnotations" (list (index . 1) (last .).weight) | fromYaml -}}
{{- $_ := set $annotations "helm.sh/hook-output-log-policy" "hook-failed" -}}
{{- /*
Only a cluster tells Helm its kinds. Without one, this output may go to `kubectl apply`, which can neither
change a Job nor run it again. So each change gets a Job of its own, and a finished one goes after a while.
No name may tell of a `value`, so with those it goes soon, and the next apply makes it anew.
*/ -}}
{{- if not ($root.Capabilities.APIVersions.Has "batch/v1/Job") -}}
{{- $name = printf "%s-%s" $name (list $spec (ternary $root.PlanText $root.Plan (empty $root.HasValues)) $root.PlanFiles | toJson | sha256sum | trunc 6) -}}
{{- $spec = printf "ttlSecondsAfterFinished: %d\n%s" (ternary 600 20 (empty $root.HasValues)) $spec -}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "keystrap.metadata" (list $root $name $annotations) | nindent 2 }}
spec:
  {{- $spec | nindent 2 }}
{{- end -}}

{{/* Takes a list: the events, and the weight. A Job that failed stays, with its log, until the next try. */}}
{{- define "keystrap.v3.hookAnnotations" -}}
helm.sh/hook: {{ first . }}
helm.sh/hook-weight: {{ last . | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
