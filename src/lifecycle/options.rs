//! What the command line asks of every component.

use crate::engine::{Command, HelmRelease, Rotate};
use crate::objects::Address;
use crate::plan::Hook;

#[derive(Default)]
pub(crate) struct Options {
    /// The run's own namespace.
    pub(crate) namespace: String,
    pub(crate) dry_run: bool,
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
    pub(crate) fn command(&self) -> Command {
        Command {
            is_pre_hook: self.hook == Some(Hook::Pre),
            is_post_hook: self.hook == Some(Hook::Post),
            no_wait: self.no_wait,
            is_renewal: self.is_renewal,
            chart: self.chart.clone(),
            release: self.release.clone(),
            revision: self.revision,
            is_last_hook: self.is_last_hook,
            concludes: false,
            rotate: self.rotate,
            keys: self.keys.clone(),
        }
    }

    /// Whether this run may wait for workloads and restart them.
    pub(crate) fn may_restart(&self) -> bool {
        self.command().may_restart()
    }
}
