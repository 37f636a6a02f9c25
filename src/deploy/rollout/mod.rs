//! The `rollout` component: waiting for objects that something else deploys, and replacing their outdated pods.

mod explain;
pub(crate) mod waiting;

use async_trait::async_trait;

use crate::engine::status::{Finding, Status};
use crate::error::Result;
use crate::lifecycle::{Component, Context, Deployed, Needs, Permissions};
use crate::objects::ObjectRef;
use crate::objects::kind::{EVENT, JOB, Kind, POD, REPLICA_SET, WORKLOADS};
use crate::objects::readiness::WantedCondition;
use crate::plan::{Hook, RolloutSpec};
use crate::pods::{GatedConsumer, outdated};
use waiting::Target;

/// What a time-out is explained from.
const DETAILS: [&Kind; 2] = [POD, EVENT];

pub(crate) struct Rollout {
    pub(crate) spec: RolloutSpec,
    pub(crate) replaced: Vec<GatedConsumer>,
    /// A plan's rollout removes nothing, so only `wait --deleted OBJECT` has something to wait for.
    pub(crate) awaits_deletion: bool,
    /// What `wait --for` puts in place of each object's readiness.
    pub(crate) condition: Option<WantedCondition>,
}

impl Rollout {
    fn targets(&self) -> Vec<Target> {
        let Some(condition) = &self.condition else {
            return Target::all(&self.spec);
        };
        let objects = self.spec.objects.iter();
        objects
            .map(|object| Target::WithCondition(object.clone(), condition.clone()))
            .collect()
    }
}

#[async_trait(?Send)]
impl Component for Rollout {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions_for(&self.spec, permissions);
        for workload in &self.replaced {
            outdated::permissions(workload, permissions);
        }
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        if context.options.hook == Some(Hook::Pre) && !self.replaced.is_empty() {
            for workload in &self.replaced {
                outdated::clear_default_strategy(workload, context).await?;
            }
            return Ok(Status::unknown(Finding::new(
                "NotAwaited",
                "its pods are replaced after the workloads are in place",
            ))
            .into());
        }
        if !context.options.may_restart() {
            return Ok(Deployed::Applied);
        }
        for workload in &self.replaced {
            if let Some(why) = outdated::replace(workload, context).await? {
                let paused = Status::healthy(Finding::new(
                    "Replacing",
                    "the roll was going well when it was paused",
                ));
                return Ok(Status {
                    progress: Some(Finding::new("Waiting", why)),
                    ..paused
                }
                .into());
            }
        }
        Ok(Deployed::Applied)
    }

    async fn wait(&self, context: &Context) -> Result<Status> {
        waiting::until_ready(&self.targets(), context).await
    }

    async fn status(&self, context: &Context) -> Result<Status> {
        waiting::look(&self.targets(), context).await
    }

    async fn wait_deleted(&self, context: &Context) -> Result<()> {
        if !self.awaits_deletion {
            return Ok(());
        }
        waiting::until_gone(
            self.spec
                .objects
                .iter()
                .map(|object| (object.clone(), None))
                .collect(),
            context,
        )
        .await
    }
}

pub(crate) fn permissions_for(spec: &RolloutSpec, permissions: &mut Permissions) {
    for object in &spec.objects {
        permissions.on_named(object, &["get", "list", "watch"]);
        permissions_to_explain(object, permissions);
    }
    if spec.selector.is_some() {
        WORKLOADS
            .iter()
            .for_each(|kind| permissions.over(kind, &spec.namespace, &["list", "watch"]));
        DETAILS
            .iter()
            .for_each(|kind| permissions.over(kind, &spec.namespace, &["list"]));
    }
}

pub(crate) fn permissions_to_explain(object: &ObjectRef, permissions: &mut Permissions) {
    if object
        .among(&WORKLOADS)
        .or_else(|| object.among(&[JOB, POD, REPLICA_SET]))
        .is_some()
    {
        DETAILS
            .iter()
            .for_each(|kind| permissions.over(kind, &object.namespace, &["list"]));
    }
}
