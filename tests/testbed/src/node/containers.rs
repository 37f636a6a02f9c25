//! A pod's containers together: the order in which they start, and the phase that they add up to.

use serde_json::{Value, json};

use super::container::Container;
use super::pod::Pod;
use super::volumes::Volumes;
use crate::{items, text};

pub(super) struct Containers {
    init: Vec<Container>,
    main: Vec<Container>,
}

impl Containers {
    pub(super) fn of(spec: &Value) -> Self {
        let policy = text(&spec["restartPolicy"]);
        let init_policy = if policy == "Never" {
            "Never"
        } else {
            "OnFailure"
        };
        let mut init = Vec::new();
        for container in items(&spec["initContainers"]) {
            assert!(
                container["restartPolicy"].is_null(),
                "the stand-in node runs no sidecar among the init containers"
            );
            init.push(Container::new(container, init_policy));
        }
        let main = items(&spec["containers"])
            .iter()
            .map(|container| Container::new(container, policy))
            .collect();
        Self { init, main }
    }

    /// Moves on the first init container that has yet to succeed, or else all the others.
    pub(super) fn tick(&mut self, pod: &Pod<'_>, volumes: &Volumes, must_be_down: bool) {
        if let Some(container) = self.init.iter_mut().find(|init| !init.has_succeeded()) {
            container.tick(pod, volumes, must_be_down);
            return;
        }
        for container in &mut self.main {
            container.tick(pod, volumes, must_be_down);
        }
    }

    pub(super) fn stop(&mut self) {
        for container in self.init.iter_mut().chain(&mut self.main) {
            container.stop();
        }
    }

    pub(super) fn save_logs(&self, pod: &Pod<'_>) {
        for container in self.init.iter().chain(&self.main) {
            container.save_log(pod);
        }
    }

    pub(super) fn are_running(&self) -> bool {
        self.init
            .iter()
            .chain(&self.main)
            .any(Container::is_running)
    }

    pub(super) fn are_ready(&self) -> bool {
        self.main.iter().all(Container::is_ready)
    }

    pub(super) fn are_initialized(&self) -> bool {
        self.init.iter().all(Container::has_succeeded)
    }

    pub(super) fn are_finished(&self) -> bool {
        let has_failed = |init: &Container| init.is_finished() && !init.has_succeeded();
        self.init.iter().any(has_failed) || self.main.iter().all(Container::is_finished)
    }

    /// The pod's phase, and the status of each container.
    pub(super) fn status(&self) -> Value {
        let phase = if self.main.iter().all(Container::has_succeeded) {
            "Succeeded"
        } else if self.are_finished() {
            "Failed"
        } else if self.main.iter().any(Container::has_started) {
            "Running"
        } else {
            "Pending"
        };
        let not_started = if self.init.is_empty() {
            "ContainerCreating"
        } else {
            "PodInitializing"
        };
        let statuses = |containers: &[Container]| {
            Vec::from_iter(containers.iter().map(|one| one.status(not_started)))
        };
        json!({"phase": phase, "initContainerStatuses": statuses(&self.init), "containerStatuses": statuses(&self.main)})
    }
}
