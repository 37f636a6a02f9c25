{{/* Helm runs hooks before it creates ordinary objects, so all that these Jobs need is a hook too. */}}
{{- define "keystrap.v3.hooks" -}}
{{- $name := include "keystrap.fullname" . -}}
{{- $events := list -}}
{{- range $side := list "post" "pre" -}}
{{- if (get $.Values.hooks $side).enabled -}}
{{- $own := printf "%s-install,%s-upgrade,%s-rollback" $side $side $side -}}
{{- $events = append $events $own -}}
{{- $job := dict "root" $ "name" (printf "%s-hook" $name) "args" (list "deploy" (printf "--hook=%s" $side)) "limits" $.Values.hooks -}}
{{- include "keystrap.v3.hookJob" (list (printf "%s-%s" $name $side) $own $job) -}}
{{- end -}}
{{- end -}}

{{- if .Values.cleanup.enabled -}}
{{- /* Argo CD before 3.3.5 takes an object for a delete hook only if that is its one event. */ -}}
{{- $account := printf "%s-clean" $name -}}
{{- if or .Values.rbac.create .Values.serviceAccount.name -}}
{{- $annotations := include "keystrap.hookAnnotations" (list . "post-delete" -10) | fromYaml -}}
{{- include "keystrap.v3.support" (dict "root" . "name" $account "annotations" $annotations "destroys" true "isHook" true) -}}
{{- else -}}
{{- /* Roles that the user binds are bound to the hooks' account. */ -}}
{{- $account = printf "%s-hook" $name -}}
{{- $events = append $events "post-delete" -}}
{{- end -}}
{{- /* `kubectl apply` starts this Job at once. While the stored plan is there, it only says what it would do. */ -}}
{{- $installed := dict "name" (include "keystrap.storedPlanName" .) "key" ".installed" "optional" true -}}
{{- $env := list (dict "name" "KEYSTRAP_DRY_RUN" "valueFrom" (dict "configMapKeyRef" $installed)) -}}
{{- $job := dict "root" . "name" $account "args" (list "destroy") "limits" .Values.hooks "env" $env -}}
{{- include "keystrap.v3.hookJob" (list (printf "%s-cleanup" $name) "post-delete" $job) -}}
{{- end -}}

{{- if $events -}}
{{- $annotations := include "keystrap.hookAnnotations" (list . (join "," $events) -10) | fromYaml -}}
{{- include "keystrap.v3.support" (dict "root" . "name" (printf "%s-hook" $name) "annotations" $annotations "destroys" false "isHook" true) -}}
{{- end -}}
{{- end -}}

{{/* Takes a list: the Job's name, its events, and what "keystrap.v3.jobSpec" takes. */}}
{{- define "keystrap.v3.hookJob" -}}
{{- $name := first . -}}
{{- $root := (last .).root -}}
{{- $spec := include "keystrap.v3.jobSpec" (last .) -}}
{{- $annotations := include "keystrap.hookAnnotations" (list $root (index . 1) 0) | fromYaml -}}
{{- $_ := set $annotations "helm.sh/hook-output-log-policy" "hook-failed" -}}
{{- /*
Only a cluster tells Helm its kinds. Without one, this output may go to `kubectl apply`, which can neither
change a Job nor run it again. So each change gets a Job of its own, and a finished one goes after a while.
*/ -}}
{{- if not ($root.Capabilities.APIVersions.Has "batch/v1/Job") -}}
{{- $name = printf "%s-%s" $name (list $spec $root.PlanText $root.PlanFiles | toJson | sha256sum | trunc 6) -}}
{{- $spec = printf "ttlSecondsAfterFinished: 600\n%s" $spec -}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "keystrap.metadata" (list $root $name $annotations) | nindent 2 }}
spec:
  {{- $spec | nindent 2 }}
{{- end -}}

{{/* Takes a list: the root, the events, and the distance from the Jobs' weight. A Job that failed stays, with its log, until the next try. */}}
{{- define "keystrap.hookAnnotations" -}}
helm.sh/hook: {{ index . 1 }}
helm.sh/hook-weight: {{ add (int (first .).Values.hooks.weight) (last .) | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
