//! Waiting until a consumer meets a preflight's demand.

use super::look::Reader;
use super::wait::{ProofWatch, Turn, Wait};
use crate::clock::Time;
use crate::engine::Outcome;
use crate::engine::readers::eviction;
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::preflight::Demand;
use crate::error::Result;
use crate::lifecycle::Context;

/// Leaves the last look at the pods in `list`.
pub(crate) async fn wait(
    reader: Reader<'_>,
    demand: Demand,
    others_wait: bool,
    list: &mut PodList,
    context: &Context,
) -> Result<Outcome> {
    let consumer = reader.consumer;
    let mut proof = ProofWatch::default();
    let turn = async || {
        let look = reader.look(demand != Demand::Health, context).await?;
        let faults = demand.faults(consumer, &look.status);
        *list = look.into_own_list();
        if faults.is_empty() {
            return Ok(Turn::Ended(Outcome::Done));
        }
        let why = eviction::describe(&faults);
        if !context.options.may_restart() {
            return Ok(Turn::Ended(Outcome::Waiting(format!(
                "{}: {why}",
                consumer.object()
            ))));
        }
        proof.check_reach(consumer, list, |_| true)?;
        let Demand::Proof { stored_at } = demand else {
            return Ok(Turn::Waiting {
                why,
                is_going_well: false,
            });
        };
        // Nobody has waited for a reload of what keystrap leaves alone.
        let may_yet_reload =
            consumer.is_left_alone() && Time::now() < stored_at + consumer.spec.reload_timeout;
        if !may_yet_reload {
            proof.check_results(consumer, list.all_results().iter())?;
        }
        Ok(Turn::Waiting {
            why,
            is_going_well: may_yet_reload,
        })
    };

    let wait = Wait {
        others_wait,
        ..Wait::alone(reader, context)
    };
    match wait.run(|| wait.limit(), turn).await {
        Err(_) if others_wait => Ok(Outcome::Blocked),
        outcome => outcome,
    }
}

/// For a dry run, whose material no pod can show.
pub(crate) async fn look_once(
    reader: Reader<'_>,
    demand: Demand,
    context: &Context,
) -> Result<Outcome> {
    let demand = if demand == Demand::Health {
        demand
    } else {
        Demand::Answers
    };
    let look = reader.look(demand != Demand::Health, context).await?;
    let faults = demand.faults(reader.consumer, &look.status);
    if faults.is_empty() {
        return Ok(Outcome::Done);
    }
    Ok(Outcome::Waiting(format!(
        "{}: {}",
        reader.consumer.object(),
        eviction::describe(&faults)
    )))
}
