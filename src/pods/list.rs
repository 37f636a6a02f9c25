//! Finding a workload's pods.

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde_json::Value;
use std::collections::BTreeSet;

use super::owners;
use crate::cluster::{Cluster, Failure, Filter};
use crate::error::Result;
use crate::json::Fields;
use crate::objects::kind::POD;
use crate::objects::{Address, Pod, Workload, typed};

pub(super) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// The pods that a selector finds, whoever owns them.
pub(crate) async fn selected_by(
    cluster: &Cluster,
    namespace: &str,
    selector: &LabelSelector,
) -> Result<Vec<Pod>> {
    let Some(labels) = labels(selector) else {
        return Ok(Vec::new());
    };
    Ok(matching(cluster, namespace, &Filter::Labels(labels), |_| true).await?)
}

pub(super) async fn workload(cluster: &Cluster, address: &Address) -> Result<Option<Workload>> {
    let Some(served) = cluster.served(address).await? else {
        return Ok(None);
    };
    let found = cluster.get(&served).await?;
    Ok(found
        .map(|object| Workload::parse(address.kind.kind, &object))
        .transpose()?)
}

/// The workload's unfinished pods, or if it doesn't exist those that it has left behind.
pub(crate) async fn live(
    cluster: &Cluster,
    address: &Address,
    workload: Option<&Workload>,
) -> Result<Vec<Pod>> {
    let namespace = &address.namespace;
    let Some(workload) = workload else {
        let is_orphan = |pod: &Pod| pod.belongs_to(address) && !pod.is_terminating;
        return Ok(if_allowed(cluster, namespace, UNFINISHED, is_orphan)
            .await?
            .unwrap_or_default());
    };
    if address.kind.is_undiscovered() {
        let fields = UNFINISHED.to_owned();
        let filter = labels(workload.selector()).map_or(Filter::Fields(fields.clone()), |labels| {
            Filter::Both { labels, fields }
        });
        let mut pods = matching(cluster, namespace, &filter, |pod| {
            pod.may_belong_to(address)
        })
        .await?;
        owners::resolve(&mut pods, cluster).await?;
        pods.retain(|pod| pod.belongs_to(address));
        return Ok(pods);
    }
    let Some(labels) = labels(workload.selector()) else {
        return Ok(Vec::new());
    };
    let filter = Filter::Both {
        labels,
        fields: UNFINISHED.to_owned(),
    };
    Ok(matching(cluster, namespace, &filter, |pod| pod.belongs_to(address)).await?)
}

/// The wanted pods of a whole namespace, or None where RBAC hides them.
pub(super) async fn if_allowed(
    cluster: &Cluster,
    namespace: &str,
    fields: &str,
    is_wanted: impl FnMut(&Pod) -> bool,
) -> Result<Option<Vec<Pod>>> {
    let filter = Filter::Fields(fields.to_owned());
    match matching(&cluster.optional(), namespace, &filter, is_wanted).await {
        Ok(pods) => Ok(Some(pods)),
        Err(failure) if failure.is_forbidden() => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}

/// The UIDs of the unfinished pods that match a label selector.
pub(super) async fn selected_uids(
    cluster: &Cluster,
    namespace: &str,
    labels: &str,
) -> Result<BTreeSet<String>> {
    let filter = Filter::Both {
        labels: labels.to_owned(),
        fields: UNFINISHED.to_owned(),
    };
    let mut uids = BTreeSet::new();
    let mut keep = |pod: Value| uids.extend([pod.uid().to_owned()]);
    cluster.visit(POD, namespace, &filter, &mut keep).await?;
    Ok(uids)
}

/// Each pod is cut down as its page arrives.
async fn matching(
    cluster: &Cluster,
    namespace: &str,
    filter: &Filter,
    mut is_wanted: impl FnMut(&Pod) -> bool,
) -> Result<Vec<Pod>, Failure> {
    let mut pods = Vec::new();
    let mut keep = |object: Value| {
        let pod = typed::<api::Pod>(&object).map(Pod::from);
        pods.extend(pod.ok().filter(&mut is_wanted));
    };
    cluster.visit(POD, namespace, filter, &mut keep).await?;
    Ok(pods)
}

/// None for a selector that would find every pod.
fn labels(selector: &LabelSelector) -> Option<String> {
    let selector = Selector::try_from(selector.clone()).unwrap_or_default();
    (!selector.selects_all()).then(|| selector.to_string())
}
