//! Asking the planner and acting on its answer, over and over, until it stops.

use std::rc::Rc;

use async_trait::async_trait;

use super::definition::Definition;
use super::error::RotationStopped;
use super::intent::{Goal, Intent};
use super::observed::Observed;
use super::perform::perform;
use super::planner::{Action, next};
use super::state::State;
use super::{family, health, rotation, warnings};
use crate::clock::Time;
use crate::components::chore::Stop;
use crate::components::keys::KeyPool;
use crate::consumers::checkup::Verdict;
use crate::error::{Cause, Class, Error, Result};
use crate::lifecycle::{Component, Context, Deployed, Options};
use crate::material::{LostRaces, Outcome};

pub(super) async fn deploy(pki: &Rc<Definition>, context: &Context) -> Result<Deployed> {
    let seen = Observed::read(pki, context).await?;
    let intent = Intent {
        may_yield: context.may_yield,
        ..Intent::new(&pki.spec, &seen, &context.options, Time::now())?
    };
    warnings::of_slips(pki, &seen, context);
    if matches!(intent.goal, Goal::Abort)
        && State::load(&pki.spec, &seen.snapshot)?.rotation.is_none()
    {
        context.warn("no CA rotation is under way, so there is nothing to abort".to_owned());
    }
    let is_generation_raised = State::load(&pki.spec, &seen.snapshot).is_ok_and(|state| {
        state.generation < pki.spec.authority.generation
            && seen.snapshot.record(&pki.spec.authority.secret).is_some()
    });
    if is_generation_raised || matches!(intent.goal, Goal::Rotate { .. }) {
        warnings::before_rotation(pki, &seen, context);
    }
    run_and_report(pki, seen, intent, context).await
}

pub(super) async fn status(pki: &Definition, context: &Context) -> Result<()> {
    let mut seen = Observed::read(pki, context).await?;
    health::look_at_consumers(pki, &mut seen, context).await?;
    health::report(pki, &seen, context)?;
    // What would `deploy` refuse, once the consumers had passed?
    seen.checkup = Some(Verdict::Passed);
    next(
        pki,
        &seen,
        &Intent::new(&pki.spec, &seen, &Options::default(), Time::now())?,
        Time::now(),
    )?;
    Ok(())
}

async fn run(
    pki: &Definition,
    seen: &mut Observed,
    intent: &Intent,
    context: &Context,
) -> Result<Stop> {
    let keys = KeyPool::default();
    let mut races = LostRaces::default();
    loop {
        let outcome = match family::next(pki, seen, intent, Time::now()) {
            Ok((_, Action::Stop(stop))) => return Ok(stop),
            Ok((member, action)) => perform(member, action, pki, seen, &keys, context).await?,
            Err(error) if error.class() != Class::Refused || context.options.dry_run => {
                return Err(error.into());
            }
            // A refusal may rest on reads that straddle another run's writes.
            Err(refusal) if seen.is_current(&pki.spec, context).await? => {
                return Err(refusal.into());
            }
            Err(_) => Outcome::Superseded,
        };
        if outcome == Outcome::Superseded {
            races.back_off().await?;
            seen.read_again(pki, context).await?;
        }
    }
}

async fn run_and_report(
    pki: &Rc<Definition>,
    mut seen: Observed,
    intent: Intent,
    context: &Context,
) -> Result<Deployed> {
    let outcome = run(pki, &mut seen, &intent, context)
        .await
        .map_err(|error| with_rotation(error, pki, &seen, &intent, context));
    if context.options.dry_run {
        seen = Observed::read(pki, &context.as_stored()).await?;
    }
    // After a failure what was seen may be behind, but it is still the best account of the certificates.
    let reported = health::report(pki, &seen, context);
    let mut stop = outcome?;
    // A dry run reports what is stored, which may be just what the real run would mend.
    if !context.options.dry_run {
        reported?;
        if intent.may_yield && !intent.force && !context.report().is_healthy() {
            stop = Stop::Yield;
        }
    }
    match stop {
        Stop::Done => {}
        Stop::Waiting(why) => context.report().progressing(true, "Waiting", why),
        Stop::Yield => {
            context.report().healthy(
                false,
                "NotReady",
                "a consumer is in trouble, and was left for after the next components",
            );
            return Ok(Deployed::Yielded(Rc::new(Rest {
                pki: pki.clone(),
                intent: Intent {
                    may_yield: false,
                    ..intent
                },
            })));
        }
    }
    Ok(Deployed::Reported)
}

/// Says what a failure means for the rotation that is under way, or was asked for.
fn with_rotation(
    cause: Error,
    pki: &Definition,
    seen: &Observed,
    intent: &Intent,
    context: &Context,
) -> Error {
    let Ok(state) = State::load(&pki.spec, &seen.snapshot) else {
        return cause;
    };
    if let Some(rotation) = &state.rotation {
        return RotationStopped::InPhase {
            cause,
            standstill: rotation::standstill(rotation),
        }
        .into();
    }
    let stored = seen.authority(&pki.spec, &state, Time::now());
    if !intent.remaining(&pki.spec, &stored, &state).rotation || cause.class == Class::Refused {
        return cause;
    }
    if context
        .report()
        .changes
        .iter()
        .any(|change| change.action == "restarted")
    {
        RotationStopped::BeforeStart(cause).into()
    } else {
        RotationStopped::BeforeAnyRestart(cause).into()
    }
}

/// What remains of a run that has let other components go first.
struct Rest {
    pki: Rc<Definition>,
    intent: Intent,
}

#[async_trait(?Send)]
impl Component for Rest {
    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        let seen = Observed::read(&self.pki, context).await?;
        run_and_report(&self.pki, seen, self.intent.clone(), context).await
    }
}
