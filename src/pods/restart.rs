//! Taking one step for one consumer, or for a dry run only saying so.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::time::Instant;

use super::consumer::{GatedConsumer, lease_of};
use super::error::ConsumerError;
use super::look::Reader;
use super::wait::{ProofWatch, Turn, Wait};
use super::{list, roll, template};
use crate::clock::{SECOND, Time};
use crate::cluster::CONCURRENCY;
use crate::cluster::lease::Lease;
use crate::engine::readers::need::{self, Need};
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::restarts::RestartStep;
use crate::engine::{Outcome, Piece, Restart};
use crate::error::{Class, Result};
use crate::lifecycle::Context;

use crate::objects::{PatchType, Pod};

/// On a pod. A kubelet writes a pod's volumes anew when its annotations change.
const REFRESH_ANNOTATION: &str = "keystrap/refreshed-for";

/// An action, with the gates of its consumers.
pub(crate) struct Step<'a> {
    pub(crate) action: &'a Restart,
    pub(crate) reader: Reader<'a>,
    pub(crate) also: Vec<Reader<'a>>,
    /// Whether the workload restarts by evictions, and not by its template.
    pub(crate) is_evicted: bool,
    pub(crate) context: &'a Context,
}

impl Step<'_> {
    /// Leaves the last look at the pods in `list`.
    pub(crate) async fn take(&self, list: &mut PodList) -> Result<Outcome> {
        let action = self.action;
        let wait = Wait {
            reader: self.reader,
            also: &self.also,
            context: self.context,
            others_wait: action.others_wait,
        };
        let restarted = match &action.step {
            RestartStep::Refresh { pods } => {
                return self.refresh(self.unrefreshed(list, pods)).await;
            }
            RestartStep::AwaitReload {
                pods,
                changed,
                until,
            } => {
                return self.await_reload(pods, changed, *until, list).await;
            }
            RestartStep::DeletePods => return delete_pods(&wait).await,
            RestartStep::Restart { pods } if self.is_evicted => {
                roll::roll(&wait, pods, &action.excused, list).await
            }
            RestartStep::Restart { pods } => template::restart(&wait, pods, action, list).await,
        };
        restarted.map_err(|error| match error.class {
            Class::TimedOut => ConsumerError::Unfinished {
                cause: error,
                has_certificates: action.target.material.expected.is_some(),
            }
            .into(),
            _ => error,
        })
    }

    /// Reports the changes that `take` would make. Returns the pods that are taken to have reloaded.
    pub(crate) async fn rehearse(&self, list: &PodList) -> Result<BTreeSet<String>> {
        let consumer = self.reader.consumer;
        let context = self.context;
        match &self.action.step {
            RestartStep::Refresh { pods } => {
                for pod in self.unrefreshed(list, pods) {
                    record_refresh(consumer, pod, context);
                }
            }
            RestartStep::AwaitReload { pods, .. } => return Ok(pods.clone()),
            RestartStep::Restart { pods } if self.is_evicted => {
                let mut pending: Vec<&Pod> = list
                    .pods
                    .iter()
                    .filter(|pod| pods.contains(&pod.uid))
                    .collect();
                pending.sort_by_key(|pod| Reverse((pod.name.len(), &pod.name)));
                for pod in pending {
                    consumer.record_eviction(&pod.name, "NewMaterial", context);
                }
            }
            RestartStep::Restart { pods } if pods.is_empty() => {}
            RestartStep::Restart { .. } => template::record(consumer.object(), context),
            RestartStep::DeletePods => {
                let cluster = context.cluster()?;
                let workload = list::workload(cluster, consumer.object()).await?;
                for pod in list::live(cluster, consumer.object(), workload.as_ref()).await? {
                    record_deletion(consumer, &pod, context);
                }
            }
        }
        Ok(BTreeSet::new())
    }

    fn refresh_mark(&self) -> String {
        self.action.target.material.refresh_mark(&self.action.mark)
    }

    fn unrefreshed<'a>(&self, list: &'a PodList, uids: &BTreeSet<String>) -> Vec<&'a Pod> {
        let mark = self.refresh_mark();
        let is_due = |pod: &&Pod| {
            uids.contains(&pod.uid)
                && !pod.is_terminating
                && pod.annotation(REFRESH_ANNOTATION) != Some(&mark)
        };
        list.pods.iter().filter(is_due).collect()
    }

    async fn refresh(&self, pods: Vec<&Pod>) -> Result<Outcome> {
        let cluster = self.context.cluster()?;
        let patch = json!({"metadata": {"annotations": {REFRESH_ANNOTATION: self.refresh_mark()}}});
        let annotate = async |pod: &Pod| -> Result<()> {
            match cluster
                .patch(&pod.address(), PatchType::Merge, &patch)
                .await
            {
                Ok(_) => record_refresh(self.reader.consumer, pod, self.context),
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
        Ok(Outcome::Done)
    }

    /// Ends once each of the pods has reloaded or turns out to need a restart, or at `until`.
    async fn await_reload(
        &self,
        uids: &BTreeSet<String>,
        changed: &BTreeSet<Piece>,
        until: Time,
        list: &mut PodList,
    ) -> Result<Outcome> {
        let consumer = self.reader.consumer;
        let context = self.context;
        let cluster = context.cluster()?;
        let layout = &self.action.target.material.layout;
        let what = if changed.contains(&Piece::Trust) {
            "load the new CA bundle"
        } else {
            "serve the new leaf"
        };

        let mut proof = ProofWatch::default();
        let turn = async || {
            let workload = list::workload(cluster, consumer.object()).await?;
            let pods = list::live(cluster, consumer.object(), workload.as_ref()).await?;
            *list = self.reader.pod_list(pods, true, context).await?;
            proof.check_reach(consumer, list, |pod| uids.contains(&pod.uid))?;

            let is_lagging = |pod: &&Pod| {
                uids.contains(&pod.uid)
                    && need::of(pod, consumer, changed, layout, list) == Need::Reload
            };
            let lagging: Vec<&Pod> = list.pods.iter().filter(is_lagging).collect();
            if lagging.is_empty() || Time::now() >= until {
                return Ok(Turn::Ended(Outcome::Done));
            }
            Ok(Turn::Waiting {
                why: format!("waiting for {} to {what}", Pod::names(lagging)),
                is_going_well: true,
            })
        };
        // This wait has a limit of its own, so the component's `timeout` doesn't bound it.
        let left = until.since(Time::now()) + SECOND;
        Wait::alone(self.reader, context)
            .run(|| context.limit_after(left), turn)
            .await
    }
}

async fn delete_pods(wait: &Wait<'_>) -> Result<Outcome> {
    let consumer = wait.reader.consumer;
    let cluster = wait.context.cluster()?;
    let object = consumer.object();
    let workload = list::workload(cluster, object).await?;
    for pod in list::live(cluster, object, workload.as_ref()).await? {
        if cluster
            .delete_exactly(&pod.address(), &pod.uid, false)
            .await?
        {
            record_deletion(consumer, &pod, wait.context);
        }
    }

    let annotations = wait.annotations();
    if !consumer.has_restartable_template() {
        // If another run holds the Lease, its annotations stay as they were.
        let address = lease_of(object);
        let lease = Lease::new(cluster, &address).annotated(annotations);
        lease.hold(Instant::now(), async { Ok(()) }).await?;
    } else if workload.is_some() {
        let patch = json!({"metadata": {"annotations": annotations}});
        cluster.patch(object, PatchType::Merge, &patch).await?;
    }
    Ok(Outcome::Done)
}

fn record_refresh(consumer: &GatedConsumer, pod: &Pod, context: &Context) {
    let message = format!(
        "annotated so that its volumes refresh, for {}",
        consumer.object()
    );
    context.changed("updated", &pod.address(), "Refresh", message);
}

fn record_deletion(consumer: &GatedConsumer, pod: &Pod, context: &Context) {
    let message = format!("deleted at once, for {}", consumer.object());
    context.changed("restarted", &pod.address(), "Forced", message);
}
