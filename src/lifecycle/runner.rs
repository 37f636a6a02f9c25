//! Takes the components of a plan through one verb, in order.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::Instant;

use super::component::{Component, Deployed};
use super::context::Context;
use super::options::Options;
use super::report::{ComponentReport, Report};
use crate::error::{Cause, Class, Error, Result};
use crate::plan::Hook;
use crate::prose::first_few;
use crate::store::Store;

/// One look should not hang for minutes on an API server that is away.
const PATIENCE_OF_A_LOOK: Duration = Duration::from_secs(30);
/// How many components are looked at side by side, each with requests of its own.
const LOOKS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Deploy,
    Wait,
    WaitDeleted,
    Status,
    Destroy,
}

/// A component, with what the plan and the command line say about running it.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) kind: &'static str,
    pub(crate) timeout: Duration,
    /// Why this run leaves it out.
    pub(crate) skip: Option<&'static str>,
    /// How many of the following components may go first, if this one is held up.
    pub(crate) yields_to: usize,
    /// It fills Secrets, and runs even after an error that is confined to some values.
    pub(crate) is_issuer: bool,
    pub(crate) component: Rc<dyn Component>,
}

#[derive(Debug, thiserror::Error)]
#[error("{summary}")]
struct Unhealthy {
    summary: String,
}

impl Cause for Unhealthy {}

#[derive(Debug, thiserror::Error)]
#[error("the plan is strict, and doesn't fit the cluster: {}", first_few(.0.clone()))]
struct DoesNotFit(Vec<String>);

impl Cause for DoesNotFit {}

pub(crate) struct Runner {
    verb: Verb,
    plan: String,
    options: Rc<Options>,
    steps: Vec<(Entry, Context)>,
}

impl Runner {
    pub(crate) fn new(
        verb: Verb,
        plan: &str,
        entries: Vec<Entry>,
        store: &Store,
        options: Options,
        deadline: Option<Instant>,
    ) -> Self {
        let options = Rc::new(options);
        let is_look = deadline.is_none() && (verb == Verb::Status || options.dry_run);
        let last = entries.iter().rposition(|entry| entry.skip.is_none());
        let rehearsed = Rc::default();
        let with_context = |(place, entry): (usize, Entry)| {
            let patience = if is_look {
                entry.timeout.min(PATIENCE_OF_A_LOOK)
            } else {
                entry.timeout
            };
            let store = match store {
                Store::Cluster(cluster) => Store::Cluster(cluster.within(patience, deadline)),
                folder => folder.clone(),
            };
            let mut report = ComponentReport {
                name: entry.name.clone(),
                kind: entry.kind,
                ..ComponentReport::default()
            };
            match entry.skip {
                Some(why) => report.unknown("Skipped", format!("skipped: {why}")),
                None => report.unknown("NotReached", "the run ended before this component"),
            }
            let report = Rc::new(RefCell::new(report));
            let context = Context {
                store,
                options: options.clone(),
                may_yield: entry.yields_to > 0,
                pause_at: pause_at(&options, deadline, Some(place) == last),
                rehearsed: Rc::clone(&rehearsed),
                timeout: entry.timeout,
                deadline,
                report,
            };
            (entry, context)
        };
        let steps = entries.into_iter().enumerate().map(with_context).collect();
        Self {
            verb,
            plan: plan.to_owned(),
            options,
            steps,
        }
    }

    pub(crate) async fn run(&self) -> Result<()> {
        if self.verb == Verb::Status {
            let outcome = self.look_at_all().await;
            return outcome.and(self.check_fit().await);
        }
        self.run_all().await?;
        let is_deployed = self.verb == Verb::Deploy
            && self.options.hook != Some(Hook::Pre)
            && !self.options.dry_run;
        if is_deployed {
            self.check_fit().await?;
        }
        Ok(())
    }

    async fn check_fit(&self) -> Result<()> {
        let is_strict = self.options.strict
            && (self.verb == Verb::Status || self.options.hook == Some(Hook::Post));
        let mut outcome = Ok(());
        let covered = self.steps.iter().filter(|(entry, _)| entry.skip.is_none());
        let mut looks = futures::stream::iter(covered)
            .map(async |(entry, context)| (entry, context, entry.component.misfits(context).await))
            .buffered(LOOKS_AT_ONCE);
        while let Some((entry, context, misfits)) = looks.next().await {
            let misfits = misfits.unwrap_or_else(|error| {
                tracing::debug!("{}: cannot tell whether the plan fits: {error}", entry.name);
                Vec::new()
            });
            for misfit in &misfits {
                context.warn(misfit.clone());
            }
            if is_strict && !misfits.is_empty() {
                let error = Error::from(DoesNotFit(misfits));
                context
                    .report()
                    .healthy(false, "DoesNotFit", error.to_string());
                outcome = outcome.and(Err(error.in_component(&entry.name)));
            }
        }
        outcome
    }

    /// No look depends on another, so they go side by side, and all to their end.
    async fn look_at_all(&self) -> Result<()> {
        let outcomes: Vec<Result<Deployed>> = futures::stream::iter(self.steps.iter().enumerate())
            .map(|(place, (entry, _))| self.run_one(place, entry.component.as_ref()))
            .buffered(LOOKS_AT_ONCE)
            .collect()
            .await;
        match outcomes.into_iter().find_map(Result::err) {
            Some(error) => Err(error.with_class(Class::Failed)),
            None => Ok(()),
        }
    }

