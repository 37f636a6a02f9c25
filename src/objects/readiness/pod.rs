//! A pod's readiness, and the cause when it lacks it.

use serde_json::Value;

use super::{State, Verdict, explain, lingering};
use crate::json::Fields;

pub(crate) fn is_ready(pod: &Value) -> bool {
    pod.condition("Ready", "True").is_some() && !pod.is_terminating()
}

pub(crate) fn is_finished(pod: &Value) -> bool {
    matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

pub(super) fn judge(pod: &Value) -> Verdict {
    match pod.text("/status/phase") {
        "Succeeded" => State::Ready.because("succeeded"),
        "Failed" => State::Failed.because(trouble(pod)),
        _ if is_ready(pod) => State::Ready.because("ready"),
        _ => State::Unready.because(trouble(pod)),
    }
}

/// What keeps a pod from being ready, as far as its status tells.
pub(crate) fn trouble(pod: &Value) -> String {
    if pod.is_terminating() {
        return lingering(pod);
    }
    let phase = Some(pod.text("/status/phase")).filter(|phase| !phase.is_empty()).unwrap_or("Pending");
    let mut containers =
        pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    let cause = (pod.condition("PodScheduled", "False").map(explain))
        .or_else(|| pod.at("/status/reason").is_string().then(|| explain(&pod["status"])))
        .or_else(|| containers.find_map(container_trouble));
    match cause {
        Some(cause) => format!("{phase}, {cause}"),
        None if phase == "Running" => "Running, but not ready".to_owned(),
        None => phase.to_owned(),
    }
}

/// A container's own termination message is left out: it may hold anything that the container logged.
fn container_trouble(container: &Value) -> Option<String> {
    let exit = |state: &Value| format!("exited with {} ({})", state.count("/exitCode"), state.text("/reason"));
    let (waiting, ended, last) =
        (container.at("/state/waiting"), container.at("/state/terminated"), container.at("/lastState/terminated"));
    let cause = match (waiting["reason"].is_string(), last.is_object()) {
        (true, true) => format!("{}, last {}", explain(waiting), exit(last)),
        (true, false) => explain(waiting),
        _ if ended.count("/exitCode") != 0 => exit(ended),
        _ if container["ready"] == false && container.at("/state/running").is_object() => {
            "running, but not ready".to_owned()
        }
        _ => return None,
    };
    Some(format!("container {}: {cause}", container.text("/name")))
}
