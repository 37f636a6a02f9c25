//! Short ways to the fields of a pod that k8s-openapi wraps in options.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod};

use crate::clock::Time;

pub(crate) trait PodFacts {
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn phase(&self) -> &str;
    fn label(&self, name: &str) -> Option<&str>;
    fn annotation(&self, name: &str) -> Option<&str>;
    fn ip(&self) -> Option<IpAddr>;
    fn is_terminating(&self) -> bool;
    fn created_at(&self) -> Option<Time>;
    /// Init containers too.
    fn containers(&self) -> impl Iterator<Item = &Container>;
    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus>;

    fn has_crashed(&self) -> bool {
        self.container_statuses()
            .any(|container| container.restart_count > 0)
    }

    /// When the container's process started, if it is running.
    fn running_since(&self, container: &str) -> Option<Time> {
        let status = self
            .container_statuses()
            .find(|status| status.name == container)?;
        status
            .state
            .as_ref()?
            .running
            .as_ref()?
            .started_at
            .as_ref()
            .map(Time::from)
    }

    /// When the oldest of its running processes started. None of them is older than the pod.
    fn started_at(&self) -> Option<Time> {
        let starts = self
            .containers()
            .filter_map(|container| self.running_since(&container.name));
        starts.min().or(self.created_at())
    }
}

impl PodFacts for Pod {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    fn phase(&self) -> &str {
        self.status
            .as_ref()
            .and_then(|status| status.phase.as_deref())
            .unwrap_or("Pending")
    }

    fn label(&self, name: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(name).map(String::as_str)
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata
            .annotations
            .as_ref()?
            .get(name)
            .map(String::as_str)
    }

    fn ip(&self) -> Option<IpAddr> {
        self.status.as_ref()?.pod_ip.as_ref()?.parse().ok()
    }

    fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    fn created_at(&self) -> Option<Time> {
        self.metadata.creation_timestamp.as_ref().map(Time::from)
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.iter().flat_map(|spec| {
            spec.containers
                .iter()
                .chain(spec.init_containers.iter().flatten())
        })
    }

    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.iter().flat_map(|status| {
            status
                .container_statuses
                .iter()
                .chain(&status.init_container_statuses)
                .flatten()
        })
    }
}
