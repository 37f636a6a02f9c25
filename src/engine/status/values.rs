//! The status of each value.

use super::history;
use super::rows::{Finding, ObjectRow, Status, ValueRow};
use crate::engine::diff::ValueReason;
use crate::engine::error::EngineError;
use crate::engine::input::Input;
use crate::engine::values::assess::ValueState;
use crate::engine::values::fit;
use crate::engine::values::writes::assess;
use crate::objects::readiness::State;
use crate::plan::{DataEntry, DataSpec, KeyAddress, WrittenKeys};
use crate::prose::first_few;
use crate::values::Standing;

/// A `secrets` component before its values are looked at.
pub(super) fn status(input: Input<'_>) -> Status {
    let count: usize = input
        .component
        .spec
        .data()
        .iter()
        .map(|item| item.entries.len())
        .sum();
    let absent = input.absent_objects().into_iter();
    Status {
        health: Ok(Finding::new("Valid", format!("values in place: {count}"))),
        objects: absent
            .map(|object| ObjectRow::pending(object, "it does not exist yet"))
            .collect(),
        ..Status::default()
    }
}

pub(super) fn add(input: Input<'_>, status: &mut Status) -> Result<(), EngineError> {
    for spec in input.component.spec.data() {
        let assessment = assess(input, spec, &WrittenKeys::new())?;
        let mut is_being_replaced = false;
        for (entry, state) in spec.entries.iter().zip(&assessment.states) {
            if let ValueState::Kept {
                state: "Unproven",
                message,
                ..
            } = state
            {
                status.warnings.push(format!(
                    "{} of {}: {message}",
                    entry.key,
                    spec.object.located()
                ));
            }
            is_being_replaced |= matches!(state, ValueState::InDoubt { .. })
                || matches!(
                    state.reason(),
                    Some(
                        ValueReason::GenerationRaised
                            | ValueReason::Replaced
                            | ValueReason::Given
                            | ValueReason::Aged
                            | ValueReason::Rejected
                            | ValueReason::Due
                    )
                );
            status
                .values
                .push(row(input, spec, entry, state, is_being_replaced));
            status
                .warnings
                .extend(idle_request(input, spec, entry, state));
            let original = input
                .original(&KeyAddress::new(&spec.object, &entry.key))
                .filter(|_| matches!(state, ValueState::Valid(_)));
            if let Some(difference) = original.and_then(|original| fit::difference(entry, original))
            {
                status.warnings.push(format!(
                    "{} of {} differs from the plan ({difference}), and stays as it is. To replace it, raise its `generation`, or run `keystrap rotate --key {}/{}`",
                    entry.key, spec.object.located(), spec.object.name, entry.key
                ));
            }
            if let Some(met) = assessment.notes.generated.get(&entry.key)
                && (1..*met).contains(&entry.generation)
            {
                let DataEntry {
                    key, generation, ..
                } = entry;
                let object = spec.object.located();
                status.warnings.push(format!("the generation {generation} of {key} in {object} is ignored, since {met} is stored; raise it above that to ask for a new value"));
            }
        }
    }
    let among = |is_meant: fn(State) -> bool| {
        let rows = status.values.iter().filter(|row| is_meant(row.health));
        Finding::merge(rows.map(|row| {
            Finding::new(
                row.state,
                format!("{} of {}: {}", row.key, row.object, row.message),
            )
        }))
    };
    let fault = among(|health| health > State::Progressing);
    let progress = among(|health| health == State::Progressing);
    if let Some(fault) = fault {
        status.note_fault(fault);
    }
    status.progress = status.progress.take().or(progress);
    Ok(())
}

/// Whoever names a leaked token in `rotate --key` must not be left to think that it is void.
fn idle_request(
    input: Input<'_>,
    spec: &DataSpec,
    entry: &DataEntry,
    state: &ValueState,
) -> Option<String> {
    let is_named = input
        .run
        .command
        .keys
        .iter()
        .any(|(object, key)| *object == spec.object && *key == entry.key);
    let is_idle = !entry.recipe.draws_randomness() && matches!(state, ValueState::Valid(_));
    if !is_named || !is_idle || entry.inputs.is_empty() {
        return None;
    }
    let read = entry
        .inputs
        .iter()
        .map(|input| format!("{}/{}", input.object.name, input.reference.key));
    Some(format!(
        "{} of {} follows from {}. Its old value stays as good as before until that is replaced",
        entry.key,
        spec.object.located(),
        first_few(read.collect())
    ))
}

/// `is_being_replaced` says that this key or an earlier one is due, so that what follows from it is no fault.
fn row(
    input: Input<'_>,
    spec: &DataSpec,
    entry: &DataEntry,
    state: &ValueState,
    is_being_replaced: bool,
) -> ValueRow {
    let standing = match state {
        ValueState::Valid(standing) | ValueState::Due(standing) => *standing,
        _ => Standing::default(),
    };
    let is_harmless = is_being_replaced && input.objects.value(&spec.object, &entry.key).is_some();
    let original = input.original(&KeyAddress::new(&spec.object, &entry.key));
    let since = original
        .and_then(|original| original.since)
        .or_else(|| history::since(input, &spec.object, &entry.key));
    let replace_at = since.zip(entry.max_age).map(|(since, age)| since + age);
    let row = |health: State, state: &'static str, message: String| ValueRow {
        object: spec.object.to_string(),
        namespace: spec.object.namespace.clone(),
        key: entry.key.clone(),
        generator: entry.recipe.name(),
        state,
        message,
        not_after: standing.expires_at,
        renew_at: standing.renew_at,
        since,
        replace_at,
        health,
    };
    if let Some(end) = standing.expires_at.filter(|end| *end <= input.now) {
        return row(State::Failed, "Expired", format!("expired on {end}"));
    }
    if let Some(reason) = state.reason() {
        let health = if is_harmless {
            State::Progressing
        } else {
            State::Unready
        };
        return row(health, reason.name(), reason.message().to_owned());
    }
    let (health, name, message) = match state {
        ValueState::Waiting if is_harmless => (State::Progressing, "Waiting", UNSETTLED.to_owned()),
        ValueState::Waiting => (
            State::Unready,
            "Waiting",
            "a key that it reads can't be made".to_owned(),
        ),
        ValueState::Pending(awaited) => (
            State::Progressing,
            "Pending",
            format!("it waits for {awaited}"),
        ),
        ValueState::Stuck(problem) | ValueState::Refused(problem) => {
            (State::Failed, problem.name(), format!("it {problem}"))
        }
        ValueState::Kept {
            state,
            health,
            message,
        } => (*health, *state, message.clone()),
        ValueState::InDoubt { is_refused: true } => {
            (State::Failed, "LoginRefused", BOTH_REFUSED.to_owned())
        }
        ValueState::InDoubt { is_refused: false } => {
            (State::Progressing, "Unproven", IN_DOUBT.to_owned())
        }
        _ if replace_at.is_some_and(|due| due <= input.now) && entry.value.is_some() => {
            (State::Ready, "Overdue", OVERDUE.to_owned())
        }
        _ => (State::Ready, "Valid", String::new()),
    };
    row(health, name, message)
}

const UNSETTLED: &str = "a key that it reads is yet to be settled";
const BOTH_REFUSED: &str =
    "someone else has changed it, and its server refuses both that value and the one before";
const IN_DOUBT: &str = "someone else has changed it, and it is adopted once it logs in";
const OVERDUE: &str = "it is older than its maxAge, and comes from `value`, so change that";
