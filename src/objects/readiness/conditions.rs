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
    observed_generation: Value,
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

/// What `wait --for` asks for.
#[derive(Clone)]
pub(crate) struct WantedCondition {
    r#type: String,
    status: String,
}

impl WantedCondition {
    /// As kubectl takes it: `condition=TYPE` or `condition=TYPE=STATUS`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (r#type, status) = match text.trim().split('=').collect::<Vec<&str>>()[..] {
            [word, r#type] if word.eq_ignore_ascii_case("condition") => (r#type, "True"),
            [word, r#type, status] if word.eq_ignore_ascii_case("condition") => (r#type, status),
            _ => ("", ""),
        };
        if r#type.is_empty() || status.is_empty() {
            return Err("expected condition=TYPE or condition=TYPE=STATUS; to wait for a deletion, use --deleted".to_owned());
        }
        Ok(Self {
            r#type: r#type.to_owned(),
            status: status.to_owned(),
        })
    }

    pub(crate) fn judge(&self, object: &Value) -> Verdict {
        let found = Condition::all(object)
            .into_iter()
            .find(|one| one.r#type.eq_ignore_ascii_case(&self.r#type));
        let Some(found) = found else {
            return State::Unready.because(format!("it has no condition {} yet", self.r#type));
        };
        let state = format!("{} is {}", found.r#type, found.status);
        if is_unobserved(object) || is_stale(&found.observed_generation, object) {
            unobserved()
        } else if found.status.eq_ignore_ascii_case(&self.status) {
            State::Ready.because(state)
        } else {
            State::Unready.because(explain(
                &Some(state),
                &Some(explain(&found.reason, &found.message)),
            ))
        }
    }
}

pub(super) fn is_unobserved(object: &Value) -> bool {
    is_stale(object.at("/status/observedGeneration"), object)
}

/// Argo Rollouts, for one, writes the number as text.
fn is_stale(observed: &Value, object: &Value) -> bool {
    let observed: Option<i64> = observed
        .as_i64()
        .or_else(|| observed.as_str()?.parse().ok());
    observed.is_some() && observed < object["metadata"]["generation"].as_i64()
}

pub(super) fn judge(object: &Value) -> Verdict {
    if is_unobserved(object) {
        return unobserved();
    }
    let is_stale = |condition: &Condition| is_stale(&condition.observed_generation, object);
    let conditions = Condition::all(object);
    if let Some(stalled) = conditions
        .iter()
        .find(|one| one.is_true("Stalled") && !is_stale(one))
    {
        return State::Failed.because(stalled.explain());
    }
    let summary = ["Ready", "Available"]
        .iter()
        .find_map(|r#type| conditions.iter().find(|one| one.r#type == *r#type));
    let is_under_way =
        |one: &&Condition| one.is_true("Reconciling") && !(is_stale(one) && summary.is_some());
    if let Some(reconciling) = conditions.iter().find(is_under_way) {
        return State::Progressing.because(reconciling.explain());
    }
    match summary {
        None => State::Ready.because("exists"),
        Some(summary) if is_stale(summary) => unobserved(),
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
