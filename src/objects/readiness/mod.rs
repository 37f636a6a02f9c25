//! Readiness rules by kind. Pure: an object goes in and a verdict comes out.

mod pod;
mod workload;

use serde_json::Value;

use crate::json::Fields;

pub(crate) use pod::{is_finished, is_ready, trouble};
pub(crate) use workload::{desired_replicas, is_rolling};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Ready,
    /// On its way, and nothing suggests a fault.
    Progressing,
    /// Short of what it should be, but it may yet recover.
    Unready,
    Missing,
    /// Waiting is of no use.
    Failed,
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Progressing => "Progressing",
            Self::Unready => "NotReady",
            Self::Missing => "Missing",
            Self::Failed => "Failed",
        }
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Verdict {
        Verdict { state: self, message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) state: State,
    pub(crate) message: String,
}

/// Judges an object of the given API group and kind.
pub(crate) fn judge(group: &str, kind: &str, object: Option<&Value>) -> Verdict {
    let Some(object) = object else {
        return State::Missing.because("not created yet");
    };
    if object.is_terminating() {
        return State::Unready.because(lingering(object));
    }
    let observed = object.at("/status/observedGeneration").as_i64();
    let is_workload = group == "apps" && kind != "ControllerRevision";
    if observed.or(is_workload.then_some(0)).is_some_and(|observed| observed < object.count("/metadata/generation"))
        && kind != "Pod"
    {
        return State::Progressing.because("its controller has not seen the latest change yet");
    }
    match (group, kind) {
        ("apps", "StatefulSet") => workload::stateful_set(object),
        ("apps", "Deployment") => workload::deployment(object),
        ("apps", "DaemonSet") => workload::daemon_set(object),
        ("apps", "ReplicaSet") => workload::replica_set(object),
        ("batch", "Job") => workload::job(object),
        ("", "Pod") => pod::judge(object),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object),
        _ => by_conditions(object),
    }
}

/// Why an object that should be gone is still there.
pub(crate) fn lingering(object: &Value) -> String {
    let finalizers = object.items("/metadata/finalizers").iter().chain(object.items("/spec/finalizers"));
    let finalizers: Vec<&str> = finalizers.filter_map(Value::as_str).collect();
    let remaining =
        object.condition("NamespaceFinalizersRemaining", "True").map(|found| format!(" ({})", explain(found)));
    match (object.is_terminating(), finalizers.as_slice()) {
        (false, _) => "still exists".to_owned(),
        (true, []) => "being deleted".to_owned(),
        (true, _) => format!(
            "being deleted, and held by the finalizer {}{}",
            finalizers.join(", "),
            remaining.unwrap_or_default()
        ),
    }
}

fn definition(object: &Value) -> Verdict {
    if let Some(conflict) = object.condition("NamesAccepted", "False") {
        return State::Failed.because(explain(conflict));
    }
    match object.condition("Established", "True") {
        Some(_) => State::Ready.because("established"),
        None => State::Progressing.because("not established yet"),
    }
}

fn by_conditions(object: &Value) -> Verdict {
    let generation = object.count("/metadata/generation");
    let is_stale =
        |condition: &Value| condition["observedGeneration"].as_i64().is_some_and(|observed| observed < generation);
    if let Some(stalled) = object.condition("Stalled", "True").filter(|found| !is_stale(found)) {
        return State::Failed.because(explain(stalled));
    }
    if let Some(reconciling) = object.condition("Reconciling", "True") {
        return State::Progressing.because(explain(reconciling));
    }
    let conditions = object.items("/status/conditions");
    match ["Ready", "Available"].iter().find_map(|kind| conditions.iter().find(|found| found["type"] == *kind)) {
        None => State::Ready.because("exists"),
        Some(summary) if is_stale(summary) => {
            State::Progressing.because("its controller has not seen the latest change yet")
        }
        Some(summary) if summary["status"] == "True" => State::Ready.because(summary.text("/type").to_lowercase()),
        Some(summary) if summary["status"] == "False" => State::Unready.because(explain(summary)),
        Some(summary) => State::Progressing.because(explain(summary)),
    }
}

/// The reason and message of a condition or container state, as far as it has them.
fn explain(status: &Value) -> String {
    let parts: Vec<&str> =
        [status.text("/reason"), status.text("/message").trim()].into_iter().filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { format!("{} is {}", status.text("/type"), status.text("/status")) } else { parts.join(": ") }
}

#[cfg(test)]
mod tests;
