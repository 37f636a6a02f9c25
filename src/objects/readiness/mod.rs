//! Readiness rules by kind: an object goes in and a verdict comes out.

mod conditions;
mod pod;
mod provisioned;
mod verdict;
mod workload;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionStatus;
use serde_json::Value;

use super::typed::{Malformed, typed};
use super::workload::Workload;
use crate::json::Fields;
use verdict::explain;

pub(crate) use conditions::{WantedCondition, lingering};
pub(crate) use pod::{is_ready, phase, trouble};
pub(crate) use verdict::{State, Verdict};
pub(crate) use workload::judge as judge_workload;

/// Judges an object of the given API group and kind.
pub(crate) fn judge(group: &str, kind: &str, object: Option<&Value>) -> Verdict {
    let Some(object) = object else {
        return State::Missing.because("not created yet");
    };
    let verdict = by_kind(group, kind, object)
        .unwrap_or_else(|malformed| State::Failed.because(malformed.to_string()));
    let has_finished = matches!(verdict.state, State::Ready | State::Failed);
    if object.is_terminating() && !(has_finished && removes_itself(object)) {
        return State::Unready.because(lingering(object));
    }
    verdict
}

/// Whether it is a Job that Kubernetes deletes once it has finished.
pub(crate) fn removes_itself(object: &Value) -> bool {
    object.at("/spec/ttlSecondsAfterFinished").is_number()
}

/// Whether this kind may wait for something that comes only later, such as a claim for its first pod.
pub(crate) fn is_provisioned(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        ("", "PersistentVolumeClaim" | "Service") | ("policy", "PodDisruptionBudget")
    )
}

/// Whether all of a workload's pods are available, while it updates none by itself.
pub(crate) fn is_staged(group: &str, kind: &str, object: &Value) -> bool {
    let is_workload = group == "apps" && ["StatefulSet", "Deployment", "DaemonSet"].contains(&kind);
    is_workload
        && Workload::parse(kind, object).is_ok_and(|workload| workload::is_staged(&workload))
}

fn by_kind(group: &str, kind: &str, object: &Value) -> Result<Verdict, Malformed> {
    Ok(match (group, kind) {
        ("apps", "StatefulSet" | "Deployment" | "DaemonSet") => {
            workload::judge(&Workload::parse(kind, object)?)
        }
        ("apps", "ReplicaSet") => workload::replica_set(&typed(object)?),
        ("batch", "Job") => workload::job(&typed(object)?),
        ("", "Pod")
            if object.text("/status/phase") == "Running" && conditions::is_unobserved(object) =>
        {
            verdict::unobserved()
        }
        ("", "Pod") => pod::judge(&typed(object)?),
        ("", "PersistentVolumeClaim") => provisioned::claim(typed(object)?),
        ("", "Service") => provisioned::service(typed(object)?),
        ("policy", "PodDisruptionBudget") => provisioned::budget(typed(object)?),
        // The schemas in its spec can be huge, and say nothing of readiness.
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            definition(&typed(&object["status"])?)
        }
        _ => conditions::judge(object),
    })
}

fn definition(status: &CustomResourceDefinitionStatus) -> Verdict {
    let condition = |r#type: &str, value: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == r#type && condition.status == value)
    };
    if let Some(conflict) = condition("NamesAccepted", "False") {
        return State::Failed.because(explain(&conflict.reason, &conflict.message));
    }
    match condition("Established", "True") {
        Some(_) => State::Ready.because("established"),
        None => State::Progressing.because("not established yet"),
    }
}

#[cfg(test)]
mod tests;
