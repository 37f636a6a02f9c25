//! Restarting a workload by a mark on its pod template, which its controller rolls by its own strategy.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::error::ConsumerError;
use super::look::Look;
use super::wait::{ProofWatch, Turn, Wait};
use crate::engine::readers::eviction;
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::proof::ProbeResult;
use crate::engine::{Outcome, RESTART_ANNOTATION, Restart, has_mark};
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::readiness::{self, State};
use crate::objects::{Address, PatchType, Pod};

const PODS_SHOWN: usize = 3;

/// The same mark changes nothing twice. Leaves the last look at the pods in `list`.
pub(super) async fn restart(
    wait: &Wait<'_>,
    pending: &BTreeSet<String>,
    action: &Restart,
    list: &mut PodList,
) -> Result<Outcome> {
    let mut proof = ProofWatch::default();
    let mut has_marked = false;
    let turn = async || {
        let look = wait.look().await?;
        let annotations = look
            .status
            .workload
            .template()
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.annotations.as_ref());
        let marks = annotations.and_then(|all| all.get(RESTART_ANNOTATION));
        let is_marked = has_mark(marks.map(String::as_str), &action.mark);
        let turn = if !is_marked
            && look
                .status
                .list
                .pods
                .iter()
                .any(|pod| pending.contains(&pod.uid))
        {
            if has_marked {
                return Err(
                    ConsumerError::MarkRemoved(wait.reader.consumer.object().clone()).into(),
                );
            }
            proof.check_reach(wait.reader.consumer, &look.status.list, |_| true)?;
            let turn = start(
                wait,
                &look,
                &Vec::from_iter(action.marks.iter().cloned()).join(","),
            )
            .await;
            has_marked = matches!(turn, Ok(Turn::Advanced));
            turn
        } else {
            proof.check_material(wait.reader.consumer, &look.status.list, &action.excused)?;
            follow(wait, &look, pending)
        };
        *list = look.into_own_list();
        turn
    };
    wait.run(|| wait.limit(), turn).await
}

async fn start(wait: &Wait<'_>, look: &Look, marks: &str) -> Result<Turn> {
    let object = wait.reader.consumer.object();
    let context = wait.context;
    if let Some(example) = look.status.list.unprovable() {
        return Ok(Turn::Waiting {
            why: example,
            is_going_well: false,
        });
    }
    if !look.status.gate.faults.is_empty() {
        return Ok(Turn::Waiting {
            why: eviction::describe(&look.status.gate.faults),
            is_going_well: false,
        });
    }
    if context.must_pause_within(Duration::ZERO) {
        return Ok(Turn::Ended(wait.out_of_time()));
    }
    let patch = json!({
        "metadata": {"annotations": wait.annotations()},
        "spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: marks}}}},
    });
    context
        .cluster()?
        .patch(object, PatchType::Merge, &patch)
        .await?;
    record(object, context);
    wait.reader.consumer.announce(context);
    Ok(Turn::Advanced)
}

pub(super) fn record(workload: &Address, context: &Context) {
    context.changed(
        "restarted",
        workload,
        "NewMaterial",
        "its pod template names the new material",
    );
}

fn follow(wait: &Wait<'_>, look: &Look, pending: &BTreeSet<String>) -> Result<Turn> {
    let verdict = readiness::judge_workload(&look.status.workload);
    let (old, new): (Vec<&Pod>, Vec<&Pod>) = look
        .status
        .list
        .pods
        .iter()
        .partition(|pod| pending.contains(&pod.uid));
    let unready: Vec<&Pod> = new.iter().copied().filter(|pod| !pod.is_ready).collect();
    let mut why = verdict.message;
    for pod in unready.iter().take(PODS_SHOWN) {
        why += &format!("; pod {}: {}", pod.name, pod.trouble);
    }
    let mut results = new.iter().flat_map(|pod| look.status.list.results_of(pod));
    // A pod on a full node keeps a DaemonSet from being ready, and not from having restarted.
    let workload = &look.status.workload;
    let is_through = old.is_empty()
        && new.len() as i32 == workload.desired_pods()
        && (1..=workload.spare_pods()).contains(&unready.len())
        && unready.iter().all(|pod| pod.is_unschedulable);
    let state = if is_through {
        State::Ready
    } else {
        verdict.state
    };
    let why = match (state, results.find(|result| !result.has_passed())) {
        (State::Failed, _) => {
            return Err(ConsumerError::RolloutFailed {
                workload: wait.reader.consumer.object().clone(),
                verdict: why,
            }
            .into());
        }
        (State::Ready, _) if !old.is_empty() => {
            format!("old pods are still there: {}", Pod::names(old))
        }
        (State::Ready, Some(result)) => ProbeResult::to_string(result),
        (State::Ready, None) => return Ok(Turn::Ended(Outcome::Done)),
        _ => why,
    };
    let is_stalled = look.status.workload.is_paused() || unready.iter().any(|pod| pod.has_crashed);
    Ok(Turn::Waiting {
        why,
        is_going_well: verdict.state <= State::Progressing && !is_stalled,
    })
}
