//! Asking the planner and acting on its answer, over and over, until it stops.

use std::rc::Rc;

use async_trait::async_trait;

use super::definition::Definition;
use super::health;
use super::observed::{Observed, read_snapshot};
use super::planner::{Action, Intent, next};
use crate::clock::Time;
use crate::components::chore::Stop;
use crate::components::data::Requests;
use crate::components::keys::KeyPool;
use crate::error::Result;
use crate::lifecycle::{Component, Context, Deployed};
use crate::material::{LostRaces, Outcome};

pub(super) async fn deploy(secrets: &Rc<Definition>, context: &Context) -> Result<Deployed> {
    let seen = Observed::read(secrets, context).await?;
    let intent = intent(&seen, context);
    run_and_report(secrets, seen, intent, context).await
}

/// Also fails with what `deploy` would refuse.
pub(super) async fn status(secrets: &Definition, context: &Context) -> Result<()> {
    let seen = health::look(secrets, context).await?;
    next(secrets, &seen, &intent(&seen, context), Time::now())?;
    Ok(())
}

fn intent(seen: &Observed, context: &Context) -> Intent {
    Intent {
        requests: Requests::new(&context.options, &seen.snapshot),
        may_restart: context.options.may_restart(),
        may_yield: context.may_yield,
        started_at: Time::now(),
    }
}

async fn run(
    secrets: &Definition,
    seen: &mut Observed,
    intent: &Intent,
    context: &Context,
) -> Result<Stop> {
    let keys = KeyPool::default();
    let mut races = LostRaces::default();
    loop {
        let outcome = match next(secrets, seen, intent, Time::now()) {
            Ok(Action::Stop(stop)) => return Ok(stop),
            Ok(Action::Do(chore)) => {
                if chore.changes_data() {
                    seen.fleet.forget_progress();
                }
                chore
                    .perform(&mut seen.snapshot, &mut seen.fleet, &keys, context)
                    .await?
            }
            // A refusal may rest on reads that straddle another run's writes.
            Err(error)
                if error.is_confined()
                    && !read_snapshot(secrets, context)
                        .await?
                        .has_same_versions(&seen.snapshot) =>
            {
                Outcome::Superseded
            }
            Err(error) => return Err(error),
        };
        if outcome == Outcome::Superseded {
            races.back_off().await?;
            seen.read_again(secrets, context).await?;
        }
    }
}

async fn run_and_report(
    secrets: &Rc<Definition>,
    mut seen: Observed,
    intent: Intent,
    context: &Context,
) -> Result<Deployed> {
    let before = health::revisions(secrets, &seen);
    let outcome = run(secrets, &mut seen, &intent, context).await;
    health::warn_of_bystanders(secrets, &seen, &before, context);
    if context.options.dry_run {
        seen = Observed::read(secrets, &context.as_stored()).await?;
    }
    let reported = health::report(secrets, &seen, context);
    let stop = outcome?;
    reported?;
    match stop {
        Stop::Done => {}
        Stop::Waiting(why) => context.report().progressing(true, "Waiting", why),
        Stop::Yield => {
            let intent = Intent {
                may_yield: false,
                ..intent
            };
            return Ok(Deployed::Yielded(Rc::new(Rest {
                secrets: secrets.clone(),
                intent,
            })));
        }
    }
    Ok(Deployed::Reported)
}

/// The restarts of a run that has let other components go first.
struct Rest {
    secrets: Rc<Definition>,
    intent: Intent,
}

#[async_trait(?Send)]
impl Component for Rest {
    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        let seen = Observed::read(&self.secrets, context).await?;
        run_and_report(&self.secrets, seen, self.intent.clone(), context).await
    }
}
