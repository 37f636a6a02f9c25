//! How long a consumer is waited for, and what ends the wait early.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::error::ConsumerError;
use super::look::{Look, Reader};
use crate::clock::Time;
use crate::engine::Outcome;
use crate::engine::readers::consumer::Consumer;
use crate::engine::readers::material::Material;
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::proof::ProbeResult;
use crate::error::Result;
use crate::lifecycle::{Attempt, Context};
use crate::objects::Pod;

/// While others wait their turn, a consumer in trouble gets this long.
const BRIEF_TROUBLE: Duration = Duration::from_secs(3);
/// A ready pod that shows the wrong material for longer than this, or can't be reached, is not going to pass.
const PROOF_PATIENCE: Duration = Duration::from_secs(5);

const USUAL_GRACE_PERIOD: Duration = Duration::from_secs(30);
/// A pod without a readiness probe may take this long to open its ports.
const USUAL_START: Duration = Duration::from_secs(60);

/// What one look has led to.
pub(super) enum Turn {
    /// A step was taken, and the next has its own time.
    Advanced,
    Waiting {
        why: String,
        is_going_well: bool,
    },
    Ended(Outcome),
}

pub(super) struct Wait<'a> {
    pub(super) reader: Reader<'a>,
    /// The same workload in other components, whose material its pods load too.
    pub(super) also: &'a [Reader<'a>],
    pub(super) context: &'a Context,
    /// Whether other work is waiting its turn.
    pub(super) others_wait: bool,
}

impl<'a> Wait<'a> {
    pub(super) fn alone(reader: Reader<'a>, context: &'a Context) -> Self {
        Self {
            reader,
            also: &[],
            context,
            others_wait: false,
        }
    }

    pub(super) async fn look(&self) -> Result<Look> {
        let mut look = self.reader.look(true, self.context).await?;
        for other in self.also {
            look.probe_for(other, self.context).await?;
        }
        Ok(look)
    }

    /// What the workload or its Lease is annotated with, once a pod restarts.
    pub(super) fn annotations(&self) -> BTreeMap<String, String> {
        self.materials()
            .flat_map(|material| material.annotations.clone())
            .collect()
    }

    /// When a wait that starts now must end, so that time is left for the others.
    pub(super) fn limit(&self) -> Instant {
        let share = self.context.time_for_each(1 + u32::from(self.others_wait));
        // A pod may take its grace period to end, on top of the time for its successor.
        let drain = self
            .reader
            .consumer
            .grace_period
            .get()
            .saturating_sub(USUAL_GRACE_PERIOD);
        self.context.limit_after(share + drain)
    }

    fn materials(&self) -> impl Iterator<Item = &Material> {
        self.also
            .iter()
            .chain([&self.reader])
            .filter_map(|reader| reader.material)
    }

