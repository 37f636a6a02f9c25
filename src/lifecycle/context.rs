//! One component's view of a run: where it works, how long it may wait, and its report.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use super::options::Options;
use super::report::{Change, ComponentReport};
use crate::clock::brief;
use crate::cluster::Cluster;
use crate::engine::status::Status;
use crate::error::{Cause, Class, Error, Result};
use crate::objects::{Address, Record, Subject};
use crate::store::Store;

/// Between two looks. In between these, the pause is a thirtieth of the wait so far.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) store: Store,
    pub(crate) options: Rc<Options>,
    /// In a post hook: when to leave restarts that are going well to the next run.
    pub(crate) pause_at: Option<Instant>,
    /// What a dry run would have written so far, for the later components to build on.
    pub(crate) rehearsed: Rc<RefCell<BTreeMap<Address, Record>>>,
    /// Bounds each wait.
    timeout: Duration,
    /// Bounds the whole run.
    deadline: Option<Instant>,
    /// The components that have changed something, or under `--dry-run` would have.
    changers: Rc<RefCell<BTreeSet<Rc<str>>>>,
    name: Rc<str>,
    report: Rc<RefCell<ComponentReport>>,
}

/// What one look at something awaited has found.
pub(crate) enum Attempt<T> {
    Done(T),
    /// With the reason, for the log and for the error if time runs out.
    NotYet(String),
}

impl Attempt<()> {
    pub(crate) fn done_if(is_done: bool, why_not: &str) -> Self {
        if is_done {
            Self::Done(())
        } else {
            Self::NotYet(why_not.to_owned())
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum ContextError {
    #[error("this needs a cluster, and --dir works without one")]
    NeedsCluster,
    #[error("timed out at the run's --timeout: {awaited}")]
    RunTimedOut { awaited: String },
    #[error("timed out after {}: {awaited}", brief(*after))]
    WaitTimedOut { after: Duration, awaited: String },
}

impl Cause for ContextError {
    fn class(&self) -> Class {
        match self {
            Self::NeedsCluster => Class::Invalid,
            Self::RunTimedOut { .. } | Self::WaitTimedOut { .. } => Class::TimedOut,
        }
    }
}

impl Context {
    /// What all components of a run share.
    pub(crate) fn new(store: Store, options: Rc<Options>, deadline: Option<Instant>) -> Self {
        Self {
            store,
            options,
            pause_at: None,
            rehearsed: Rc::default(),
            timeout: Duration::ZERO,
            deadline,
            changers: Rc::default(),
            name: Rc::default(),
            report: Rc::default(),
        }
    }

    pub(crate) fn for_component(&self, name: &str, kind: &'static str, timeout: Duration) -> Self {
        let report = ComponentReport {
            name: name.to_owned(),
            kind,
            ..ComponentReport::default()
        };
        Self {
            timeout,
            name: name.into(),
            report: Rc::new(RefCell::new(report)),
            ..self.clone()
        }
    }

    pub(crate) fn cluster(&self) -> Result<&Cluster> {
        match &self.store {
            Store::Cluster(cluster) => Ok(cluster),
            Store::Folder(_) => Err(ContextError::NeedsCluster.into()),
        }
    }

    /// When a wait that starts now must end.
    pub(crate) fn limit(&self) -> Instant {
        Instant::now() + self.time_for_each(1)
    }

    /// The same for a wait that has a length of its own.
    pub(crate) fn limit_after(&self, length: Duration) -> Instant {
        let end = Instant::now() + length;
        self.deadline.map_or(end, |deadline| deadline.min(end))
    }

    /// How long each of so many waits in a row may take.
    pub(crate) fn time_for_each(&self, waits: u32) -> Duration {
        match self.deadline {
            Some(deadline) => self
                .timeout
                .min(deadline.saturating_duration_since(Instant::now()) / waits),
            None => self.timeout,
        }
    }

    /// None if the run's time ends first.
    pub(crate) async fn within_run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match self.deadline {
            Some(deadline) => tokio::time::timeout_at(deadline, work).await.ok(),
            None => Some(work.await),
        }
    }

    /// For what takes the processor's time. It doesn't start after the run's end, and a signal is heard before it.
    pub(crate) async fn work<T>(&self, awaited: &str, work: impl Future<Output = T>) -> Result<T> {
        tokio::task::yield_now().await;
        let is_late = self
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline);
        let done = if is_late {
            None
        } else {
            self.within_run(work).await
        };
        done.ok_or_else(|| self.timed_out(awaited))
    }

    /// Whether a post hook would have to pause before something that takes this long is over.
    pub(crate) fn must_pause_within(&self, time: Duration) -> bool {
        self.pause_at
            .is_some_and(|pause_at| Instant::now() + time >= pause_at)
    }

    pub(crate) fn timed_out(&self, awaited: &str) -> Error {
        let awaited = awaited.to_owned();
        if self
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
        {
            ContextError::RunTimedOut { awaited }.into()
        } else {
            ContextError::WaitTimedOut {
                after: self.timeout,
                awaited,
            }
            .into()
        }
    }

    /// Looks again and again, for what no watch can follow, until it is done or the wait times out.
    pub(crate) async fn poll<T>(
        &self,
        subject: &str,
        look: impl AsyncFnMut() -> Result<Attempt<T>>,
    ) -> Result<T> {
        match self.poll_until(self.limit(), subject, look).await? {
            Attempt::Done(found) => Ok(found),
            Attempt::NotYet(why) => Err(self.timed_out(&format!("{subject}: {why}"))),
        }
    }

    /// The same, for a caller to whom the end of the wait is no error.
    /// The last look starts once `limit` has passed, so that it can see that the time is up.
    pub(crate) async fn poll_until<T>(
        &self,
        limit: Instant,
        subject: &str,
        mut look: impl AsyncFnMut() -> Result<Attempt<T>>,
    ) -> Result<Attempt<T>> {
        let started = Instant::now();
        let mut pause = SHORTEST_PAUSE;
        loop {
            let is_last = Instant::now() >= limit;
            match look().await? {
                Attempt::NotYet(why) if !is_last => {
                    tracing::info!(progress = subject, "{subject}: {why}")
                }
                outcome => {
                    tracing::info!(progress = subject, done = true);
                    return Ok(outcome);
                }
            }
            tokio::time::sleep_until(limit.min(Instant::now() + pause)).await;
            pause = (started.elapsed() / 30).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        }
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.changers.borrow().contains(&self.name)
    }

    pub(crate) fn has_run_written(&self) -> bool {
        !self.options.dry_run && !self.changers.borrow().is_empty()
    }

    /// Puts what a look has found into the report, in place of the last.
    pub(crate) fn publish(&self, status: &Status) {
        status
            .warnings
            .iter()
            .for_each(|warning| self.warn(warning.clone()));
        self.report().show(status);
    }

    /// For writing. No decision rests on what the report says.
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
        self.record(action, address, &address.namespace, reason, message);
    }

