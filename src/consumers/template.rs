//! Restarting a workload by a mark on its pod template, which its controller rolls by its own strategy.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::error::ConsumerError;
use super::eviction;
use super::ledger::RESTART_ANNOTATION;
use super::pace::{Ending, Pace, ProofWatch, Turn};
use super::pods;
use super::proof::Finding;
use super::scene::Scene;
use super::survey::Survey;
use crate::error::Result;
use crate::objects::readiness::{self, State};
use crate::objects::{PatchType, PodFacts};

const PODS_SHOWN: usize = 3;

/// The same `mark` changes nothing twice. Leaves the last look at the pods in `survey`.
pub(super) async fn restart(
    pace: &Pace<'_>,
    owed: &BTreeSet<String>,
    mark: &str,
    survey: &mut Survey,
) -> Result<Ending> {
    let mut proof = ProofWatch::default();
    let turn = async || {
        let scene = Scene::observe(pace.consumer, pace.probing(), pace.context).await?;
        let annotations = scene
            .workload
            .template()
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.annotations.as_ref());
        let is_marked = annotations.is_some_and(|all| {
            all.get(RESTART_ANNOTATION)
                .is_some_and(|found| found == mark)
        });
        let turn = if !is_marked && scene.survey.pods.iter().any(|pod| owed.contains(pod.uid())) {
            proof.check_reach(pace.consumer, &scene.survey, |_| true)?;
            start(pace, &scene, mark).await
        } else {
            proof.check_material(pace.consumer, &scene.survey, owed)?;
            follow(pace, &scene, owed)
        };
        *survey = scene.survey;
        turn
    };
    pace.run(|| pace.limit(), turn).await
}

async fn start(pace: &Pace<'_>, scene: &Scene, mark: &str) -> Result<Turn> {
    let object = pace.consumer.object();
    let context = pace.context;
    if let Some(example) = scene.survey.unreachable(|_| true) {
        return Ok(Turn::Waiting {
            why: example,
            is_going_well: false,
        });
    }
    if !scene.gate.faults.is_empty() {
        return Ok(Turn::Waiting {
            why: eviction::describe(&scene.gate.faults),
            is_going_well: false,
        });
    }
    if context.must_pause_within(Duration::ZERO) {
        return Ok(Turn::Ended(pace.out_of_time()));
    }
    let patch = json!({
        "metadata": {"annotations": pace.witness()},
        "spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: mark}}}},
    });
    context
        .cluster()?
        .patch(object, PatchType::Merge, &patch)
        .await?;
    context.changed(
        "restarted",
        object,
        "NewMaterial",
        "its pod template names the new material",
    );
    Ok(Turn::Advanced)
}

fn follow(pace: &Pace<'_>, scene: &Scene, owed: &BTreeSet<String>) -> Result<Turn> {
    let verdict = readiness::judge_workload(&scene.workload);
    let (old, new): (Vec<&Pod>, Vec<&Pod>) = scene
        .survey
        .pods
        .iter()
        .partition(|pod| owed.contains(pod.uid()));
    let unready: Vec<&Pod> = new
        .iter()
        .copied()
        .filter(|pod| !readiness::is_ready(pod))
        .collect();
    let mut why = verdict.message;
    for pod in unready.iter().take(PODS_SHOWN) {
        why += &format!("; pod {}: {}", pod.name(), readiness::trouble(pod));
    }
    let mut findings = new.iter().flat_map(|pod| scene.survey.findings_of(pod));
    let why = match (
        verdict.state,
        findings.find(|finding| !finding.has_passed()),
    ) {
        (State::Failed, _) => {
            return Err(ConsumerError::RolloutFailed {
                workload: pace.consumer.object().clone(),
                verdict: why,
            }
            .into());
        }
        (State::Ready, _) if !old.is_empty() => {
            format!("old pods are still there: {}", pods::names(old))
        }
        (State::Ready, Some(finding)) => Finding::to_string(finding),
        (State::Ready, None) => return Ok(Turn::Ended(Ending::Finished)),
        _ => why,
    };
    let is_stalled = scene.workload.is_paused() || unready.iter().any(|pod| pod.has_crashed());
    Ok(Turn::Waiting {
        why,
        is_going_well: verdict.state <= State::Progressing && !is_stalled,
    })
}
