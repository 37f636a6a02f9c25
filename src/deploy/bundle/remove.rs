//! Pruning what left a bundle, and destroying all of it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::apply::stage;
use super::contents::{self, DELETE_CONTENTS, Going};
use super::inventory::{Entry, Inventory};
use super::owner::{self, Bundle, OWNER};
use crate::cluster::CONCURRENCY;
use crate::deploy::rollout::waiting;
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::Context;
use crate::objects::kind::{CRD, NAMESPACE};
use crate::objects::{Address, ObjectRef};

/// An object of the bundle's that is to go.
struct Doomed {
    entry: Entry,
    object: ObjectRef,
    address: Address,
    live: Value,
}

/// What has left a bundle, and stays in the cluster.
#[derive(Default)]
pub(super) struct Left {
    /// Another bundle of the plan lists these, and has yet to take them over.
    pub(super) moving: Vec<Entry>,
    /// These are marked to be kept, or are someone else's.
    pub(super) spared: Vec<Entry>,
    /// Namespaces and CRDs that go once what others keep in them is gone.
    pub(super) held: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    Prune,
    Destroy,
}

pub(super) async fn prune(
    bundle: &Bundle,
    departed: &[Entry],
    inventory: &Inventory<'_>,
    context: &Context,
) -> Result<Left> {
    if departed.is_empty() {
        return Ok(Left::default());
    }
    let (doomed, left) =
        sort_out(bundle, departed, &inventory.kept, Occasion::Prune, context).await?;
    delete(&doomed, "Pruned", "it has left the bundle", context).await?;
    Ok(left)
}

/// Those of the departed that wait for others' objects to go.
pub(super) async fn held(
    bundle: &Bundle,
    departed: &[Entry],
    inventory: &Inventory<'_>,
    context: &Context,
) -> Result<Vec<Entry>> {
    if !departed.iter().any(|entry| {
        [NAMESPACE, CRD]
            .iter()
            .any(|kind| entry.object().kind.is(kind))
    }) {
        return Ok(Vec::new());
    }
    let (_, left) = sort_out(bundle, departed, &inventory.kept, Occasion::Prune, context).await?;
    Ok(left.held)
}

pub(super) async fn destroy(bundle: &Bundle, context: &Context) -> Result<()> {
    delete(
        &everything(bundle, context).await?,
        "Destroyed",
        "it is part of the bundle",
        context,
    )
    .await?;
    if !context.options.dry_run
        && let Some(record) = Inventory::read(&bundle.inventory, context).await?.record
    {
        context.store.delete(&bundle.inventory, &record).await?;
    }
    Ok(())
}

pub(super) async fn wait_deleted(bundle: &Bundle, context: &Context) -> Result<()> {
    await_gone(&everything(bundle, context).await?, context).await
}

async fn everything(bundle: &Bundle, context: &Context) -> Result<Vec<Doomed>> {
    let Inventory {
        mut entries, kept, ..
    } = Inventory::read(&bundle.inventory, context).await?;
    entries.extend(bundle.spec.manifests.iter().map(Entry::of));
    Ok(sort_out(
        bundle,
        &Vec::from_iter(entries),
        &kept,
        Occasion::Destroy,
        context,
    )
    .await?
    .0)
}

