//! Why a request failed, and whether trying again can help.

use std::fmt;
use std::time::Duration;

use kube::core::Status;

use super::request::Request;
use super::secret_values::SecretValues;
use crate::error::Cause;

/// How long a 401 or 403 is retried.
pub(super) const ACCESS_DELAY: Duration = Duration::from_secs(15);

pub(crate) struct Failure {
    action: String,
    /// The HTTP status, or 0 if no answer came.
    code: u16,
    reason: String,
    /// As it may be shown.
    pub(crate) message: String,
    /// As it came. It may quote a Secret, so it only tells failures apart.
    raw_message: String,
    causes: Vec<String>,
    /// The fields that can't be changed, if nothing else is wrong with an object.
    pub(crate) immutable_fields: Vec<String>,
    pub(super) retry_after: Option<Duration>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Outlook {
    Final,
    /// A new token or role binding may be about to take effect.
    AwaitingAccess,
    Transient,
}

impl Failure {
    pub(super) fn unanswered(request: &Request, message: String) -> Self {
        Self {
            action: request.action.clone(),
            code: 0,
            reason: String::new(),
            raw_message: message.clone(),
            message,
            causes: Vec::new(),
            immutable_fields: Vec::new(),
            retry_after: None,
        }
    }

    pub(super) fn unsendable(request: &Request, message: String) -> Self {
        Self {
            code: 400,
            ..Self::unanswered(request, message)
        }
    }

    /// The body is a Status object, or plain text from the throttle or a proxy.
    pub(super) fn answered(
        request: &Request,
        head: &http::response::Parts,
        body: &[u8],
        values: &SecretValues,
    ) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let causes = status
            .details
            .map(|details| details.causes)
            .unwrap_or_default();
        let mut message = status.message;
        if message.is_empty() {
            message = format!("{} {}", head.status, String::from_utf8_lossy(body).trim());
        }
        for budget in causes
            .iter()
            .filter(|cause| cause.reason == "DisruptionBudget")
        {
            message += &format!(" {}", budget.message);
        }
        let mut immutable_fields: Vec<String> = Vec::new();
        if head.status == 422 && causes.iter().all(|cause| says_immutable(&cause.message)) {
            immutable_fields.extend(causes.iter().map(|cause| cause.field.clone()));
            immutable_fields.dedup();
        }
        let mut failure = Self {
            immutable_fields,
            action: request.action.clone(),
            code: head.status.as_u16(),
            reason: status.reason,
            message: message.trim().chars().take(1000).collect(),
            raw_message: message,
            causes: causes.into_iter().map(|cause| cause.reason).collect(),
            retry_after: head
                .headers
                .get("retry-after")
                .and_then(|value| value.to_str().ok()?.parse().ok())
                .map(Duration::from_secs),
        };
        if failure.may_quote_a_secret(request) {
            failure.message = values.hide_in(&failure.message);
        }
        failure
    }

    /// A policy or a webhook can quote any Secret, whichever object it judges. RBAC, a missing
    /// object and a budget have the API server's own words.
    fn may_quote_a_secret(&self, request: &Request) -> bool {
        let is_plain = self.is_forbidden() || self.is_not_found() || self.is_over_budget();
        is_from_admission(&self.raw_message) || request.is_for_secret && !is_plain
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Someone else wrote first: the object exists already, or has changed.
    /// A 404 for the path itself. One for an object or a namespace names that.
    pub(crate) fn is_unserved(&self) -> bool {
        self.is_not_found() && !self.message.contains("\" not found")
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// RBAC said no. A quota, an admission policy or a terminating namespace also answer 403.
    pub(crate) fn is_forbidden(&self) -> bool {
        let is_rbac = self.raw_message.contains(" cannot ") && self.raw_message.contains("User \"")
            || self.raw_message.contains("attempting to grant RBAC");
        self.code == 403
            && (is_rbac && !self.raw_message.contains("denied") || self.reason.is_empty())
    }

    pub(crate) fn is_over_budget(&self) -> bool {
        self.causes.iter().any(|cause| cause == "DisruptionBudget")
    }

    /// Whether a caller that has been trying for so long has reason to try again.
    pub(crate) fn may_pass_after(&self, trying: Duration) -> bool {
        match self.outlook() {
            Outlook::Final => false,
            Outlook::AwaitingAccess => trying < ACCESS_DELAY,
            Outlook::Transient => true,
        }
    }

    pub(super) fn is_unauthorized(&self) -> bool {
        self.code == 401
    }

    pub(super) fn is_unsupported(&self) -> bool {
        self.code == 405
    }

    pub(super) fn is_expired(&self) -> bool {
        self.code == 410
    }

    pub(super) fn outlook(&self) -> Outlook {
        let says = |phrases: &[&str]| {
            phrases
                .iter()
                .any(|phrase| self.raw_message.contains(phrase))
        };
        match self.code {
            0 if says(&[
                "invalid peer certificate",
                "auth error",
                "received fatal alert",
            ]) =>
            {
                Outlook::Final
            }
            429 if self.is_over_budget() => Outlook::Final,
            500 if says(&[
                "failed to create typed patch object",
                "more than one PodDisruptionBudget",
                "denied the request",
                "too large",
            ]) =>
            {
                Outlook::Final
            }
            0 | 408 | 429 | 500 | 502..=504 => Outlook::Transient,
            401 => Outlook::AwaitingAccess,
            403 if self.is_forbidden()
                || says(&[
                    "status unknown for quota",
                    "error looking up service account",
                    "not yet ready to handle request",
                ]) =>
            {
                Outlook::AwaitingAccess
            }
            _ => Outlook::Final,
        }
    }
}

pub(super) fn is_from_admission(message: &str) -> bool {
    let phrases = ["denied request", "denied the request", "admission webhook"];
    phrases.iter().any(|phrase| message.contains(phrase))
}

/// The API server has no reason of its own for this, and each kind words it differently.
fn says_immutable(cause: &str) -> bool {
    let forbids = [
        "immutable",
        "may not change",
        "may not be changed",
        "are forbidden",
        "can not be less than",
    ];
    // An invalid value is quoted before the verdict, and may hold any words.
    let verdicts = [
        "is immutable",
        "is immutable after creation",
        "may not change once set",
        "cannot change roleRef",
    ];
    cause.starts_with("Forbidden: ") && forbids.iter().any(|words| cause.contains(words))
        || verdicts.iter().any(|words| cause.ends_with(words))
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            action, message, ..
        } = self;
        if self.is_forbidden() {
            write!(
                out,
                "not allowed to {action} (`keystrap rbac` prints the roles that a plan needs): {message}"
            )
        } else if self
            .causes
            .iter()
            .any(|cause| cause == "NamespaceTerminating")
        {
            write!(
                out,
                "cannot {action}: the namespace is terminating; wait until it is gone, then create it again"
            )
        } else if self.is_not_found() && message.starts_with("namespaces ") {
            write!(
                out,
                "cannot {action}: the namespace does not exist ({message})"
            )
        } else if self.is_unauthorized() {
            write!(
                out,
                "cannot {action}: the API server does not accept these credentials ({message})"
            )
        } else {
            write!(out, "cannot {action}: {message}")
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl std::error::Error for Failure {}

impl Cause for Failure {}
