//! One look at the workloads around some components: their consumers, and the pods that read their material.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::consumer::lease_of;
use super::{list, owners};
use crate::clock::{MINUTE, Time};
use crate::cluster::{CONCURRENCY, Cluster, Filter};
use crate::engine::Component;
use crate::engine::readers::workloads::Workloads;
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::objects::kind::{CLAIM, WORKLOADS};
use crate::objects::{Address, Claim, Pod, Workload, typed};

type Annotations = Vec<(String, String)>;

/// Also tells what could not be read, by an object of each component that needs it.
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
    let (found, claims, listed) = tokio::join!(
        reading,
        claims(components, cluster),
        list_running(&mut workloads, components, cluster)
    );
    listed?;

    let mut failures = BTreeMap::new();
    for (namespace, listed) in claims {
        match listed {
            Ok(claims) => workloads.claims.extend(claims),
            Err(error) => {
                let in_need = components
                    .iter()
                    .filter(|component| component.namespaces_of_claims().contains(namespace));
                failures.extend(
                    in_need
                        .flat_map(|component| component.written.first())
                        .map(|object| (object.clone(), error.clone())),
                );
            }
        }
    }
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
    read_selected(&mut workloads, &mut failures, components, cluster).await;
    Ok((workloads, failures))
}

/// Adds the workloads that the selectors find. One of a kind that the role doesn't cover is no consumer.
async fn read_selected(
    workloads: &mut Workloads,
    failures: &mut BTreeMap<Address, Error>,
    components: &[Rc<Component>],
    cluster: &Cluster,
) {
    let mut wanted = Vec::new();
    for component in components {
        wanted.extend(
            component
                .selected(workloads)
                .into_iter()
                .map(|consumer| (component, consumer)),
        );
    }
    let reading = futures::stream::iter(&wanted).map(async |(_, consumer)| {
        let asker = if WORKLOADS.contains(&consumer.object().kind) {
            cluster.clone()
        } else {
            cluster.optional()
        };
        read(consumer.object(), consumer.may_be_evicted(), &asker).await
    });
    let outcomes: Vec<_> = reading.buffered(CONCURRENCY).collect().await;
    for ((component, consumer), outcome) in wanted.iter().zip(outcomes) {
        let address = consumer.object();
        match outcome {
            Ok((workload, annotations)) => {
                workloads
                    .found
                    .extend(workload.map(|workload| (address.clone(), workload)));
                workloads.annotations.insert(address.clone(), annotations);
            }
            Err(_) if !WORKLOADS.contains(&address.kind) => {}
            Err(error) => failures.extend(
                component
                    .written
                    .first()
                    .map(|object| (object.clone(), error)),
            ),
        }
    }
}

/// The UIDs that each selector finds, in all the namespaces that it covers.
async fn select(
    components: &[Rc<Component>],
    cluster: &Cluster,
) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let mut searches: BTreeSet<(&str, &str)> = BTreeSet::new();
    for component in components {
        for selector in &component.selectors {
            searches.extend(
                component
                    .namespaces_of(selector)
                    .into_iter()
                    .map(|namespace| (namespace, selector.spec.labels.as_str())),
            );
        }
    }
    let listing = futures::stream::iter(&searches)
        .map(|(namespace, labels)| list::selected_uids(cluster, namespace, labels));
    let found: Vec<BTreeSet<String>> = listing.buffered(CONCURRENCY).try_collect().await?;
    let mut selected: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for ((_, labels), uids) in searches.into_iter().zip(found) {
        selected.entry(labels.to_owned()).or_default().extend(uids);
    }
    Ok(selected)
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
    let is_relevant =
        |pod: &Pod| pod.has_started() && components.iter().any(|component| component.concerns(pod));
    let listing = futures::stream::iter(&namespaces)
        .map(|namespace| list::if_allowed(cluster, namespace, list::UNFINISHED, is_relevant))
        .buffered(CONCURRENCY);
    let (lists, selected): (Vec<Option<Vec<Pod>>>, _) =
        tokio::try_join!(listing.try_collect(), select(components, cluster))?;
    workloads.selected = selected;
    let hidden = namespaces
        .iter()
        .zip(&lists)
        .filter(|(_, list)| list.is_none());
    workloads.hidden = hidden
        .map(|(namespace, _)| (*namespace).to_owned())
        .collect();
    (workloads.draining, workloads.running) = lists
        .into_iter()
        .flatten()
        .flatten()
        .partition(|pod| pod.is_terminating);
    // One whose node is lost stays listed for ever.
    workloads
        .draining
        .retain(|pod| pod.ends_by.is_none_or(|end| Time::now() <= end + MINUTE));
    owners::resolve(&mut workloads.running, cluster).await
}

async fn claims<'a>(
    components: &'a [Rc<Component>],
    cluster: &Cluster,
) -> Vec<(&'a str, Result<Vec<Claim>>)> {
    let namespaces: BTreeSet<&str> = components
        .iter()
        .flat_map(|component| component.namespaces_of_claims())
        .collect();
    let list = async |namespace: &'a str| {
        let mut claims = Vec::new();
        let mut keep =
            |object: Value| claims.extend(typed(&object["metadata"]).ok().and_then(Claim::of));
        let listed = cluster
            .visit(CLAIM, namespace, &Filter::Labels(String::new()), &mut keep)
            .await;
        (namespace, listed.map(|_| claims).map_err(Error::from))
    };
    futures::stream::iter(namespaces)
        .map(list)
        .buffered(CONCURRENCY)
        .collect()
        .await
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
