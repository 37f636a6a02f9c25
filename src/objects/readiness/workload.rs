//! Readiness of the kinds that run pods. Each rule is a ladder whose first rung that holds wins.

use serde_json::Value;

use super::{State, Verdict, explain};
use crate::json::Fields;

pub(crate) fn desired_replicas(object: &Value) -> i64 {
    object.at("/spec/replicas").as_i64().unwrap_or(1)
}

/// Whether a StatefulSet's controller is about to replace pods of its own accord.
pub(crate) fn is_rolling(set: &Value) -> bool {
    let replaces_pods = set.text("/spec/updateStrategy/type") != "OnDelete";
    set.count("/status/observedGeneration") < set.count("/metadata/generation")
        || replaces_pods
            && set.text("/status/currentRevision") != set.text("/status/updateRevision")
            && set.count("/status/updatedReplicas") < to_update(set)
}

/// The partition is an offset from the first ordinal, so it is also a count.
fn to_update(set: &Value) -> i64 {
    (desired_replicas(set) - set.count("/spec/updateStrategy/rollingUpdate/partition")).max(0)
}

pub(super) fn stateful_set(set: &Value) -> Verdict {
    let wanted = desired_replicas(set);
    let [existing, ready, available, updated] =
        counts(set, ["replicas", "readyReplicas", "availableReplicas", "updatedReplicas"]);
    let is_updating =
        set.text("/status/currentRevision") != set.text("/status/updateRevision") && updated < to_update(set);
    if is_updating {
        let note = if set.text("/spec/updateStrategy/type") == "OnDelete" {
            "; with OnDelete, the rest update when they are deleted"
        } else {
            ""
        };
        return serving(ready)
            .because(format!("{updated} of {} pods updated, {ready} of {wanted} ready{note}", to_update(set)));
    }
    if ready < wanted {
        let is_last_of_update = set.text("/status/currentRevision") != set.text("/status/updateRevision")
            && to_update(set) > 0
            && ready == wanted - 1;
        return if is_last_of_update { serving(ready) } else { State::Unready }
            .because(format!("{ready} of {wanted} pods ready"));
    }
    if updated < to_update(set) {
        return State::Progressing.because(format!("{updated} of {} pods updated", to_update(set)));
    }
    if available < wanted && set.count("/spec/minReadySeconds") > 0 {
        return State::Progressing.because(format!("{available} of {wanted} pods have been ready for minReadySeconds"));
    }
    if existing > wanted {
        return State::Progressing.because(format!("{} surplus pods to go", existing - wanted));
    }
    State::Ready.because(format!("{ready} of {wanted} pods ready"))
}

pub(super) fn deployment(deployment: &Value) -> Verdict {
    let wanted = desired_replicas(deployment);
    let [existing, available, updated] = counts(deployment, ["replicas", "availableReplicas", "updatedReplicas"]);
    if let Some(stuck) =
        deployment.condition("Progressing", "False").filter(|found| found["reason"] == "ProgressDeadlineExceeded")
    {
        return State::Failed.because(explain(stuck));
    }
    if updated < wanted {
        if let Some(failure) = deployment.condition("ReplicaFailure", "True") {
            return State::Unready.because(explain(failure));
        }
        let note = if deployment.at("/spec/paused") == true { "; it is paused" } else { "" };
        return serving(available).because(format!("{updated} of {wanted} pods updated{note}"));
    }
    if existing > updated {
        return serving(available.max((wanted == 0).into())).because(format!("{} old pods to go", existing - updated));
    }
    let message = format!("{available} of {wanted} pods available");
    let is_rolling =
        deployment.condition("Progressing", "True").is_some_and(|found| found["reason"] != "NewReplicaSetAvailable");
    match available < wanted {
        true if is_rolling => serving(available).because(message),
        true => State::Unready.because(message),
        false => State::Ready.because(message),
    }
}

pub(super) fn daemon_set(set: &Value) -> Verdict {
    let [wanted, available, updated] =
        counts(set, ["desiredNumberScheduled", "numberAvailable", "updatedNumberScheduled"]);
    if updated < wanted {
        return serving(available).because(format!("{updated} of {wanted} pods updated"));
    }
    enough(available, wanted)
}

pub(super) fn replica_set(set: &Value) -> Verdict {
    enough(set.count("/status/availableReplicas"), desired_replicas(set))
}

pub(super) fn job(job: &Value) -> Verdict {
    if let Some(failure) = job.condition("Failed", "True").or_else(|| job.condition("FailureTarget", "True")) {
        return State::Failed.because(explain(failure));
    }
    if job.condition("Complete", "True").is_some() {
        return State::Ready.because("complete");
    }
    let [active, succeeded, failed] = counts(job, ["active", "succeeded", "failed"]);
    let note = if job.at("/spec/suspend") == true { "; it is suspended" } else { "" };
    State::Progressing.because(format!("{active} pods active, {succeeded} succeeded, {failed} failed{note}"))
}

fn counts<const N: usize>(object: &Value, fields: [&str; N]) -> [i64; N] {
    fields.map(|field| object["status"][field].as_i64().unwrap_or_default())
}

fn enough(available: i64, wanted: i64) -> Verdict {
    if available < wanted { State::Unready } else { State::Ready }
        .because(format!("{available} of {wanted} pods available"))
}

/// An update is mere progress only while something still serves.
fn serving(ready: i64) -> State {
    if ready > 0 { State::Progressing } else { State::Unready }
}
