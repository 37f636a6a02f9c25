//! What ends a replacement and a rename, once their readers are through.

use crate::engine::diff::{Diffs, Reason};
use crate::engine::input::Input;
use crate::engine::stored::state_secret;
use crate::objects::Read;
use crate::plan::KeyAddress;

/// Whether one of the component's Secrets marks a replacement that is under way.
pub(in crate::engine) fn is_replacing(input: Input<'_>) -> bool {
    input
        .component
        .originals()
        .any(|(place, _)| input.objects.is_replacing(&place.object, &place.key))
}

/// Takes those marks off.
pub(in crate::engine) fn finish_replacements(input: Input<'_>) -> Diffs {
    let mut diffs = Diffs::new();
    for data in input.component.spec.data() {
        let Some(stored) = input.objects.stored_notes(&data.object) else {
            continue;
        };
        let mut notes = stored.clone();
        notes
            .replacing
            .retain(|key| data.entries.iter().all(|entry| entry.key != *key));
        if notes != *stored {
            notes.store(&mut diffs.entry(data.object.clone()).or_default().edit);
        }
    }
    diffs
}

/// Removes each key that was renamed, and that nothing reads any more. Its notes stay, so that an
/// older keystrap with the older plan takes it for lost, and makes no new value.
pub(in crate::engine) fn remove_renamed_keys(input: Input<'_>) -> Diffs {
    let mut diffs = Diffs::new();
    let command = &input.run.command;
    // The upgrade may yet fail, and a CronJob may have the older plan.
    if !command.may_restart() || command.is_renewal {
        return diffs;
    }
    for (place, entry) in input.component.originals() {
        for former in entry
            .formerly
            .iter()
            .filter(|former| has_moved(input, former, &place) && !is_read(input, former))
        {
            let diff = diffs.entry(former.object.clone()).or_default();
            diff.edit.data.insert(former.key.clone(), None);
            diff.reasons.push(Reason::RenamedAway {
                key: former.key.clone(),
                to: place.clone(),
            });
        }
    }
    diffs
}

/// Whether the old key is still there as keystrap left it, and can go.
fn has_moved(input: Input<'_>, former: &KeyAddress, place: &KeyAddress) -> bool {
    let Some((record, original)) = input
        .objects
        .record(&former.object)
        .zip(input.original(former))
    else {
        return false;
    };
    let is_planned = input
        .component
        .plan
        .keys
        .get(&former.object)
        .is_some_and(|keys| keys.contains(&former.key));
    original.moved_to == Some(state_secret::id(place))
        && record
            .get(&former.key)
            .is_some_and(|value| original.holds(value))
        && !is_planned
        && !record.immutable
        && !record.requires(&former.key)
}

fn is_read(input: Input<'_>, former: &KeyAddress) -> bool {
    let workloads = input.workloads();
    let reads_it = |reads: &[Read]| {
        reads
            .iter()
            .any(|read| read.covers(&former.object, &former.key))
    };
    workloads.hidden.contains(&former.object.namespace)
        || workloads.running.iter().any(|pod| reads_it(&pod.reads))
        || workloads
            .found
            .values()
            .any(|workload| reads_it(&workload.reads()))
}