/// Those of the entries that exist, are the bundle's, and may go: in reverse order of their stages.
async fn sort_out(
    bundle: &Bundle,
    entries: &[Entry],
    kept: &BTreeSet<Entry>,
    occasion: Occasion,
    context: &Context,
) -> Result<(Vec<Doomed>, Left)> {
    let cluster = context.cluster()?;
    let find = async |entry: &Entry| -> Result<Option<Doomed>> {
        let found = cluster.find(&entry.object()).await?;
        Ok(found.map(|(address, live)| Doomed {
            entry: entry.clone(),
            object: entry.object(),
            address,
            live,
        }))
    };
    let found: Vec<Option<Doomed>> = futures::stream::iter(entries)
        .map(find)
        .buffered(CONCURRENCY)
        .try_collect()
        .await?;
    let mut staying = planned(bundle, occasion, context).await?;
    let mut doomed = Vec::new();
    let mut left = Left::default();
    for one in found.into_iter().flatten() {
        let is_planned = staying.iter().any(|other| one.entry.names(other));
        let mark = one.live.annotation(OWNER);
        let is_needed =
            occasion == Occasion::Prune && bundle.claims.is_needed_by_an_issuer(&one.address);
        let is_spared =
            is_kept(&one.live) || is_needed || owner::taken_by_release(&one.live).is_some();
        if is_planned {
            let is_still_listed = bundle
                .spec
                .manifests
                .iter()
                .any(|manifest| Entry::of(manifest).names(&one.address));
            if mark == bundle.id && !is_still_listed {
                left.moving.push(one.entry);
            }
        } else if bundle.owns(mark, &one.address) && !is_spared {
            doomed.push(one);
        } else {
            staying.push(one.address);
            left.spared.push(one.entry);
        }
    }
    staying.extend(unlisted_objects(bundle, &doomed, kept, occasion, context).await?);
    doomed.retain(
        |one| match dependent(bundle, &one.address, &staying, occasion) {
            Some(dependent) => {
                context.warn(format!(
                    "{} stays, since deleting it would delete {dependent} too",
                    one.address
                ));
                false
            }
            None => true,
        },
    );
    left.held = holding_others(bundle, &doomed, occasion, context).await?;
    doomed.retain(|one| !left.held.contains(&one.entry));
    doomed.sort_by_key(|one| Reverse(stage(&one.object.kind)));
    Ok((doomed, left))
}

/// The namespaces and CRDs that hold someone else's claims, workloads or instances.
async fn holding_others(
    bundle: &Bundle,
    doomed: &[Doomed],
    occasion: Occasion,
    context: &Context,
) -> Result<Vec<Entry>> {
    let destroyed = bundle
        .claims
        .bundles
        .iter()
        .filter(|other| occasion == Occasion::Destroy && other.is_selected);
    let going = Going {
        uids: doomed.iter().map(|one| one.live.uid()).collect(),
        bundles: destroyed.map(|other| other.id.as_str()).collect(),
    };
    let mut held = Vec::new();
    for one in doomed {
        if let Some(why) =
            contents::objection(&one.address, &one.live, &going, context.cluster()?).await?
        {
            context.warn(format!("{} stays, since {why}. To let it go with all that it holds, annotate it with {DELETE_CONTENTS}=true", one.address));
            held.push(one.entry.clone());
        }
    }
    Ok(held)
}

pub(super) fn is_kept(live: &Value) -> bool {
    live.annotation("keystrap/keep") == "true"
        || live.annotation("helm.sh/resource-policy") == "keep"
}

/// What the plan's bundles list, and this run doesn't destroy.
async fn planned(bundle: &Bundle, occasion: Occasion, context: &Context) -> Result<Vec<Address>> {
    let mut planned = Vec::new();
    for claims in &bundle.claims.bundles {
        if occasion == Occasion::Destroy && claims.is_selected {
            continue;
        }
        planned.push(claims.inventory.clone());
        for (_, object) in &claims.objects {
            planned.extend(context.cluster()?.locate(object).await?);
        }
    }
    Ok(planned)
}

/// The plan's Secrets and the objects spared earlier, as far as they exist and would go with a doomed object.
async fn unlisted_objects(
    bundle: &Bundle,
    doomed: &[Doomed],
    kept: &BTreeSet<Entry>,
    occasion: Occasion,
    context: &Context,
) -> Result<Vec<Address>> {
    let cluster = context.cluster()?;
    if !doomed
        .iter()
        .any(|one| one.address.kind.is(NAMESPACE) || one.address.kind.is(CRD))
    {
        return Ok(Vec::new());
    }
    let secrets = bundle
        .claims
        .secrets
        .iter()
        .filter(|(_, is_retained)| *is_retained || occasion == Occasion::Prune);
    let mut candidates: Vec<Address> = secrets.map(|(secret, _)| secret.clone()).collect();
    if occasion == Occasion::Prune {
        candidates.extend(bundle.claims.issued.keys().cloned());
    }
    for entry in kept {
        candidates.extend(cluster.locate(&entry.object()).await?);
    }
    candidates.retain(|other| doomed.iter().any(|one| takes_along(&one.address, other)));
    let mut existing = Vec::new();
    for other in candidates {
        // What RBAC hides may well be there.
        match cluster.optional().get(&other).await {
            Ok(None) => {}
            Err(failure) if !failure.is_forbidden() => return Err(failure.into()),
            _ => existing.push(other),
        }
    }
    Ok(existing)
}

