//! What happens to the keys that have left a plan: a warning, until `destroy` or a person removes them.

use super::data::Notes;
use super::footprint::Leftover;
use crate::lifecycle::Context;
use crate::material::owner::{self, Slot};
use crate::material::removal::Removal;
use crate::material::{MaterialError, Snapshot};
use crate::objects::Address;
use crate::store::{Edit, Record};

pub(super) fn warn(leftovers: &[Leftover], context: &Context) {
    for Leftover {
        object,
        keys,
        record,
    } in leftovers
    {
        let object = object.located();
        let keys = Vec::from_iter(keys.iter().cloned()).join(", ");
        context.warn(match record {
            Some(_) => format!("{object} still holds what has left the plan: {keys}. Nothing renews it, so delete it once nothing reads it"),
            None => format!("{object} has left the plan, and this role may not read it. Delete it once nothing reads it, and then remove the annotation keystrap/wrote from this component's Secrets"),
        });
    }
}

/// Removals for the objects that the plan no longer names at all.
pub(super) fn removals(
    leftovers: &[Leftover],
    is_planned: impl Fn(&Address) -> bool,
    context: &Context,
) -> Result<Vec<Removal>, MaterialError> {
    let mut removals = Vec::new();
    for left in leftovers.iter().filter(|left| !is_planned(&left.object)) {
        let Some(record) = &left.record else {
            warn(std::slice::from_ref(left), context);
            continue;
        };
        let mut edit = Edit::default();
        let keys = release(leftovers, &left.object, record, &mut edit);
        let mut snapshot = Snapshot::default();
        snapshot.records.insert(left.object.clone(), record.clone());
        Notes::release(&left.object, &[], &keys, &snapshot, &mut edit)?;
        removals.extend(Removal::new(&left.object, record, keys, edit));
    }
    Ok(removals)
}

/// Takes the plan's marks off the leftovers in one object, and gives their keys.
pub(super) fn release(
    leftovers: &[Leftover],
    object: &Address,
    record: &Record,
    edit: &mut Edit,
) -> Vec<String> {
    let of_object = leftovers.iter().filter(|left| left.object == *object);
    let keys: Vec<String> = of_object.flat_map(|left| left.keys.clone()).collect();
    for key in &keys {
        owner::unmark(
            Slot {
                object,
                key,
                is_shared: true,
            },
            record,
            edit,
        );
    }
    keys
}