    /// Whether another run has moved on, so that the pods would be judged by old material.
    async fn is_superseded(&self) -> Result<bool> {
        for (holder, version) in self
            .materials()
            .filter_map(|material| material.holder.as_ref())
        {
            let stored = self.context.store.read(holder).await?;
            if stored.map(|record| record.version) != *version {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes turns until one ends the wait. `limit` gives each step its time.
    pub(super) async fn run(
        &self,
        limit: impl Fn() -> Instant,
        mut turn: impl AsyncFnMut() -> Result<Turn>,
    ) -> Result<Outcome> {
        let context = self.context;
        let subject = self.reader.consumer.object().to_string();
        loop {
            let mut trouble = Streak::default();
            let look = async || {
                if self.is_superseded().await? {
                    return Ok(Attempt::Done(Some(Outcome::Superseded)));
                }
                let (why, is_going_well) = match turn().await? {
                    Turn::Advanced => return Ok(Attempt::Done(None)),
                    Turn::Ended(outcome) => return Ok(Attempt::Done(Some(outcome))),
                    Turn::Waiting { why, is_going_well } => (why, is_going_well),
                };
                if is_going_well && context.must_pause_within(Duration::ZERO) {
                    return Ok(Attempt::Done(Some(self.out_of_time())));
                }
                if trouble.has_lasted(!is_going_well, BRIEF_TROUBLE) && self.others_wait {
                    tracing::info!("{subject} is left for later: {why}");
                    return Ok(Attempt::Done(Some(Outcome::Blocked)));
                }
                Ok(Attempt::NotYet(why))
            };
            match context.poll_until(limit(), &subject, look).await? {
                Attempt::Done(None) => {}
                Attempt::Done(Some(outcome)) => return Ok(outcome),
                Attempt::NotYet(_) if self.others_wait => return Ok(Outcome::Blocked),
                Attempt::NotYet(why) => return Err(context.timed_out(&format!("{subject}: {why}"))),
            }
        }
    }

    /// A post hook must end within Helm's time, so it leaves what is going well to the next run.
    pub(super) fn out_of_time(&self) -> Outcome {
        Outcome::Waiting(format!(
            "time ran out while {} was getting its new {}; the next run carries on",
            self.reader.consumer.object(),
            if self.reader.material.is_some() {
                "material"
            } else {
                "template"
            }
        ))
    }
}

/// How long something has held without a break.
#[derive(Default)]
pub(super) struct Streak(Option<Instant>);

impl Streak {
    pub(super) fn has_lasted(&mut self, holds: bool, time: Duration) -> bool {
        if !holds {
            self.0 = None;
            return false;
        }
        self.0.get_or_insert_with(Instant::now).elapsed() >= time
    }
}

/// Ends a wait that the probes show to be of no use.
#[derive(Default)]
pub(super) struct ProofWatch {
    unreachable: Streak,
    useless: Streak,
    wrong: Streak,
}

impl ProofWatch {
    /// Only a pod that `has_run` a while tells that it can't be reached: a new one may be starting.
    pub(super) fn check_reach(
        &mut self,
        consumer: &Consumer,
        list: &PodList,
        has_run: impl Fn(&Pod) -> bool,
    ) -> Result<()> {
        let example = list.unreachable(&has_run);
        if self
            .unreachable
            .has_lasted(example.is_some(), PROOF_PATIENCE)
        {
            let workload = consumer.object().clone();
            let example = example.unwrap_or_default();
            return Err(ConsumerError::Unreachable { workload, example }.into());
        }
        let has_started = |pod: &Pod| {
            has_run(pod)
                || pod
                    .started_at()
                    .is_some_and(|start| start + USUAL_START < Time::now())
        };
        let useless = list.useless_port(has_started).filter(|_| example.is_none());
        if self.useless.has_lasted(useless.is_some(), PROOF_PATIENCE) {
            let workload = consumer.object().clone();
            let example = useless.map(ProbeResult::to_string).unwrap_or_default();
            return Err(ConsumerError::UselessProbe { workload, example }.into());
        }
        Ok(())
    }

    /// In the pods that are `excused`, old material is no fault.
    pub(super) fn check_material(
        &mut self,
        consumer: &Consumer,
        list: &PodList,
        excused: &BTreeSet<String>,
    ) -> Result<()> {
        let judged = list
            .pods
            .iter()
            .filter(|pod| pod.is_ready && !excused.contains(&pod.uid));
        self.check_results(consumer, judged.flat_map(|pod| list.results_of(pod)))
    }

    pub(super) fn check_results<'a>(
        &mut self,
        consumer: &Consumer,
        results: impl Iterator<Item = &'a ProbeResult>,
    ) -> Result<()> {
        let wrong = results.filter(|result| result.is_broken() || result.is_outdated());
        let results: Vec<String> = wrong.map(ProbeResult::to_string).collect();
        if self.wrong.has_lasted(!results.is_empty(), PROOF_PATIENCE) {
            let workload = consumer.object().clone();
            let is_ours_to_restart = !consumer.is_left_alone();
            return Err(ConsumerError::ProofFailed {
                workload,
                results,
                is_ours_to_restart,
            }
            .into());
        }
        Ok(())
    }
}
