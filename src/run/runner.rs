//! Takes the components of a plan through one verb, in order. Adjacent issuers go as one group.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::Instant;

use super::entry::{Entry, Step, Verb};
use super::error::RunError;
use super::executor::Executor;
use super::group::{Group, Member};
use super::report::Ending;
use crate::engine::Placement;
use crate::engine::status::HistoryRow;
use crate::error::{Class, Error, Result};
use crate::lifecycle::{ComponentReport, Context, Options, Report};
use crate::plan::Hook;
use crate::store::Store;

/// One look should not hang for minutes on an API server that is away.
const PATIENCE_OF_A_LOOK: Duration = Duration::from_secs(30);
/// How many components are looked at side by side, each with requests of its own.
const LOOKS_AT_ONCE: usize = 8;
const LONGEST_HISTORY: usize = 50;

pub(crate) struct Runner {
    verb: Verb,
    plan: String,
    options: Rc<Options>,
    steps: Vec<Step>,
}

/// A group that has let later components go first.
struct Yielded<'a> {
    places: &'a [usize],
    executor: Executor<'a>,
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
        let whole = Context::new(store.clone(), options.clone(), deadline);

        let step = |(place, entry): (usize, Entry)| {
            let patience = if is_look {
                entry.timeout.min(PATIENCE_OF_A_LOOK)
            } else {
                entry.timeout
            };
            let mut context = whole.for_component(&entry.name, entry.kind, entry.timeout);
            context.pause_at = pause_at(&options, deadline, Some(place) == last);
            if let Store::Cluster(cluster) = store {
                context.store = Store::Cluster(cluster.within(patience, deadline));
            }
            let step = Step {
                entry,
                context,
                has_begun: Cell::default(),
            };
            match step.entry.skip {
                Some(why) => step
                    .context
                    .report()
                    .unknown("Skipped", format!("skipped: {why}")),
                None => step.leave_unreached(),
            }
            step
        };
        let steps = entries.into_iter().enumerate().map(step).collect();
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
        let prepared = self.prepare_all().await;
        if !self.options.is_renewal {
            prepared.clone()?;
        }
        let outcome = self.run_all().await;
        if self.options.is_renewal {
            self.look_at_the_rest().await;
        }
        outcome.and(prepared)?;
        if self.verb == Verb::Deploy
            && self.options.hook != Some(Hook::Pre)
            && !self.options.dry_run
        {
            self.check_fit().await?;
        }
        if self.options.hook == Some(Hook::Post) && !self.options.dry_run {
            self.conclude().await?;
        }
        Ok(())
    }

    /// Only a post hook that has passed as a whole finishes an upgrade.
    async fn conclude(&self) -> Result<()> {
        for step in &self.steps {
            if let Some(issuer) = step
                .entry
                .issuer
                .as_ref()
                .filter(|issuer| issuer.has_displaced.get())
            {
                Group::of(issuer, &step.context.aside()).conclude().await?;
            }
        }
        Ok(())
    }

    /// What is refused here has changed nothing yet, not even the names in a certificate. A CronJob renews all the same.
    async fn prepare_all(&self) -> Result<()> {
        for step in self
            .steps
            .iter()
            .filter(|step| self.verb == Verb::Deploy && step.context.cluster().is_ok())
        {
            if let Err(error) = step.entry.component.prepare(&step.context).await {
                return step.end(Err(error));
            }
        }
        Ok(())
    }

    /// The CronJob's metrics speak for the whole plan, also after a failure.
    async fn look_at_the_rest(&self) {
        for step in self.covered().into_iter().map(|place| &self.steps[place]) {
            if !step.has_begun.get() {
                let _ = step.take(Verb::Status).await;
            }
        }
    }

    /// The report so far, which is whole also when `run` was cut short.
    pub(crate) fn into_report(self, error: Option<&Error>) -> Report {
        let components: Vec<ComponentReport> = self
            .steps
            .iter()
            .map(|step| std::mem::take(&mut *step.context.report()))
            .collect();
        let mut history: Vec<HistoryRow> = components
            .iter()
            .flat_map(|component| component.history.clone())
            .collect();
        history.sort_by_key(|row| row.time);
        history.drain(..history.len().saturating_sub(LONGEST_HISTORY));
        Report {
            history,
            renewal: None,
            name: self.plan,
            healthy: error.is_none() && components.iter().all(ComponentReport::is_healthy),
            dry_run: self.options.dry_run,
            error: error.map(Error::to_string),
            components,
        }
    }

    /// The places of the components that this run doesn't skip.
    fn covered(&self) -> Vec<usize> {
        (0..self.steps.len())
            .filter(|place| self.steps[*place].entry.skip.is_none())
            .collect()
    }

    fn is_issuer(&self, place: usize) -> bool {
        self.steps[place].entry.issuer.is_some()
    }

    /// Stops at the first failure, except that issuers go on after one that is confined to some values.
    async fn run_all(&self) -> Result<()> {
        let is_removal = matches!(self.verb, Verb::Destroy | Verb::WaitDeleted);
        let mut order = self.covered();
        if is_removal {
            order.reverse();
        }
        let is_grouped = |place: &usize| !is_removal && self.is_issuer(*place);
        let mut stages = order
            .chunk_by(|one, next| is_grouped(one) && is_grouped(next))
            .peekable();

        let mut first_failure = None;
        let mut unhealthy = None;
        let mut yielded: Vec<Yielded<'_>> = Vec::new();
        while let Some(places) = stages.next() {
            let errors = match self.verb {
                // What is only looked at keeps nothing after it from being renewed.
                Verb::Deploy if self.steps[places[0]].entry.is_looked_at => {
                    let outcome = self.steps[places[0]].take(Verb::Status).await;
                    unhealthy = unhealthy.or(outcome.err());
                    Vec::new()
                }
                _ if first_failure.is_some() && !self.is_issuer(places[0]) => continue,
                Verb::Deploy if is_grouped(&places[0]) => {
                    self.deploy_group(places, &mut yielded).await
                }
                Verb::Wait if is_grouped(&places[0]) => {
                    Vec::from_iter(self.wait_for_group(places).await.err())
                }
                verb => Vec::from_iter(self.steps[places[0]].take(verb).await.err()),
            };
            for error in errors {
                if error.is_hold() {
                    unhealthy.get_or_insert(error);
                    continue;
                }
                if !error.is_confined() {
                    return Err(first_failure.unwrap_or(error));
                }
                // Their pods would start with a new password, and a store that it doesn't open.
                yielded.clear();
                first_failure.get_or_insert(error);
            }

            let next = stages.peek().map_or(usize::MAX, |places| places[0]);
            if yielded.iter().all(|group| self.reach(group.places) < next) {
                for group in yielded.drain(..) {
                    self.resume(group).await?;
                }
            }
        }
        first_failure.or(unhealthy).map_or(Ok(()), Err)
    }

    /// The last place that one of these components lets go first.
    fn reach(&self, places: &[usize]) -> usize {
        places
            .iter()
            .map(|place| place + self.steps[*place].entry.yields_to)
            .max()
            .unwrap_or(0)
    }

    fn members(&self, places: &[usize]) -> Vec<Member<'_>> {
        let mut later = self.covered();
        later.retain(|place| Some(place) > places.last());
        let mut members = Vec::new();
        for (index, place) in places.iter().enumerate() {
            let step = &self.steps[*place];
            let Some(issuer) = &step.entry.issuer else {
                continue;
            };
            let mut later_issuers = later
                .iter()
                .flat_map(|place| &self.steps[*place].entry.issuer);
            let has_later_readers = later_issuers.any(|other| {
                !other
                    .component
                    .inputs
                    .is_disjoint(&issuer.component.written)
            });
            let has_cause = !issuer.consumers.is_empty()
                || !issuer.selectors.is_empty()
                || has_later_readers && issuer.component.spec.pki().is_none();
            let may_yield = has_cause
                && later
                    .first()
                    .is_some_and(|next| *next <= self.reach(&places[index..]));
            let placement = Placement {
                is_guest: false,
                may_yield,
                has_later_readers: has_later_readers && may_yield,
            };
            members.push(Member {
                issuer,
                context: step.context.clone(),
                placement,
            });
        }
        members
    }

    async fn deploy_group<'a>(
        &'a self,
        places: &'a [usize],
        yielded: &mut Vec<Yielded<'a>>,
    ) -> Vec<Error> {
        places.iter().for_each(|place| self.steps[*place].begin());
        let mut executor = match Group::with_guests(self.members(places)).start().await {
            Ok(executor) => executor,
            Err(error) => return self.end_group(places, Err(error)),
        };
        let endings = executor.deploy().await;
        if endings
            .iter()
            .flatten()
            .any(|ending| matches!(ending, Ending::Yielded(_)))
        {
            yielded.push(Yielded { places, executor });
        }
        self.end_group(places, endings)
    }

    async fn resume(
        &self,
        Yielded {
            places,
            mut executor,
        }: Yielded<'_>,
    ) -> Result<()> {
        for step in places.iter().map(|place| &self.steps[*place]) {
            step.context.report().forget_applied();
            step.begin();
        }
        executor.stop_yielding();
        let endings = async {
            // The pods of a dry run stay as they were, and would be restarted again.
            if !self.options.dry_run {
                executor.observe_again().await?;
            }
            executor.deploy().await
        };
        self.end_group(places, endings.await)
            .into_iter()
            .next()
            .map_or(Ok(()), Err)
    }

    /// A failure of the whole group is told as that of its first member.
    fn end_group(&self, places: &[usize], endings: Result<Vec<Ending>>) -> Vec<Error> {
        let mut endings = endings
            .unwrap_or_else(|error| vec![Ending::Failed(error)])
            .into_iter();
        let mut errors = Vec::new();
        for step in places.iter().map(|place| &self.steps[*place]) {
            let conclude = |error: Option<&Error>| {
                step.context
                    .report()
                    .conclude_applied(error, self.options.dry_run)
            };
            match endings.next().unwrap_or(Ending::NotReached) {
                Ending::NotReached if step.context.has_changed() => {}
                Ending::NotReached => step.leave_unreached(),
                Ending::Failed(error) => {
                    conclude(Some(&error));
                    errors.extend(step.end(Err(error)).err());
                }
                Ending::Finished(status) => {
                    conclude(None);
                    errors.extend(step.end(Ok(status)).err());
                }
                Ending::Yielded(status) => {
                    conclude(None);
                    step.context.publish(&status);
                }
            }
        }
        errors
    }

    /// One look serves for all up to the first that has to be waited for.
    async fn wait_for_group(&self, places: &[usize]) -> Result<()> {
        let mut healthy = Vec::new();
        if !self.options.dry_run {
            let mut members = self.members(places);
            members
                .iter_mut()
                .for_each(|member| member.context = member.context.aside());
            let group = Group::new(members);
            self.steps[places[0]].begin();
            let reports = match group.look().await {
                Ok(reports) => reports,
                Err(error) => return self.steps[places[0]].end(Err(error)),
            };
            healthy.extend(
                reports
                    .into_iter()
                    .map_while(|report| report.status.ok().filter(|status| status.is_healthy())),
            );
        }
        let mut healthy = healthy.into_iter();
        for step in places.iter().map(|place| &self.steps[*place]) {
            match healthy.next() {
                Some(status) => step.end(Ok(status))?,
                None => step.take(Verb::Wait).await?,
            }
        }
        Ok(())
    }

    /// No look depends on another, so they go side by side, and all to their end.
    async fn look_at_all(&self) -> Result<()> {
        let (issuers, others): (Vec<usize>, Vec<usize>) = self
            .covered()
            .into_iter()
            .partition(|place| self.is_issuer(*place));
        let of_others = futures::stream::iter(others)
            .map(async |place| (place, self.steps[place].take(Verb::Status).await))
            .buffered(LOOKS_AT_ONCE)
            .collect::<Vec<_>>();
        let (mut outcomes, of_others) = tokio::join!(self.look_at_issuers(&issuers), of_others);
        outcomes.extend(of_others);
        outcomes.sort_by_key(|(place, _)| *place);
        match outcomes.into_iter().find_map(|(_, outcome)| outcome.err()) {
            Some(error) => Err(error.with_class(Class::Failed)),
            None => Ok(()),
        }
    }

    async fn look_at_issuers(&self, places: &[usize]) -> Vec<(usize, Result<()>)> {
        if places.is_empty() {
            return Vec::new();
        }
        places.iter().for_each(|place| self.steps[*place].begin());
        let statuses = match Group::new(self.members(places)).look().await {
            Ok(reports) => reports
                .into_iter()
                .map(|report| report.or_refusal())
                .collect(),
            Err(error) => vec![Err(error); places.len()],
        };
        places
            .iter()
            .zip(statuses)
            .map(|(place, status)| (*place, self.steps[*place].end(status)))
            .collect()
    }

    async fn check_fit(&self) -> Result<()> {
        let is_strict = self.options.strict
            && (self.verb == Verb::Status || self.options.hook == Some(Hook::Post));
        let mut looks = futures::stream::iter(self.covered())
            .map(|place| &self.steps[place])
            .map(async |step| (step, step.entry.component.mismatches(&step.context).await))
            .buffered(LOOKS_AT_ONCE);

        let mut outcome = Ok(());
        while let Some((Step { entry, context, .. }, mismatches)) = looks.next().await {
            let mismatches = mismatches.unwrap_or_else(|error| {
                tracing::debug!("{}: cannot tell whether the plan fits: {error}", entry.name);
                Vec::new()
            });
            mismatches
                .iter()
                .for_each(|mismatch| context.warn(mismatch.clone()));
            if is_strict && !mismatches.is_empty() {
                let error = Error::from(RunError::DoesNotFit(mismatches));
                context
                    .report()
                    .healthy(false, "DoesNotFit", error.to_string());
                outcome = outcome.and(Err(error.in_component(&entry.name)));
            }
        }
        outcome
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