    /// Says which object gets an Event for the change that was recorded last.
    pub(crate) fn announce_on(&self, subject: Subject) {
        if let Some(change) = self.report().changes.last_mut() {
            change.about = Some(subject);
        }
    }

    /// Records a change to something that has no address.
    pub(crate) fn record(
        &self,
        action: &'static str,
        object: impl ToString,
        namespace: &str,
        reason: &'static str,
        message: impl Into<String>,
    ) {
        let change = Change {
            action,
            object: object.to_string(),
            namespace: namespace.to_owned(),
            reason,
            message: message.into(),
            is_elsewhere: !namespace.is_empty() && namespace != self.options.namespace,
            about: None,
        };
        if !self.options.dry_run {
            tracing::info!("{change}");
        }
        self.changers.borrow_mut().insert(self.name.clone());
        self.report().changes.push(change);
    }

    pub(crate) fn warn(&self, warning: String) {
        if !self.report().warnings.contains(&warning) {
            tracing::warn!("{warning}");
            self.report().warnings.push(warning);
        }
    }

    /// The same run, blind to what a dry run would have written.
    pub(crate) fn as_stored(&self) -> Self {
        Self {
            rehearsed: Rc::default(),
            ..self.clone()
        }
    }

    /// The same run with a report that nobody reads.
    pub(crate) fn aside(&self) -> Self {
        Self {
            report: Rc::default(),
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_look_that_runs_past_the_limit_is_not_the_last() {
        let context = Context::new(Store::Folder("unused".into()), Rc::default(), None);
        let limit = Instant::now() + Duration::from_millis(50);
        let look = async || {
            if Instant::now() >= limit {
                return Ok(Attempt::Done(()));
            }
            tokio::time::sleep_until(limit).await;
            Ok(Attempt::NotYet("slow".to_owned()))
        };
        let outcome = context.poll_until(limit, "test", look).await;
        assert!(matches!(outcome, Ok(Attempt::Done(()))));
    }
}
