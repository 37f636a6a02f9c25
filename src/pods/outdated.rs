//! Evicting the pods of an OnDelete workload that run an old template, by the rules of a restart.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::consumer::GatedConsumer;
use super::look::Reader;
use super::wait::Wait;
use super::{list, roll};
use crate::engine::Outcome;
use crate::engine::readers::eviction;
use crate::engine::readers::pod_list::PodList;
use crate::error::Result;
use crate::lifecycle::{Attempt, Context, Permissions};
use crate::objects::kind::STATEFUL_SET;
use crate::objects::{Address, PatchType, Pod, WorkloadBody};

pub(crate) fn permissions(consumer: &GatedConsumer, permissions: &mut Permissions) {
    if consumer.object().kind.is(STATEFUL_SET) {
        permissions.on(consumer.object(), &["patch"]);
    }
    consumer.permissions_to_evict(permissions);
}

/// A StatefulSet can't become OnDelete while it has a `rollingUpdate`, and a server-side apply
/// can't remove the one that the API server has filled in. That one says nothing, so it goes first.
pub(crate) async fn clear_default_strategy(
    consumer: &GatedConsumer,
    context: &Context,
) -> Result<()> {
    let cluster = context.cluster()?;
    let object = consumer.object();
    let Some(workload) = list::workload(cluster, object).await? else {
        return Ok(());
    };
    let WorkloadBody::StatefulSet(spec, _) = &workload.body else {
        return Ok(());
    };
    let rolling = spec
        .update_strategy
        .as_ref()
        .and_then(|strategy| strategy.rolling_update.as_ref());
    let is_default = rolling.is_some_and(|rolling| {
        workload.partition() == 0
            && matches!(rolling.max_unavailable, None | Some(IntOrString::Int(1)))
    });
    if !is_default {
        return Ok(());
    }
    if !context.options.dry_run {
        let patch = json!({"spec": {"updateStrategy": {"rollingUpdate": null}}});
        cluster.patch(object, PatchType::Merge, &patch).await?;
    }
    context.changed(
        "updated",
        object,
        "Strategy",
        "its default rollingUpdate is cleared, so that it can become OnDelete",
    );
    Ok(())
}

/// Tells why the rest is left to the next run, if any is.
pub(crate) async fn replace(consumer: &GatedConsumer, context: &Context) -> Result<Option<String>> {
    let object = consumer.object();
    // The template may change again under a roll.
    loop {
        let outdated = find(object, context).await?;
        if context.options.dry_run {
            for pod in outdated.iter().rev() {
                consumer.record_eviction(&pod.name, "NewTemplate", context);
            }
        }
        if outdated.is_empty() || context.options.dry_run {
            return Ok(None);
        }
        let uids: BTreeSet<String> = outdated.iter().map(|pod| pod.uid.clone()).collect();
        let wait = Wait::alone(
            Reader {
                consumer,
                material: None,
            },
            context,
        );
        if let Outcome::Waiting(why) =
            roll::roll(&wait, &uids, &uids, &mut PodList::default()).await?
        {
            return Ok(Some(why));
        }
    }
}

async fn find(object: &Address, context: &Context) -> Result<Vec<Pod>> {
    let cluster = context.cluster()?;
    let look = async || {
        let Some(workload) = list::workload(cluster, object).await? else {
            return Ok(Attempt::NotYet("it does not exist".to_owned()));
        };
        if !workload.is_on_delete() {
            return Ok(Attempt::Done(Vec::new()));
        }
        if !workload.is_observed() {
            return Ok(Attempt::NotYet(
                "its controller has yet to see its latest change".to_owned(),
            ));
        }
        let mut outdated = list::live(cluster, object, Some(&workload)).await?;
        outdated.retain(|pod| !pod.is_terminating && eviction::is_outdated(&workload, pod));
        Ok(Attempt::Done(outdated))
    };
    if context.options.dry_run && list::workload(cluster, object).await?.is_none() {
        return Ok(Vec::new());
    }
    context.poll(&object.to_string(), look).await
}
