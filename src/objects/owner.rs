//! The workload that runs a pod.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::address::Address;
use super::kind::{DAEMON_SET, DEPLOYMENT, Kind, REPLICA_SET, STATEFUL_SET};

/// The controller among an object's owners, or else the first.
pub(crate) fn controller(namespace: &str, owners: &[OwnerReference]) -> Option<Address> {
    let owner = owners
        .iter()
        .find(|owner| owner.controller == Some(true))
        .or(owners.first())?;
    let group = owner
        .api_version
        .split_once('/')
        .map_or("", |(group, _)| group);
    Some(Address::new(
        Kind::of_owner(group, &owner.kind),
        namespace,
        &owner.name,
    ))
}

/// A ReplicaSet stands for its own owner, where a label of the pod tells what that is.
pub(super) fn of_pod(
    namespace: &str,
    owners: &[OwnerReference],
    labels: &BTreeMap<String, String>,
) -> Option<Address> {
    let owner = controller(namespace, owners)?;
    let kind = match owner.kind.is(REPLICA_SET) {
        true if labels.contains_key("pod-template-hash") => DEPLOYMENT,
        true if labels.contains_key("rollouts-pod-template-hash") => {
            Kind::of_owner("argoproj.io", "Rollout")
        }
        _ => return Some(owner),
    };
    Some(Address::new(kind, namespace, stem(&owner.name)))
}

/// For a pod without an owner: the workload that left it behind, and will adopt it when it is back.
pub(super) fn former(
    namespace: &str,
    pod: &str,
    labels: &BTreeMap<String, String>,
) -> Option<Address> {
    let kind = if labels
        .get("statefulset.kubernetes.io/pod-name")
        .is_some_and(|name| name == pod)
    {
        STATEFUL_SET
    } else if labels.contains_key("pod-template-generation") {
        DAEMON_SET
    } else {
        return None;
    };
    Some(Address::new(kind, namespace, stem(pod)))
}

fn stem(name: &str) -> &str {
    name.rsplit_once('-').map_or("", |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn owners_and_labels_decide_whose_a_pod_is() {
        for (api_version, kind, label, expected) in [
            (
                "apps/v1",
                "ReplicaSet",
                "pod-template-hash",
                "deployment/api",
            ),
            (
                "apps/v1",
                "ReplicaSet",
                "rollouts-pod-template-hash",
                "rollouts.argoproj.io/api",
            ),
            ("apps/v1", "ReplicaSet", "app", "replicaset/api-1"),
            (
                "apps.kruise.io/v1beta1",
                "StatefulSet",
                "app",
                "statefulsets.apps.kruise.io/api-1",
            ),
            ("batch/v1", "Job", "app", "job/api-1"),
        ] {
            let owner = serde_json::from_value(
                json!({"apiVersion": api_version, "kind": kind, "name": "api-1"}),
            )
            .unwrap();
            let labels = BTreeMap::from([(label.to_owned(), String::new())]);
            assert_eq!(
                of_pod("ns", &[owner], &labels).unwrap().to_string(),
                expected
            );
        }
        assert_eq!(former("ns", "etcd-client", &BTreeMap::new()), None);
    }
}
