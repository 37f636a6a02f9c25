//! The `bundle` component: a named set of manifests, applied, pruned and removed as one.

pub(crate) mod apply;
mod claims;
mod contents;
mod drift;
mod error;
mod fields;
mod handover;
mod immutable;
mod inventory;
mod issued;
mod outstanding;
mod owner;
mod permissions;
mod remove;

use std::collections::BTreeSet;
use std::rc::Rc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};

use serde_json::Value;

use super::rollout::waiting::{self, Target};
use crate::cluster::CONCURRENCY;
use crate::engine::status::{Finding, Status};
use crate::error::{Class, Result};
use crate::json::{self, Fields};
use crate::lifecycle::{Attempt, Component, Context, Deployed, Needs, Permissions};
use crate::objects::kind::NAMESPACE;
use crate::objects::{Address, ObjectRef, readiness};
use crate::plan::manifest::Manifest;
use crate::prose::first_few;
use drift::Drift;
use error::{BundleError, OtherOwner};
use inventory::{Entry, Inventory};
use outstanding::{Outstanding, Seen, has_lasting_health};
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
    rival: Option<OtherOwner>,
}

impl Pair {
    fn as_seen(&self) -> Option<(ObjectRef, Target)> {
        let (address, live) = self.live.as_ref()?;
        Some((
            self.desired.object.clone(),
            Target::seen_as(&self.desired, address, live),
        ))
    }

    fn is_settled(&self) -> bool {
        let live = self.live.as_ref();
        self.drift.is_none()
            && live.is_some_and(|(_, live)| has_lasting_health(&self.desired, live))
    }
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
            // It may exist in another version than the one that its CRD is about to gain.
            let live = match cluster.locate(&manifest.object).await? {
                Some(_) => cluster.find(&manifest.object).await?,
                None => cluster.find(&Entry::of(manifest).object()).await?,
            };
            self.pair(manifest, desired, live)
        };
        let mut pairs: Vec<Pair> = futures::stream::iter(&self.spec.manifests)
            .map(pair)
            .buffered(CONCURRENCY)
            .try_collect()
            .await?;
        let rival = |pair: &mut Pair| Some((pair.live.as_ref()?.0.clone(), pair.rival.take()?));
        let rivals: Vec<(Address, OtherOwner)> = pairs.iter_mut().filter_map(rival).collect();
        if rivals.is_empty() {
            Ok(pairs)
        } else {
            Err(BundleError::NotOurs(rivals).into())
        }
    }

    fn pair(
        &self,
        manifest: &Manifest,
        desired: Manifest,
        live: Option<(Address, Value)>,
    ) -> Result<Pair> {
        let mut drift = Some(Drift::Missing);
        let mut rival = None;
        if let Some((address, object)) = &live {
            let mut own_part = desired.clone();
            issued::leave_out(&mut own_part.body, object, &self.issued_keys(address));
            drift = drift::of(&own_part, Some(object));
            rival = self.rival(address, object)?;
            if rival.is_some() && can_borrow(address, object, manifest) {
                drift = None;
                rival = None;
            }
        }
        Ok(Pair {
            desired,
            live,
            drift,
            rival,
        })
    }

    fn issued_keys(&self, object: &Address) -> BTreeSet<String> {
        self.claims.issued.get(object).cloned().unwrap_or_default()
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

    async fn read(&self, context: &Context) -> Result<(Inventory<'_>, Vec<Pair>)> {
        let (inventory, pairs) = tokio::join!(
            Inventory::read(&self.inventory, context),
            self.compare(context)
        );
        Ok((inventory?, pairs?))
    }

    /// None if another run changed the inventory in between.
    async fn converge(&self, context: &Context) -> Result<Option<Seen>> {
        let (mut inventory, mut pairs) = self.read(context).await?;
        let wanted: BTreeSet<Entry> = self.spec.manifests.iter().map(Entry::of).collect();
        let departed: Vec<Entry> = inventory.entries.difference(&wanted).cloned().collect();

        let is_up_to_date = departed.is_empty() && pairs.iter().all(|pair| pair.drift.is_none());
        let settled = pairs
            .iter()
            .filter(|pair| is_up_to_date || pair.is_settled());
        let mut seen: Seen = settled.filter_map(Pair::as_seen).collect();
        pairs.retain(|pair| pair.drift.is_some());
        let taken = self.taken_over(&pairs);

        let mut orders: Vec<apply::Order> =
            pairs.into_iter().map(|pair| self.order(pair)).collect();
        if !context.options.dry_run {
            immutable::check(&mut orders, context).await?;
        }

        // The inventory goes ahead of everything but the namespace that it lives in.
        let (home, rest): (Vec<apply::Order>, Vec<apply::Order>) =
            orders.into_iter().partition(|order| {
                order.manifest.object.kind.is(NAMESPACE)
                    && order.manifest.object.name == self.spec.namespace
            });
        apply::in_stages(home, context).await?;
        if !inventory
            .write(
                inventory.entries.union(&wanted).cloned().collect(),
                Vec::new(),
                context,
            )
            .await?
        {
            return Ok(None);
        }
        seen.extend(apply::in_stages(rest, context).await?);
        if !context.options.dry_run {
            handover::strike(taken, &self.claims, context).await?;
        }
        let left = remove::prune(self, &departed, &inventory, context).await?;
        let entries = wanted
            .into_iter()
            .chain(left.moving)
            .chain(left.held)
            .collect();
        let is_stored = inventory.write(entries, left.spared, context).await?;
        Ok(is_stored.then_some(seen))
    }

    fn order(&self, pair: Pair) -> apply::Order {
        let (reason, message) = pair.drift.unwrap_or(Drift::Missing).explain();
        let (address, live) = pair.live.unzip();
        apply::Order {
            manifest: pair.desired,
            live,
            reason,
            message,
            terms: apply::Terms {
                adopts: self.spec.adopt
                    && !address
                        .as_ref()
                        .is_some_and(|address| self.claims.is_needed_by_an_issuer(address)),
                issued_keys: address
                    .map(|address| self.issued_keys(&address))
                    .unwrap_or_default(),
                replaces: false,
            },
        }
    }

    fn targets(&self) -> Vec<Target> {
        self.spec.manifests.iter().map(Target::of).collect()
    }
}

