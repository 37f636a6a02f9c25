//! What one look at a component has found. The rows go into the report as they are, so their fields are a contract.

use std::fmt;

use serde::Serialize;

use crate::clock::Time;
use crate::engine::stored::state::Phase;
use crate::objects::Address;
use crate::objects::readiness::{State, Verdict};
use crate::prose::first_few;

#[derive(Clone)]
pub(crate) struct Status {
    /// That all is well, or what is wrong.
    pub(crate) health: Result<Finding, Finding>,
    /// What is under way.
    pub(crate) progress: Option<Finding>,
    pub(crate) depth: Depth,
    pub(crate) certificates: Vec<CertificateRow>,
    pub(crate) values: Vec<ValueRow>,
    pub(crate) objects: Vec<ObjectRow>,
    pub(crate) rotation: Option<RotationRow>,
    pub(crate) served: Vec<ServedRow>,
    pub(crate) stale_readers: Vec<StaleRow>,
    /// What is wrong with a reader, where no run can mend it. It counts only by `judge_readers`.
    pub(crate) reader_fault: Option<Finding>,
    pub(crate) history: Vec<HistoryRow>,
    pub(crate) warnings: Vec<String>,
}

/// How much a status has looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Its `health` only says why not.
    Nothing,
    Health,
    /// Health, progress and rows.
    Whole,
}

/// The `reason` and `message` of a condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Finding {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            health: Ok(Finding::default()),
            progress: None,
            depth: Depth::Whole,
            certificates: Vec::new(),
            values: Vec::new(),
            objects: Vec::new(),
            rotation: None,
            served: Vec::new(),
            stale_readers: Vec::new(),
            reader_fault: None,
            history: Vec::new(),
            warnings: Vec::new(),
        }
    }
}

impl Status {
    pub(crate) fn unknown(why: Finding) -> Self {
        Self {
            health: Ok(why),
            depth: Depth::Nothing,
            ..Self::default()
        }
    }

    pub(crate) fn healthy(finding: Finding) -> Self {
        Self {
            health: Ok(finding),
            depth: Depth::Health,
            ..Self::default()
        }
    }

    /// As healthy as the worst of the objects.
    pub(crate) fn of_objects(objects: Vec<ObjectRow>) -> Self {
        let worst = objects
            .iter()
            .map(|row| row.health)
            .max()
            .unwrap_or(State::Ready);
        let unready = objects.iter().filter(|row| row.health != State::Ready);
        let message = match objects.as_slice() {
            [only] => only.to_string(),
            all if worst == State::Ready => format!("{} objects are ready", all.len()),
            _ => first_few(unready.map(ToString::to_string).collect()),
        };
        let is_rolling = objects
            .iter()
            .any(|row| matches!(row.health, State::Staged | State::Progressing));
        let finding = Finding::new(worst.name(), &message);
        Self {
            health: if worst <= State::Progressing {
                Ok(finding)
            } else {
                Err(finding)
            },
            progress: is_rolling.then(|| Finding::new("RollingOut", message)),
            objects,
            ..Self::default()
        }
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.health.is_ok()
    }

    /// The first fault is the one that the user is told.
    pub(crate) fn note_fault(&mut self, fault: Finding) {
        if self.is_healthy() {
            self.health = Err(fault);
        }
    }

    /// Makes a reader's fault the component's, or else only a warning.
    pub(crate) fn judge_readers(&mut self, is_fault: bool) {
        match self.reader_fault.take() {
            Some(fault) if is_fault => self.note_fault(fault),
            Some(fault) => self.warnings.push(fault.message),
            None => {}
        }
    }

    /// One line: what is wrong, or else what is under way, or else that all is well.
    pub(crate) fn summary(&self) -> &str {
        match (&self.health, &self.progress) {
            (Err(finding), _) | (Ok(_), Some(finding)) | (Ok(finding), None) => &finding.message,
        }
    }
}

impl Finding {
    pub(crate) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }

    /// The reason of the first, and the messages of the first few.
    pub(super) fn merge(findings: impl Iterator<Item = Self>) -> Option<Self> {
        let findings: Vec<Self> = findings.collect();
        let reason = findings.first()?.reason;
        Some(Self::new(
            reason,
            first_few(
                findings
                    .into_iter()
                    .map(|finding| finding.message)
                    .collect(),
            ),
        ))
    }
}

impl CertificateRow {
    pub(super) fn with(self, health: State, state: &'static str, message: String) -> Self {
        Self {
            health,
            state,
            message,
            ..self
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
    /// When it got its key.
    pub(crate) since: Option<Time>,
    /// When a CA's `maxAge` is up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replace_at: Option<Time>,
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
    /// When it was made or adopted.
    pub(crate) since: Option<Time>,
    /// When its `maxAge` is up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replace_at: Option<Time>,
    #[serde(skip)]
    pub(crate) health: State,
}

/// A workload or a lone pod that lacks some of the material.
#[derive(Clone, Serialize)]
pub(crate) struct StaleRow {
    pub(crate) object: String,
    pub(crate) namespace: String,
    pub(crate) pods: Vec<String>,
    pub(crate) lacks: Vec<String>,
}

/// A change that an earlier run, or this one, has made.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub(crate) struct HistoryRow {
    pub(crate) time: Time,
    pub(crate) action: String,
    pub(crate) object: String,
    pub(crate) namespace: String,
    pub(crate) reason: String,
    pub(crate) by: String,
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
    pub(crate) since: Time,
    /// When `overlap` lets the next phase start.
    pub(crate) next_phase_at: Option<Time>,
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
