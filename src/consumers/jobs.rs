//! Doing what the agenda asks for one consumer, or for a dry run only saying so.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use tokio::time::Instant;

use super::agenda::{Job, Task};
use super::consumer::Consumer;
use super::error::ConsumerError;
use super::fleet::{Fleet, Setback};
use super::layout::Piece;
use super::need::{self, Need};
use super::pace::{Ending, Pace, ProofWatch, Turn};
use super::supply::Supply;
use super::survey::Survey;
use super::{pods, roll, template, witness};
use crate::clock::{SECOND, Time};
use crate::cluster::CONCURRENCY;
use crate::cluster::lease::Lease;
use crate::error::{Class, Result};
use crate::lifecycle::Context;
use crate::material::Outcome;
use crate::objects::kind::{POD, STATEFUL_SET};
use crate::objects::{Address, PatchType, PodFacts};

/// On a pod. A kubelet writes a pod's volumes anew when its annotations change.
const REFRESH_ANNOTATION: &str = "keystrap/refreshed-for";

/// A failure is noted in the fleet, so that the other consumers still get their turn.
pub(crate) async fn perform(
    task: &Task<'_>,
    supply: &Supply,
    fleet: &mut Fleet,
    context: &Context,
) -> Outcome {
    let consumer = task.consumer;
    let pace = Pace {
        consumer,
        supply: Some(supply),
        context,
        waiting: task.waiting,
    };
    let is_evicted = fleet
        .workload(consumer)
        .is_some_and(|workload| consumer.is_evicted(workload));
    let survey = &mut fleet.view_mut(consumer).survey;
    let ending = match &task.job {
        Job::Refresh { pods } => {
            refresh(
                consumer,
                unrefreshed(survey, pods, &task.mark),
                &task.mark,
                context,
            )
            .await
        }
        Job::AwaitReload {
            pods,
            changed,
            until,
        } => await_reload(&pace, supply, pods, changed, *until, survey).await,
        Job::Restart { pods, reloading } if is_evicted => {
            roll::roll(&pace, pods, &(pods | reloading), survey).await
        }
        Job::Restart { pods, .. } => template::restart(&pace, pods, &task.mark, survey).await,
        Job::DeletePods => delete_pods(consumer, supply, context).await,
    };
    let setback = match ending {
        Ok(Ending::Superseded) => return Outcome::Superseded,
        Ok(Ending::Finished) => {
            note_done(task, fleet);
            None
        }
        Ok(Ending::Blocked) => Some(Setback::Blocked),
        Ok(Ending::Paused(why)) => Some(Setback::Paused(why)),
        Err(error) if error.class == Class::TimedOut && matches!(task.job, Job::Restart { .. }) => {
            Some(Setback::Failed(ConsumerError::Unfinished(error).into()))
        }
        Err(error) => Some(Setback::Failed(error)),
    };
    if task.job == Job::DeletePods {
        fleet.deleted.insert(consumer.object().clone());
    }
    fleet.view_mut(consumer).setback = setback;
    Outcome::Done
}

/// Reports the changes that `perform` would make, and takes every pod that may reload to do so.
pub(crate) async fn simulate(task: &Task<'_>, fleet: &mut Fleet, context: &Context) -> Result<()> {
    let consumer = task.consumer;
    let object = task.consumer.object();
    let is_evicted = fleet
        .workload(consumer)
        .is_some_and(|workload| consumer.is_evicted(workload));
    let view = fleet.view_mut(consumer);
    match &task.job {
        Job::Refresh { pods } => {
            for pod in unrefreshed(&view.survey, pods, &task.mark) {
                record_refresh(consumer, pod, context);
            }
        }
        Job::AwaitReload { pods, .. } => view.paid.extend(pods.iter().cloned()),
        Job::Restart { pods, .. } if is_evicted => {
            let mut owed: Vec<&str> = view
                .survey
                .pods
                .iter()
                .filter(|pod| pods.contains(pod.uid()))
                .map(Pod::name)
                .collect();
            owed.sort_by_key(|name| std::cmp::Reverse((name.len(), *name)));
            for name in owed {
                consumer.record_eviction(name, "NewMaterial", context);
            }
        }
        Job::Restart { pods, .. } if pods.is_empty() => {}
        Job::Restart { .. } => context.changed(
            "restarted",
            object,
            "NewMaterial",
            "its pod template names the new material",
        ),
        Job::DeletePods => {
            for pod in pods::live(context.cluster()?, object, fleet.workload(consumer)).await? {
                record_deletion(consumer, &pod, context);
            }
            fleet.deleted.insert(object.clone());
        }
    }
    note_done(task, fleet);
    Ok(())
}

pub(crate) fn note_done(task: &Task<'_>, fleet: &mut Fleet) {
    let view = fleet.view_mut(task.consumer);
    match &task.job {
        Job::Refresh { .. } => view.is_refreshed = true,
        Job::Restart { pods, .. } => {
            view.paid.extend(pods.iter().cloned());
            view.is_whole = true;
        }
        Job::AwaitReload { .. } | Job::DeletePods => {}
    }
}

