//! How long a consumer is waited for, and what ends the wait early.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;

use super::consumer::Consumer;
use super::error::ConsumerError;
use super::proof::Finding;
use super::supply::Supply;
use super::survey::{Probing, Survey};
use super::witness;
use crate::error::Result;
use crate::lifecycle::{Attempt, Context};
use crate::objects::{PodFacts, readiness};

/// While others wait their turn, a consumer in trouble gets this long.
const BRIEF_TROUBLE: Duration = Duration::from_secs(3);
/// A ready pod that shows the wrong material for longer than this, or can't be reached, is not going to pass.
const PROOF_PATIENCE: Duration = Duration::from_secs(5);

/// What one look has led to.
pub(super) enum Turn {
    /// A step was taken, and the next has its own time.
    Advanced,
    Waiting {
        why: String,
        is_going_well: bool,
    },
    Ended(Ending),
}

pub(super) enum Ending {
    Finished,
    /// Another run has changed the state.
    Superseded,
    /// It is in trouble, and others are waiting.
    Blocked,
    /// The rest is left to the next run.
    Paused(String),
}

pub(super) struct Pace<'a> {
    pub(super) consumer: &'a Consumer,
    /// None where pods restart for a new template, and not for material.
    pub(super) supply: Option<&'a Supply>,
    pub(super) context: &'a Context,
    /// How many others are waiting their turn.
    pub(super) waiting: u32,
}

impl Pace<'_> {
    pub(super) fn probing(&self) -> Probing<'_> {
        self.supply.map_or(Probing::Answers, Supply::probing)
    }

    /// What the workload or its Lease is annotated with, once a pod restarts.
    pub(super) fn witness(&self) -> BTreeMap<String, String> {
        self.supply.map(witness::annotations).unwrap_or_default()
    }

    /// When a wait that starts now must end, so that time is left for the others.
    pub(super) fn limit(&self) -> Instant {
        Instant::now() + self.context.time_for_each(1 + self.waiting.min(1))
    }

    /// Takes turns until one ends the job. `limit` gives each step its time.
    pub(super) async fn run(
        &self,
        limit: impl Fn() -> Instant,
        mut turn: impl AsyncFnMut() -> Result<Turn>,
    ) -> Result<Ending> {
        let context = self.context;
        let subject = self.consumer.object().to_string();
        loop {
            let mut trouble = Streak::default();
            let look = async || {
                if let Some(supply) = self.supply
                    && supply.is_superseded(context).await?
                {
                    return Ok(Attempt::Done(Some(Ending::Superseded)));
                }
                let (why, is_going_well) = match turn().await? {
                    Turn::Advanced => return Ok(Attempt::Done(None)),
                    Turn::Ended(ending) => return Ok(Attempt::Done(Some(ending))),
                    Turn::Waiting { why, is_going_well } => (why, is_going_well),
                };
                if is_going_well && context.must_pause_within(Duration::ZERO) {
                    return Ok(Attempt::Done(Some(self.out_of_time())));
                }
                if trouble.has_lasted(!is_going_well, BRIEF_TROUBLE) && self.waiting > 0 {
                    tracing::info!("{subject} is left for later: {why}");
                    return Ok(Attempt::Done(Some(Ending::Blocked)));
                }
                Ok(Attempt::NotYet(why))
            };
            match context.poll_until(limit(), &subject, look).await? {
                Attempt::Done(None) => {}
                Attempt::Done(Some(ending)) => return Ok(ending),
                Attempt::NotYet(_) if self.waiting > 0 => return Ok(Ending::Blocked),
                Attempt::NotYet(why) => return Err(context.timed_out(&format!("{subject}: {why}"))),
            }
        }
    }

    /// A post hook must end within Helm's time, so it leaves what is going well to the next run.
    pub(super) fn out_of_time(&self) -> Ending {
        Ending::Paused(format!(
            "time ran out while {} was getting its new {}; the next run carries on",
            self.consumer.object(),
            if self.supply.is_some() {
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
    wrong: Streak,
}

impl ProofWatch {
    /// Only a pod that `has_run` a while tells that it can't be reached: a new one may be starting.
    pub(super) fn check_reach(
        &mut self,
        consumer: &Consumer,
        survey: &Survey,
        has_run: impl Fn(&Pod) -> bool,
    ) -> Result<()> {
        let example = survey.unreachable(has_run);
        if self
            .unreachable
            .has_lasted(example.is_some(), PROOF_PATIENCE)
        {
            let workload = consumer.object().clone();
            let example = example.unwrap_or_default();
            return Err(ConsumerError::Unreachable { workload, example }.into());
        }
        Ok(())
    }

    /// In the pods that are `excused`, old material is no fault.
    pub(super) fn check_material(
        &mut self,
        consumer: &Consumer,
        survey: &Survey,
        excused: &BTreeSet<String>,
    ) -> Result<()> {
        let judged = survey
            .pods
            .iter()
            .filter(|pod| readiness::is_ready(pod) && !excused.contains(pod.uid()));
        self.check_findings(consumer, judged.flat_map(|pod| survey.findings_of(pod)))
    }

    pub(super) fn check_findings<'a>(
        &mut self,
        consumer: &Consumer,
        findings: impl Iterator<Item = &'a Finding>,
    ) -> Result<()> {
        let wrong = findings.filter(|finding| finding.is_broken() || finding.is_outdated());
        let findings: Vec<String> = wrong.map(Finding::to_string).collect();
        if self.wrong.has_lasted(!findings.is_empty(), PROOF_PATIENCE) {
            let workload = consumer.object().clone();
            let is_ours_to_restart = !consumer.is_left_alone();
            return Err(ConsumerError::ProofFailed {
                workload,
                findings,
                is_ours_to_restart,
            }
            .into());
        }
        Ok(())
    }
}
