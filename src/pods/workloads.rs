//! One look at the workloads around some components: their consumers, and the pods that read their material.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::{StreamExt, TryStreamExt};

use super::consumer::lease_of;
use super::list;
use crate::cluster::{CONCURRENCY, Cluster};
use crate::engine::Component;
use crate::engine::readers::workloads::Workloads;
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::objects::{Address, Pod, Workload};

type Annotations = Vec<(String, String)>;

/// Also tells which consumers could not be read, which concerns only their own components.
pub(crate) async fn observe(
    components: &[Rc<Component>],
    cluster: &Cluster,
) -> Result<(Workloads, BTreeMap<Address, Error>)> {
    let mut has_lease: BTreeMap<&Address, bool> = BTreeMap::new();
    for consumer in components.iter().flat_map(|component| &component.consumers) {
        *has_lease.entry(consumer.object()).or_default() |= consumer.may_be_evicted();
    }
    let reading = futures::stream::iter(has_lease)
        .map(async |(address, has_lease)| {
            (address.clone(), read(address, has_lease, cluster).await)
        })
        .buffer_unordered(CONCURRENCY)
        .collect::<Vec<_>>();

    let mut workloads = Workloads::default();
    let (found, listed) = tokio::join!(reading, list_running(&mut workloads, components, cluster));
    listed?;

    let mut failures = BTreeMap::new();
    for (address, outcome) in found {
        match outcome {
            Ok((workload, annotations)) => {
                workloads
                    .found
                    .extend(workload.map(|workload| (address.clone(), workload)));
                workloads.annotations.insert(address, annotations);
            }
            Err(error) => drop(failures.insert(address, error)),
        }
    }
    Ok((workloads, failures))
}

/// Lists each namespace once, however many components are in it.
pub(crate) async fn list_running(
    workloads: &mut Workloads,
    components: &[Rc<Component>],
    cluster: &Cluster,
) -> Result<()> {
    let namespaces: BTreeSet<&str> = components
        .iter()
        .flat_map(|component| component.namespaces())
        .collect();
    let is_relevant = |pod: &Pod| {
        !pod.is_terminating && components.iter().any(|component| component.concerns(pod))
    };
    let lists: Vec<Option<Vec<Pod>>> = futures::stream::iter(&namespaces)
        .map(|namespace| list::if_allowed(cluster, namespace, list::RUNNING, is_relevant))
        .buffered(CONCURRENCY)
        .try_collect()
        .await?;

    let hidden = namespaces
        .iter()
        .zip(&lists)
        .filter(|(_, list)| list.is_none());
    workloads.hidden = hidden
        .map(|(namespace, _)| (*namespace).to_owned())
        .collect();
    workloads.running = lists.into_iter().flatten().flatten().collect();
    Ok(())
}

async fn read(
    address: &Address,
    has_lease: bool,
    cluster: &Cluster,
) -> Result<(Option<Workload>, Annotations)> {
    let of_lease = async {
        if has_lease {
            lease_annotations(address, cluster).await
        } else {
            Ok(Vec::new())
        }
    };
    let (workload, mut annotations) = tokio::try_join!(list::workload(cluster, address), of_lease)?;
    annotations.extend(
        workload
            .iter()
            .flat_map(|workload| workload.metadata.annotations.clone())
            .flatten(),
    );
    Ok((workload, annotations))
}

async fn lease_annotations(workload: &Address, cluster: &Cluster) -> Result<Annotations> {
    match cluster.optional().get(&lease_of(workload)).await {
        Ok(lease) => Ok(lease
            .unwrap_or_default()
            .strings("/metadata/annotations")
            .into_iter()
            .collect()),
        Err(failure) if failure.is_forbidden() => Ok(Vec::new()),
        Err(failure) => Err(failure.into()),
    }
}
