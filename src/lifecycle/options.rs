//! What the command line asks of every component.

use std::time::Duration;

use crate::objects::Address;
use crate::plan::Hook;

#[derive(Default)]
pub(crate) struct Options {
    /// The run's own namespace.
    pub(crate) namespace: String,
    pub(crate) dry_run: bool,
    pub(crate) no_wait: bool,
    /// The plan's `strict`.
    pub(crate) strict: bool,
    pub(crate) hook: Option<Hook>,
    pub(crate) rotate: Option<Rotate>,
    /// Whether `--only` brings along the components whose values follow from the named ones.
    pub(crate) with_dependents: bool,
    /// What `rotate --key` names: objects, and a key of each.
    pub(crate) keys: Vec<(Address, String)>,
}

impl Options {
    /// Whether this run may wait for workloads and restart them.
    pub(crate) fn may_restart(&self) -> bool {
        !self.no_wait && self.hook != Some(Hook::Pre)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Rotate {
    pub(crate) what: Rotation,
    pub(crate) until: Option<Phase>,
    pub(crate) overlap: Option<Duration>,
    pub(crate) force: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rotation {
    Leaves,
    Keys,
    Authority,
    Abort,
}

/// The phases of a CA rotation.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// Every bundle holds the old CA and the new
    Trust,
    /// Every leaf comes from the new CA
    Switch,
    #[value(skip)]
    Retire,
}

impl Phase {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Trust => "trust",
            Self::Switch => "switch",
            Self::Retire => "retire",
        }
    }
}
