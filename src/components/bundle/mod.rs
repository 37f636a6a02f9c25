//! The `bundle` component: a named set of manifests, applied, pruned and removed as one.

pub(crate) mod apply;
mod claims;
mod drift;
mod error;
mod handover;
mod inventory;
mod owner;
mod permissions;
mod remove;

use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::rollout::waiting::{self, Target};
use crate::cluster::CONCURRENCY;
use crate::error::Result;
use crate::json::{self, Fields};
use crate::lifecycle::{Attempt, Component, Context, Deployed, Needs, Permissions};
use crate::objects::kind::NAMESPACE;
use crate::objects::{Address, typed};
use crate::plan::manifest::Manifest;
use crate::prose::first_few;
use drift::Drift;
use error::{BundleError, OtherOwner};
use inventory::{Entry, Inventory};
use owner::OWNER;

pub(crate) use claims::PlanClaims;
pub(crate) use owner::Bundle;
pub(crate) use permissions::to_apply as permissions_to_apply;

/// A manifest beside what the cluster has of it.
struct Pair {
    /// With the bundle's annotations.
    desired: Manifest,
    live: Option<(Address, Value)>,
    drift: Option<Drift>,
}

impl Bundle {
    /// Reads every object, and refuses before anything is written if one is someone else's.
    async fn compare(&self, context: &Context) -> Result<Vec<Pair>> {
        let cluster = context.cluster()?;
        let pair = async |manifest: &Manifest| {
            let mut desired = apply::prepared(manifest);
            json::set(
                &mut desired.body,
                &["metadata", "annotations", OWNER],
                self.id.as_str().into(),
            );
            drift::stamp(&mut desired.body);
            let live = cluster.find(&manifest.object).await?;
            let drift = match &live {
                Some((address, object)) if self.borrows(address, object, manifest)? => None,
                _ => drift::of(&desired, live.as_ref().map(|(_, object)| object)),
            };
            Ok(Pair {
                desired,
                live,
                drift,
            })
        };
        futures::stream::iter(&self.spec.manifests)
            .map(pair)
            .buffered(CONCURRENCY)
            .try_collect()
            .await
    }

    fn taken_over(&self, pairs: &[Pair]) -> handover::TakenOver {
        let mut taken = handover::TakenOver::new();
        for (address, live) in pairs.iter().filter_map(|pair| pair.live.as_ref()) {
            if let Some(inventory) = self
                .claims
                .former_inventory(live.annotation(OWNER), address)
            {
                taken.entry(inventory).or_default().push(address.clone());
            }
        }
        taken
    }

    /// Whether the object is used as it is, without becoming the bundle's: a namespace that was there first.
    fn borrows(&self, address: &Address, live: &Value, manifest: &Manifest) -> Result<bool> {
        let mark = live.annotation(OWNER);
        if self.owns(mark, address) {
            return Ok(false);
        }
        let metadata: ObjectMeta = typed(&live["metadata"])?;
        let controller = metadata
            .owner_references
            .into_iter()
            .flatten()
            .find(|owner| owner.controller == Some(true));
        let (release, plan) = (
            live.annotation("meta.helm.sh/release-name"),
            live.annotation("keystrap/owner"),
        );
        let owner = if !mark.is_empty() {
            OtherOwner::Bundle(mark.to_owned())
        } else if !release.is_empty() {
            OtherOwner::Release(release.to_owned())
        } else if !plan.is_empty() {
            OtherOwner::Plan(plan.to_owned())
        } else if let Some(controller) = controller {
            OtherOwner::Controller {
                kind: controller.kind,
                name: controller.name,
            }
        } else if self.spec.adopt {
            return Ok(false);
        } else {
            OtherOwner::Unknown
        };
        let has_all = |field: &str| {
            manifest
                .body
                .strings(field)
                .iter()
                .all(|(key, value)| live.at(field)[key] == *value)
        };
        if address.kind.is(NAMESPACE)
            && has_all("/metadata/labels")
            && has_all("/metadata/annotations")
        {
            return Ok(true);
        }
        Err(BundleError::NotOurs {
            object: address.clone(),
            owner,
        }
        .into())
    }

