//! What `destroy` removes of a `pki` component.

use super::definition::Definition;
use super::observed::read_snapshot;
use super::state::{self, State};
use super::{ownership, places};
use crate::components::data::Notes;
use crate::components::leftovers;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::material::removal::Removal;
use crate::material::{MaterialError, STATE_ANNOTATION, owner};
use crate::store::Edit;

/// The authority comes last, so that no leaf is ever left without it. A webhook keeps its bundle,
/// since one without would fail every call.
pub(super) async fn removals(pki: &Definition, context: &Context) -> Result<Vec<Removal>> {
    let spec = &pki.spec;
    let snapshot = &read_snapshot(&pki.spec, context).await?;
    let state = State::load(spec, snapshot)?;
    let left = pki.footprint.leftovers(snapshot, context).await?;
    let mut addresses = Vec::from_iter(places::written(spec));
    let mut removals = leftovers::removals(&left, |object| addresses.contains(&object), context)?;
    addresses.sort_by_key(|address| **address == spec.authority.secret);
    for address in addresses {
        let Some(record) = snapshot
            .record(address)
            .filter(|record| record.object.is_none())
        else {
            continue;
        };
        let mut edit = Edit::default();
        let mut keys = leftovers::release(&left, address, record, &mut edit);
        pki.footprint.erase(record, &mut edit);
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
        if !keys.is_empty() {
            let data = spec.data.iter().find(|data| data.object == *address);
            let entries = data.map(|data| data.entries.as_slice()).unwrap_or_default();
            keys.extend(Notes::release(
                address, entries, &keys, snapshot, &mut edit,
            )?);
        }
        removals.extend(Removal::new(address, record, keys, edit));
    }
    Ok(removals)
}
