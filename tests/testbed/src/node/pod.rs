//! One pod, from its binding to its removal.

use std::net::Ipv4Addr;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Shared;
use super::container::Container;
use super::volumes::Volumes;
use crate::{items, text};

const TICK: Duration = Duration::from_millis(50);
const REFRESH: Duration = Duration::from_secs(1);

pub(super) struct Pod<'a> {
    pub(super) node: &'a Shared,
    /// As it was when first seen, with its address.
    pub(super) object: Value,
    reported: Value,
}

impl<'a> Pod<'a> {
    pub(super) fn new(node: &'a Shared, mut object: Value, address: Ipv4Addr) -> Self {
        object["status"]["podIP"] = address.to_string().into();
        Self {
            node,
            object,
            reported: Value::Null,
        }
    }

    pub(super) fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    /// The value of a downward API's `fieldRef`.
    pub(super) fn field(&self, reference: &Value) -> String {
        let pointer = format!("/{}", text(&reference["fieldPath"]).replace('.', "/"));
        text(
            self.object
                .pointer(&pointer)
                .unwrap_or_else(|| panic!("a pod has no {pointer}")),
        )
        .to_owned()
    }

    pub(super) fn run(mut self) {
        assert!(
            items(&self.object["spec"]["initContainers"]).is_empty(),
            "the stand-in node runs no init containers"
        );
        let target = json!({"metadata": {"name": self.name()}, "target": {"kind": "Node", "name": self.node.name}});
        self.node.api.call("POST", &self.url("/binding"), &target);
        // Lets pods that are created together get into the hosts file before any of them reads it.
        std::thread::sleep(6 * TICK);
        let mut volumes = Volumes::default();
        let mut containers = Vec::from_iter(
            items(&self.object["spec"]["containers"])
                .iter()
                .cloned()
                .map(Container::new),
        );
        let mut refreshed = None::<Instant>;
        let mut stopping = None::<Instant>;
        let mut is_mounted = false;
        let mut annotations = self.object["metadata"]["annotations"].clone();
        while !self.node.stop.load(Ordering::Relaxed) {
            let Some(latest) = self
                .node
                .pods
                .lock()
                .unwrap()
                .get(text(&self.object["metadata"]["uid"]))
                .cloned()
            else {
                break;
            };
            let slot = self.node.slot(self.name(), |slot| slot.clone());
            let is_annotated = annotations != latest["metadata"]["annotations"];
            annotations = latest["metadata"]["annotations"].clone();
            let delay = if is_mounted && !is_annotated {
                *self.node.volume_delay.lock().unwrap()
            } else {
                Duration::ZERO
            };
            if (is_annotated || refreshed.is_none_or(|when| when.elapsed() > REFRESH))
                && !(is_mounted && (slot.is_late || containers.iter().all(Container::is_finished)))
            {
                is_mounted |= volumes
                    .project(&self, slot.is_stuck, delay)
                    .map_err(|why| self.warn("FailedMount", &why))
                    .is_ok();
                refreshed = Some(Instant::now());
            }
            let grace = latest["metadata"]["deletionGracePeriodSeconds"].as_u64();
            if grace.is_some() && stopping.is_none() {
                stopping = Some(Instant::now());
                containers.iter_mut().for_each(Container::stop);
            }
            let is_overdue = stopping
                .zip(grace)
                .is_some_and(|(since, grace)| since.elapsed().as_secs() >= grace);
            if is_mounted {
                containers.iter_mut().for_each(|container| {
                    container.tick(&self, &volumes, slot.is_down || is_overdue)
                });
            }
            self.node.slot(self.name(), |slot| {
                slot.is_running = containers.iter().any(Container::is_running)
            });
            // With no grace left, the API server takes any update for the end of the pod and deletes it
            // by name, which can hit a StatefulSet's successor.
            if grace != Some(0) {
                self.report(&containers);
            }
            if stopping.is_some() && !containers.iter().any(Container::is_running) {
                self.node.api.call(
                    "DELETE",
                    &self.url(""),
                    &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.object["metadata"]["uid"]}}),
                );
                return;
            }
            std::thread::sleep(TICK);
        }
        containers
            .iter()
            .for_each(|container| container.save_log(&self));
    }

    fn report(&mut self, containers: &[Container]) {
        let statuses: Vec<Value> = containers.iter().map(Container::status).collect();
        let phase = if containers.iter().all(Container::is_finished) {
            if statuses
                .iter()
                .all(|status| status["state"]["terminated"]["exitCode"] == 0)
            {
                "Succeeded"
            } else {
                "Failed"
            }
        } else if containers.iter().any(Container::has_started) {
            "Running"
        } else {
            "Pending"
        };
        let status = json!({"phase": phase, "podIP": self.object["status"]["podIP"], "containerStatuses": statuses});
        if status == self.reported {
            return;
        }
        let ready = if statuses.iter().all(|status| status["ready"] == true) {
            "True"
        } else {
            "False"
        };
        let mut patch =
            json!({"metadata": {"uid": self.object["metadata"]["uid"]}, "status": status});
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        patch["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": ready, "lastTransitionTime": now}]);
        let (code, answer) = self.node.api.call("PATCH", &self.url("/status"), &patch);
        assert!(
            code != 400 && (code != 422 || answer.to_string().contains("metadata.uid")),
            "the status of {} was refused: {answer}",
            self.name()
        );
        if code == 200 {
            self.reported = status;
        }
    }

    pub(super) fn warn(&self, reason: &str, message: &str) {
        let metadata = &self.object["metadata"];
        let about = json!({"apiVersion": "v1", "kind": "Pod", "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]});
        let name = format!("{}.{}", text(&metadata["uid"]), reason.to_lowercase());
        self.node.api.call("POST", &self.node.url("events"), &json!({"metadata": {"name": name}, "involvedObject": about, "type": "Warning", "reason": reason, "message": message}));
    }

    fn url(&self, subresource: &str) -> String {
        self.node.url(&format!("pods/{}{subresource}", self.name()))
    }
}