/// Something that must stay, and that would go with this namespace or CRD.
fn dependent(
    bundle: &Bundle,
    container: &Address,
    staying: &[Address],
    occasion: Occasion,
) -> Option<String> {
    if let Some(other) = staying.iter().find(|other| takes_along(container, other)) {
        return Some(other.located());
    }
    let holds_release = bundle
        .claims
        .release_namespaces
        .iter()
        .any(|(namespace, is_selected)| {
            container.kind.is(NAMESPACE)
                && container.name == *namespace
                && (occasion == Occasion::Prune || !is_selected)
        });
    if holds_release {
        Some("a release of this plan".to_owned())
    } else {
        None
    }
}

fn takes_along(container: &Address, other: &Address) -> bool {
    container.kind.is(NAMESPACE) && other.namespace == container.name
        || container.kind.is(CRD)
            && container.name == format!("{}.{}", other.kind.plural, other.kind.group)
}

/// Each stage is gone before the next goes, so that a controller outlives the objects that it finalizes.
async fn delete(
    doomed: &[Doomed],
    reason: &'static str,
    message: &str,
    context: &Context,
) -> Result<()> {
    let cluster = context.cluster()?;
    for group in
        doomed.chunk_by(|left, right| stage(&left.object.kind) == stage(&right.object.kind))
    {
        let one = async |one: &Doomed| -> Result<()> {
            if context.options.dry_run
                || cluster
                    .delete_exactly(&one.address, one.live.uid(), false)
                    .await?
            {
                context.changed("deleted", &one.address, reason, message);
            }
            Ok(())
        };
        futures::stream::iter(group.iter().filter(|one| !one.live.is_terminating()))
            .map(one)
            .buffer_unordered(CONCURRENCY)
            .try_collect::<()>()
            .await?;
        if !context.options.dry_run && !context.options.no_wait {
            await_gone(group, context).await?;
        }
    }
    Ok(())
}

async fn await_gone(doomed: &[Doomed], context: &Context) -> Result<()> {
    waiting::until_gone(
        doomed
            .iter()
            .map(|one| (one.object.clone(), Some(one.live.uid().to_owned())))
            .collect(),
        context,
    )
    .await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::kind::{CLUSTER_ROLE, DEPLOYMENT, SECRET};

    #[test]
    fn keystraps_and_helms_annotations_keep_an_object() {
        for (key, value, expected) in [
            ("keystrap/keep", "true", true),
            ("keystrap/keep", "false", false),
            ("helm.sh/resource-policy", "keep", true),
            ("helm.sh/resource-policy", "delete", false),
        ] {
            let live = json!({"metadata": {"annotations": {key: value}}});
            assert_eq!(is_kept(&live), expected, "{live}");
        }
    }

    #[test]
    fn a_namespace_or_a_definition_takes_its_objects_along() {
        let namespace = Address::new(NAMESPACE, "", "ns");
        let definition = Address::new(CRD, "", "deployments.apps");
        for (container, other, expected) in [
            (&namespace, Address::new(SECRET, "ns", "a"), true),
            (&namespace, Address::new(SECRET, "elsewhere", "a"), false),
            (&namespace, Address::new(CLUSTER_ROLE, "", "ns"), false),
            (&definition, Address::new(DEPLOYMENT, "ns", "a"), true),
            (&definition, Address::new(SECRET, "ns", "a"), false),
            (
                &Address::new(SECRET, "ns", "ns"),
                Address::new(SECRET, "ns", "a"),
                false,
            ),
        ] {
            assert_eq!(
                takes_along(container, &other),
                expected,
                "{container} and {}",
                other.located()
            );
        }
    }
}
