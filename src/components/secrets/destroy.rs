//! What `destroy` removes of a `secrets` component.

use super::definition::{self, Definition};
use super::ledger;
use super::observed::read_snapshot;
use crate::components::data::Notes;
use crate::components::leftovers;
use crate::consumers::ledger::Ledger;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::material::STATE_ANNOTATION;
use crate::material::owner;
use crate::material::removal::Removal;
use crate::objects::Address;
use crate::store::Edit;

/// What others follow from goes last.
pub(super) async fn removals(secrets: &Definition, context: &Context) -> Result<Vec<Removal>> {
    let snapshot = read_snapshot(secrets, context).await?;
    secrets.check_ownership(&snapshot)?;
    let left = secrets.footprint.leftovers(&snapshot, context).await?;
    let is_planned = |object: &Address| secrets.spec.data.iter().any(|item| item.object == *object);
    let mut removals = leftovers::removals(&left, is_planned, context)?;
    for item in secrets.spec.data.iter().rev() {
        let Some(record) = snapshot.record(&item.object) else {
            continue;
        };
        let mut edit = Edit::default();
        let mut keys = leftovers::release(&left, &item.object, record, &mut edit);
        keys.extend(Notes::release(
            &item.object,
            &item.entries,
            &keys,
            &snapshot,
            &mut edit,
        )?);
        secrets.footprint.erase(record, &mut edit);
        for slot in definition::slots(item) {
            owner::unmark(slot, record, &mut edit);
        }
        let state = ledger::slot(&item.object).annotation(None::<&Ledger>, &snapshot)?;
        edit.annotations.insert(STATE_ANNOTATION.to_owned(), state);
        removals.extend(Removal::new(&item.object, record, keys, edit));
    }
    Ok(removals)
}
