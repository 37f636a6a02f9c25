//! The report of a run. Its JSON form is a contract: fields are added, and never changed.

use std::fmt;

use serde::Serialize;

use super::options::Phase;
use crate::clock::Time;
use crate::objects::Address;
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) values: Vec<ValueRow>,
    pub(crate) objects: Vec<ObjectRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rotation: Option<RotationRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) served: Vec<ServedRow>,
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
    /// Whether the object lies outside the run's own namespace.
    #[serde(skip)]
    pub(super) is_elsewhere: bool,
}

impl Change {
    /// The object, with its namespace if that is not the run's.
    pub(crate) fn subject(&self) -> String {
        if self.is_elsewhere {
            format!("{} in namespace {}", self.object, self.namespace)
        } else {
            self.object.clone()
        }
    }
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

/// One key of a `data` map.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ValueRow {
    pub(crate) object: String,
    pub(crate) namespace: String,
    pub(crate) key: String,
    pub(crate) generator: &'static str,
    pub(crate) state: &'static str,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) not_after: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) evidence: Option<Evidence>,
    #[serde(skip)]
    pub(crate) health: State,
}

/// Why keystrap takes a consumer to have its material.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Evidence {
    /// By a handshake with every pod.
    Proven,
    /// Every pod started after the material was written.
    Restarted,
    Assumed,
}

impl Evidence {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Proven => "Proven",
            Self::Restarted => "Restarted",
            Self::Assumed => "Assumed",
        }
    }
}

/// The certificate that a pod's port has shown to a probe.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServedRow {
    pub(crate) object: String,
    pub(crate) namespace: String,
    pub(crate) pod: String,
    pub(crate) port: u16,
    pub(crate) serial: String,
    pub(crate) not_after: Time,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RotationRow {
    pub(crate) phase: Phase,
    pub(crate) held: bool,
    /// Whether it is on its way back to the old CA.
    pub(crate) aborted: bool,
    /// When this phase began.
    pub(crate) since: Option<Time>,
    /// When `overlap` lets the next phase start.
    pub(crate) next_phase_at: Option<Time>,
}

const APPLIED: &str = "Applied";
const HEALTHY: &str = "Healthy";
const PROGRESSING: &str = "Progressing";

impl ComponentReport {
    pub(crate) fn applied(
        &mut self,
        holds: bool,
        reason: &'static str,
        message: impl Into<String>,
    ) {
        self.set(APPLIED, Some(holds), reason, message.into());
    }

    pub(crate) fn healthy(
        &mut self,
        holds: bool,
        reason: &'static str,
        message: impl Into<String>,
    ) {
        self.set(HEALTHY, Some(holds), reason, message.into());
    }

    pub(crate) fn progressing(
        &mut self,
        holds: bool,
        reason: &'static str,
        message: impl Into<String>,
    ) {
        self.set(PROGRESSING, Some(holds), reason, message.into());
    }

    /// Says why health wasn't looked at.
    pub(crate) fn unknown(&mut self, reason: &'static str, message: impl Into<String>) {
        self.set(HEALTHY, None, reason, message.into());
    }

    /// Sets `Healthy` and `Progressing` by the worst of the objects.
    pub(crate) fn conclude_from_objects(&mut self) {
        let worst = self
            .objects
            .iter()
            .map(|row| row.health)
            .max()
            .unwrap_or(State::Ready);
        let message = match self.objects.as_slice() {
            [only] => only.to_string(),
            all if worst == State::Ready => format!("{} objects are ready", all.len()),
            all => first_few(
                all.iter()
                    .filter(|row| row.health != State::Ready)
                    .map(ToString::to_string)
                    .collect(),
            ),
        };
        self.healthy(worst <= State::Progressing, worst.name(), &message);
        if self
            .objects
            .iter()
            .any(|row| matches!(row.health, State::Staged | State::Progressing))
        {
            self.progressing(true, "RollingOut", message);
        } else {
            self.progressing(false, "Settled", "nothing is under way");
        }
    }

    pub(crate) fn health(&self) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.kind == HEALTHY)
    }

    pub(crate) fn progress(&self) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.kind == PROGRESSING && condition.status == "True")
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.health()
            .is_none_or(|condition| condition.status != "False")
    }

    /// One line: what is wrong, or else what is under way, or else that all is well.
    pub(crate) fn summary(&self) -> String {
        let telling = if self.is_healthy() {
            self.progress().or(self.health())
        } else {
            self.health()
        };
        telling
            .map(|condition| condition.message.clone())
            .unwrap_or_default()
    }

    pub(super) fn forget_applied(&mut self) {
        self.conditions
            .retain(|condition| condition.kind != APPLIED);
    }

    pub(super) fn has_applied(&self) -> bool {
        self.conditions
            .iter()
            .any(|condition| condition.kind == APPLIED)
    }

    fn set(
        &mut self,
        kind: &'static str,
        holds: Option<bool>,
        reason: &'static str,
        message: String,
    ) {
        let status = match holds {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        self.conditions.retain(|condition| condition.kind != kind);
        self.conditions.push(Condition {
            kind,
            status,
            reason,
            message,
        });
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
            evidence: None,
            health: verdict.state,
        }
    }

    /// For a consumer or a webhook that is yet to come.
    pub(crate) fn pending(object: &Address, why: &str) -> Self {
        let verdict = State::Progressing.because(format!("pending: {why}"));
        Self {
            state: "Pending",
            ..Self::new(object, &object.namespace, verdict)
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
        write!(
            out,
            "{} {} ({}): {}",
            self.action,
            self.subject(),
            self.reason,
            self.message
        )
    }
}
