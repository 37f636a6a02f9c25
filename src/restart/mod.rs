//! Restarting the workloads that consume certificates, without taking their service down.

pub(crate) mod ledger;
mod roll;
mod step;
pub(crate) mod workload;

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::cluster::lease;
use crate::error::{Error, Result};
use crate::json::Fields;
use crate::lifecycle::{Context, Fault, Gate, Look, Needs, Permissions};
use crate::objects::Address;
use crate::objects::PatchType;
use crate::objects::kind::{POD, STATEFUL_SET};
use crate::objects::readiness::{self, State};
use crate::plan::{ConsumerSpec, Hook};
use step::Observed;

const RESTART_ANNOTATION: &str = "keystrap/restarted-for";

pub(crate) struct Consumer {
    pub(crate) spec: ConsumerSpec,
    pub(crate) gate: Option<Rc<dyn Gate>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Restarted {
    All,
    /// A post hook's time ran out while all was going well.
    Partly,
}

impl Consumer {
    pub(crate) fn permissions(&self, needs: Needs, permissions: &mut Permissions) {
        let object = &self.spec.object;
        permissions.on(object, &["get"]);
        permissions.over(POD, &object.namespace, &["list"]);
        if object.kind.is(STATEFUL_SET) {
            permissions.allow(&object.namespace, "", "pods/eviction", None, &["create"]);
            permissions.lease(&self.lease());
        } else {
            permissions.on(object, &["patch"]);
        }
        if needs.rotate {
            permissions.over(POD, &object.namespace, &["delete"]);
        }
    }

    /// Restarts the pods with these UIDs, and waits until the workload is whole again.
    /// `digest` names the material that they restart for.
    pub(crate) async fn restart(&self, context: &Context, owed: &BTreeSet<String>, digest: &str) -> Result<Restarted> {
        let is_owing = self.pods(context).await?.iter().any(|pod| owed.contains(pod.uid()));
        match is_owing {
            true if self.spec.object.kind.is(STATEFUL_SET) => roll::roll(self, context, owed).await,
            true => self.restart_by_template(context, owed, digest).await,
            false => self.await_health(context).await.map(|()| Restarted::All),
        }
    }

    /// For a workload that is down already: no order, no gate and no budget.
    pub(crate) async fn delete_pods(&self, context: &Context) -> Result<()> {
        for pod in self.pods(context).await? {
            let address = Address::new(POD, &self.spec.object.namespace, pod.name());
            if context.options.dry_run || context.cluster()?.delete_exactly(&address, pod.uid(), false).await? {
                context.changed("restarted", &address, "Forced", format!("deleted at once, for {}", self.spec.object));
            }
        }
        Ok(())
    }

    /// Waits until every pod is ready and the gate is healthy.
    pub(crate) async fn await_health(&self, context: &Context) -> Result<()> {
        context.poll(&self.spec.object.to_string(), async || Ok(self.trouble(context).await?.map_or(Ok(()), Err))).await
    }

    /// What is wrong with the workload or its gate right now.
    pub(crate) async fn trouble(&self, context: &Context) -> Result<Option<String>> {
        let observed = self.observe(context).await?;
        let faults = match self.spec.object.kind.is(STATEFUL_SET) {
            true => observed.faults(),
            false => {
                let verdict = readiness::judge("apps", self.spec.object.kind.kind, Some(&observed.workload));
                (verdict.state != State::Ready)
                    .then_some(Fault { of: None, message: verdict.message })
                    .into_iter()
                    .chain(observed.look.faults)
                    .collect()
            }
        };
        Ok(Some(step::describe(&faults)).filter(|_| !faults.is_empty()))
    }

    /// The workload's live pods, or those that it has left behind.
    pub(crate) async fn pods(&self, context: &Context) -> Result<Vec<Value>> {
        let cluster = context.cluster()?;
        match cluster.get(&self.spec.object).await? {
            Some(found) => Ok(workload::live_pods(cluster, &self.spec.object, &found).await?),
            None => Ok(workload::orphans(cluster, &self.spec.object).await?),
        }
    }

