//! The error that ends a run, classed by what its reader should do next.

use std::fmt;
use std::rc::Rc;

use crate::redact::without_logins;

/// It decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Failed or unhealthy: a rerun may help.
    Failed,
    /// A wait ran out of time: a rerun may help.
    TimedOut,
    /// The plan or the arguments are wrong.
    Invalid,
    /// Going on would harm something, so a person must decide.
    Refused,
}

impl Class {
    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Failed | Self::TimedOut => 1,
            Self::Invalid => 2,
            Self::Refused => 3,
        }
    }

    /// The `reason` of the condition that reports such an error.
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Failed => "Failed",
            Self::TimedOut => "TimedOut",
            Self::Invalid => "Invalid",
            Self::Refused => "Refused",
        }
    }
}

/// A module's own enum of what can go wrong, whose variants carry the evidence. Plain text is no cause.
pub(crate) trait Cause: std::error::Error + 'static {
    fn class(&self) -> Class {
        Class::Failed
    }

    /// Whether it concerns only some values, so that later components should still renew their certificates.
    fn is_confined(&self) -> bool {
        false
    }

    /// Whether all material is in place, and only a next step is held back. Then every later component still runs.
    fn is_hold(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub(crate) class: Class,
    /// The component in which it happened.
    component: Option<String>,
    cause: Rc<dyn Cause>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn in_component(self, name: &str) -> Self {
        Self {
            component: Some(name.to_owned()),
            ..self
        }
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.cause.is_confined()
    }

    pub(crate) fn is_hold(&self) -> bool {
        self.cause.is_hold()
    }

    pub(crate) fn with_class(self, class: Class) -> Self {
        Self { class, ..self }
    }
}

impl<C: Cause> From<C> for Error {
    fn from(cause: C) -> Self {
        Self {
            class: cause.class(),
            component: None,
            cause: Rc::new(cause),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(component) = &self.component {
            write!(out, "{component}: ")?;
        }
        out.write_str(&without_logins(&self.cause.to_string()))
    }
}

/// An error and its causes on one line, each said once.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut line = error.to_string();
    let mut cause = error.source();
    while let Some(next) = cause {
        let text = next.to_string();
        if !line.contains(&text) {
            line = format!("{line}: {text}");
        }
        cause = next.source();
    }
    line
}
