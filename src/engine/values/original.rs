//! An original is adopted whatever its shape, put back from its copy, and replaced only on request.

use super::assess::{Assessor, ValueState};
use super::given::{self, Given};
use super::problem::Problem;
use super::{copies, fit, login, loss};
use crate::engine::diff::{NewOriginal, ValueReason};
use crate::engine::input::Input;
use crate::engine::stored::state_secret::{Original, Slot};
use crate::plan::{DataEntry, KeyAddress};
use crate::values::Standing;

pub(super) fn assess(assessor: &mut Assessor<'_>, entry: &DataEntry) -> ValueState {
    let input = assessor.input;
    let place = KeyAddress::new(assessor.object, &entry.key);
    if let Some(state) = entry
        .login
        .as_ref()
        .and_then(|spec| login::objection(assessor, &place, entry, spec))
    {
        return state;
    }
    let mut original = copies::reconcile(input, &place, entry, &mut assessor.result.save);
    let is_aborting = input.run.command.aborts_keys()
        && input.is_named(&place.object, &place.key)
        && !input.run.is_at_rest;
    if let Some(spec) = &entry.login {
        login::follow(input, &place, spec, &mut original);
        if is_aborting && entry.value.is_none() {
            login::abort(spec, &mut original);
        }
    }
    let given = given::follow(input, &place, entry, &mut original);
    let mut state = decide(assessor, &place, entry, &original);
    if matches!(state, ValueState::Valid(_)) {
        state = fit::follow(entry, &mut original).unwrap_or(state);
    }
    if given == Given::LeftToHook {
        state = match state {
            ValueState::Valid(_) | ValueState::Refused(_) => {
                ValueState::Pending("a hook, since a CronJob never sets a `value`".to_owned())
            }
            ValueState::Generate(_) => ValueState::Stuck(Problem::NotMadeByHook),
            other => other,
        };
    }
    if is_aborting && entry.value.is_some() {
        state = ValueState::Refused(Problem::GivenGoesBack);
    } else if is_aborting && !original.is_aborted && original.outgoing.is_none() {
        state = ValueState::Refused(Problem::NoWayBack);
    }
    if let Some(spec) = &entry.login {
        state = login::carry(assessor, &place, spec, &mut original, state);
    }
    if let ValueState::Generate(reason) = state {
        state = generate(assessor, &place, entry, reason, &mut original);
    }

    // A loss is noted too, so that it outlasts the pod that shows it.
    if assessor.stored(entry).is_some() || matches!(state, ValueState::Stuck(Problem::LostUnder(_)))
    {
        assessor
            .result
            .notes
            .note_original(&entry.key, original.generation);
    }
    let has_value = original.copy.is_some() || matches!(state, ValueState::Generate(_));
    if has_value && input.original(&place) != Some(&original) {
        assessor.result.save.originals.insert(place, original);
    }
    state
}

fn decide(
    assessor: &Assessor<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
    original: &Original,
) -> ValueState {
    let input = assessor.input;
    let has_value = entry.value.is_some() || entry.is_withdrawn();
    if has_value && assessor.is_requested(entry) {
        return ValueState::Refused(Problem::Given);
    }
    if entry.is_withdrawn() {
        return match assessor.stored(entry) {
            Some(_) => {
                ValueState::Pending("a post hook or a `deploy`, which removes it".to_owned())
            }
            None => ValueState::Valid(Standing::default()),
        };
    }
    let Some(copy) = &original.copy else {
        let is_raised = original.generation < entry.generation;
        return match loss::evidence(input, place, entry, &assessor.notes) {
            _ if assessor.is_requested(entry) => ValueState::Generate(ValueReason::Requested),
            _ if is_raised => ValueState::Generate(ValueReason::GenerationRaised),
            Some(problem) => ValueState::Stuck(problem),
            None => ValueState::Generate(ValueReason::Missing),
        };
    };
    if let Some(pending) = &original.pending {
        let reason = if original.has_given_pending {
            ValueReason::Given
        } else if input.is_named(&place.object, &place.key) {
            ValueReason::Requested
        } else {
            ValueReason::Replaced
        };
        return ValueState::Publish {
            reason,
            value: pending.clone(),
            previous: Some(copy.clone()),
            role: None,
        };
    }
    if assessor.stored(entry).is_none() && !assessor.is_requested(entry) {
        let previous = original.before.clone().filter(|_| original.has_previous);
        return ValueState::Publish {
            reason: reason_to_publish(assessor, place, entry),
            value: copy.clone(),
            previous,
            role: None,
        };
    }

    let (reason, is_told) = if assessor.is_requested(entry) {
        (ValueReason::Requested, input.run.command.no_wait)
    } else if original.generation < entry.generation {
        // A CronJob meets one only after a restore, when nobody is about to tell the server.
        (
            ValueReason::GenerationRaised,
            entry.confirmed == Some(entry.generation) && !input.run.command.is_renewal,
        )
    } else if !has_value && is_aged(input, entry, original) {
        (ValueReason::Aged, true)
    } else {
        return ValueState::Valid(Standing::default());
    };
    if has_value {
        return ValueState::Refused(Problem::Given);
    }
    match loss::server(input, place, entry)
        .filter(|_| !is_told && !entry.is_disposable && entry.login.is_none())
    {
        Some(server) => ValueState::Refused(Problem::StoredByServer { server }),
        None => ValueState::Generate(reason),
    }
}

/// A pre hook could not restart its readers, and one that falls due during a run waits for the next.
fn is_aged(input: Input<'_>, entry: &DataEntry, original: &Original) -> bool {
    let command = &input.run.command;
    let due = original
        .since
        .zip(entry.max_age)
        .map(|(since, age)| since + age);
    !command.is_pre_hook
        && command.rotate.is_none()
        && due.is_some_and(|due| due <= input.run.started_at)
}

/// For a value that has a copy, and is not in its object.
fn reason_to_publish(
    assessor: &Assessor<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
) -> ValueReason {
    let run = assessor.input.run;
    if run.has_generated(place) {
        return if run.names(place) {
            ValueReason::Requested
        } else {
            ValueReason::Missing
        };
    }
    let was_published = assessor
        .input
        .original(place)
        .and_then(|original| original.since)
        .is_some_and(|since| since < run.started_at);
    let is_carried = !entry.formerly.is_empty() && !assessor.notes.has(&entry.key);
    if is_carried {
        ValueReason::Renamed
    } else if entry.value.is_some() && !assessor.notes.has(&entry.key) && !was_published {
        ValueReason::Missing
    } else {
        ValueReason::Restored
    }
}

/// Orders the value for the state Secret, where it can be made there.
fn generate(
    assessor: &mut Assessor<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
    reason: ValueReason,
    original: &mut Original,
) -> ValueState {
    if let Some(state) = assessor.lack_of_inputs(entry) {
        return state;
    }
    // What reads a certificate or a hash of the same write is made with that, and copied afterwards.
    let Some(inputs) = assessor.inputs_after(entry) else {
        return ValueState::Make(reason);
    };
    let slot = if original.copy.is_some() {
        Slot::Pending
    } else {
        Slot::Copy
    };
    if slot == Slot::Copy {
        original.since = Some(assessor.input.now);
    }
    original.fitted = Some(entry.recipe.digest());
    original.generation = original.generation.max(entry.generation);
    let new = NewOriginal {
        place: place.clone(),
        slot,
        recipe: entry.recipe.clone(),
        inputs,
    };
    assessor.result.save.new.push(new);
    ValueState::Generate(reason)
}
