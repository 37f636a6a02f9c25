//! Carrying out the planner's actions. Under `--dry-run` they change what was observed, and nothing else.

use super::definition::Definition;
use super::family::Member;
use super::observed::Observed;
use super::planner::Action;
use crate::components::chore::Chore;
use crate::components::keys::KeyPool;
use crate::consumers::Supply;
use crate::consumers::checkup::{self, Demand};
use crate::error::Result;
use crate::lifecycle::Context;
use crate::material::Outcome;
use crate::objects::Address;
use crate::store::Store;

pub(super) async fn perform(
    member: Member,
    action: Action<'_>,
    root: &Definition,
    all_seen: &mut Observed,
    keys: &KeyPool,
    context: &Context,
) -> Result<Outcome> {
    let (pki, seen) = member.of(root, all_seen);
    match action {
        Action::GenerateKey(shape) => {
            // The keys of the leaves that it is about to sign are generated alongside.
            let is_missing = |secret: &Address| {
                !context.options.dry_run && seen.snapshot.record(secret).is_none()
            };
            let missing = pki
                .spec
                .leaves
                .iter()
                .filter(|leaf| is_missing(&leaf.secret));
            keys.order(std::iter::once(shape).chain(missing.map(|leaf| leaf.key.resolve(None))));
            seen.spare_key = Some(keys.take(shape).await?.into());
        }
        Action::Do(Chore::Write(batch)) => {
            let written: Vec<Address> = batch.writes.keys().copied().cloned().collect();
            let changes_data = batch.changes_data();
            seen.spare_key = None;
            let outcome = Chore::Write(batch)
                .perform(&mut seen.snapshot, &mut seen.fleet, keys, context)
                .await;
            if changes_data {
                seen.note_new_material(&pki.spec);
            }
            member.share(&written, changes_data, root, all_seen);
            return outcome;
        }
        Action::Do(chore) => {
            return chore
                .perform(&mut seen.snapshot, &mut seen.fleet, keys, context)
                .await;
        }
        Action::MeetFollowers => {
            for follower in &pki.followers {
                seen.followers
                    .push(Observed::read(follower, context).await?);
            }
        }
        Action::Checkup { demand, supply, .. } if context.options.dry_run => {
            seen.checkup = Some(
                checkup::look_once(seen.consumers(pki), demand, &supply, &seen.fleet, context)
                    .await?,
            );
        }
        Action::Checkup {
            demand,
            may_yield,
            supply,
        } => return check_up(demand, may_yield, &supply, pki, seen, context).await,
        Action::Stop(_) => {}
    }
    Ok(Outcome::Done)
}

async fn check_up(
    demand: Demand,
    may_yield: bool,
    supply: &Supply,
    pki: &Definition,
    seen: &mut Observed,
    context: &Context,
) -> Result<Outcome> {
    let verdict = checkup::wait(
        seen.consumers(pki),
        demand,
        may_yield,
        supply,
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
    Ok(Outcome::Done)
}