    /// False if another run changed the inventory in between.
    async fn converge(&self, context: &Context) -> Result<bool> {
        let mut inventory = Inventory::read(&self.inventory, context).await?;
        let mut pairs = self.compare(context).await?;
        pairs.retain(|pair| pair.drift.is_some());
        let wanted: BTreeSet<Entry> = self.spec.manifests.iter().map(Entry::of).collect();
        let departed: Vec<Entry> = inventory.entries.difference(&wanted).cloned().collect();

        let taken = self.taken_over(&pairs);

        // The inventory goes ahead of everything but the namespace that it lives in.
        let (home, rest): (Vec<Pair>, Vec<Pair>) = pairs.into_iter().partition(|pair| {
            pair.desired.object.kind.is(NAMESPACE)
                && pair.desired.object.name == self.spec.namespace
        });
        self.apply(home, context).await?;
        if !inventory
            .write(
                inventory.entries.union(&wanted).cloned().collect(),
                Vec::new(),
                context,
            )
            .await?
        {
            return Ok(false);
        }
        self.apply(rest, context).await?;
        if !context.options.dry_run {
            handover::strike(taken, &self.claims, context).await?;
        }
        let left = remove::prune(self, &departed, &inventory, context).await?;
        inventory
            .write(
                wanted.into_iter().chain(left.moving).collect(),
                left.spared,
                context,
            )
            .await
    }

    async fn apply(&self, pairs: Vec<Pair>, context: &Context) -> Result<()> {
        let order = |pair: Pair| {
            let (reason, message) = pair.drift.unwrap_or(Drift::Missing).explain();
            apply::Order {
                manifest: pair.desired,
                live: pair.live.map(|(_, object)| object),
                reason,
                message,
            }
        };
        apply::in_stages(pairs.into_iter().map(order).collect(), context).await
    }

    fn targets(&self) -> Vec<Target> {
        self.spec.manifests.iter().map(Target::of).collect()
    }
}

#[async_trait(?Send)]
impl Component for Bundle {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions::to_manage(self, permissions);
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        let attempt = async || {
            Ok(Attempt::done_if(
                self.converge(context).await?,
                "another run is changing the inventory",
            ))
        };
        context.poll(&self.inventory.to_string(), attempt).await?;
        Ok(Deployed::Applied)
    }

    async fn wait(&self, context: &Context) -> Result<()> {
        waiting::until_ready(&self.targets(), context).await
    }

    async fn status(&self, context: &Context) -> Result<()> {
        waiting::look(&self.targets(), context).await?;
        let wanted: BTreeSet<Entry> = self.spec.manifests.iter().map(Entry::of).collect();
        let inventory = Inventory::read(&self.inventory, context).await?;
        let drifted = self.compare(context).await?.into_iter().filter_map(|pair| {
            Some(format!(
                "{}: {}",
                pair.desired.object,
                pair.drift?.explain().1
            ))
        });
        let findings: Vec<String> = drifted
            .chain(
                inventory
                    .entries
                    .difference(&wanted)
                    .map(|entry| format!("{}: still to be pruned or handed over", entry.object())),
            )
            .collect();
        let mut report = context.report();
        if findings.is_empty() {
            report.applied(true, "UpToDate", "every object is as its manifest says");
            return Ok(());
        }
        let message = first_few(findings);
        report.applied(false, "OutOfDate", &message);
        if report.is_healthy() {
            report.healthy(false, "OutOfDate", message);
        }
        Ok(())
    }

    async fn status_as_deployed(&self, context: &Context) -> Result<()> {
        let inventory = Inventory::read(&self.inventory, context).await?;
        let deployed = self
            .spec
            .manifests
            .iter()
            .filter(|manifest| inventory.entries.contains(&Entry::of(manifest)));
        waiting::look(&Vec::from_iter(deployed.map(Target::of)), context).await
    }

    async fn destroy(&self, context: &Context) -> Result<()> {
        remove::destroy(self, context).await
    }

    async fn wait_deleted(&self, context: &Context) -> Result<()> {
        remove::wait_deleted(self, context).await
    }
}
