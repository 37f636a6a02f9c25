//! Removing a `pki` component's keys, where its `deletionPolicy` asks for that.

use super::ownership::{self, BUNDLES, OWNER};
use super::snapshot::{self, Snapshot};
use super::state::{self, State};
use crate::components::MANAGED_BY;
use crate::error::{Error, Result};
use crate::lifecycle::Context;
use crate::objects::Address;
use crate::plan::PkiSpec;
use crate::store::{Edit, Record};

const MOST_LOST_RACES: usize = 20;

pub(super) async fn destroy(spec: &PkiSpec, context: &Context) -> Result<()> {
    if !spec.delete_on_destroy {
        context.report().applied(true, "Retained", "the Secrets stay, as deletionPolicy is not Delete");
        return Ok(());
    }
    'again: for _ in 0..MOST_LOST_RACES {
        let snapshot = Snapshot::observe(spec, context).await?;
        for (address, record, edit) in removals(spec, &snapshot, &context.plan)? {
            let rest = edit.applied_to(Some(record));
            let is_ours_alone = record.annotation(OWNER).is_some()
                || record.labels.get(MANAGED_BY.0).is_some_and(|manager| manager == MANAGED_BY.1);
            let deletes = is_ours_alone && rest.data.keys().all(|key| edit.data.contains_key(key));
            let done = match (context.options.dry_run, deletes) {
                (true, _) => true,
                (false, true) => context.store.delete(address, record).await?,
                (false, false) => context.store.write(address, Some(record), &edit).await?.is_some(),
            };
            match (done, deletes) {
                (false, _) => continue 'again,
                (true, true) => context.changed("deleted", address, "Destroyed", "deletionPolicy is Delete"),
                (true, false) => {
                    context.changed("updated", address, "Destroyed", "this plan's keys are removed, and the rest stays")
                }
            }
        }
        return Ok(());
    }
    Err(Error::Failed("something else keeps changing the Secrets".to_owned()))
}

pub(super) async fn wait_deleted(spec: &PkiSpec, context: &Context) -> Result<()> {
    let look = async || {
        let snapshot = Snapshot::observe(spec, context).await?;
        let left = removals(spec, &snapshot, &context.plan)?;
        Ok(left.first().map_or(Ok(()), |(address, ..)| {
            Err(format!("{} is still there; see whether a finalizer holds it", address.located()))
        }))
    };
    if spec.delete_on_destroy { context.poll(&spec.authority.secret.to_string(), look).await } else { Ok(()) }
}

/// The authority comes last, so that no leaf is ever left without it. A webhook keeps its bundle,
/// since one without would fail every call.
fn removals<'a>(spec: &'a PkiSpec, snapshot: &'a Snapshot, plan: &str) -> Result<Vec<(&'a Address, &'a Record, Edit)>> {
    let mut removals = Vec::new();
    for address in snapshot::written(spec) {
        let Some(record) = snapshot.record(address).filter(|record| record.object.is_none()) else {
            continue;
        };
        ownership::check(address, Some(record), plan)?;
        let mut edit = Edit::default();
        let mut keys: Vec<String> = Vec::new();
        // What was never adopted is not ours to remove.
        if record.annotation(OWNER).is_some() {
            let leaves = spec.leaves.iter().filter(|leaf| leaf.secret == *address);
            keys.extend(
                leaves
                    .flat_map(|leaf| [Some(&leaf.cert_key), Some(&leaf.key_key), leaf.bundle_key.as_ref()])
                    .flatten()
                    .cloned(),
            );
            if *address == spec.authority.secret {
                keys.extend([
                    spec.authority.cert_key.clone(),
                    spec.authority.key_key.clone(),
                    spec.authority.next_key_key(),
                ]);
            }
        }
        if snapshot::anchor(spec) == Some(address) {
            edit.annotations.insert(state::ANNOTATION.to_owned(), State::annotation(None, spec, snapshot)?);
        }
        let mut owners = record.annotation(BUNDLES).map(str::to_owned);
        for target in spec.trust.iter().filter(|target| {
            target.object == *address && ownership::bundle_owner(Some(record), target).as_deref() == Some(plan)
        }) {
            keys.extend(target.key.clone());
            owners = ownership::with_bundle_owner(owners.as_deref(), target, None);
        }
        edit.annotations.insert(BUNDLES.to_owned(), owners);
        let is_required = |key: &str| record.is_tls && ["tls.crt", "tls.key"].contains(&key);
        edit.data.extend(keys.into_iter().map(|key| (key.clone(), is_required(&key).then(Vec::new))));
        edit.reduce(Some(record));
        if !edit.is_empty() {
            removals.push((address, record, edit));
        }
    }
    removals.sort_by_key(|(address, ..)| **address == spec.authority.secret);
    Ok(removals)
}
