//! The lifecycle that every component shares, and what a component is given to work with.

mod gate;
mod permissions;
mod report;
mod runner;

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use crate::clock::brief;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::objects::Address;
use crate::plan::Hook;
use crate::store::Store;

pub(crate) use gate::{Fault, Gate, Greeting, Handshake, Look, StatusGate};
pub(crate) use permissions::{Needs, Permissions};
pub(crate) use report::{CertificateRow, Change, ComponentReport, ObjectRow, Report, RotationRow};
pub(crate) use runner::{Entry, Runner, Verb};

/// Each step observes, decides and acts, and keeps no memory but what it stores, so a run can be
/// killed anywhere. Findings go into the context's report; an error means that the step failed.
#[async_trait(?Send)]
pub(crate) trait Component {
    /// Declares what the steps need from RBAC.
    fn permissions(&self, _needs: Needs, _permissions: &mut Permissions) {}

    async fn deploy(&self, _context: &Context) -> Result<Deployed> {
        Ok(Deployed::Applied)
    }

    /// Waits until healthy, and writes nothing.
    async fn wait(&self, context: &Context) -> Result<()> {
        self.status(context).await
    }

    /// Reports one look, and writes nothing. Ill health is a finding, not an error.
    async fn status(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    async fn destroy(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// Waits until what `destroy` removes is gone.
    async fn wait_deleted(&self, _context: &Context) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deployed {
    /// Its health is still to be awaited.
    Applied,
    /// Its health is in the report already.
    Reported,
    /// A post hook's time ran out during a healthy roll. The rest of the plan is left to the next run.
    Deferred,
}

/// What the command line asks of every component.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) dry_run: bool,
    pub(crate) no_wait: bool,
    pub(crate) hook: Option<Hook>,
    pub(crate) rotate: Option<Rotate>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Rotate {
    pub(crate) authority: bool,
    pub(crate) until: Option<Phase>,
    pub(crate) overlap: Option<Duration>,
    pub(crate) force: bool,
}

/// The phases of a CA rotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize, clap::ValueEnum)]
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

/// One component's view of a run.
pub(crate) struct Context {
    pub(crate) plan: String,
    pub(crate) store: Store,
    pub(crate) options: Rc<Options>,
    /// Bounds each wait.
    timeout: Duration,
    /// Bounds the whole run.
    deadline: Option<Instant>,
    report: Rc<RefCell<ComponentReport>>,
}

impl Context {
    pub(crate) fn cluster(&self) -> Result<&Cluster> {
        match &self.store {
            Store::Cluster(cluster) => Ok(cluster),
            Store::Folder(_) => Err(Error::Invalid("this needs a cluster, and --dir works without one".to_owned())),
        }
    }

    /// When a wait that starts now must end.
    pub(crate) fn limit(&self) -> Instant {
        let own = Instant::now() + self.timeout;
        self.deadline.map_or(own, |deadline| deadline.min(own))
    }

    /// How long each of so many waits in a row may take.
    pub(crate) fn time_for_each(&self, waits: u32) -> Duration {
        self.deadline.map_or(self.timeout, |deadline| {
            self.timeout.min(deadline.saturating_duration_since(Instant::now()) / waits)
        })
    }

    /// None if the run's time ends first.
    pub(crate) async fn within_run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match self.deadline {
            Some(deadline) => tokio::time::timeout_at(deadline, work).await.ok(),
            None => Some(work.await),
        }
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(crate) fn timed_out(&self, why: &str) -> Error {
        let bound = if self.is_out_of_time() {
            "at the run's --timeout".to_owned()
        } else {
            format!("after {}", brief(self.timeout))
        };
        Error::TimedOut(format!("timed out {bound}: {why}"))
    }

    /// Looks again and again, for what no watch can follow, until `look` gives `Ok` in place of a reason to wait.
    pub(crate) async fn poll<T>(
        &self,
        subject: &str,
        mut look: impl AsyncFnMut() -> Result<Result<T, String>>,
    ) -> Result<T> {
        let (limit, mut pause) = (self.limit(), Duration::from_millis(100));
        loop {
            let why = match look().await? {
                Ok(found) => {
                    tracing::info!(progress = subject, done = true);
                    return Ok(found);
                }
                Err(why) => why,
            };
            if Instant::now() >= limit {
                return Err(self.timed_out(&format!("{subject}: {why}")));
            }
            tracing::info!(progress = subject, "{subject}: {why}");
            tokio::time::sleep_until(limit.min(Instant::now() + pause)).await;
            pause = Duration::from_secs(1).min(pause.mul_f32(1.2));
        }
    }

    /// Whether this run may wait for workloads and restart them.
    pub(crate) fn may_restart(&self) -> bool {
        !self.options.no_wait && self.options.hook != Some(Hook::Pre)
    }

    pub(crate) fn report(&self) -> RefMut<'_, ComponentReport> {
        self.report.borrow_mut()
    }

    /// Records a change that was made, or under `--dry-run` would be.
    pub(crate) fn changed(
        &self,
        action: &'static str,
        address: &Address,
        reason: &'static str,
        message: impl Into<String>,
    ) {
        self.record(Change {
            action,
            object: address.to_string(),
            namespace: address.namespace.clone(),
            reason,
            message: message.into(),
        });
    }

    pub(crate) fn record(&self, change: Change) {
        if !self.options.dry_run {
            tracing::info!("{change}");
        }
        self.report().changes.push(change);
    }

    pub(crate) fn warn(&self, warning: String) {
        if !self.report().warnings.contains(&warning) {
            tracing::warn!("{warning}");
            self.report().warnings.push(warning);
        }
    }

    /// The same run with a report that nobody reads.
    pub(crate) fn aside(&self) -> Self {
        Self {
            plan: self.plan.clone(),
            store: self.store.clone(),
            options: self.options.clone(),
            report: Rc::default(),
            ..*self
        }
    }
}
