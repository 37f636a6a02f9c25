//! Seeing every consumer healthy, and its material proven, before a step that relies on that.

use std::collections::BTreeSet;
use std::time::Duration;

use super::consumer::Consumer;
use super::eviction;
use super::fleet::Fleet;
use super::pace::{Ending, Pace, ProofWatch, Turn};
use super::proof::Finding;
use super::scene::Scene;
use super::supply::Supply;
use super::survey::Probing;
use crate::clock::Time;
use crate::error::Result;
use crate::lifecycle::{Context, Fault};
use crate::objects::PodFacts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Demand {
    /// Every pod is ready, and every gate healthy.
    Health,
    /// Every probed port answers, too.
    Answers,
    /// And shows the material that was stored at this time.
    Proof { stored_at: Time },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed,
    /// This run may not wait, or has no time left to.
    Held(String),
    /// A consumer is in trouble, and other components are waiting.
    Blocked,
}

/// None if another run has moved on meanwhile.
pub(crate) async fn wait(
    consumers: &[Consumer],
    demand: Demand,
    may_yield: bool,
    supply: &Supply,
    fleet: &mut Fleet,
    context: &Context,
) -> Result<Option<Verdict>> {
    for consumer in concerned(consumers, demand, fleet) {
        let pace = Pace {
            consumer,
            supply: Some(supply),
            context,
            waiting: u32::from(may_yield),
        };
        let mut proof = ProofWatch::default();
        let survey = &mut fleet.view_mut(consumer).survey;
        let turn = async || {
            let scene = observe(consumer, demand, supply, context).await?;
            let faults = faults(consumer, &scene, demand);
            *survey = scene.survey;
            if faults.is_empty() {
                return Ok(Turn::Ended(Ending::Finished));
            }
            let why = eviction::describe(&faults);
            if !context.options.may_restart() {
                return Ok(Turn::Ended(Ending::Paused(format!(
                    "{}: {why}",
                    consumer.object()
                ))));
            }
            proof.check_reach(consumer, survey, |_| true)?;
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
                proof.check_findings(consumer, survey.all_findings().iter())?;
            }
            Ok(Turn::Waiting {
                why,
                is_going_well: may_yet_reload,
            })
        };
        match pace.run(|| pace.limit(), turn).await {
            Ok(Ending::Finished) => {}
            Ok(Ending::Superseded) => return Ok(None),
            Ok(Ending::Paused(why)) => return Ok(Some(Verdict::Held(why))),
            Err(error) if !may_yield => return Err(error),
            Ok(Ending::Blocked) | Err(_) => return Ok(Some(Verdict::Blocked)),
        }
    }
    if demand == Demand::Answers && context.must_pause_within(Duration::ZERO) {
        return Ok(Some(Verdict::Held(
            "time ran out; the next run carries on".to_owned(),
        )));
    }
    Ok(Some(Verdict::Passed))
}

/// For a dry run, whose material no pod can show.
pub(crate) async fn look_once(
    consumers: &[Consumer],
    demand: Demand,
    supply: &Supply,
    fleet: &Fleet,
    context: &Context,
) -> Result<Verdict> {
    let demand = if demand == Demand::Health {
        demand
    } else {
        Demand::Answers
    };
    for consumer in concerned(consumers, demand, fleet) {
        let faults = faults(
            consumer,
            &observe(consumer, demand, supply, context).await?,
            demand,
        );
        if !faults.is_empty() {
            return Ok(Verdict::Held(format!(
                "{}: {}",
                consumer.object(),
                eviction::describe(&faults)
            )));
        }
    }
    Ok(Verdict::Passed)
}

/// Of a workload that keystrap leaves alone, only the probes count.
fn concerned<'a>(consumers: &'a [Consumer], demand: Demand, fleet: &Fleet) -> Vec<&'a Consumer> {
    let counts = |consumer: &Consumer| {
        !consumer.is_left_alone() || consumer.has_probes() && demand != Demand::Health
    };
    consumers
        .iter()
        .filter(|consumer| fleet.workload(consumer).is_some() && counts(consumer))
        .collect()
}

async fn observe(
    consumer: &Consumer,
    demand: Demand,
    supply: &Supply,
    context: &Context,
) -> Result<Scene> {
    let probing = if demand == Demand::Health {
        Probing::Off
    } else {
        supply.probing()
    };
    Scene::observe(consumer, probing, context).await
}

fn faults(consumer: &Consumer, scene: &Scene, demand: Demand) -> Vec<Fault> {
    let pods = &scene.survey.pods;
    if consumer.is_left_alone() {
        let counts = |finding: &&Finding| demand != Demand::Answers || finding.failure().is_some();
        return scene
            .survey
            .failed_findings()
            .into_iter()
            .filter(counts)
            .map(fault_of)
            .collect();
    }
    if !matches!(demand, Demand::Proof { .. }) {
        return eviction::faults(
            scene,
            &pods.iter().map(|pod| pod.uid().to_owned()).collect(),
        );
    }
    // A gate's members need not be the pods of the consumer that it gates.
    let is_of_other_member = |finding: &&Finding| {
        !finding.has_passed() && !pods.iter().any(|pod| pod.name() == finding.pod)
    };
    let mut faults = eviction::faults(scene, &BTreeSet::new());
    let findings = scene.survey.all_findings().iter();
    faults.extend(findings.filter(is_of_other_member).map(fault_of));
    faults
}

fn fault_of(finding: &Finding) -> Fault {
    Fault {
        of: Some(finding.pod.clone()),
        message: finding.to_string(),
    }
}
