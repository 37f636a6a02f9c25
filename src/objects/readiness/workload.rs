//! Readiness of the kinds that run pods. Each rule is a ladder whose first rung that holds wins.

use k8s_openapi::api::apps::v1::{DeploymentStatus, ReplicaSet, StatefulSetStatus};
use k8s_openapi::api::batch::v1::Job;

use super::verdict::{State, Verdict, explain, unobserved};
use crate::objects::workload::{Body, Workload};

pub(crate) fn judge(workload: &Workload) -> Verdict {
    if !workload.is_observed() {
        return unobserved();
    }
    match &workload.body {
        Body::StatefulSet(_, status) => stateful_set(workload, status),
        Body::Deployment(_, status) => deployment(workload, status),
        Body::DaemonSet(..) => daemon_set(workload),
        Body::Other(_) => State::Ready.because("its pods are judged one by one"),
    }
}

pub(super) fn is_staged(workload: &Workload) -> bool {
    workload.is_observed()
        && (workload.is_on_delete() || workload.is_paused())
        && workload.available_pods() >= workload.desired_pods()
        && workload.updated_pods() < workload.desired_pods()
}

fn stateful_set(set: &Workload, status: &StatefulSetStatus) -> Verdict {
    let wanted = set.desired_pods();
    let available = set.available_pods();
    let updated = set.updated_pods();
    let ready = status.ready_replicas.unwrap_or(0);
    let to_update = (wanted - set.partition()).max(0);
    let has_new_revision = status.current_revision != status.update_revision;
    if has_new_revision && updated < to_update {
        return serving(ready).because(format!(
            "{updated} of {to_update} pods updated, {ready} of {wanted} ready{}",
            why_held(set)
        ));
    }
    if ready < wanted {
        let is_last_of_update = has_new_revision && to_update > 0 && ready == wanted - 1;
        let state = if is_last_of_update {
            serving(ready)
        } else {
            State::Unready
        };
        return state.because(format!("{ready} of {wanted} pods ready"));
    }
    if updated < to_update {
        return State::Progressing.because(format!(
            "{updated} of {to_update} pods updated{}",
            why_held(set)
        ));
    }
    if available < wanted && set.min_ready_seconds() > 0 {
        return State::Progressing.because(format!(
            "{available} of {wanted} pods have been ready for minReadySeconds"
        ));
    }
    if status.replicas > wanted {
        return State::Progressing
            .because(format!("{} surplus pods to go", status.replicas - wanted));
    }
    State::Ready.because(format!("{ready} of {wanted} pods ready"))
}

/// The controller leaves a missed deadline standing when the next rollout makes no progress that it counts.
fn deployment(deployment: &Workload, status: &DeploymentStatus) -> Verdict {
    let missed = status.conditions.iter().flatten().find(|condition| {
        condition.status == "False"
            && condition.reason.as_deref() == Some("ProgressDeadlineExceeded")
    });
    let mut verdict = rollout(deployment, status);
    let Some(missed) = missed else {
        return verdict;
    };
    let entries = deployment.metadata.managed_fields.iter().flatten();
    let of_template = entries.filter(|entry| {
        entry
            .fields_v1
            .as_ref()
            .is_some_and(|set| set.0["f:spec"]["f:template"].is_object())
    });
    match (
        of_template.filter_map(|entry| entry.time.as_ref()).max(),
        &missed.last_update_time,
    ) {
        (Some(changed), Some(since)) if since <= changed => {
            if verdict.state != State::Ready {
                verdict.state = State::Unready;
            }
            verdict
        }
        _ => State::Failed.because(explain(&missed.reason, &missed.message)),
    }
}

fn rollout(deployment: &Workload, status: &DeploymentStatus) -> Verdict {
    let wanted = deployment.desired_pods();
    let available = deployment.available_pods();
    let updated = deployment.updated_pods();
    let condition = |r#type: &str, value: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == r#type && condition.status == value)
    };
    if updated < wanted {
        if let Some(failure) = condition("ReplicaFailure", "True") {
            return State::Unready.because(explain(&failure.reason, &failure.message));
        }
        return serving(available).because(format!(
            "{updated} of {wanted} pods updated{}",
            why_held(deployment)
        ));
    }
    let old = status.replicas.unwrap_or(0) - updated;
    if old > 0 {
        let state = if wanted == 0 {
            State::Progressing
        } else {
            serving(available)
        };
        return state.because(format!("{old} old pods to go"));
    }
    let is_rolling = condition("Progressing", "True")
        .is_some_and(|progressing| progressing.reason.as_deref() != Some("NewReplicaSetAvailable"));
    if available < wanted && is_rolling {
        return serving(available).because(format!("{available} of {wanted} pods available"));
    }
    enough(available, wanted)
}

fn daemon_set(set: &Workload) -> Verdict {
    let wanted = set.desired_pods();
    let available = set.available_pods();
    let updated = set.updated_pods();
    if updated < wanted {
        return serving(available).because(format!(
            "{updated} of {wanted} pods updated{}",
            why_held(set)
        ));
    }
    enough(available, wanted)
}

pub(super) fn replica_set(set: &ReplicaSet) -> Verdict {
    let status = set.status.as_ref();
    if status
        .and_then(|status| status.observed_generation)
        .unwrap_or(0)
        < set.metadata.generation.unwrap_or(0)
    {
        return unobserved();
    }
    let wanted = set
        .spec
        .as_ref()
        .and_then(|spec| spec.replicas)
        .unwrap_or(1);
    enough(
        status
            .and_then(|status| status.available_replicas)
            .unwrap_or(0),
        wanted,
    )
}

pub(super) fn job(job: &Job) -> Verdict {
    let status = job.status.clone().unwrap_or_default();
    let condition = |r#type: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == r#type && condition.status == "True")
    };
    if let Some(failure) = condition("Failed").or_else(|| condition("FailureTarget")) {
        return State::Failed.because(explain(&failure.reason, &failure.message));
    }
    if condition("Complete").is_some() {
        return State::Ready.because("complete");
    }
    let [active, succeeded, failed] =
        [status.active, status.succeeded, status.failed].map(Option::unwrap_or_default);
    let is_suspended = job
        .spec
        .as_ref()
        .is_some_and(|spec| spec.suspend == Some(true));
    let note = if is_suspended {
        "; it is suspended"
    } else {
        ""
    };
    State::Progressing.because(format!(
        "{active} pods active, {succeeded} succeeded, {failed} failed{note}"
    ))
}

fn why_held(workload: &Workload) -> &'static str {
    if workload.is_on_delete() {
        "; with OnDelete, the rest update when they are deleted"
    } else if workload.is_paused() {
        "; it is paused"
    } else {
        ""
    }
}

fn enough(available: i32, wanted: i32) -> Verdict {
    let state = if available < wanted {
        State::Unready
    } else {
        State::Ready
    };
    state.because(format!("{available} of {wanted} pods available"))
}

/// An update is mere progress only while something still serves.
fn serving(ready: i32) -> State {
    if ready > 0 {
        State::Progressing
    } else {
        State::Unready
    }
}
