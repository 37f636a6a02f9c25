//! All that a run has seen of the workloads around a component.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;

use super::consumer::Consumer;
use super::layout::Layout;
use super::pods;
use super::supply::Supply;
use super::survey::{Probing, Survey};
use crate::cluster::{CONCURRENCY, Cluster, Filter};
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::lifecycle::Context;
use crate::objects::{Address, PodFacts, Workload};
use crate::store::Store;

type Annotations = Vec<(String, String)>;

#[derive(Default)]
pub(crate) struct Fleet {
    /// The consumers that exist.
    pub(crate) workloads: BTreeMap<Address, Workload>,
    /// For each consumer, the annotations of its workload and of its Lease.
    pub(super) annotations: BTreeMap<Address, Annotations>,
    /// The running pods that read the material or belong to a consumer.
    pub(crate) running: Vec<Pod>,
    /// The namespaces whose pods RBAC hides.
    pub(crate) hidden: BTreeSet<String>,
    /// What has been seen and done since the material last changed.
    pub(crate) views: BTreeMap<Address, View>,
    /// The consumers whose pods `--force` has deleted since then.
    pub(crate) deleted: BTreeSet<Address>,
}

#[derive(Default)]
pub(crate) struct View {
    pub(crate) survey: Survey,
    /// The UIDs of the pods that have restarted or reloaded.
    pub(crate) paid: BTreeSet<String>,
    pub(crate) is_refreshed: bool,
    /// Whether every pod has been seen healthy since the last restart.
    pub(crate) is_whole: bool,
    pub(super) setback: Option<Setback>,
}

pub(super) enum Setback {
    /// It was left for later, so that the others needn't wait for it.
    Blocked,
    /// It is left to the next run.
    Paused(String),
    Failed(Error),
}

impl Fleet {
    /// Looks while the material is being read. There is no fleet without a cluster.
    pub(crate) async fn observe_beside<T>(
        reading: impl Future<Output = Result<T>>,
        consumers: &[Consumer],
        layout: &Layout,
        context: &Context,
    ) -> Result<(T, Option<Self>)> {
        let Store::Cluster(cluster) = &context.store else {
            return Ok((reading.await?, None));
        };
        let (material, mut fleet) =
            tokio::try_join!(reading, Self::observe(consumers, layout, cluster))?;
        // A new role binding may have arrived while the Secrets were being asked for.
        if !fleet.hidden.is_empty() {
            fleet.list_running(consumers, layout, cluster).await?;
        }
        Ok((material, Some(fleet)))
    }

    async fn observe(consumers: &[Consumer], layout: &Layout, cluster: &Cluster) -> Result<Self> {
        let read = async |consumer: &Consumer| -> Result<(Address, Option<Workload>, Annotations)> {
            let (workload, mut annotations) = tokio::try_join!(
                pods::workload(cluster, consumer.object()),
                lease_annotations(consumer, cluster)
            )?;
            annotations.extend(
                workload
                    .iter()
                    .flat_map(|workload| workload.metadata.annotations.clone())
                    .flatten(),
            );
            Ok((consumer.object().clone(), workload, annotations))
        };
        let reading = futures::stream::iter(consumers)
            .map(read)
            .buffer_unordered(CONCURRENCY)
            .try_collect::<Vec<_>>();
        let mut fleet = Self::default();
        let (found, ()) =
            tokio::try_join!(reading, fleet.list_running(consumers, layout, cluster))?;
        for (address, workload, annotations) in found {
            fleet
                .workloads
                .extend(workload.map(|workload| (address.clone(), workload)));
            fleet.annotations.insert(address, annotations);
        }
        Ok(fleet)
    }

    pub(crate) async fn list_running(
        &mut self,
        consumers: &[Consumer],
        layout: &Layout,
        cluster: &Cluster,
    ) -> Result<()> {
        let objects = layout
            .objects()
            .chain(consumers.iter().map(Consumer::object));
        let namespaces: BTreeSet<&str> = objects.map(|object| object.namespace.as_str()).collect();
        let is_relevant = |pod: &Pod| {
            let is_reader = !layout
                .read_by(pod.namespace(), pod.spec.as_ref())
                .is_empty();
            !pod.is_terminating()
                && (is_reader
                    || consumers
                        .iter()
                        .any(|consumer| pods::belongs_to(pod, consumer.object())))
        };
        let running = Filter::Fields("status.phase=Running".to_owned());
        let lists = futures::stream::iter(&namespaces)
            .map(|namespace| pods::if_allowed(cluster, namespace, &running, is_relevant));
        let lists: Vec<Option<Vec<Pod>>> = lists.buffered(CONCURRENCY).try_collect().await?;
        let hidden = namespaces
            .iter()
            .zip(&lists)
            .filter(|(_, list)| list.is_none());
        self.hidden = hidden
            .map(|(namespace, _)| (*namespace).to_owned())
            .collect();
        self.running = lists.into_iter().flatten().flatten().collect();
        Ok(())
    }

    /// Lists these consumers' pods, and probes them if this run may wait for what that shows.
    pub(crate) async fn look(
        &mut self,
        consumers: &[&Consumer],
        supply: &Supply,
        may_probe: bool,
        context: &Context,
    ) -> Result<()> {
        let take = |consumer| {
            Survey::take(
                consumer,
                self.workloads.get(Consumer::object(consumer)),
                if may_probe {
                    supply.probing()
                } else {
                    Probing::Off
                },
                context,
            )
        };
        let surveys: Vec<Survey> = futures::stream::iter(consumers.iter().copied())
            .map(take)
            .buffered(CONCURRENCY)
            .try_collect()
            .await?;
        for (consumer, survey) in consumers.iter().zip(surveys) {
            self.view_mut(consumer).survey = survey;
        }
        Ok(())
    }

    /// Call this when the material changes.
    pub(crate) fn forget_progress(&mut self) {
        self.views.clear();
        self.deleted.clear();
    }

    pub(super) fn workload(&self, consumer: &Consumer) -> Option<&Workload> {
        self.workloads.get(consumer.object())
    }

    pub(super) fn view(&self, consumer: &Consumer) -> Option<&View> {
        self.views.get(consumer.object())
    }

    pub(super) fn view_mut(&mut self, consumer: &Consumer) -> &mut View {
        self.views.entry(consumer.object().clone()).or_default()
    }

    /// The consumer's pods, from the latest look that there was.
    pub(super) fn pods_of(&self, consumer: &Consumer) -> Vec<&Pod> {
        match self.view(consumer) {
            Some(view) => view
                .survey
                .pods
                .iter()
                .filter(|pod| !pod.is_terminating())
                .collect(),
            None => self
                .running
                .iter()
                .filter(|pod| pods::belongs_to(pod, consumer.object()))
                .collect(),
        }
    }
}

async fn lease_annotations(consumer: &Consumer, cluster: &Cluster) -> Result<Annotations> {
    if !consumer.may_be_evicted() {
        return Ok(Vec::new());
    }
    match cluster.optional().get(&consumer.lease()).await {
        Ok(lease) => Ok(lease
            .unwrap_or_default()
            .strings("/metadata/annotations")
            .into_iter()
            .collect()),
        Err(failure) if failure.is_forbidden() => Ok(Vec::new()),
        Err(failure) => Err(failure.into()),
    }
}
