//! The report of a run. Its JSON form is a contract: fields are added, and never changed.

use std::fmt;

use serde::Serialize;

use super::Phase;
use crate::clock::Time;
use crate::objects::readiness::{State, Verdict};
use crate::prose::first_few;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) name: String,
    pub(crate) healthy: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    pub(crate) components: Vec<ComponentReport>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct ComponentReport {
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) changes: Vec<Change>,
    pub(crate) certificates: Vec<CertificateRow>,
    pub(crate) objects: Vec<ObjectRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rotation: Option<RotationRow>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub(crate) kind: &'static str,
    pub(crate) status: &'static str,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Change {
    pub(crate) action: &'static str,
    pub(crate) object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) namespace: String,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CertificateRow {
    pub(crate) name: String,
    pub(crate) secret: String,
    pub(crate) namespace: String,
    pub(crate) key: String,
    pub(crate) authority: bool,
    pub(crate) state: &'static str,
    pub(crate) message: String,
    pub(crate) serial: Option<String>,
    pub(crate) not_after: Option<Time>,
    pub(crate) renew_at: Option<Time>,
    #[serde(skip)]
    pub(crate) health: State,
}

#[derive(Clone, Serialize)]
pub(crate) struct ObjectRow {
    pub(crate) object: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) namespace: String,
    pub(crate) state: &'static str,
    pub(crate) message: String,
    #[serde(skip)]
    pub(crate) health: State,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RotationRow {
    pub(crate) phase: Phase,
    pub(crate) held: bool,
    /// When `overlap` lets the next phase start.
    pub(crate) next_phase_at: Option<Time>,
}

const APPLIED: &str = "Applied";
const HEALTHY: &str = "Healthy";
const PROGRESSING: &str = "Progressing";

impl ComponentReport {
    pub(crate) fn applied(&mut self, holds: bool, reason: &'static str, message: impl Into<String>) {
        self.set(APPLIED, Some(holds), reason, message.into());
    }

    pub(crate) fn healthy(&mut self, holds: bool, reason: &'static str, message: impl Into<String>) {
        self.set(HEALTHY, Some(holds), reason, message.into());
    }

    pub(crate) fn progressing(&mut self, holds: bool, reason: &'static str, message: impl Into<String>) {
        self.set(PROGRESSING, Some(holds), reason, message.into());
    }

    /// Says why health wasn't looked at.
    pub(crate) fn unknown(&mut self, reason: &'static str, message: impl Into<String>) {
        self.set(HEALTHY, None, reason, message.into());
    }

    /// Sets `Healthy` and `Progressing` by the worst of the objects.
    pub(crate) fn conclude_from_objects(&mut self) {
        let worst = self.objects.iter().map(|row| row.health).max().unwrap_or(State::Ready);
        let message = match self.objects.as_slice() {
            [only] => only.to_string(),
            all if worst == State::Ready => format!("{} objects are ready", all.len()),
            all => first_few(all.iter().filter(|row| row.health != State::Ready).map(ToString::to_string).collect()),
        };
        self.healthy(worst <= State::Progressing, worst.name(), &message);
        match self.objects.iter().any(|row| row.health == State::Progressing) {
            true => self.progressing(true, "RollingOut", message),
            false => self.progressing(false, "Settled", "nothing is under way"),
        }
    }

    pub(crate) fn health(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == HEALTHY)
    }

    pub(crate) fn progress(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == PROGRESSING && condition.status == "True")
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.health().is_none_or(|condition| condition.status != "False")
    }

    /// One line: what is wrong, or else what is under way, or else that all is well.
    pub(crate) fn summary(&self) -> String {
        self.progress()
            .filter(|_| self.is_healthy())
            .or(self.health())
            .map(|condition| condition.message.clone())
            .unwrap_or_default()
    }

    pub(super) fn has_applied(&self) -> bool {
        self.conditions.iter().any(|condition| condition.kind == APPLIED)
    }

    fn set(&mut self, kind: &'static str, holds: Option<bool>, reason: &'static str, message: String) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        self.conditions.retain(|condition| condition.kind != kind);
        self.conditions.push(Condition { kind, status, reason, message });
        self.conditions.sort_by_key(|condition| condition.kind);
    }
}

impl ObjectRow {
    pub(crate) fn new(object: impl ToString, namespace: &str, verdict: Verdict) -> Self {
        Self {
            object: object.to_string(),
            namespace: namespace.to_owned(),
            state: verdict.state.name(),
            message: verdict.message,
            health: verdict.state,
        }
    }
}

impl fmt::Display for ObjectRow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.object, self.message)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} ({}): {}", self.action, self.object, self.reason, self.message)
    }
}
