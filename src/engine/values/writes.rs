//! Adding the values to a component's diffs.

use std::collections::{BTreeMap, BTreeSet};

use super::assess::{Assessment, Assessor, ValueState};
use super::problem::ValueProblem;
use super::verified::Check;
use super::{copies, derived, given, original};
use crate::engine::calls::Call;
use crate::engine::diff::{Diff, Diffs, NewValues, Reason, ValueReason};
use crate::engine::error::EngineError;
use crate::engine::input::Input;
use crate::engine::save::Save;
use crate::objects::Address;
use crate::plan::{self, DataEntry, DataSpec, KeyAddress, WrittenKeys};
use crate::secret::SecretBytes;
use crate::values::{Inputs, Recipe};

/// What could not go into the diffs.
#[derive(Default)]
pub(crate) struct Unwritten {
    pub(crate) problems: Vec<ValueProblem>,
    /// The keys that were taken out of the diffs again, since values that follow from them can't change yet.
    pub(crate) held: WrittenKeys,
    /// The objects that a later batch must write, once what they read is stored.
    pub(crate) later: BTreeSet<Address>,
    /// The diffs hold only once these are answered.
    pub(crate) checks: Vec<Check>,
    pub(crate) calls: Vec<Call>,
    /// And only once this is in the state Secrets.
    pub(in crate::engine) save: Save,
    /// The derived values that are keystrap's, or that it adopts.
    pub(crate) derived: WrittenKeys,
}

/// `unsettled` has the keys that are about to change, or can't be made: in earlier objects, and this one's certificates.
pub(crate) fn assess(
    input: Input<'_>,
    spec: &DataSpec,
    unsettled: &WrittenKeys,
) -> Result<Assessment, EngineError> {
    assess_ahead(input, spec, unsettled, &Inputs::new())
}

fn assess_ahead(
    input: Input<'_>,
    spec: &DataSpec,
    unsettled: &WrittenKeys,
    ahead: &Inputs,
) -> Result<Assessment, EngineError> {
    let mut assessor = Assessor::new(
        input,
        &spec.object,
        unsettled,
        ahead,
        input.objects.notes(&spec.object)?,
    );
    for entry in &spec.entries {
        let state = if entry.recipe.is_original() {
            original::assess(&mut assessor, entry)
        } else {
            derived::assess(&mut assessor, entry)
        };
        assessor.note(entry, state);
    }
    Ok(assessor.result)
}

/// `diffs` has the certificates and bundles that are about to change.
pub(crate) fn add(input: Input<'_>, diffs: &mut Diffs) -> Result<Unwritten, EngineError> {
    let mut unsettled: WrittenKeys = diffs
        .iter()
        .map(|(object, diff)| (object.clone(), diff.keys()))
        .collect();
    let mut unwritten = Unwritten {
        save: Save::of(input),
        ..Unwritten::default()
    };
    let mut upcoming = Upcoming::new();
    for spec in input.component.spec.data() {
        let object = &spec.object;
        let (wave, ahead) = read_ahead(spec, &unsettled, &upcoming).unwrap_or_default();
        let mut assessment = assess_ahead(input, spec, &unsettled, &ahead)?;
        unwritten.take_from(object, &mut assessment);
        for (entry, state) in spec.entries.iter().zip(&assessment.states) {
            if let ValueState::Stuck(problem) | ValueState::Refused(problem) = state {
                unwritten
                    .problems
                    .push(ValueProblem::new(object, &entry.key, problem.clone()));
            }
            if matches!(state, ValueState::Waiting | ValueState::Generate(_)) {
                unwritten.later.insert(object.clone());
            }
            if !matches!(
                state,
                ValueState::Valid(_)
                    | ValueState::Refused(_)
                    | ValueState::Pending(_)
                    | ValueState::Kept { .. }
            ) {
                unsettled
                    .entry(object.clone())
                    .or_default()
                    .extend(entry.keys().cloned());
            }
        }

        let diff = diffs.entry(object.clone()).or_default();
        assessment.notes.store(&mut diff.edit);
        diff.wave = wave;
        if !assessment.is_held {
            // What is made from an empty placeholder must be noted as such before anything reads it.
            let may_be_read = input.pki().is_none()
                && !spec
                    .entries
                    .iter()
                    .any(|entry| entry.recipe.is_placeholder())
                && !spec.inputs().any(|read| input.objects.is_empty_input(read));
            let known = std::mem::take(&mut assessment.known)
                .into_iter()
                .filter(|_| may_be_read);
            upcoming
                .extend(known.map(|(key, value)| (KeyAddress::new(object, &key), (wave, value))));
            add_values(input, spec, assessment, ahead, diff);
            continue;
        }
        unwritten.held.insert(object.clone(), diff.keys());
        diff.edit.data.clear();
        diff.leaves.clear();
        diff.reasons.clear();
        if !input.objects.exists(object) {
            diffs.remove(object);
        }
    }
    copies::note_leaving(input, &mut unwritten.save);
    copies::follow_former_names(input, &mut unwritten.save);
    given::forget_withdrawn(input, &mut unwritten.save);
    Ok(unwritten)
}

