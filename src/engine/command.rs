//! The flags of a run, as far as they concern the engine.

use std::time::Duration;

use super::stored::state::Phase;
use crate::objects::Address;

/// The default is a plain `deploy`.
#[derive(Clone, Default)]
pub(crate) struct Command {
    pub(crate) is_pre_hook: bool,
    pub(crate) is_post_hook: bool,
    pub(crate) no_wait: bool,
    /// Whether a release's CronJob runs it.
    pub(crate) is_renewal: bool,
    /// Tells apart the charts of one release.
    pub(crate) chart: Option<String>,
    pub(crate) release: Option<HelmRelease>,
    /// The revision for which Helm has rendered this hook.
    pub(crate) revision: Option<u32>,
    /// Whether no post hook follows this pre hook.
    pub(crate) is_last_hook: bool,
    /// Whether it only notes that an upgrade has finished.
    pub(crate) concludes: bool,
    pub(crate) rotate: Option<Rotate>,
    /// What `rotate --key` names: objects, and a key of each.
    pub(crate) keys: Vec<(Address, String)>,
}

#[derive(Clone)]
pub(crate) struct HelmRelease {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Rotate {
    pub(crate) what: RotateTarget,
    pub(crate) until: Option<Phase>,
    pub(crate) overlap: Option<Duration>,
    pub(crate) force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RotateTarget {
    Leaves,
    Keys,
    Authority,
    Abort,
    /// `--abort` with `--key`.
    AbortKeys,
}

impl Command {
    pub(crate) fn aborts_keys(&self) -> bool {
        self.rotate
            .is_some_and(|rotate| rotate.what == RotateTarget::AbortKeys)
    }

    pub(crate) fn is_hook(&self) -> bool {
        self.is_pre_hook || self.is_post_hook
    }

    /// What the history says of who made a change.
    pub(crate) fn by(&self) -> &'static str {
        match self {
            Self {
                is_pre_hook: true, ..
            } => "pre hook",
            Self {
                is_post_hook: true, ..
            } => "post hook",
            Self {
                is_renewal: true, ..
            } => "CronJob",
            Self {
                rotate: Some(_), ..
            } => "rotate",
            _ => "deploy",
        }
    }

    /// Whether a reader that nothing restarts makes this run unhealthy. It fails no upgrade, and no replacement that a rerun would repeat.
    pub(crate) fn judges_readers(&self) -> bool {
        self.may_restart() && !self.is_post_hook && self.rotate.is_none()
    }

    /// Whether this run may wait for workloads and restart them.
    pub(crate) fn may_restart(&self) -> bool {
        !self.no_wait && !self.is_pre_hook
    }
}
