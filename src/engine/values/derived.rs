//! A derived value follows its inputs, once it is known to be keystrap's.

use super::assess::{Assessor, ValueState};
use super::given;
use super::problem::Problem;
use super::verified::Check;
use crate::engine::diff::ValueReason;
use crate::plan::{self, DataEntry, KeyAddress};
use crate::secret::SecretBytes;
use crate::values::{Inputs, Recipe, Standing, ValueError};

pub(super) fn assess(assessor: &mut Assessor<'_>, entry: &DataEntry) -> ValueState {
    let input = assessor.input;
    let was_given = given::holds_lone_value(input, &KeyAddress::new(assessor.object, &entry.key));
    if was_given {
        assessor.result.notes.note_derived(assessor.object, entry);
    }
    let is_ours = was_given || assessor.notes.derived.contains(&entry.key);
    let is_requested = assessor.is_requested(entry);
    let raw = input
        .objects
        .record(assessor.object)
        .and_then(|record| record.data.get(&entry.key));
    if entry.recipe.is_placeholder() && !is_ours && raw.is_some() {
        return ValueState::Valid(Standing::default());
    }
    let stored = assessor.stored(entry).filter(|_| !is_requested);
    if let Some(stored) = stored.filter(|_| !is_ours) {
        if let Some(state) = objection_to_adoption(assessor, entry, stored) {
            return state;
        }
        assessor.result.notes.note_derived(assessor.object, entry);
        let inputs = assessor.inputs_after(entry).unwrap_or_default();
        assessor
            .result
            .notes
            .note_salt(&entry.key, &entry.recipe, stored.expose(), &inputs);
    }

    let state = follow_inputs(assessor, entry, raw);
    let empty = entry
        .inputs
        .iter()
        .find(|read| input.objects.is_empty_input(read));
    if let (Some(stored), Some(_)) = (stored, state.reason()) {
        if let Some(empty) =
            empty.filter(|_| !assessor.notes.made_from_nothing.contains(&entry.key))
        {
            return ValueState::Stuck(Problem::LostInput(empty.reference.to_string()));
        }
        if is_shared(assessor, entry, stored) {
            return ValueState::Stuck(Problem::Shared);
        }
    }
    if matches!(state, ValueState::Valid(_)) {
        assessor
            .result
            .notes
            .note_empty_input(&entry.key, empty.is_some());
    }
    state
}

fn follow_inputs(
    assessor: &mut Assessor<'_>,
    entry: &DataEntry,
    raw: Option<&SecretBytes>,
) -> ValueState {
    if let Some(state) = assessor.lack_of_inputs(entry) {
        return state;
    }
    let inputs = assessor.inputs_after(entry);
    let Some(raw) = raw else {
        // An input that the value can't be made from would fail the write as a whole.
        let defect =
            inputs.and_then(|inputs| entry.recipe.check(b"", &inputs, assessor.input.now).err());
        return defect.map_or(ValueState::Make(ValueReason::Missing), |error| {
            ValueState::Stuck(Problem::Failed(error))
        });
    };
    let Some(inputs) = inputs else {
        return ValueState::Make(ValueReason::InputChanged);
    };

    let is_requested = assessor.is_requested(entry);
    // Only a salted value would come out otherwise. A new token, for one, would not void the old one.
    let wants_new_salt = is_requested && entry.recipe.is_salted();
    let started_at = assessor.input.run.started_at;
    match check(assessor, entry, raw, inputs) {
        Err(error) if !is_requested => ValueState::Stuck(Problem::Failed(error)),
        Ok(_) if !is_requested && assessor.notes.has_dropped_field(entry) => {
            ValueState::Make(ValueReason::InputChanged)
        }
        Ok(standing)
            if standing.agrees && standing.renew_at.is_some_and(|due| due <= started_at) =>
        {
            ValueState::Due(standing)
        }
        Ok(standing) if standing.agrees && !wants_new_salt => ValueState::Valid(standing),
        _ if is_requested => ValueState::Make(ValueReason::Requested),
        _ if raw.is_blank() => ValueState::Make(ValueReason::Missing),
        _ => ValueState::Make(ValueReason::InputChanged),
    }
}

/// Why a value that keystrap didn't write can't be taken over: it may be all that is left of a password or a key.
fn objection_to_adoption(
    assessor: &mut Assessor<'_>,
    entry: &DataEntry,
    stored: &SecretBytes,
) -> Option<ValueState> {
    if let Some(problem) = assessor.unfit_input(entry) {
        return Some(ValueState::Stuck(problem));
    }
    let mut inputs = Inputs::new();
    for input in &entry.inputs {
        let value = match assessor
            .input
            .objects
            .input(input)
            .or_else(|| assessor.known(input))
        {
            Some(value) => value,
            None if input.is_external => return assessor.lack_of_inputs(entry),
            None if assessor.is_unsettled(input) && assessor.input.has_copy_or_is_text(input) => {
                return Some(ValueState::Waiting);
            }
            None => return Some(ValueState::Stuck(Problem::Foreign)),
        };
        inputs.insert(input.reference.clone(), value);
    }
    let was_original = assessor.notes.generated.contains_key(&entry.key);
    match check(assessor, entry, stored, inputs) {
        Ok(standing) if standing.agrees || standing.is_from_inputs && !was_original => None,
        Ok(_) => Some(ValueState::Stuck(Problem::Foreign)),
        Err(error) => Some(ValueState::Stuck(Problem::Failed(error))),
    }
}

/// Whether the stored file holds entries of others, by the inputs that it was made from.
fn is_shared(assessor: &mut Assessor<'_>, entry: &DataEntry, stored: &SecretBytes) -> bool {
    if matches!(entry.recipe, Recipe::Text(_) | Recipe::Jwt(_)) {
        return false;
    }
    let objects = assessor.input.objects;
    let value = |input: &plan::Input| {
        Some((
            input.reference.clone(),
            objects.input(input).or_else(|| assessor.known(input))?,
        ))
    };
    let Some(inputs) = entry.inputs.iter().map(value).collect::<Option<Inputs>>() else {
        return false;
    };
    check(assessor, entry, stored, inputs).is_ok_and(|standing| standing.is_shared)
}

/// A slow check that has no answer yet is asked for, and taken to pass.
fn check(
    assessor: &mut Assessor<'_>,
    entry: &DataEntry,
    stored: &SecretBytes,
    inputs: Inputs,
) -> Result<Standing, ValueError> {
    let input = assessor.input;
    if !entry.recipe.is_salted() {
        return entry.recipe.check(stored.expose(), &inputs, input.now);
    }
    let check = Check {
        object: assessor.object.clone(),
        key: entry.key.clone(),
        recipe: entry.recipe.clone(),
        stored: stored.clone(),
        inputs,
    };
    if let Some(result) = input.world.verified.get(&check) {
        return result;
    }
    let open = &mut assessor.result.checks;
    if open.last().is_none_or(|last| last.key != check.key) {
        open.push(check);
    }
    Ok(Standing {
        agrees: true,
        ..Standing::default()
    })
}
