//! Evicting a StatefulSet's owed pods, one at a time, under a Lease.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::step::{self, Step};
use super::{Consumer, Restarted, deferred_if};
use crate::cluster::lease::Lease;
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::Context;
use crate::objects::Address;
use crate::objects::kind::POD;

/// How long a gate must give the same answer before a pod goes.
const STEADY: Duration = Duration::from_secs(2);
/// A pod that takes longer than this to come back is no longer part of a healthy roll.
const USUAL_RESTART: Duration = Duration::from_secs(90);
/// A budget's status lags its pods, so only a longer refusal means something.
const BUDGET_LAG: Duration = Duration::from_secs(3);
/// No eviction is sent, or sent again, on the strength of an older look than this.
const FRESH: Duration = Duration::from_secs(4);

pub(super) async fn roll(consumer: &Consumer, context: &Context, owed: &BTreeSet<String>) -> Result<Restarted> {
    let mut roll =
        Roll { consumer, context, owed, candidate: None, evicted: None, handed_over: None, is_going_well: true };
    let (address, subject) = (consumer.lease(), consumer.spec.object.to_string());
    let outcome = Lease::hold(context.cluster()?, &address, context.limit(), async |lease| {
        // Each pod is a wait of its own.
        while context.poll(&subject, async || roll.advance(lease).await).await? == Progress::Evicted {}
        Ok(())
    });
    let outcome = outcome.await;
    deferred_if(roll.is_going_well, outcome, context)
}

#[derive(PartialEq, Eq)]
enum Progress {
    Evicted,
    Done,
}

struct Roll<'a> {
    consumer: &'a Consumer,
    context: &'a Context,
    owed: &'a BTreeSet<String>,
    /// The UID of the pod that is to go next, and since when that has been so.
    candidate: Option<(String, Instant)>,
    /// The name of the pod that went last, and when.
    evicted: Option<(String, Instant)>,
    /// The leader that has been asked to step down.
    handed_over: Option<String>,
    is_going_well: bool,
}

impl Roll<'_> {
    /// Takes a step, or says why not.
    async fn advance(&mut self, lease: &Lease<'_>) -> Result<Result<Progress, String>> {
        let look = self.consumer.look(self.context).await?;
        let stale_at = Instant::now() + FRESH;
        let observed = self.consumer.observe_beside(look, self.context).await?;
        let (name, uid, is_leader) = match observed.next_step(self.owed) {
            Step::Done => return Ok(Ok(Progress::Done)),
            Step::Evict { name, uid, is_leader } => (name, uid, is_leader),
            Step::Wait(faults) => {
                let returning =
                    self.evicted.as_ref().filter(|(_, when)| when.elapsed() < USUAL_RESTART).map(|(name, _)| name);
                let has_crashed = observed.pods.iter().any(|pod| {
                    returning.is_some_and(|name| name == pod.name()) && !pod.is_terminating() && step::has_crashed(pod)
                });
                self.is_going_well =
                    returning.is_some() && !has_crashed && faults.iter().all(|fault| fault.of.as_ref() == returning);
                self.candidate = None;
                return Ok(Err(format!("no pod can go while {}", step::describe(&faults))));
            }
        };
        let since = self
            .candidate
            .take()
            .filter(|(candidate, _)| candidate == uid)
            .map_or_else(Instant::now, |(_, since)| since);
        self.candidate = Some((uid.to_owned(), since));
        self.is_going_well = true;
        if let Some(gate) = &self.consumer.gate {
            if is_leader && observed.pods.len() > 1 && self.handed_over.replace(uid.to_owned()).as_deref() != Some(uid)
            {
                if let Err(error) = gate.hand_over(self.context, name).await {
                    self.context.warn(format!("{name} restarts as the leader: {error}"));
                }
                self.candidate = None;
                return Ok(Err(format!("{name} is handing over its leadership")));
            }
            if since.elapsed() < STEADY {
                return Ok(Err(format!("{name} is next, once the gate has been steady for {}s", STEADY.as_secs())));
            }
        }
        lease.confirm().await?;
        if Instant::now() >= stale_at {
            return Ok(Err(format!("{name} is next, once the API server answers promptly")));
        }
        let pod = Address::new(POD, &self.consumer.spec.object.namespace, name);
        match self.context.cluster()?.within(FRESH, Some(stale_at)).evict(&pod, uid).await {
            Err(failure) if failure.is_over_budget() => {
                self.is_going_well = self.evicted.is_some() && since.elapsed() < STEADY + BUDGET_LAG;
                return Ok(Err(format!("{name} can't be evicted: {}", failure.message)));
            }
            Err(failure) if failure.may_pass_after(since.elapsed()) => return Ok(Err(failure.to_string())),
            evicted => evicted?,
        }
        self.context.changed("restarted", &pod, "NewMaterial", format!("evicted, for {}", self.consumer.spec.object));
        self.evicted = Some((name.to_owned(), Instant::now()));
        Ok(Ok(Progress::Evicted))
    }
}