/// Whether someone else's object is used as it is, without becoming the bundle's: a namespace that was there first.
fn can_borrow(address: &Address, live: &Value, manifest: &Manifest) -> bool {
    let has_all = |field: &str| {
        manifest
            .body
            .strings(field)
            .iter()
            .all(|(key, value)| live.at(field)[key] == *value)
    };
    address.kind.is(NAMESPACE) && has_all("/metadata/labels") && has_all("/metadata/annotations")
}

#[async_trait(?Send)]
impl Component for Bundle {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions::to_manage(self, permissions);
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        let attempt = async || {
            Ok(match self.converge(context).await? {
                Some(seen) => Attempt::Done(seen),
                None => Attempt::NotYet("another run is changing the inventory".to_owned()),
            })
        };
        let seen = context.poll(&self.inventory.to_string(), attempt).await?;
        Ok(Deployed::AppliedAndSeen(Rc::new(Outstanding::of(
            &self.spec.manifests,
            seen,
        ))))
    }

    async fn wait(&self, context: &Context) -> Result<Status> {
        waiting::until_ready(&self.targets(), context).await
    }

    async fn status(&self, context: &Context) -> Result<Status> {
        let (inventory, mut pairs) = match self.read(context).await {
            // The objects' health is worth a report also if one is someone else's.
            Err(error) if error.class == Class::Refused => {
                waiting::look(&self.targets(), context).await?;
                return Err(error);
            }
            read => read?,
        };
        let seen = pairs.iter().filter_map(Pair::as_seen).collect();
        let mut status =
            waiting::look(&Outstanding::of(&self.spec.manifests, seen).0, context).await?;
        let wanted: BTreeSet<Entry> = self.spec.manifests.iter().map(Entry::of).collect();
        pairs.retain(|pair| {
            let has_run = inventory.entries.contains(&Entry::of(&pair.desired));
            !(pair.drift == Some(Drift::Missing)
                && has_run
                && readiness::removes_itself(&pair.desired.body))
        });
        let departed: Vec<Entry> = inventory.entries.difference(&wanted).cloned().collect();
        let held = remove::held(self, &departed, &inventory, context).await?;
        let drifted = pairs.into_iter().filter_map(|pair| {
            Some(format!(
                "{}: {}",
                pair.desired.object,
                pair.drift?.explain().1
            ))
        });
        let findings: Vec<String> = drifted
            .chain(
                departed
                    .iter()
                    .filter(|entry| !held.contains(entry))
                    .map(|entry| format!("{}: still to be pruned or handed over", entry.object())),
            )
            .collect();
        let mut report = context.report();
        if findings.is_empty() {
            report.applied(true, "UpToDate", "every object is as its manifest says");
            return Ok(status);
        }
        let message = first_few(findings);
        report.applied(false, "OutOfDate", &message);
        status.note_fault(Finding::new("OutOfDate", message));
        Ok(status)
    }

    async fn status_as_deployed(&self, context: &Context) -> Result<Status> {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::kind::CONFIG_MAP;

    #[test]
    fn only_a_namespace_that_has_all_the_stated_metadata_is_borrowed() {
        let stated = json!({"name": "a", "labels": {"l": "1"}, "annotations": {"n": "1"}});
        for (kind, metadata, expected) in [
            (
                NAMESPACE,
                json!({"labels": {"l": "1", "more": "2"}, "annotations": {"n": "1"}}),
                true,
            ),
            (
                NAMESPACE,
                json!({"labels": {"l": "2"}, "annotations": {"n": "1"}}),
                false,
            ),
            (NAMESPACE, json!({"labels": {"l": "1"}}), false),
            (CONFIG_MAP, stated.clone(), false),
        ] {
            let body = json!({"apiVersion": "v1", "kind": kind.kind, "metadata": stated});
            let manifest = Manifest::from_document(body, "ns").unwrap().remove(0);
            let address = Address::new(kind, "ns", "a");
            let live = json!({"metadata": metadata});
            assert_eq!(
                can_borrow(&address, &live, &manifest),
                expected,
                "{address}: {live}"
            );
        }
    }
}