/// The values that a batch is known to write, each with its wave.
type Upcoming = BTreeMap<KeyAddress, (usize, SecretBytes)>;

/// Text needn't wait for another batch, so a chain of Secrets takes one. Gives the object's wave, and what it reads of earlier ones.
fn read_ahead(
    spec: &DataSpec,
    unsettled: &WrittenKeys,
    upcoming: &Upcoming,
) -> Option<(usize, Inputs)> {
    let mut wave = 0;
    let mut ahead = Inputs::new();
    for entry in &spec.entries {
        let is_unsettled = |read: &&plan::Input| {
            read.object != spec.object
                && unsettled
                    .get(&read.object)
                    .is_some_and(|keys| keys.contains(&read.reference.key))
        };
        for read in entry.inputs.iter().filter(is_unsettled) {
            let (earlier, value) = upcoming
                .get(&read.place())
                .filter(|_| matches!(entry.recipe, Recipe::Text(_)))?;
            wave = wave.max(earlier + 1);
            ahead.insert(read.reference.clone(), value.clone());
        }
    }
    Some((wave, ahead))
}

impl Unwritten {
    fn take_from(&mut self, object: &Address, assessment: &mut Assessment) {
        self.checks.append(&mut assessment.checks);
        self.calls.append(&mut assessment.calls);
        self.save.originals.append(&mut assessment.save.originals);
        self.save.new.append(&mut assessment.save.new);
        self.save.adopted.append(&mut assessment.save.adopted);
        self.derived
            .insert(object.clone(), assessment.notes.derived.clone());
    }
}

/// The other objects that the values in these diffs are made from.
pub(crate) fn sources(input: Input<'_>, diffs: &Diffs) -> BTreeSet<Address> {
    let mut sources = BTreeSet::new();
    let all = input.component.spec.data().iter();
    for spec in all.filter(|spec| diffs.get(&spec.object).is_some_and(Diff::changes_data)) {
        let read = spec.inputs().map(|input| &input.object);
        sources.extend(read.filter(|object| **object != spec.object).cloned());
        if spec.entries.iter().any(|entry| entry.recipe.is_original()) {
            sources.insert(input.component.plan.state_secret(&spec.object));
        }
    }
    sources
}

fn add_values(
    input: Input<'_>,
    spec: &DataSpec,
    assessment: Assessment,
    ahead: Inputs,
    diff: &mut Diff,
) {
    let object = &spec.object;
    let mut new = NewValues {
        keys: Vec::new(),
        ahead,
        notes: assessment.notes,
        writer: input.component.spec.writer(),
        is_refill: !input.objects.exists(object),
    };
    let reasons_before = diff.reasons.len();
    for (entry, state) in spec.entries.iter().zip(assessment.states) {
        let Some(reason) = state.reason() else {
            continue;
        };
        diff.reasons.push(Reason::Value(entry.key.clone(), reason));
        note(input, object, entry, reason, &mut new);
        let ValueState::Publish {
            value,
            previous,
            role,
            ..
        } = state
        else {
            new.keys.push(entry.key.clone());
            continue;
        };
        diff.edit.put(&entry.key, value);
        if let Some((key, role)) = entry.user_key().zip(role) {
            diff.edit.put(key, role);
        }
        if let Some((key, previous)) = entry.previous.as_ref().zip(previous) {
            diff.edit.put(key, previous);
        }
    }
    if diff.reasons.len() > reasons_before {
        // What follows from a request or a renewal is not the news.
        diff.reasons
            .sort_by_key(|reason| matches!(reason, Reason::Value(_, ValueReason::InputChanged)));
        diff.values = Some(new);
    }
    diff.reasons.extend(assessment.reasons);
}

/// Brings the notes up with a value that is about to be written.
fn note(
    input: Input<'_>,
    object: &Address,
    entry: &DataEntry,
    reason: ValueReason,
    new: &mut NewValues,
) {
    if entry.recipe.is_placeholder() {
        return new.notes.forget(&entry.key);
    }
    if !entry.recipe.is_original() {
        let is_empty = entry
            .inputs
            .iter()
            .any(|read| input.objects.is_empty_input(read));
        new.notes.note_derived(object, entry);
        return new.notes.note_empty_input(&entry.key, is_empty);
    }
    let met = input
        .original(&KeyAddress::new(object, &entry.key))
        .map(|original| original.generation);
    let is_asked_for = matches!(
        reason,
        ValueReason::Requested
            | ValueReason::GenerationRaised
            | ValueReason::Replaced
            | ValueReason::Given
            | ValueReason::Aged
    );
    let generation = if reason == ValueReason::GenerationRaised {
        Some(entry.generation)
    } else {
        met
    };
    new.notes
        .note_original(&entry.key, generation.unwrap_or(entry.generation));
    new.is_refill |= is_asked_for;
    if is_asked_for {
        new.notes.replacing.insert(entry.key.clone());
    }
}
