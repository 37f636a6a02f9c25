//! `--dry-run`: the planner's actions, done to what was observed and to nothing else.

use super::definition::Definition;
use super::keys::KeyPool;
use super::observed::Observed;
use super::planner::Action;
use super::writes::Issue;
use crate::clock::Time;
use crate::consumers::{checkup, jobs};
use crate::error::Result;
use crate::lifecycle::Context;
use crate::material::Outcome;
use crate::store::Edit;

pub(super) async fn simulate(
    action: Action<'_>,
    pki: &Definition,
    seen: &mut Observed,
    keys: &KeyPool,
    context: &Context,
) -> Result<Outcome> {
    match action {
        Action::GenerateKey(shape) => seen.spare_key = Some(keys.take(shape).await?.into()),
        Action::Write(batch) => {
            let changes_data = batch.changes_data();
            seen.spare_key = None;
            let issue = |issue: &Issue<'_>, edit: &mut Edit| {
                Ok(issue.complete(&*keys.stand_in(issue.shape)?, edit, Time::now())?)
            };
            batch.simulate(&mut seen.snapshot, context, issue)?;
            if changes_data {
                seen.note_new_material(&pki.spec);
            }
        }
        Action::Look(consumers, supply) => {
            seen.fleet
                .look(
                    &consumers,
                    context.options.may_restart().then_some(&supply.expected),
                    context,
                )
                .await?;
        }
        Action::Tend(task, _) => jobs::simulate(&task, &mut seen.fleet, context).await?,
        Action::Checkup { demand, supply, .. } => {
            seen.checkup = Some(
                checkup::look_once(seen.consumers(pki), demand, &supply, &seen.fleet, context)
                    .await?,
            );
        }
        Action::Stop(_) => {}
    }
    Ok(Outcome::Done)
}
