//! What a group has to tell: after one look, and after a deploy.

use super::executor::Executor;
use super::group::{Group, Member};
use super::{calls, observe};
use crate::clock::Time;
use crate::engine::status::{self, Finding, Status};
use crate::engine::{Command, Outcome, Request, World};
use crate::error::{Error, Result};
use crate::lifecycle::Context;
use crate::objects::Subject;
use crate::pods::budget;

/// One look at one component.
pub(super) struct Report {
    pub(super) status: Result<Status>,
    /// What `deploy` would refuse.
    refusal: Option<Error>,
}

/// How a component's deploy has ended.
pub(super) enum Ending {
    NotReached,
    Failed(Error),
    Finished(Status),
    /// It is held up, and lets later components go first.
    Yielded(Status),
}

impl Report {
    pub(super) fn or_refusal(self) -> Result<Status> {
        let status = self.status?;
        self.refusal.map_or(Ok(status), Err)
    }
}

impl<'a> Group<'a> {
    /// One look at all members, each of which is published.
    pub(super) async fn look(&self) -> Result<Vec<Report>> {
        let mut world = self.observe().await?;
        let request = self.request(&world, &Command::default());
        let mut places = self.hosts();
        places.retain(|place| world.components[*place].failure.is_none());
        let lists = status::pods_to_list(&world, &request, &places, Time::now());
        self.list_pods(&mut world, &lists, true).await;
        self.look_at_budgets(&mut world, &request, &places).await;
        verify_values(&mut world, &request, &places, self.context()).await?;

        let at_rest = request.at_rest(Time::now());
        let report = |place: usize| {
            if let Some(error) = &world.components[place].failure {
                return Report {
                    status: Err(error.clone()),
                    refusal: None,
                };
            }
            let status = self.publish(&world, &at_rest, place);
            Report {
                status: status.and_then(|(status, unusable)| unusable.map_or(Ok(status), Err)),
                refusal: status::refusal(&world, &request, place, Time::now())
                    .err()
                    .map(Error::from),
            }
        };
        Ok(self.hosts().into_iter().map(report).collect())
    }

    async fn look_at_budgets(&self, world: &mut World, request: &Request, places: &[usize]) {
        let Ok(cluster) = self.context().cluster() else {
            return;
        };
        for place in places.iter().copied() {
            for address in status::awaiting_evictions(world, request, place, Time::now()) {
                if let Some(workload) = world.workload(&address) {
                    let budget = budget::closed(cluster, &address, workload).await;
                    world.consumer_mut(place, &address).budget = budget;
                }
            }
        }
    }

    /// Reads the world, and warns of what the command would do.
    pub(super) async fn start(self) -> Result<Executor<'a>> {
        self.sweep()?;
        let world = self.observe().await?;
        let request = self.request(&world, &self.context().options.command());
        for place in self
            .hosts()
            .into_iter()
            .filter(|place| world.components[*place].failure.is_none())
        {
            let warnings = status::warnings_of_request(&world, &request, place, Time::now());
            warnings
                .into_iter()
                .for_each(|warning| self.members[place].context.warn(warning));
        }
        Ok(Executor::new(self, world, request))
    }

    /// Lets go of what was kept for a rollback.
    pub(super) async fn conclude(self) -> Result<()> {
        let world = self.observe().await?;
        let command = Command {
            is_pre_hook: true,
            concludes: true,
            ..self.context().options.command()
        };
        let request = self.request(&world, &command);
        let outcomes = Executor::new(self, world, request).run().await?;
        outcomes
            .into_iter()
            .flatten()
            .try_for_each(|outcome| outcome.map(drop))
    }

    /// What can be seen is published, also where the second part says that the CA can't be used.
    fn publish(
        &self,
        world: &World,
        request: &Request,
        place: usize,
    ) -> Result<(Status, Option<Error>)> {
        let context = &self.members[place].context;
        let component = &self.components[place];
        let mut own = component
            .spec
            .pki()
            .and(component.state_holder())
            .into_iter()
            .chain(&component.written);
        context.report().subject = own
            .find_map(|object| Some(Subject::new(object, &world.objects.record(object)?.uid)))
            .filter(|subject| !subject.namespace.is_empty());
        self.members[place]
            .issuer
            .has_displaced
            .set(world.has_displaced(place));
        let (mut status, unusable) = status::of(world, request, place, Time::now())?;
        status.judge_readers(context.options.command().judges_readers());
        context.publish(&status);
        Ok((status, unusable.map(Error::from)))
    }
}

impl Executor<'_> {
    /// Runs the loop, and tells how each member but the guests has ended.
    pub(super) async fn deploy(&mut self) -> Result<Vec<Ending>> {
        let places = self.group.hosts();
        let is_read: Vec<bool> = self
            .world
            .components
            .iter()
            .map(|one| one.failure.is_none())
            .collect();
        let mut outcomes = self.run().await?;
        if self.world.has_restarted && !self.group.context().options.dry_run {
            // The report can do with the earlier list, as when the run's time is up.
            let _ = self.list_running_again().await;
        }
        // A dry run reports what is stored, and not what it would have written.
        let mut stored = None;
        if self.group.context().options.dry_run {
            stored = Some(self.group.as_stored().observe().await?);
        }
        let world = stored.as_mut().unwrap_or(&mut self.world);
        verify_values(world, &self.request, &places, self.group.context()).await?;

        let at_rest = self.request.at_rest(Time::now());
        let ending = |place: usize| match outcomes[place].take() {
            None => Ending::NotReached,
            Some(Err(error)) if !is_read[place] => Ending::Failed(error),
            // After a failure the world may be behind, but it is still the best account of the certificates.
            Some(outcome) => ending(
                &self.group.members[place],
                outcome,
                self.group.publish(world, &at_rest, place),
            ),
        };
        Ok(places.iter().copied().map(ending).collect())
    }
}

fn ending(
    member: &Member<'_>,
    outcome: Result<Outcome>,
    status: Result<(Status, Option<Error>)>,
) -> Ending {
    let options = &member.context.options;
    let (outcome, mut status) = match (outcome, status) {
        (Err(error), _) | (_, Err(error)) => return Ending::Failed(error),
        // What a dry run finds stored may be just what the real run would mend.
        (_, Ok((_, Some(unusable)))) if !options.dry_run => return Ending::Failed(unusable),
        (Ok(outcome), Ok((status, _))) => (outcome, status),
    };
    let is_pki = member.issuer.component.spec.pki().is_some();
    let is_forced = options.rotate.is_some_and(|rotate| rotate.force);
    let may_be_cured = is_pki
        && member.placement.may_yield
        && !is_forced
        && !options.dry_run
        && !status.is_healthy();
    if outcome == Outcome::Blocked || may_be_cured {
        if is_pki {
            status.health = Err(Finding::new(
                "NotReady",
                "a consumer is in trouble, and was left for after the next components",
            ));
        }
        return Ending::Yielded(status);
    }
    if let Outcome::Waiting(why) = outcome {
        status.progress = Some(Finding::new("Waiting", why));
    }
    Ending::Finished(status)
}

async fn verify_values(
    world: &mut World,
    request: &Request,
    places: &[usize],
    context: &Context,
) -> Result<()> {
    loop {
        let logins = status::calls(world, request, places, Time::now());
        if calls::try_logins(world, &logins, context).await? {
            continue;
        }
        let checks = status::checks(world, request, places, Time::now());
        if checks.is_empty() {
            return Ok(());
        }
        observe::verify(world, checks, context).await?;
    }
}
