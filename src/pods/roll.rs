//! Evicting a workload's pending pods, one at a time, under a Lease.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::consumer::lease_of;
use super::list;
use super::look::Look;
use super::wait::{ProofWatch, Turn, Wait};
use crate::clock::{SECOND, Time};
use crate::cluster::lease::{Lease, LeaseError, Tenure};
use crate::engine::Outcome;
use crate::engine::readers::eviction::{self, Step};
use crate::engine::readers::gate::Fault;
use crate::engine::readers::pod_list::PodList;
use crate::error::Result;
use crate::objects::kind::POD;
use crate::objects::{Address, Pod};

/// How long a gate must give the same answer before a pod goes: half as long again as etcd's election timeout.
const STEADY: Duration = Duration::from_millis(1500);
/// The last of that time is slept, so that the deciding look comes as it ends.
const NEARLY_STEADY: Duration = Duration::from_millis(300);
/// A pod that takes longer than this to come back is no longer part of a healthy roll.
const USUAL_RESTART: Duration = Duration::from_secs(90);
/// A budget's status lags its pods, so only a longer refusal means something.
const BUDGET_LAG: Duration = Duration::from_secs(3);
/// No eviction is sent, or sent again, on the strength of an older look than this.
const FRESH: Duration = Duration::from_secs(4);

/// Leaves the last look at the pods in `list`.
pub(super) async fn roll(
    wait: &Wait<'_>,
    pending: &BTreeSet<String>,
    excused: &BTreeSet<String>,
    list: &mut PodList,
) -> Result<Outcome> {
    let cluster = wait.context.cluster()?;
    let address = lease_of(wait.reader.consumer.object());
    let lease = Lease::new(cluster, &address).annotated(wait.annotations());
    let mut roll = Roll {
        wait,
        lease: &lease,
        pending,
        excused,
        proof: ProofWatch::default(),
        candidate: None,
        evicted: None,
        longest_restart: Duration::ZERO,
        handed_over: None,
        refusal: None,
    };
    let mut is_first_look = true;
    let work = wait.run(
        || wait.limit(),
        async || {
            if std::mem::take(&mut is_first_look) {
                wait.reader
                    .consumer
                    .steadiness
                    .forget_if_unseen_for(STEADY, Instant::now());
            }
            let look = wait.look().await?;
            let turn = roll.advance(&look).await;
            *list = look.into_own_list();
            turn
        },
    );
    if pending.is_empty() {
        return work.await;
    }
    if wait.reader.consumer.spec.replace_outdated {
        evict_never_started(wait).await?;
    }
    let limit = wait
        .context
        .pause_at
        .map_or(wait.limit(), |pause_at| pause_at.min(wait.limit()));
    match lease.hold(limit, work).await? {
        Tenure::Completed(outcome) => Ok(outcome),
        Tenure::Denied(LeaseError::Held { .. })
            if wait.context.must_pause_within(Duration::ZERO) =>
        {
            Ok(wait.out_of_time())
        }
        Tenure::Denied(LeaseError::Held { .. }) if wait.others_wait => Ok(Outcome::Blocked),
        Tenure::Denied(held @ LeaseError::Held { .. }) => Err(held.into()),
        Tenure::Denied(lost) => {
            tracing::warn!("{lost}");
            Ok(Outcome::Superseded)
        }
    }
}

/// Such a pod serves nobody, and waits on a template that has been given up. So it needs no gate, which may well be down.
async fn evict_never_started(wait: &Wait<'_>) -> Result<()> {
    let cluster = wait.context.cluster()?;
    let object = wait.reader.consumer.object();
    let workload = list::workload(cluster, object).await?;
    let Some(workload) =
        workload.filter(|workload| workload.is_on_delete() && workload.is_observed())
    else {
        return Ok(());
    };
    for pod in list::live(cluster, object, Some(&workload)).await? {
        if pod.phase == "Pending" && !pod.is_terminating && eviction::is_outdated(&workload, &pod) {
            let address = pod.address();
            if cluster.evict(&address, &pod.uid).await? {
                wait.reader
                    .consumer
                    .record_eviction(&pod.name, "NewTemplate", wait.context);
            }
        }
    }
    Ok(())
}

