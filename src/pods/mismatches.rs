//! Whether the workloads that a plan names exist, and have the pods that it expects.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::OnceCell;

use super::list;
use crate::cluster::{CONCURRENCY, Cluster, Filter};
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::{Context, Permissions};
use crate::objects::kind::WORKLOADS;
use crate::objects::{Address, Pod, Workload};
use crate::plan::MemberSets;
use crate::prose::nearest;
use crate::store::Store;

/// A namespace's workloads, listed when the first is found missing.
type Listing = OnceCell<Vec<Address>>;

pub(crate) fn permissions(members: &MemberSets, permissions: &mut Permissions) {
    for set in members.keys() {
        permissions.on(set, &["get"]);
    }
}

/// What is amiss with these workloads and StatefulSets. One that RBAC hides is passed over.
pub(crate) async fn of(
    workloads: &[&Address],
    members: &MemberSets,
    context: &Context,
) -> Result<Vec<String>> {
    let Store::Cluster(cluster) = &context.store else {
        return Ok(Vec::new());
    };
    let cluster = cluster.optional();
    let all: BTreeSet<&Address> = workloads.iter().copied().chain(members.keys()).collect();
    let listings: BTreeMap<&str, Listing> = all
        .iter()
        .map(|address| (address.namespace.as_str(), Listing::new()))
        .collect();
    let looks = futures::stream::iter(all).map(|address| {
        let listing = &listings[address.namespace.as_str()];
        look(address, members.get(address), listing, &cluster)
    });
    let mismatches: Vec<Option<String>> = looks.buffered(CONCURRENCY).try_collect().await?;
    Ok(mismatches.into_iter().flatten().collect())
}

async fn look(
    address: &Address,
    members: Option<&BTreeSet<String>>,
    listing: &Listing,
    cluster: &Cluster,
) -> Result<Option<String>> {
    let Some(served) = cluster.served(address).await? else {
        return Ok(Some(format!(
            "{} does not exist, nor does its kind",
            address.located()
        )));
    };
    let object = match cluster.get(&served).await {
        Ok(Some(object)) => object,
        Ok(None) => return Ok(Some(absence(address, listing, cluster).await?)),
        Err(failure) if failure.is_forbidden() => return Ok(None),
        Err(failure) => return Err(failure.into()),
    };
    let Some(members) = members else {
        return Ok(None);
    };
    let workload = Workload::parse(address.kind.kind, &object)?;
    let stranger = workload.ordinal_pods().find(|pod| !members.contains(pod));
    Ok(stranger.map(|pod| {
        format!(
            "{} has {} replicas, and `members` leaves out its pod {pod}",
            address.located(),
            workload.desired_pods()
        )
    }))
}

async fn absence(address: &Address, listing: &Listing, cluster: &Cluster) -> Result<String> {
    let existing = listing
        .get_or_try_init(|| workloads_in(&address.namespace, cluster))
        .await?;
    let namesake = existing.iter().find(|other| other.name == address.name);
    let closest = namesake.or_else(|| nearest(&address.name, existing, |other| &other.name));
    Ok(match closest {
        Some(other) => format!(
            "{} does not exist; the nearest that does is {other}",
            address.located()
        ),
        None => format!("{} does not exist", address.located()),
    })
}

/// Where workloads may not be listed, their pods name them.
async fn workloads_in(namespace: &str, cluster: &Cluster) -> Result<Vec<Address>> {
    let all = Filter::Labels(String::new());
    let mut found: BTreeSet<Address> = BTreeSet::new();
    let note_owner = |pod: &Pod| {
        found.extend(pod.owner.clone().filter(|_| pod.has_restartable_owner()));
        false
    };
    let (listed, lists) = tokio::join!(
        list::if_allowed(cluster, namespace, list::UNFINISHED, note_owner),
        join_all(WORKLOADS.map(|kind| cluster.list(kind, namespace, &all)))
    );
    listed?;
    for (kind, list) in WORKLOADS.into_iter().zip(lists) {
        match list {
            Ok(listed) => found.extend(
                listed
                    .iter()
                    .map(|object| Address::new(kind, namespace, object.name())),
            ),
            Err(failure) if failure.is_forbidden() => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(Vec::from_iter(found))
}
