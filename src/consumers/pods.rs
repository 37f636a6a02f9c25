//! Finding a workload's pods.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

use crate::cluster::{Cluster, Filter};
use crate::error::Result;
use crate::objects::kind::{DAEMON_SET, DEPLOYMENT, POD, STATEFUL_SET};
use crate::objects::{Address, PodFacts, Workload, readiness, typed};

/// The pods that a selector finds, whoever owns them.
pub(crate) async fn selected_by(
    cluster: &Cluster,
    namespace: &str,
    selector: &LabelSelector,
) -> Result<Vec<Pod>> {
    let selector = Selector::try_from(selector.clone()).unwrap_or_default();
    if selector.selects_all() {
        return Ok(Vec::new());
    }
    let listed = cluster
        .list(POD, namespace, &Filter::Labels(selector.to_string()))
        .await?;
    Ok(listed.iter().map(typed).collect::<Result<_, _>>()?)
}

pub(super) async fn workload(cluster: &Cluster, address: &Address) -> Result<Option<Workload>> {
    let found = cluster.get(address).await?;
    Ok(found
        .map(|object| Workload::parse(address.kind.kind, &object))
        .transpose()?)
}

/// The workload's live pods, or if it doesn't exist those that it has left behind.
pub(super) async fn live(
    cluster: &Cluster,
    address: &Address,
    workload: Option<&Workload>,
) -> Result<Vec<Pod>> {
    let is_live = |pod: &Pod| belongs_to(pod, address) && !readiness::is_finished(pod);
    let Some(workload) = workload else {
        let is_orphan = |pod: &Pod| is_live(pod) && !pod.is_terminating();
        let all = Filter::Labels(String::new());
        return Ok(if_allowed(cluster, &address.namespace, &all, is_orphan)
            .await?
            .unwrap_or_default());
    };
    let mut pods = selected_by(cluster, &address.namespace, workload.selector()).await?;
    pods.retain(is_live);
    Ok(pods)
}

/// The wanted pods of a whole namespace, or None where RBAC hides them.
pub(super) async fn if_allowed(
    cluster: &Cluster,
    namespace: &str,
    filter: &Filter,
    is_wanted: impl Fn(&Pod) -> bool,
) -> Result<Option<Vec<Pod>>> {
    let mut pods = Vec::new();
    let mut keep = |object: serde_json::Value| {
        if let Ok(mut pod) = typed::<Pod>(&object)
            && is_wanted(&pod)
        {
            pod.metadata.managed_fields = None;
            pods.push(pod);
        }
    };
    match cluster
        .optional()
        .visit(POD, namespace, filter, &mut keep)
        .await
    {
        Ok(_) => Ok(Some(pods)),
        Err(failure) if failure.is_forbidden() => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}

/// An orphan counts, since it is about to be adopted.
pub(super) fn belongs_to(pod: &Pod, workload: &Address) -> bool {
    if pod.namespace() != workload.namespace {
        return false;
    }
    if pod
        .metadata
        .owner_references
        .as_ref()
        .is_none_or(Vec::is_empty)
    {
        return !workload.kind.is(DEPLOYMENT) && without_suffix(pod.name()) == workload.name;
    }
    owner(pod).as_ref() == Some(workload)
}

/// The StatefulSet, Deployment or DaemonSet that runs the pod.
pub(super) fn owner(pod: &Pod) -> Option<Address> {
    pod.metadata
        .owner_references
        .iter()
        .flatten()
        .find_map(|owner| match owner.kind.as_str() {
            "StatefulSet" => Some(Address::new(STATEFUL_SET, pod.namespace(), &owner.name)),
            "DaemonSet" => Some(Address::new(DAEMON_SET, pod.namespace(), &owner.name)),
            "ReplicaSet" => Some(Address::new(
                DEPLOYMENT,
                pod.namespace(),
                without_suffix(&owner.name),
            )),
            _ => None,
        })
}

pub(super) fn names<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> String {
    const SHOWN: usize = 10;
    let names: Vec<&str> = pods.into_iter().map(Pod::name).collect();
    if names.len() > SHOWN {
        return format!(
            "{} and {} more",
            names[..SHOWN].join(", "),
            names.len() - SHOWN
        );
    }
    names.join(", ")
}

fn without_suffix(name: &str) -> &str {
    name.rsplit_once('-').map_or("", |(stem, _)| stem)
}
