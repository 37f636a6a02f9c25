//! Carrying out the planner's actions.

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
use crate::store::{Edit, Store};

pub(super) async fn perform(
    action: Action<'_>,
    pki: &Definition,
    seen: &mut Observed,
    keys: &KeyPool,
    context: &Context,
) -> Result<Outcome> {
    match action {
        Action::GenerateKey(shape) => {
            // The keys of the leaves that it is about to sign are generated alongside.
            let missing = pki
                .spec
                .leaves
                .iter()
                .filter(|leaf| seen.snapshot.record(&leaf.secret).is_none());
            keys.order(std::iter::once(shape).chain(missing.map(|leaf| leaf.key.resolve(None))));
            seen.spare_key = Some(keys.take(shape).await?.into());
        }
        Action::Write(batch) => {
            let changes_data = batch.changes_data();
            seen.spare_key = None;
            keys.order(
                batch
                    .writes
                    .values()
                    .flat_map(|write| &write.generate)
                    .map(|issue| issue.shape),
            );
            let issue = async |issue: &Issue<'_>, edit: &mut Edit| {
                let key = keys.take(issue.shape).await?;
                Ok(issue.complete(&key, edit, Time::now())?)
            };
            let outcome = batch.store(&mut seen.snapshot, context, issue).await;
            if changes_data {
                seen.note_new_material(&pki.spec);
            }
            return outcome;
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
        Action::Tend(task, supply) => {
            return Ok(jobs::perform(&task, &supply, &mut seen.fleet, context).await);
        }
        Action::Checkup {
            demand,
            may_yield,
            supply,
        } => {
            let verdict = checkup::wait(
                seen.consumers(pki),
                demand,
                may_yield,
                &supply,
                &mut seen.fleet,
                context,
            )
            .await?;
            // After a wait, a phase may change only if all is still as it was found.
            if verdict.is_none() || !seen.is_current(&pki.spec, context).await? {
                return Ok(Outcome::Superseded);
            }
            if let Store::Cluster(cluster) = &context.store {
                seen.fleet
                    .list_running(&pki.consumers, &pki.layout, cluster)
                    .await?;
            }
            seen.checkup = verdict;
        }
        Action::Stop(_) => {}
    }
    Ok(Outcome::Done)
}
