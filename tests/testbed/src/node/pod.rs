//! One pod, from its binding to its removal.

use std::net::Ipv4Addr;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Shared;
use super::containers::Containers;
use super::volumes::Volumes;
use crate::text;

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
        let target = json!({"metadata": {"name": self.name()}, "target": {"kind": "Node", "name": self.node.name}});
        self.node.api.call("POST", &self.url("/binding"), &target);
        // Lets pods that are created together get into the hosts file before any of them reads it.
        std::thread::sleep(6 * TICK);
        let mut volumes = Volumes::default();
        let mut containers = Containers::of(&self.object["spec"]);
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
                && !(is_mounted && (slot.is_late || containers.are_finished()))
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
                containers.stop();
            }
            let is_overdue = stopping
                .zip(grace)
                .is_some_and(|(since, grace)| since.elapsed().as_secs() >= grace);
            if is_mounted {
                containers.tick(&self, &volumes, slot.is_down || is_overdue);
            }
            self.node.slot(self.name(), |slot| {
                slot.is_running = containers.are_running()
            });
            // With no grace left, the API server takes any update for the end of the pod and deletes it
            // by name, which can hit a StatefulSet's successor.
            if grace != Some(0) {
                self.report(&containers);
            }
            if stopping.is_some() && !containers.are_running() {
                self.node.api.call(
                    "DELETE",
                    &self.url(""),
                    &json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.object["metadata"]["uid"]}}),
                );
                return;
            }
            std::thread::sleep(TICK);
        }
        containers.save_logs(&self);
    }

    fn report(&mut self, containers: &Containers) {
        let mut status = containers.status();
        status["podIP"] = self.object["status"]["podIP"].clone();
        if status == self.reported {
            return;
        }
        let word = |holds: bool| if holds { "True" } else { "False" };
        let mut patch =
            json!({"metadata": {"uid": self.object["metadata"]["uid"]}, "status": status});
        let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
        patch["status"]["conditions"] = json!([
            {"type": "PodScheduled", "status": "True"},
            {"type": "Initialized", "status": word(containers.are_initialized())},
            {"type": "Ready", "status": word(containers.are_ready()), "lastTransitionTime": now},
        ]);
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
