//! Evicting a workload's owed pods, one at a time, under a Lease.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;

use super::eviction::{self, Step};
use super::pace::{Ending, Pace, ProofWatch, Turn};
use super::pods;
use super::scene::Scene;
use super::survey::Survey;

use crate::clock::SECOND;
use crate::cluster::lease::{Lease, LeaseError, Tenure};
use crate::error::Result;
use crate::lifecycle::Fault;
use crate::objects::kind::{DAEMON_SET, POD};
use crate::objects::{Address, PodFacts};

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

/// Leaves the last look at the pods in `survey`.
pub(super) async fn roll(
    pace: &Pace<'_>,
    owed: &BTreeSet<String>,
    excused: &BTreeSet<String>,
    survey: &mut Survey,
) -> Result<Ending> {
    let cluster = pace.context.cluster()?;
    let address = pace.consumer.lease();
    let lease = Lease::new(cluster, &address).annotated(pace.witness());
    let mut roll = Roll {
        pace,
        lease: &lease,
        owed,
        excused,
        proof: ProofWatch::default(),
        candidate: None,
        evicted: None,
        longest_restart: Duration::ZERO,
        handed_over: None,
    };
    let mut is_first_look = true;
    let work = pace.run(
        || pace.limit(),
        async || {
            if std::mem::take(&mut is_first_look) {
                pace.consumer
                    .steadiness
                    .forget_if_unseen_for(STEADY, Instant::now());
            }
            let scene = Scene::observe(pace.consumer, pace.probing(), pace.context).await?;
            let turn = roll.advance(&scene).await;
            *survey = scene.survey;
            turn
        },
    );
    if owed.is_empty() {
        return work.await;
    }
    if may_have_older_role(pace)
        && cluster
            .optional()
            .get(&address)
            .await
            .is_err_and(|failure| failure.is_forbidden())
    {
        return Ok(lacks_rules(pace));
    }
    if pace.consumer.spec.replace_outdated {
        evict_never_started(pace).await?;
    }
    let limit = pace
        .context
        .pause_at
        .map_or(pace.limit(), |pause_at| pause_at.min(pace.limit()));
    match lease.hold(limit, work).await? {
        Tenure::Completed(ending) => Ok(ending),
        Tenure::Denied(LeaseError::Held { .. })
            if pace.context.must_pause_within(Duration::ZERO) =>
        {
            Ok(pace.out_of_time())
        }
        Tenure::Denied(LeaseError::Held { .. }) if pace.waiting > 0 => Ok(Ending::Blocked),
        Tenure::Denied(held @ LeaseError::Held { .. }) => Err(held.into()),
        Tenure::Denied(lost) => {
            tracing::warn!("{lost}");
            Ok(Ending::Superseded)
        }
    }
}

/// Such a pod serves nobody, and waits on a template that has been given up. So it needs no gate, which may well be down.
async fn evict_never_started(pace: &Pace<'_>) -> Result<()> {
    let cluster = pace.context.cluster()?;
    let object = pace.consumer.object();
    let workload = pods::workload(cluster, object).await?;
    let Some(workload) =
        workload.filter(|workload| workload.is_on_delete() && workload.is_observed())
    else {
        return Ok(());
    };
    for pod in pods::live(cluster, object, Some(&workload)).await? {
        let phase = pod
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref());
        if phase == Some("Pending")
            && !pod.is_terminating()
            && eviction::is_outdated(&workload, &pod)
        {
            let address = Address::new(POD, &object.namespace, pod.name());
            cluster.evict(&address, pod.uid()).await?;
            pace.consumer
                .record_eviction(pod.name(), "NewTemplate", pace.context);
        }
    }
    Ok(())
}

struct Roll<'a> {
    pace: &'a Pace<'a>,
    lease: &'a Lease<'a>,
    owed: &'a BTreeSet<String>,
    excused: &'a BTreeSet<String>,
    proof: ProofWatch,
    /// The UID of the pod that is to go next, and since when that has been so.
    candidate: Option<(String, Instant)>,
    /// When the last pod went, and the UIDs of those that stayed.
    evicted: Option<(Instant, BTreeSet<String>)>,
    longest_restart: Duration,
    /// The leader that has been asked to step down.
    handed_over: Option<String>,
}