    /// The controller rolls the pods by the workload's own strategy. The same digest changes nothing twice.
    async fn restart_by_template(&self, context: &Context, owed: &BTreeSet<String>, digest: &str) -> Result<Restarted> {
        let (cluster, object) = (context.cluster()?, &self.spec.object);
        let current = cluster.get(object).await?.unwrap_or_default();
        if current.at("/spec/template").annotation(RESTART_ANNOTATION) != digest {
            context
                .poll(&object.to_string(), async || {
                    Ok(Some(step::describe(&self.look(context).await?.faults))
                        .filter(|why| !why.is_empty())
                        .map_or(Ok(()), Err))
                })
                .await?;
            cluster
                .patch(
                    object,
                    PatchType::Merge,
                    &json!({"spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: digest}}}}}),
                )
                .await?;
            context.changed("restarted", object, "NewMaterial", "its pod template names the new material");
        }
        let mut state = State::Progressing;
        let outcome = context
            .poll(&object.to_string(), async || {
                let observed = self.observe(context).await?;
                let verdict = readiness::judge("apps", object.kind.kind, Some(&observed.workload));
                let old: Vec<&str> =
                    observed.pods.iter().filter(|pod| owed.contains(pod.uid())).map(Fields::name).collect();
                let new_trouble =
                    observed.pods.iter().filter(|pod| !owed.contains(pod.uid()) && !readiness::is_ready(pod));
                let causes: String = new_trouble
                    .clone()
                    .take(3)
                    .map(|pod| format!("; pod {}: {}", pod.name(), readiness::trouble(pod)))
                    .collect();
                state = if new_trouble.clone().any(step::has_crashed) { State::Unready } else { verdict.state };
                match verdict.state {
                    State::Failed => Err(Error::Failed(format!("{object}: {}{causes}", verdict.message))),
                    State::Ready if old.is_empty() => Ok(Ok(())),
                    State::Ready => Ok(Err(format!("old pods are still there: {}", old.join(", ")))),
                    _ => Ok(Err(format!("{}{causes}", verdict.message))),
                }
            })
            .await;
        deferred_if(state <= State::Progressing, outcome, context)
    }

    async fn observe(&self, context: &Context) -> Result<Observed> {
        // The gate is asked first, since it can be slow, and the pods must be as fresh as can be.
        self.observe_beside(self.look(context).await?, context).await
    }

    async fn observe_beside(&self, look: Look, context: &Context) -> Result<Observed> {
        let (cluster, object) = (context.cluster()?, &self.spec.object);
        let workload =
            cluster.get(object).await?.ok_or_else(|| Error::Failed(format!("{} was deleted", object.located())))?;
        Ok(Observed { pods: workload::live_pods(cluster, object, &workload).await?, workload, look })
    }

    /// What the gate finds, less what it says of the workload itself, whose pods are judged one by one.
    async fn look(&self, context: &Context) -> Result<Look> {
        let mut look = match &self.gate {
            Some(gate) => gate.look(context).await?,
            None => Look::default(),
        };
        look.faults.retain(|fault| fault.of.as_ref() != Some(&self.spec.object.id()));
        Ok(look)
    }

    fn lease(&self) -> Address {
        lease::address("statefulset", &self.spec.object.namespace, &self.spec.object.name)
    }
}

/// A post hook must end within Helm's time, so it leaves a roll that is going well to the next run.
fn deferred_if(is_going_well: bool, outcome: Result<()>, context: &Context) -> Result<Restarted> {
    match outcome {
        Err(Error::TimedOut(_))
            if is_going_well && context.is_out_of_time() && context.options.hook == Some(Hook::Post) =>
        {
            Ok(Restarted::Partly)
        }
        other => other.map(|()| Restarted::All),
    }
}