#[cfg(test)]
pub(crate) fn note_paused(task: &Task<'_>, fleet: &mut Fleet) {
    fleet.view_mut(task.consumer).setback = Some(Setback::Paused(String::new()));
}

fn unrefreshed<'a>(survey: &'a Survey, uids: &BTreeSet<String>, mark: &str) -> Vec<&'a Pod> {
    let is_due = |pod: &&Pod| {
        uids.contains(pod.uid())
            && !pod.is_terminating()
            && pod.annotation(REFRESH_ANNOTATION) != Some(mark)
    };
    survey.pods.iter().filter(is_due).collect()
}

async fn refresh(
    consumer: &Consumer,
    pods: Vec<&Pod>,
    mark: &str,
    context: &Context,
) -> Result<Ending> {
    let patch = json!({"metadata": {"annotations": {REFRESH_ANNOTATION: mark}}});
    let annotate = async |pod: &Pod| -> Result<()> {
        match context
            .cluster()?
            .patch(&address_of(pod), PatchType::Merge, &patch)
            .await
        {
            Ok(_) => record_refresh(consumer, pod, context),
            Err(failure) if failure.is_not_found() => {}
            Err(failure) => return Err(failure.into()),
        }
        Ok(())
    };
    futures::stream::iter(pods)
        .map(annotate)
        .buffer_unordered(CONCURRENCY)
        .try_collect::<()>()
        .await?;
    Ok(Ending::Finished)
}

/// Ends once each of the pods has reloaded or turns out to need a restart, or at `until`.
async fn await_reload(
    pace: &Pace<'_>,
    supply: &Supply,
    uids: &BTreeSet<String>,
    changed: &[String],
    until: Time,
    survey: &mut Survey,
) -> Result<Ending> {
    let consumer = pace.consumer;
    let context = pace.context;
    let changed: Vec<&str> = changed.iter().map(String::as_str).collect();
    let what = if changed.contains(&Piece::Trust.name()) {
        "load the new CA bundle"
    } else {
        "serve the new leaf"
    };
    let mut proof = ProofWatch::default();
    let turn = async || {
        let workload = pods::workload(context.cluster()?, consumer.object()).await?;
        *survey = Survey::take(consumer, workload.as_ref(), pace.probing(), context).await?;
        proof.check_reach(consumer, survey, |pod| uids.contains(pod.uid()))?;
        let is_lagging = |pod: &&Pod| {
            uids.contains(pod.uid())
                && need::of(pod, consumer, &changed, &supply.layout, survey) == Need::Reload
        };
        let lagging: Vec<&Pod> = survey.pods.iter().filter(is_lagging).collect();
        if lagging.is_empty() || Time::now() >= until {
            return Ok(Turn::Ended(Ending::Finished));
        }
        Ok(Turn::Waiting {
            why: format!("waiting for {} to {what}", pods::names(lagging)),
            is_going_well: true,
        })
    };
    // This wait has a limit of its own, so the component's `timeout` doesn't bound it.
    let left: Duration = until.since(Time::now()) + SECOND;
    Pace {
        waiting: 0,
        ..*pace
    }
    .run(|| context.limit_after(left), turn)
    .await
}

async fn delete_pods(consumer: &Consumer, supply: &Supply, context: &Context) -> Result<Ending> {
    let cluster = context.cluster()?;
    let object = consumer.object();
    let workload = pods::workload(cluster, object).await?;
    for pod in pods::live(cluster, object, workload.as_ref()).await? {
        if cluster
            .delete_exactly(&address_of(&pod), pod.uid(), false)
            .await?
        {
            record_deletion(consumer, &pod, context);
        }
    }
    let annotations = witness::annotations(supply);
    if object.kind.is(STATEFUL_SET) {
        // If another run holds the Lease, the witness stays as it was.
        Lease::new(cluster, &consumer.lease())
            .annotated(annotations)
            .hold(Instant::now(), async { Ok(()) })
            .await?;
    } else if workload.is_some() {
        cluster
            .patch(
                object,
                PatchType::Merge,
                &json!({"metadata": {"annotations": annotations}}),
            )
            .await?;
    }
    Ok(Ending::Finished)
}

fn record_refresh(consumer: &Consumer, pod: &Pod, context: &Context) {
    context.changed(
        "updated",
        &address_of(pod),
        "Refresh",
        format!(
            "annotated so that its volumes refresh, for {}",
            consumer.object()
        ),
    );
}

fn record_deletion(consumer: &Consumer, pod: &Pod, context: &Context) {
    context.changed(
        "restarted",
        &address_of(pod),
        "Forced",
        format!("deleted at once, for {}", consumer.object()),
    );
}

fn address_of(pod: &Pod) -> Address {
    Address::new(POD, pod.namespace(), pod.name())
}
