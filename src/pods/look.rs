//! One look at a consumer: its gate, its pods, and what their ports show.

use futures::StreamExt;
use tokio::time::Instant;

use super::consumer::GatedConsumer;
use super::error::ConsumerError;
use super::list;
use crate::clock::Time;
use crate::cluster::is_in_pod;
use crate::engine::readers::gate::GateStatus;
use crate::engine::readers::material::Material;
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::probe::{Origin, Probe, ProbeFailure};
use crate::engine::readers::proof::{Defect, ProbeResult};
use crate::engine::readers::workloads::WorkloadStatus;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::Pod;
use crate::plan::Port;

const PROBES_AT_ONCE: usize = 200;

/// A consumer, and the material that its pods should have.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) consumer: &'a GatedConsumer,
    /// None where pods restart for a new template, and not for material.
    pub(crate) material: Option<&'a Material>,
}

pub(super) struct Look {
    pub(super) status: WorkloadStatus,
    /// Since when the gate has given that answer.
    pub(super) steady_since: Instant,
    /// The workload and its pods were read after this.
    pub(super) read_at: Instant,
    /// How many of the probes' results are the reader's own. Those of other components follow them.
    own_results: usize,
}

impl Reader<'_> {
    /// The gate is asked first, since it can be slow, and the pods must be as fresh as can be.
    pub(super) async fn look(&self, may_probe: bool, context: &Context) -> Result<Look> {
        let consumer = self.consumer;
        let object = consumer.object();
        let mut gate = match &consumer.gate {
            Some(gate) => gate.check(context).await?,
            None => GateStatus::default(),
        };
        // The workload's own pods are judged one by one.
        gate.faults
            .retain(|fault| fault.of.as_ref() != Some(&object.id()));

        let read_at = Instant::now();
        let steady_since = consumer.steadiness.note(&gate, read_at);
        let cluster = context.cluster()?;
        let workload = list::workload(cluster, object).await?;
        let mut workload = workload.ok_or_else(|| ConsumerError::Deleted(object.clone()))?;
        let pods = list::live(cluster, object, Some(&workload)).await?;
        consumer.note(&mut workload, &pods);
        let list = self.pod_list(pods, may_probe, context).await?;

        let may_take_template = consumer.spec.replace_outdated && workload.is_on_delete();
        Ok(Look {
            own_results: list.all_results().len(),
            status: WorkloadStatus {
                workload,
                list,
                gate,
                may_take_template,
            },
            steady_since,
            read_at,
        })
    }

    pub(crate) async fn pod_list(
        &self,
        pods: Vec<Pod>,
        may_probe: bool,
        context: &Context,
    ) -> Result<PodList> {
        if !may_probe {
            return Ok(PodList {
                pods,
                ..PodList::default()
            });
        }
        Ok(PodList {
            results: Some(self.probe(&pods, context).await?),
            must_be_reachable: self.consumer.states_probes() && is_in_pod(),
            pods,
        })
    }

    async fn probe(&self, pods: &[Pod], context: &Context) -> Result<Vec<ProbeResult>> {
        let consumer = self.consumer;
        let (mut probes, mut results) = stated_probes(consumer, pods);
        if let Some(members) = &consumer.members
            && pods.iter().any(|pod| pod.ip.is_some())
        {
            let mut implied = members.probes(consumer.object(), pods, context).await?;
            implied.retain(|probe| {
                !probes
                    .iter()
                    .any(|stated| stated.pod == probe.pod && stated.port == probe.port)
            });
            probes.extend(implied);
        }

        let expected = self
            .material
            .and_then(|material| material.expected.as_ref());
        let run = async |probe: &Probe| {
            let uid = pods
                .iter()
                .find(|pod| pod.name == probe.pod)
                .map_or("", |pod| &pod.uid);
            let outcome = consumer.prober.probe(probe, uid).await;
            match expected {
                Some(expected) => expected.judge(probe, outcome, Time::now()),
                None => ProbeResult::of(probe, outcome.err()),
            }
        };
        let probing = futures::stream::iter(&probes)
            .map(run)
            .buffer_unordered(PROBES_AT_ONCE);
        results.extend(probing.collect::<Vec<ProbeResult>>().await);

        results.retain(|result| {
            let is_closed_to_us =
                result.origin == Origin::ImpliedIfOpen && result.failure().is_some();
            if is_closed_to_us {
                tracing::debug!("{result}; its other ports speak for it");
            }
            !is_closed_to_us
        });
        results.sort_by(|left, right| (&left.pod, left.port).cmp(&(&right.pod, right.port)));
        Ok(results)
    }
}

impl Look {
    /// Adds what the same pods show of another component's material.
    pub(super) async fn probe_for(&mut self, other: &Reader<'_>, context: &Context) -> Result<()> {
        let list = &mut self.status.list;
        let results = other.probe(&list.pods, context).await?;
        list.results.get_or_insert_default().extend(results);
        Ok(())
    }

    pub(super) fn into_own_list(self) -> PodList {
        let mut list = self.status.list;
        if let Some(results) = &mut list.results {
            results.truncate(self.own_results);
        }
        list
    }
}

/// The probes, and a result for each port that a pod doesn't have.
fn stated_probes(consumer: &GatedConsumer, pods: &[Pod]) -> (Vec<Probe>, Vec<ProbeResult>) {
    let mut probes = Vec::new();
    let mut results = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.is_terminating) {
        let Some(ip) = pod.ip else {
            continue;
        };
        for spec in &consumer.spec.probes {
            let port = match &spec.port {
                Port::Number(number) => Some(*number),
                Port::Named(name) => pod.port(name),
            };
            match port {
                Some(port) => probes.push(Probe {
                    pod: pod.name.clone(),
                    host: ip.to_string(),
                    port,
                    protocol: spec.protocol,
                    server_name: spec.server_name.clone(),
                    origin: Origin::Stated,
                }),
                None => results.push(ProbeResult {
                    defects: vec![Defect::NoAnswer(ProbeFailure::NoSuchPort)],
                    ..ProbeResult::blank(
                        &pod.name,
                        format!("port {}", spec.port),
                        0,
                        Origin::Stated,
                    )
                }),
            }
        }
    }
    (probes, results)
}
