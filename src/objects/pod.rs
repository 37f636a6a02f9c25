//! A pod, cut down to the fields that keystrap uses. A namespace may have thousands.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1 as api;

use super::address::Address;
use super::kind::{JOB, NODE, POD, REPLICA_SET};
use super::owner;
use super::readiness;
use super::reads::{self, Read};
use crate::clock::Time;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pod {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) uid: String,
    pub(crate) phase: String,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) created_at: Option<Time>,
    pub(crate) is_ready: bool,
    pub(crate) is_terminating: bool,
    /// When its grace period is over.
    pub(crate) ends_by: Option<Time>,
    pub(crate) has_crashed: bool,
    /// What keeps it from being ready.
    pub(crate) trouble: String,
    pub(crate) is_unschedulable: bool,
    /// The workload that runs it, or that has left it behind and will adopt it.
    pub(crate) owner: Option<Address>,
    /// The hash of its template.
    pub(crate) revision: Option<String>,
    /// The number of its DaemonSet's template.
    pub(crate) template_generation: Option<String>,
    pub(crate) reads: Vec<Read>,
    pub(crate) has_claim: bool,
    /// Those that its containers declare.
    pub(crate) ports: Vec<i32>,
    /// keystrap's own.
    annotations: Vec<(String, String)>,
    named_ports: Vec<(String, i32)>,
    /// When each container started that runs, or that has prepared the pod. None if its status names no container.
    starts: Option<Vec<(String, Time)>>,
}

impl From<api::Pod> for Pod {
    fn from(pod: api::Pod) -> Self {
        let is_ready = readiness::is_ready(&pod);
        let trouble = if is_ready {
            String::new()
        } else {
            readiness::trouble(&pod)
        };
        let phase = readiness::phase(&pod).to_owned();
        let metadata = pod.metadata;
        let spec = pod.spec.unwrap_or_default();
        let status = pod.status.unwrap_or_default();
        let namespace = metadata.namespace.unwrap_or_default();
        let owners = metadata.owner_references.unwrap_or_default();
        let mut labels: BTreeMap<String, String> = metadata.labels.unwrap_or_default();
        let annotations = metadata.annotations.into_iter().flatten();
        let init = status.init_container_statuses.unwrap_or_default();
        let main = status.container_statuses.unwrap_or_default();
        let name = metadata.name.unwrap_or_default();
        let created_at = metadata.creation_timestamp.as_ref().map(Time::from);
        let mut conditions = status.conditions.iter().flatten();
        let starts = main.iter().filter_map(running_since).chain(
            init.iter()
                .filter_map(|container| ran_at(container, created_at)),
        );
        let ports = reads::containers(&spec).flat_map(|container| container.ports.iter().flatten());
        Self {
            ports: reads::containers(&spec)
                .flat_map(|container| container.ports.iter().flatten())
                .map(|port| port.container_port)
                .collect(),
            uid: metadata.uid.unwrap_or_default(),
            ip: status.pod_ip.and_then(|ip| ip.parse().ok()),
            created_at,
            is_terminating: metadata.deletion_timestamp.is_some(),
            ends_by: metadata.deletion_timestamp.as_ref().map(Time::from),
            has_crashed: main
                .iter()
                .chain(&init)
                .any(|container| container.restart_count > 0),
            is_unschedulable: conditions
                .any(|condition| condition.type_ == "PodScheduled" && condition.status == "False"),
            owner: owner::of_pod(&namespace, &owners, &labels)
                .or_else(|| owner::former(&namespace, &name, &labels)),
            revision: labels.remove("controller-revision-hash"),
            template_generation: labels.remove("pod-template-generation"),
            has_claim: reads::has_claim(&spec),
            reads: reads::of(&namespace, &spec),
            annotations: annotations
                .filter(|(name, _)| name.starts_with("keystrap/"))
                .collect(),
            named_ports: ports
                .filter_map(|port| Some((port.name.clone()?, port.container_port)))
                .collect(),
            starts: (!main.is_empty() || !init.is_empty()).then(|| starts.collect()),
            name,
            namespace,
            phase,
            is_ready,
            trouble,
        }
    }
}

impl Pod {
    pub(crate) fn address(&self) -> Address {
        Address::new(POD, &self.namespace, &self.name)
    }

    /// Only keystrap's own annotations are kept.
    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        let (_, value) = self.annotations.iter().find(|(other, _)| other == name)?;
        Some(value)
    }

    pub(crate) fn port(&self, name: &str) -> Option<u16> {
        let (_, number) = self.named_ports.iter().find(|(other, _)| other == name)?;
        u16::try_from(*number).ok()
    }

    /// When it loaded what it reads. None if the container that does so isn't running.
    pub(crate) fn loaded_at(&self, read: &Read) -> Option<Time> {
        match (&self.starts, &read.container) {
            (Some(starts), Some(container)) => starts
                .iter()
                .find(|(name, _)| name == container)
                .map(|(_, start)| *start),
            _ => self.started_at(),
        }
    }

    /// Whether it runs, or an init container may have copied its files already.
    pub(crate) fn has_started(&self) -> bool {
        self.phase == "Running"
            || self
                .starts
                .as_ref()
                .is_some_and(|starts| !starts.is_empty())
    }

    /// When the first of its containers started. None of them is older than the pod.
    pub(crate) fn started_at(&self) -> Option<Time> {
        let starts = self.starts.iter().flatten().map(|(_, start)| *start);
        starts.min().or(self.created_at)
    }

    pub(crate) fn belongs_to(&self, workload: &Address) -> bool {
        self.owner.as_ref() == Some(workload)
    }

    /// Only a further request tells whether a ReplicaSet belongs to a kind that isn't built in.
    pub(crate) fn may_belong_to(&self, workload: &Address) -> bool {
        let is_in_doubt = workload.kind.is_undiscovered()
            && self
                .owner
                .as_ref()
                .is_some_and(|owner| owner.kind.is(REPLICA_SET));
        is_in_doubt || self.belongs_to(workload)
    }

    /// Whether something would bring it back, with nothing lost. A static pod's owner is its node.
    pub(crate) fn has_restartable_owner(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| !owner.kind.is(JOB) && !owner.kind.is(NODE))
    }

    /// The first few names, for a message.
    pub(crate) fn names<'a>(pods: impl IntoIterator<Item = &'a Self>) -> String {
        const SHOWN: usize = 10;
        let names: Vec<&str> = pods.into_iter().map(|pod| pod.name.as_str()).collect();
        if names.len() > SHOWN {
            return format!(
                "{} and {} more",
                names[..SHOWN].join(", "),
                names.len() - SHOWN
            );
        }
        names.join(", ")
    }
}

fn running_since(container: &api::ContainerStatus) -> Option<(String, Time)> {
    let start = container
        .state
        .as_ref()?
        .running
        .as_ref()?
        .started_at
        .as_ref()?;
    Some((container.name.clone(), Time::from(start)))
}

/// An init container doesn't run again when a main one crashes, so what it has copied stays.
fn ran_at(
    container: &api::ContainerStatus,
    pod_created_at: Option<Time>,
) -> Option<(String, Time)> {
    let Some(ended) = container.state.as_ref()?.terminated.as_ref() else {
        return running_since(container);
    };
    let start = ended
        .started_at
        .as_ref()
        .map(Time::from)
        .or(pod_created_at)?;
    Some((container.name.clone(), start))
}
