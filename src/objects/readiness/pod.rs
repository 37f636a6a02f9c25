//! A pod's readiness, and the cause when it lacks it.

use k8s_openapi::api::core::v1::{
    ContainerStateTerminated, ContainerStatus, Pod, PodCondition, PodStatus,
};

use super::conditions::being_deleted;
use super::verdict::{State, Verdict, explain};

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let says_ready = pod
        .status
        .as_ref()
        .is_some_and(|status| condition(status, "Ready", "True").is_some());
    says_ready && pod.metadata.deletion_timestamp.is_none()
}

pub(crate) fn phase(pod: &Pod) -> &str {
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    phase.unwrap_or("Pending")
}

pub(super) fn judge(pod: &Pod) -> Verdict {
    match phase(pod) {
        "Succeeded" => State::Ready.because("succeeded"),
        "Failed" => State::Failed.because(trouble(pod)),
        _ if is_ready(pod) => State::Ready.because("ready"),
        _ => State::Unready.because(trouble(pod)),
    }
}

/// What keeps a pod from being ready, as far as its status tells.
pub(crate) fn trouble(pod: &Pod) -> String {
    if pod.metadata.deletion_timestamp.is_some() {
        return being_deleted(pod.metadata.finalizers.as_deref().unwrap_or_default());
    }
    match (phase(pod), pod.status.as_ref().and_then(cause)) {
        (phase, Some(cause)) => format!("{phase}, {cause}"),
        ("Running", None) => "Running, but not ready".to_owned(),
        (phase, None) => phase.to_owned(),
    }
}

fn condition<'a>(status: &'a PodStatus, r#type: &str, value: &str) -> Option<&'a PodCondition> {
    status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == r#type && condition.status == value)
}

fn cause(status: &PodStatus) -> Option<String> {
    if let Some(unscheduled) = condition(status, "PodScheduled", "False") {
        return Some(explain(&unscheduled.reason, &unscheduled.message));
    }
    if status.reason.is_some() {
        return Some(explain(&status.reason, &status.message));
    }
    let mut containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    containers.find_map(|container| {
        Some(format!(
            "container {}: {}",
            container.name,
            container_trouble(container)?
        ))
    })
}

/// A container's own termination message is left out: it may hold anything that the container logged.
fn container_trouble(container: &ContainerStatus) -> Option<String> {
    let exit = |ended: &ContainerStateTerminated| {
        format!(
            "exited with {} ({})",
            ended.exit_code,
            ended.reason.as_deref().unwrap_or_default()
        )
    };
    let state = container.state.as_ref()?;
    if let Some(waiting) = state
        .waiting
        .as_ref()
        .filter(|waiting| waiting.reason.is_some())
    {
        let why = explain(&waiting.reason, &waiting.message);
        return match container
            .last_state
            .as_ref()
            .and_then(|last| last.terminated.as_ref())
        {
            Some(last) => Some(format!("{why}, last {}", exit(last))),
            None => Some(why),
        };
    }
    match &state.terminated {
        Some(ended) if ended.exit_code != 0 => Some(exit(ended)),
        _ if state.running.is_some() && !container.ready => {
            Some("running, but not ready".to_owned())
        }
        _ => None,
    }
}