impl Roll<'_> {
    /// Takes a step, or says why not.
    async fn advance(&mut self, scene: &Scene) -> Result<Turn> {
        let consumer = self.pace.consumer;
        let context = self.pace.context;
        self.proof.check_reach(consumer, &scene.survey, |pod| {
            self.owed.contains(pod.uid()) && self.evicted.is_none()
        })?;
        self.proof
            .check_material(consumer, &scene.survey, self.excused)?;

        let (name, uid, is_leader) = match eviction::next_step(scene, self.owed, self.excused) {
            Step::Done => return Ok(Turn::Ended(Ending::Finished)),
            Step::Evict {
                name,
                uid,
                is_leader,
            } => (name, uid, is_leader),
            Step::Wait(faults) => {
                self.candidate = None;
                let lead = if self.owed.is_empty() {
                    "waiting while"
                } else {
                    "no pod can go while"
                };
                let why = format!("{lead} {}", eviction::describe(&faults));
                return Ok(Turn::Waiting {
                    why,
                    is_going_well: self.is_returning(scene, &faults),
                });
            }
        };
        // A lone pod that can't be reached is the only unhealthy one, and its successor could prove nothing either.
        if self.evicted.is_none()
            && let Some(example) = scene.survey.unreachable(|_| true)
        {
            return Ok(Turn::Waiting {
                why: example,
                is_going_well: false,
            });
        }
        let since = self.nominate(uid);
        if context.must_pause_within(self.longest_restart) {
            return Ok(Turn::Ended(self.pace.out_of_time()));
        }
        let soon = |why: String| {
            Ok(Turn::Waiting {
                why,
                is_going_well: true,
            })
        };
        if let Some(gate) = &consumer.gate {
            if is_leader
                && scene.survey.pods.len() > 1
                && self.handed_over.replace(uid.to_owned()).as_deref() != Some(uid)
            {
                if let Err(error) = gate.hand_over(context, name).await {
                    context.warn(format!("{name} restarts as the leader: {error}"));
                }
                consumer.steadiness.forget();
                return Ok(Turn::Advanced);
            }
            let left = STEADY.saturating_sub(scene.steady_since.elapsed());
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
        if scene.read_at.elapsed() >= FRESH {
            return soon(format!(
                "{name} is next, once the API server answers promptly"
            ));
        }
        self.evict(scene, name, uid, since).await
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

    async fn evict(
        &mut self,
        scene: &Scene,
        name: &str,
        uid: &str,
        since: Instant,
    ) -> Result<Turn> {
        let object = self.pace.consumer.object();
        let context = self.pace.context;
        let pod = Address::new(POD, &object.namespace, name);
        match context
            .cluster()?
            .within(FRESH, Some(scene.read_at + FRESH))
            .evict(&pod, uid)
            .await
        {
            Err(failure) if failure.is_over_budget() => {
                let is_going_well = self.evicted.is_some() && since.elapsed() < STEADY + BUDGET_LAG;
                return Ok(Turn::Waiting {
                    why: format!("{name} can't be evicted: {}", failure.message),
                    is_going_well,
                });
            }
            Err(failure) if failure.is_forbidden() && may_have_older_role(self.pace) => {
                return Ok(Turn::Ended(lacks_rules(self.pace)));
            }
            Err(failure) if failure.may_pass_after(since.elapsed()) => {
                return Ok(Turn::Waiting {
                    why: failure.to_string(),
                    is_going_well: true,
                });
            }
            evicted => evicted?,
        }
        let reason = if self.pace.supply.is_some() {
            "NewMaterial"
        } else {
            "NewTemplate"
        };
        self.pace.consumer.record_eviction(name, reason, context);
        let stayed = scene
            .survey
            .pods
            .iter()
            .map(|pod| pod.uid().to_owned())
            .filter(|other| other != uid);
        self.evicted = Some((Instant::now(), stayed.collect()));
        Ok(Turn::Advanced)
    }

    /// Whether all that is amiss is that the last pod's successor is still starting.
    fn is_returning(&self, scene: &Scene, faults: &[Fault]) -> bool {
        if eviction::too_young(&scene.workload, &scene.survey.pods).as_slice() == faults {
            return true;
        }
        let Some((when, stayed)) = &self.evicted else {
            return false;
        };
        let is_in_trouble = |pod: &Pod| {
            if stayed.contains(pod.uid()) {
                faults
                    .iter()
                    .any(|fault| fault.of.as_deref() == Some(pod.name()))
            } else {
                !pod.is_terminating() && pod.has_crashed()
            }
        };
        let usual = USUAL_RESTART + SECOND * scene.workload.min_ready_seconds().unsigned_abs();
        when.elapsed() < usual && !scene.survey.pods.iter().any(is_in_trouble)
    }
}

/// The Roles of the first release allow no eviction of a DaemonSet's pods.
fn may_have_older_role(pace: &Pace<'_>) -> bool {
    pace.consumer.object().kind.is(DAEMON_SET)
        && !pace.consumer.states_probes()
        && !pace.consumer.spec.replace_outdated
}

fn lacks_rules(pace: &Pace<'_>) -> Ending {
    let object = pace.consumer.object();
    let lease = pace.consumer.lease();
    pace.context.warn(format!(
        "{object} has the strategy OnDelete, so only evictions restart it. Grant `create` on pods/eviction and on leases, and `get` and `update` on {}, as `keystrap rbac` prints; or delete its pods yourself",
        lease.located()
    ));
    Ending::Paused(format!(
        "{object} still has to restart, and this role may not evict its pods"
    ))
}
