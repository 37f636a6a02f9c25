//! A workload's pods, and what they mount.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cluster::{Cluster, Failure, Filter};
use crate::json::Fields;
use crate::objects::Address;
use crate::objects::kind::{DEPLOYMENT, POD};
use crate::objects::readiness;

/// The pods that a workload's selector finds, whether it owns them or not.
pub(crate) async fn selected_pods(cluster: &Cluster, namespace: &str, workload: &Value) -> Result<Vec<Value>, Failure> {
    match selector(workload.at("/spec/selector")) {
        selector if selector.is_empty() => Ok(Vec::new()),
        selector => cluster.list(POD, namespace, &Filter::Labels(selector)).await,
    }
}

pub(super) async fn live_pods(cluster: &Cluster, address: &Address, workload: &Value) -> Result<Vec<Value>, Failure> {
    let mut pods = selected_pods(cluster, &address.namespace, workload).await?;
    pods.retain(|pod| is_live_pod_of(address, pod));
    Ok(pods)
}

/// The pods of a workload that doesn't exist, as far as RBAC shows them.
pub(super) async fn orphans(cluster: &Cluster, address: &Address) -> Result<Vec<Value>, Failure> {
    let (mut pods, all) = (Vec::new(), Filter::Labels(String::new()));
    let note = |pod: Value| pods.extend(Some(pod).filter(|pod| is_live_pod_of(address, pod) && !pod.is_terminating()));
    match cluster.optional().visit(POD, &address.namespace, &all, note).await {
        Err(failure) if !failure.is_forbidden() => Err(failure),
        _ => Ok(pods),
    }
}

/// Whether the pod belongs to the workload and may still run. An orphan counts, since it is about to be adopted.
fn is_live_pod_of(address: &Address, pod: &Value) -> bool {
    let is_owner = |owner: &Value| match address.kind.is(DEPLOYMENT) {
        true => {
            owner["kind"] == "ReplicaSet"
                && owner.text("/name").rsplit_once('-').is_some_and(|(deployment, _)| deployment == address.name)
        }
        false => owner["kind"] == address.kind.kind && owner["name"] == address.name,
    };
    let is_ours = match pod.items("/metadata/ownerReferences") {
        [] => !address.kind.is(DEPLOYMENT) && pod.name().rsplit_once('-').is_some_and(|(set, _)| set == address.name),
        owners => owners.iter().any(is_owner),
    };
    is_ours && !readiness::is_finished(pod)
}

/// The names of the Secrets that a pod spec reads, as volumes or variables.
pub(crate) fn secrets_of(pod_spec: &Value, with_optional: bool) -> BTreeSet<&str> {
    let volumes = pod_spec.items("/volumes");
    let containers = || pod_spec.items("/containers").iter().chain(pod_spec.items("/initContainers"));
    let references = (volumes.iter().map(|volume| &volume["secret"]))
        .chain(volumes.iter().flat_map(|volume| volume.items("/projected/sources")).map(|source| &source["secret"]))
        .chain(containers().flat_map(|container| container.items("/envFrom")).map(|source| &source["secretRef"]))
        .chain(
            containers()
                .flat_map(|container| container.items("/env"))
                .map(|variable| variable.at("/valueFrom/secretKeyRef")),
        );
    let needed = references.filter(|reference| with_optional || reference["optional"] != true);
    needed.filter_map(|reference| reference["secretName"].as_str().or(reference["name"].as_str())).collect()
}

fn selector(selector: &Value) -> String {
    let labels = selector.strings("/matchLabels").into_iter().map(|(key, value)| format!("{key}={value}"));
    let expressions = selector.items("/matchExpressions").iter().map(|expression| {
        let (key, values) = (
            expression.text("/key"),
            expression.items("/values").iter().filter_map(Value::as_str).collect::<Vec<&str>>().join(","),
        );
        match expression.text("/operator") {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "DoesNotExist" => format!("!{key}"),
            _ => key.to_owned(),
        }
    });
    labels.chain(expressions).collect::<Vec<String>>().join(",")
}
