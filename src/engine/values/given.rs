//! `value`: the user's word wins while it isn't empty, and an upgrade that never finished gives back what it displaced.

use super::copies;
use crate::engine::diff::{Diffs, Reason};
use crate::engine::input::Input;
use crate::engine::save::Save;
use crate::engine::stored::state_secret::Original;
use crate::plan::{DataEntry, KeyAddress};
use crate::secret::SecretBytes;
use crate::values::Recipe;

/// How a run stands to the plan's `value`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Given {
    /// There is none, or the entry has it now as its copy or its pending value.
    Followed,
    /// A CronJob may have the older plan, so it leaves the change to a hook.
    LeftToHook,
}

/// Brings the entry up with the plan's `value`.
pub(super) fn follow(
    input: Input<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
    original: &mut Original,
) -> Given {
    let command = &input.run.command;
    let wanted = entry
        .value
        .clone()
        .or_else(|| rolled_back_to(input, entry, original));
    let is_met = wanted.is_some() && wanted == original.copy;
    original.is_given |= is_met && entry.value.is_some();

    let is_marked = input
        .objects
        .stored_notes(&place.object)
        .is_some_and(|notes| notes.overlapping.contains(&place.key));
    // The server may have the pending value already, so that replacement is finished first.
    if entry.login.is_some()
        && original.pending.is_some()
        && is_marked
        && original.outgoing.is_none()
    {
        return Given::Followed;
    }
    if entry.login.is_some()
        && command.is_renewal
        && original.has_given_pending
        && original.pending != wanted
        && !is_marked
    {
        original.pending = None;
        original.has_given_pending = false;
    }

    let undoes_edit = input
        .original(place)
        .is_some_and(|stored| stored.is_given && stored.copy == wanted);
    if command.is_renewal && !undoes_edit {
        return if wanted.is_none() || is_met || wanted == original.pending {
            Given::Followed
        } else {
            Given::LeftToHook
        };
    }
    if is_met || original.has_given_pending {
        original.pending = None;
        original.has_given_pending = false;
    }
    let is_plain_deploy = !command.is_hook() && !command.is_renewal && command.rotate.is_none();
    if command.concludes || is_met && (is_plain_deploy || original.displaced == wanted) {
        original.displaced = None;
        original.displaced_by = None;
    }
    if let Some(wanted) = wanted.filter(|_| !is_met) {
        set(input, entry, original, wanted, undoes_edit);
    }
    Given::Followed
}

fn set(
    input: Input<'_>,
    entry: &DataEntry,
    original: &mut Original,
    wanted: SecretBytes,
    undoes_edit: bool,
) {
    let command = &input.run.command;
    original.generation = original.generation.max(entry.generation);
    if original.copy.is_none() {
        original.copy = Some(wanted);
        original.since = Some(input.now);
        original.is_given = true;
        return;
    }
    if command.is_hook() && !command.is_last_hook && !undoes_edit && original.displaced.is_none() {
        original.displaced = original.copy.clone();
        original.displaced_by = command.revision;
    }
    original.pending = Some(wanted);
    original.has_given_pending = true;
}

/// A rollback runs the hooks as they were rendered for an earlier revision. Argo CD has only the first.
fn rolled_back_to(input: Input<'_>, entry: &DataEntry, original: &Original) -> Option<SecretBytes> {
    let command = &input.run.command;
    let is_rollback = command.is_hook() && command.revision <= original.displaced_by;
    original
        .displaced
        .clone()
        .filter(|_| is_rollback && !matches!(entry.recipe, Recipe::Given))
}

/// Whether the key holds what a lone `value` put there, which the user's values can give again.
pub(in crate::engine) fn holds_lone_value(input: Input<'_>, place: &KeyAddress) -> bool {
    input.original(place).is_some_and(|original| {
        is_lone(original)
            && original.is_given
            && original.copy.as_ref() == input.objects.value(&place.object, &place.key)
    })
}

fn is_lone(original: &Original) -> bool {
    original.generator.as_deref() == Some(Recipe::Given.name())
}

/// The keys of this component's objects whose lone `value` is empty, or has left the plan.
fn withdrawn(input: Input<'_>) -> Vec<(&KeyAddress, &Original)> {
    let command = &input.run.command;
    let component = input.component;
    // The upgrade may yet fail, and a CronJob may have the older plan.
    if command.is_pre_hook && !command.is_last_hook || command.is_renewal {
        return Vec::new();
    }
    let plan = &component.plan;
    let has_left = |place: &KeyAddress| {
        !plan.formers.contains(place)
            && plan
                .keys
                .get(&place.object)
                .is_some_and(|keys| !keys.contains(&place.key))
    };
    input
        .world
        .entries_in(component)
        .filter(|(_, original)| is_lone(original))
        .filter(|(place, original)| {
            plan.withdrawn.contains(place)
                || has_left(place) && copies::is_own(input, place, original)
        })
        .collect()
}

/// A key without which a consumer could not start is only emptied.
pub(in crate::engine) fn remove_withdrawn(input: Input<'_>) -> Diffs {
    let mut diffs = Diffs::new();
    for (KeyAddress { object, key }, original) in withdrawn(input) {
        let Some(record) = input
            .objects
            .record(object)
            .filter(|record| record.get(key).is_some_and(|value| original.holds(value)))
        else {
            continue;
        };
        let mut reads = input
            .workloads()
            .found
            .values()
            .flat_map(|workload| workload.reads());
        let is_needed = record.requires(key)
            || reads
                .any(|read| !read.is_optional && read.key.is_some() && read.covers(object, key));
        let diff = diffs.entry(object.clone()).or_default();
        diff.edit
            .data
            .insert(key.clone(), is_needed.then(SecretBytes::default));
        diff.reasons.push(Reason::Withdrawn(key.clone()));
    }
    for (object, diff) in &mut diffs {
        let mut notes = input
            .objects
            .stored_notes(object)
            .cloned()
            .unwrap_or_default();
        diff.edit.data.keys().for_each(|key| notes.forget(key));
        notes.store(&mut diff.edit);
    }
    diffs
}

/// The copy of a removed key goes too, unless someone else had put those bytes there.
pub(super) fn forget_withdrawn(input: Input<'_>, save: &mut Save) {
    for (place, original) in withdrawn(input) {
        if original.is_given && input.objects.value(&place.object, &place.key).is_none() {
            save.forgotten.push(place.clone());
        }
    }
}