struct Roll<'a> {
    wait: &'a Wait<'a>,
    lease: &'a Lease<'a>,
    pending: &'a BTreeSet<String>,
    excused: &'a BTreeSet<String>,
    proof: ProofWatch,
    /// The UID of the pod that is to go next, and since when that has been so.
    candidate: Option<(String, Instant)>,
    /// When the last pod went, and the UIDs of those that stayed.
    evicted: Option<(Instant, BTreeSet<String>)>,
    longest_restart: Duration,
    /// The leader that has been asked to step down.
    handed_over: Option<String>,
    /// Why a budget keeps the next pod, once that is more than a lag.
    refusal: Option<String>,
}

impl Roll<'_> {
    /// Takes a step, or says why not.
    async fn advance(&mut self, look: &Look) -> Result<Turn> {
        let consumer = self.wait.reader.consumer;
        let context = self.wait.context;
        self.proof.check_reach(consumer, &look.status.list, |pod| {
            self.pending.contains(&pod.uid) && self.evicted.is_none()
        })?;
        self.proof
            .check_material(consumer, &look.status.list, self.excused)?;

        let (name, uid, is_leader) =
            match eviction::next_step(&look.status, self.pending, self.excused) {
                Step::Done => return Ok(Turn::Ended(Outcome::Done)),
                Step::Evict {
                    name,
                    uid,
                    is_leader,
                } => (name, uid, is_leader),
                Step::Wait(faults) => {
                    self.candidate = None;
                    let lead = if self.pending.is_empty() {
                        "waiting while"
                    } else {
                        "no pod can go while"
                    };
                    let why = format!("{lead} {}", eviction::describe(&faults));
                    return Ok(Turn::Waiting {
                        why,
                        is_going_well: self.is_returning(look, &faults),
                    });
                }
            };
        // A lone pod that can't be reached is the only unhealthy one, and its successor could prove nothing either.
        if self.evicted.is_none()
            && let Some(example) = look.status.list.unprovable()
        {
            return Ok(Turn::Waiting {
                why: example,
                is_going_well: false,
            });
        }
        // An autoscaler may have left one pod, which only a new template can replace without a gap.
        if self.wait.reader.material.is_some() && !consumer.is_evicted(&look.status.workload) {
            return Ok(Turn::Ended(Outcome::Superseded));
        }
        let since = self.nominate(uid);
        if context.must_pause_within(self.longest_restart) {
            let Some(refusal) = &self.refusal else {
                return Ok(Turn::Ended(self.wait.out_of_time()));
            };
            let why = format!("{} is not restarted: {refusal}", consumer.object());
            context.warn(why.clone());
            return Ok(Turn::Ended(Outcome::Waiting(why)));
        }
        let soon = |why: String| {
            Ok(Turn::Waiting {
                why,
                is_going_well: true,
            })
        };
        if let Some(gate) = &consumer.gate {
            if is_leader
                && look.status.list.pods.len() > 1
                && self.handed_over.replace(uid.to_owned()).as_deref() != Some(uid)
            {
                if let Err(error) = gate.hand_over(context, name).await {
                    context.warn(format!("{name} restarts as the leader: {error}"));
                }
                consumer.steadiness.forget();
                return Ok(Turn::Advanced);
            }
            let left = STEADY.saturating_sub(look.steady_since.elapsed());
            if !left.is_zero() && left <= NEARLY_STEADY {
                tokio::time::sleep(left).await;
                return Ok(Turn::Advanced);
            }
            if !left.is_zero() {
                return soon(format!(
                    "{name} is next, once the gate has been steady for {}s",
                    STEADY.as_secs_f32()
                ));
            }
        }
        self.lease.confirm().await?;
        if look.read_at.elapsed() >= FRESH {
            return soon(format!(
                "{name} is next, once the API server answers promptly"
            ));
        }
        self.evict(look, name, uid, since).await
    }

    /// Tells since when this pod has been the next to go.
    fn nominate(&mut self, uid: &str) -> Instant {
        if let Some((candidate, since)) = &self.candidate
            && candidate == uid
        {
            return *since;
        }
        if let Some((when, _)) = &self.evicted {
            self.longest_restart = self.longest_restart.max(when.elapsed());
        }
        self.candidate.insert((uid.to_owned(), Instant::now())).1
    }

    async fn evict(&mut self, look: &Look, name: &str, uid: &str, since: Instant) -> Result<Turn> {
        let object = self.wait.reader.consumer.object();
        let context = self.wait.context;
        let pod = Address::new(POD, &object.namespace, name);
        match context
            .cluster()?
            .within(FRESH, Some(look.read_at + FRESH))
            .evict(&pod, uid)
            .await
        {
            Err(failure) if failure.is_over_budget() => {
                let is_going_well = self.evicted.is_some() && since.elapsed() < STEADY + BUDGET_LAG;
                let is_ready = look
                    .status
                    .list
                    .pods
                    .iter()
                    .any(|pod| pod.uid == uid && pod.is_ready);
                let advice = if is_ready {
                    ""
                } else {
                    ". It isn't ready, so `unhealthyPodEvictionPolicy: AlwaysAllow` in the budget would let it go"
                };
                let why = format!("{name} can't be evicted: {}{advice}", failure.message);
                self.refusal = (!is_going_well).then(|| why.clone());
                return Ok(Turn::Waiting { why, is_going_well });
            }
            Err(failure) if failure.may_pass_after(since.elapsed()) => {
                return Ok(Turn::Waiting {
                    why: failure.to_string(),
                    is_going_well: true,
                });
            }
            Err(failure) => return Err(failure.into()),
            Ok(false) => {
                return Ok(Turn::Waiting {
                    why: format!("the eviction of {name} came to nothing"),
                    is_going_well: true,
                });
            }
            Ok(true) => self.refusal = None,
        }
        let reason = if self.wait.reader.material.is_some() {
            "NewMaterial"
        } else {
            "NewTemplate"
        };
        self.wait
            .reader
            .consumer
            .record_eviction(name, reason, context);
        let stayed = look
            .status
            .list
            .pods
            .iter()
            .map(|pod| pod.uid.clone())
            .filter(|other| other != uid);
        self.evicted = Some((Instant::now(), stayed.collect()));
        Ok(Turn::Advanced)
    }

    /// Whether all that is amiss is that the last pod's successor is still starting.
    fn is_returning(&self, look: &Look, faults: &[Fault]) -> bool {
        if eviction::too_young(&look.status.workload, &look.status.list.pods).as_slice() == faults {
            return true;
        }
        let is_draining = |fault: &Fault| {
            let mut pods = look.status.list.pods.iter();
            pods.any(|pod| {
                fault.of.as_ref() == Some(&pod.name)
                    && pod.ends_by.is_some_and(|end| Time::now() <= end)
            })
        };
        if faults.iter().all(is_draining) {
            return true;
        }
        let Some((when, stayed)) = &self.evicted else {
            return false;
        };
        let is_in_trouble = |pod: &Pod| {
            if stayed.contains(&pod.uid) {
                faults
                    .iter()
                    .any(|fault| fault.of.as_deref() == Some(pod.name.as_str()))
            } else {
                !pod.is_terminating && pod.has_crashed
            }
        };
        let workload = &look.status.workload;
        let usual = USUAL_RESTART
            + workload.grace_period()
            + SECOND * workload.min_ready_seconds().unsigned_abs();
        when.elapsed() < usual && !look.status.list.pods.iter().any(is_in_trouble)
    }
}
