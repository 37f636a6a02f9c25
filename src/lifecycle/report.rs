//! The report of a run. Its JSON form is a contract: fields are added, and never changed.

use std::fmt;

use serde::Serialize;

use crate::clock::Time;
use crate::engine::status::{
    CertificateRow, Depth, Finding, HistoryRow, ObjectRow, RotationRow, ServedRow, StaleRow,
    Status, ValueRow,
};
use crate::error::Error;
use crate::objects::Subject;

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
    /// The last changes, the latest last.
    pub(crate) history: Vec<HistoryRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) renewal: Option<Renewal>,
}

/// A release's CronJob.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Renewal {
    pub(crate) cron_job: String,
    pub(crate) suspended: bool,
    pub(crate) last_run: Option<Time>,
    pub(crate) last_success: Option<Time>,
    pub(crate) next_run: Option<Time>,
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
    #[serde(rename = "staleReaders", skip_serializing_if = "Vec::is_empty")]
    pub(crate) stale_readers: Vec<StaleRow>,
    pub(crate) warnings: Vec<String>,
    #[serde(skip)]
    pub(crate) history: Vec<HistoryRow>,
    /// The object that gets the Events about the whole component.
    #[serde(skip)]
    pub(crate) subject: Option<Subject>,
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
    /// The object that gets its Event.
    #[serde(skip)]
    pub(crate) about: Option<Subject>,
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

    pub(super) fn show(&mut self, status: &Status) {
        let (Ok(Finding { reason, message }) | Err(Finding { reason, message })) = &status.health;
        self.set(
            HEALTHY,
            (status.depth != Depth::Nothing).then_some(status.is_healthy()),
            reason,
            message.clone(),
        );
        match &status.progress {
            Some(Finding { reason, message }) => self.progressing(true, reason, message),
            None if status.depth == Depth::Whole => {
                self.progressing(false, "Settled", "nothing is under way")
            }
            None => {}
        }
        if status.depth == Depth::Whole {
            self.certificates = status.certificates.clone();
            self.values = status.values.clone();
            self.objects = status.objects.clone();
            self.rotation = status.rotation.clone();
            self.served = status.served.clone();
            self.stale_readers = status.stale_readers.clone();
            self.history = status.history.clone();
        }
    }

    /// Sets `Applied` by the changes, unless the component has said something better.
    pub(crate) fn conclude_applied(&mut self, error: Option<&Error>, is_dry_run: bool) {
        match (error, self.changes.len()) {
            (Some(error), _) => self.applied(false, error.class.reason(), error.to_string()),
            (None, count @ 1..) if is_dry_run => {
                self.applied(false, "DryRun", format!("changes to make: {count}"))
            }
            _ if self
                .conditions
                .iter()
                .any(|condition| condition.kind == APPLIED) => {}
            (None, 0) => self.applied(true, "UpToDate", "nothing had to change"),
            (None, count) => self.applied(true, "Applied", format!("changes made: {count}")),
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

    pub(crate) fn forget_applied(&mut self) {
        self.conditions
            .retain(|condition| condition.kind != APPLIED);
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
