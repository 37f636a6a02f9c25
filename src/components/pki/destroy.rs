//! Removing a `pki` component's keys, where its `deletionPolicy` asks for that.

use super::definition::Definition;
use super::observed::read_snapshot;
use super::state::{self, State};
use super::{ownership, places};
use crate::error::Result;
use crate::lifecycle::{Attempt, Context};
use crate::material::owner::{self, OWNER};
use crate::material::{MANAGED_BY, MOST_LOST_RACES, MaterialError, STATE_ANNOTATION, Snapshot};
use crate::objects::Address;
use crate::store::{Edit, Record};

pub(super) async fn destroy(pki: &Definition, context: &Context) -> Result<()> {
    let spec = &pki.spec;
    if !spec.delete_on_destroy {
        context.report().applied(
            true,
            "Retained",
            "the Secrets stay, as deletionPolicy is not Delete",
        );
        return Ok(());
    }
    'again: for _ in 0..MOST_LOST_RACES {
        let snapshot = read_snapshot(spec, context).await?;
        for (address, record, edit) in removals(pki, &snapshot)? {
            let rest = edit.applied_to(Some(record));
            let is_ours_alone = record.annotation(OWNER).is_some()
                || record
                    .labels
                    .get(MANAGED_BY.0)
                    .is_some_and(|manager| manager == MANAGED_BY.1);
            let deletes = is_ours_alone && rest.data.keys().all(|key| edit.data.contains_key(key));
            let is_done = if context.options.dry_run {
                true
            } else if deletes {
                context.store.delete(address, record).await?
            } else {
                context
                    .store
                    .write(address, Some(record), &edit)
                    .await?
                    .is_some()
            };
            if !is_done {
                continue 'again;
            }
            if deletes {
                context.changed("deleted", address, "Destroyed", "deletionPolicy is Delete");
            } else {
                context.changed(
                    "updated",
                    address,
                    "Destroyed",
                    "this plan's keys are removed, and the rest stays",
                );
            }
        }
        return Ok(());
    }
    Err(MaterialError::Contested.into())
}

pub(super) async fn wait_deleted(pki: &Definition, context: &Context) -> Result<()> {
    let spec = &pki.spec;
    let look = async || {
        let snapshot = read_snapshot(spec, context).await?;
        let left = removals(pki, &snapshot)?;
        Ok(left.first().map_or(Attempt::Done(()), |(address, ..)| {
            Attempt::NotYet(format!(
                "{} is still there; see whether a finalizer holds it",
                address.located()
            ))
        }))
    };
    if spec.delete_on_destroy {
        context.poll(&spec.authority.secret.to_string(), look).await
    } else {
        Ok(())
    }
}

/// The authority comes last, so that no leaf is ever left without it. A webhook keeps its bundle,
/// since one without would fail every call.
fn removals<'a>(
    pki: &'a Definition,
    snapshot: &'a Snapshot,
) -> Result<Vec<(&'a Address, &'a Record, Edit)>> {
    let (spec, state) = (&pki.spec, State::load(&pki.spec, snapshot)?);
    let mut removals = Vec::new();
    for address in places::written(spec) {
        let Some(record) = snapshot
            .record(address)
            .filter(|record| record.object.is_none())
        else {
            continue;
        };
        let mut edit = Edit::default();
        let mut keys: Vec<String> = Vec::new();
        for slot in places::slots(spec).filter(|slot| slot.object == address) {
            if !slot.is_shared {
                ownership::check_one(slot, pki, snapshot, &state, false)
                    .map_err(|conflict| MaterialError::NotOurs(vec![conflict]))?;
            }
            // What was never adopted is not ours to remove.
            if ownership::is_ours(slot, pki, snapshot, &state) {
                keys.extend(places::keys_of(slot, spec));
                owner::unmark(slot, record, &mut edit);
            }
        }
        if let Some(slot) = state::slot(spec).filter(|slot| slot.holder == address) {
            edit.annotations.insert(
                STATE_ANNOTATION.to_owned(),
                slot.annotation(None::<&State>, snapshot)?,
            );
        }
        let is_required = |key: &str| record.is_tls && ["tls.crt", "tls.key"].contains(&key);
        for key in keys {
            let left = if is_required(&key) {
                Some(Vec::new())
            } else {
                None
            };
            edit.data.insert(key, left);
        }
        edit.reduce(Some(record));
        if !edit.is_empty() {
            removals.push((address, record, edit));
        }
    }
    removals.sort_by_key(|(address, ..)| **address == spec.authority.secret);
    Ok(removals)
}
