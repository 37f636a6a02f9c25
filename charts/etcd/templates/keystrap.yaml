{{ include "keystrap.resources" (dict "context" $ "plan" (include "etcd.keystrapPlan" $)) }}
