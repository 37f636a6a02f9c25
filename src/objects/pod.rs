//! A pod, cut down to the fields that keystrap uses. A namespace may have thousands.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::core::v1 as api;

use super::address::Address;
use super::kind::{DAEMON_SET, DEPLOYMENT, POD, STATEFUL_SET};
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
    pub(crate) has_crashed: bool,
    /// What keeps it from being ready.
    pub(crate) trouble: String,
    /// The StatefulSet, Deployment or DaemonSet that runs it.
    pub(crate) owner: Option<Address>,
    /// Whether nothing at all owns it.
    pub(crate) is_orphan: bool,
    /// The hash of its template.
    pub(crate) revision: Option<String>,
    /// The number of its DaemonSet's template.
    pub(crate) template_generation: Option<String>,
    pub(crate) reads: Vec<Read>,
    pub(crate) has_claim: bool,
    /// keystrap's own.
    annotations: Vec<(String, String)>,
    named_ports: Vec<(String, i32)>,
    /// When each running container started.
    running: Vec<(String, Time)>,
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
        let containers = status
            .container_statuses
            .into_iter()
            .chain(status.init_container_statuses);
        let containers: Vec<api::ContainerStatus> = containers.flatten().collect();
        let ports = reads::containers(&spec).flat_map(|container| container.ports.iter().flatten());
        Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            ip: status.pod_ip.and_then(|ip| ip.parse().ok()),
            created_at: metadata.creation_timestamp.as_ref().map(Time::from),
            is_terminating: metadata.deletion_timestamp.is_some(),
            has_crashed: containers
                .iter()
                .any(|container| container.restart_count > 0),
            owner: owners
                .iter()
                .find_map(|owner| workload(&owner.kind, &namespace, &owner.name)),
            is_orphan: owners.is_empty(),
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
            running: containers.into_iter().filter_map(start_of).collect(),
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

    /// When the container's process started, if it is running.
    pub(crate) fn running_since(&self, container: &str) -> Option<Time> {
        let (_, start) = self.running.iter().find(|(name, _)| name == container)?;
        Some(*start)
    }

    /// When the oldest of its running processes started. None of them is older than the pod.
    pub(crate) fn started_at(&self) -> Option<Time> {
        let starts = self.running.iter().map(|(_, start)| *start);
        starts.min().or(self.created_at)
    }

    /// An orphan counts, since it is about to be adopted.
    pub(crate) fn belongs_to(&self, workload: &Address) -> bool {
        if !self.is_orphan {
            return self.owner.as_ref() == Some(workload);
        }
        self.namespace == workload.namespace
            && !workload.kind.is(DEPLOYMENT)
            && without_suffix(&self.name) == workload.name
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

fn workload(kind: &str, namespace: &str, name: &str) -> Option<Address> {
    match kind {
        "StatefulSet" => Some(Address::new(STATEFUL_SET, namespace, name)),
        "DaemonSet" => Some(Address::new(DAEMON_SET, namespace, name)),
        "ReplicaSet" => Some(Address::new(DEPLOYMENT, namespace, without_suffix(name))),
        _ => None,
    }
}

fn start_of(container: api::ContainerStatus) -> Option<(String, Time)> {
    let start = container.state?.running?.started_at?;
    Some((container.name, Time::from(&start)))
}

fn without_suffix(name: &str) -> &str {
    name.rsplit_once('-').map_or("", |(stem, _)| stem)
}