    /// Stops at the first failure, except that issuers go on after a confined one.
    async fn run_all(&self) -> Result<()> {
        let mut order: Vec<usize> = (0..self.steps.len()).collect();
        if matches!(self.verb, Verb::Destroy | Verb::WaitDeleted) {
            order.reverse();
        }
        let mut first_failure = None;
        let mut yielded: Vec<(usize, Rc<dyn Component>)> = Vec::new();
        for place in order {
            let (entry, _) = &self.steps[place];
            if first_failure.is_some() && !entry.is_issuer {
                continue;
            }
            match self.run_one(place, entry.component.as_ref()).await {
                Ok(Deployed::Yielded(rest)) => yielded.push((place, rest)),
                Ok(_) => {}
                Err(error) if error.is_confined() => {
                    // Their pods would start with a new password, and a store that it doesn't open.
                    yielded.clear();
                    first_failure.get_or_insert(error);
                }
                Err(error) => return Err(first_failure.unwrap_or(error)),
            }
            if yielded
                .iter()
                .all(|(earlier, _)| earlier + self.steps[*earlier].0.yields_to <= place)
            {
                for (earlier, rest) in yielded.drain(..) {
                    self.steps[earlier].1.report().forget_applied();
                    self.run_one(earlier, rest.as_ref()).await?;
                }
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    async fn run_one(&self, place: usize, component: &dyn Component) -> Result<Deployed> {
        let (entry, context) = &self.steps[place];
        if entry.skip.is_some() {
            return Ok(Deployed::Reported);
        }
        context
            .report()
            .unknown("Interrupted", "the run was stopped here");
        let error: Error = match self.step(component, context).await {
            Ok(yielded @ Deployed::Yielded(_)) => return Ok(yielded),
            Ok(deployed) if context.report().is_healthy() || self.options.dry_run => {
                return Ok(deployed);
            }
            Ok(_) => Unhealthy {
                summary: context.report().summary(),
            }
            .into(),
            Err(mut error) => {
                // Exit 2 promises that nothing was written.
                if error.class == Class::Invalid && self.has_written() {
                    error.class = Class::Failed;
                }
                context
                    .report()
                    .healthy(false, error.class.reason(), error.to_string());
                error
            }
        };
        Err(error.in_component(&entry.name))
    }

    async fn step(&self, component: &dyn Component, context: &Context) -> Result<Deployed> {
        let only_looks = self.options.dry_run || self.options.no_wait;
        match self.verb {
            Verb::Status => component.status(context).await?,
            Verb::Wait if only_looks => component.status(context).await?,
            Verb::Wait => component.wait(context).await?,
            Verb::Deploy => {
                let deployed = component.deploy(context).await;
                self.note_applied(context, deployed.as_ref().err());
                match deployed? {
                    Deployed::Applied | Deployed::AppliedAndSeen(_) if only_looks => {
                        context.report().unknown("NotAwaited", "not waited for")
                    }
                    Deployed::Applied => component.wait(context).await?,
                    Deployed::AppliedAndSeen(rest) => rest.wait(context).await?,
                    reported => return Ok(reported),
                }
            }
            Verb::Destroy | Verb::WaitDeleted => {
                if self.verb == Verb::Destroy {
                    component.destroy(context).await?;
                }
                if only_looks {
                    context.report().unknown("NotAwaited", "not waited for");
                } else {
                    component.wait_deleted(context).await?;
                    context
                        .report()
                        .healthy(true, "CleanedUp", "nothing is left to remove");
                }
            }
        }
        Ok(Deployed::Reported)
    }

    fn has_written(&self) -> bool {
        !self.options.dry_run
            && self
                .steps
                .iter()
                .any(|(_, context)| !context.report().changes.is_empty())
    }

    fn note_applied(&self, context: &Context, error: Option<&Error>) {
        let mut report = context.report();
        match (error, report.changes.len()) {
            (Some(error), _) => report.applied(false, error.class.reason(), error.to_string()),
            (None, count @ 1..) if self.options.dry_run => {
                report.applied(false, "DryRun", format!("changes to make: {count}"))
            }
            _ if report.has_applied() => {}
            (None, 0) => report.applied(true, "UpToDate", "nothing had to change"),
            (None, count) => report.applied(true, "Applied", format!("changes made: {count}")),
        }
    }

    /// The report so far, which is whole also when `run` was cut short.
    pub(crate) fn into_report(self, error: Option<&Error>) -> Report {
        let components: Vec<ComponentReport> = self
            .steps
            .iter()
            .map(|(_, context)| context.report.take())
            .collect();
        let healthy = error.is_none() && components.iter().all(ComponentReport::is_healthy);
        Report {
            name: self.plan,
            healthy,
            dry_run: self.options.dry_run,
            error: error.map(Error::to_string),
            components,
        }
    }
}

/// A post hook must end within Helm's time. A third of it is kept for the components after this one.
fn pause_at(options: &Options, deadline: Option<Instant>, is_last: bool) -> Option<Instant> {
    if options.hook != Some(Hook::Post) {
        return None;
    }
    let deadline = deadline?;
    let reserve = if is_last {
        Duration::ZERO
    } else {
        deadline.saturating_duration_since(Instant::now()) / 3
    };
    Some(deadline - reserve)
}
