//! Where a `secrets` component keeps its record of restarts, and what that compares. Pure.

use std::collections::BTreeMap;

use super::definition::Definition;
use super::observed::Observed;
use crate::components::chore::Writes;
use crate::components::data::{Notes, Writer};
use crate::consumers::Supply;
use crate::consumers::ledger::Ledger;
use crate::material::{MaterialError, STATE_ANNOTATION, Snapshot, StateSlot};
use crate::objects::Address;

/// No key has brackets, so no `pki` component in the same Secret has this entry.
const ENTRY: &str = "(secrets)";

pub(super) fn slot(holder: &Address) -> StateSlot<'_> {
    StateSlot {
        holder,
        entry: ENTRY.to_owned(),
    }
}

/// It may lie in a Secret that was the first before the plan changed.
pub(super) fn load(secrets: &Definition, snapshot: &Snapshot) -> Result<Ledger, MaterialError> {
    for item in &secrets.spec.data {
        if let Some(ledger) = slot(&item.object).load(snapshot)? {
            return Ok(ledger);
        }
    }
    Ok(Ledger::default())
}

/// Puts it into the first Secret, and takes it out of any other.
pub(super) fn store<'a>(
    ledger: &Ledger,
    secrets: &'a Definition,
    snapshot: &Snapshot,
    writes: &mut Writes<'a>,
) -> Result<(), MaterialError> {
    for item in &secrets.spec.data {
        let is_holder = item.object == *secrets.holder() && *ledger != Ledger::default();
        let text = slot(&item.object).annotation(is_holder.then_some(ledger), snapshot)?;
        let record = snapshot.record(&item.object);
        if text.as_deref() != record.and_then(|record| record.annotation(STATE_ANNOTATION)) {
            let edit = &mut writes.entry(&item.object).or_default().edit;
            edit.annotations.insert(STATE_ANNOTATION.to_owned(), text);
        }
    }
    Ok(())
}

/// With `is_refill`, a Secret that is absent counts as one that pods have read, and not as one that is yet to be made.
pub(super) fn supply(
    secrets: &Definition,
    seen: &Observed,
    is_refill: impl Fn(&Address) -> bool,
) -> Supply {
    let snapshot = &seen.snapshot;
    let mut revisions = BTreeMap::new();
    for item in &secrets.spec.data {
        if snapshot.record(&item.object).is_some() || is_refill(&item.object) {
            let revision = Notes::revision(&item.object, Writer::Secrets, snapshot);
            revisions.insert(item.object.id(), revision.unwrap_or_default());
        }
    }
    let holder = secrets.holder();
    Supply {
        layout: secrets.layout.clone(),
        digests: BTreeMap::new(),
        secrets: revisions,
        expected: None,
        witness: None,
        holder: (holder.clone(), snapshot.version(holder).map(str::to_owned)),
    }
}
