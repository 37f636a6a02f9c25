//! What any kind may say of itself: its conditions, and why its deletion takes long.

use serde::Deserialize;
use serde_json::Value;

use super::verdict::{State, Verdict, explain, unobserved};
use crate::json::Fields;

/// The fields that conditions have by convention. A custom kind may leave out any of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
    observed_generation: Option<i64>,
}

impl Condition {
    fn all(object: &Value) -> Vec<Self> {
        object
            .items("/status/conditions")
            .iter()
            .filter_map(|condition| Self::deserialize(condition).ok())
            .collect()
    }

    fn is_true(&self, r#type: &str) -> bool {
        self.r#type == r#type && self.status == "True"
    }

    fn explain(&self) -> String {
        let explanation = explain(&self.reason, &self.message);
        if explanation.is_empty() {
            format!("{} is {}", self.r#type, self.status)
        } else {
            explanation
        }
    }
}

pub(super) fn judge(object: &Value) -> Verdict {
    let generation = object["metadata"]["generation"].as_i64().unwrap_or(0);
    let is_stale = |observed: Option<i64>| observed.is_some_and(|observed| observed < generation);
    if is_stale(object["status"]["observedGeneration"].as_i64()) {
        return unobserved();
    }
    let conditions = Condition::all(object);
    if let Some(stalled) = conditions
        .iter()
        .find(|one| one.is_true("Stalled") && !is_stale(one.observed_generation))
    {
        return State::Failed.because(stalled.explain());
    }
    if let Some(reconciling) = conditions.iter().find(|one| one.is_true("Reconciling")) {
        return State::Progressing.because(reconciling.explain());
    }
    match ["Ready", "Available"]
        .iter()
        .find_map(|r#type| conditions.iter().find(|one| one.r#type == *r#type))
    {
        None => State::Ready.because("exists"),
        Some(summary) if is_stale(summary.observed_generation) => unobserved(),
        Some(summary) if summary.status == "True" => {
            State::Ready.because(summary.r#type.to_lowercase())
        }
        Some(summary) if summary.status == "False" => State::Unready.because(summary.explain()),
        Some(summary) => State::Progressing.because(summary.explain()),
    }
}

/// Why an object that should be gone is still there.
pub(crate) fn lingering(object: &Value) -> String {
    if !object.is_terminating() {
        return "still exists".to_owned();
    }
    let finalizers = object
        .items("/metadata/finalizers")
        .iter()
        .chain(object.items("/spec/finalizers"));
    let mut why = being_deleted(
        &finalizers
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect::<Vec<String>>(),
    );
    if let Some(remaining) = Condition::all(object)
        .iter()
        .find(|one| one.is_true("NamespaceFinalizersRemaining"))
    {
        why += &format!(" ({})", remaining.explain());
    }
    why
}

pub(super) fn being_deleted(finalizers: &[String]) -> String {
    if finalizers.is_empty() {
        "being deleted".to_owned()
    } else {
        format!(
            "being deleted, and held by the finalizer {}",
            finalizers.join(", ")
        )
    }
}
