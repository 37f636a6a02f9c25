//! Adding the values to a component's diffs.

use std::collections::BTreeSet;

use super::assess::{Assessment, ValueState, assess};
use super::problem::ValueProblem;
use super::verified::Check;
use crate::engine::diff::{Diff, Diffs, NewValues, Reason, ValueReason};
use crate::engine::error::EngineError;
use crate::engine::input::Input;
use crate::objects::Address;
use crate::plan::{DataSpec, WrittenKeys};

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
}

/// `diffs` has the certificates and bundles that are about to change.
pub(crate) fn add(input: Input<'_>, diffs: &mut Diffs) -> Result<Unwritten, EngineError> {
    let mut unsettled: WrittenKeys = diffs
        .iter()
        .map(|(object, diff)| (object.clone(), diff.keys()))
        .collect();
    let mut unwritten = Unwritten::default();
    for spec in input.component.spec.data() {
        let object = &spec.object;
        let mut assessment = assess(input, spec, &unsettled)?;
        unwritten.checks.append(&mut assessment.checks);
        for (entry, state) in spec.entries.iter().zip(&assessment.states) {
            match state {
                ValueState::Valid(_) => continue,
                ValueState::Make(_) | ValueState::Due(_) => {}
                ValueState::Waiting => {
                    unwritten.later.insert(object.clone());
                }
                ValueState::Stuck(problem) => {
                    unwritten
                        .problems
                        .push(ValueProblem::new(object, &entry.key, problem.clone()));
                }
            }
            unsettled
                .entry(object.clone())
                .or_default()
                .extend(entry.keys().cloned());
        }
        let diff = diffs.entry(object.clone()).or_default();
        assessment.notes.store(&mut diff.edit);
        if !assessment.is_held {
            add_values(input, spec, assessment, diff);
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
    Ok(unwritten)
}

/// The other objects that the values in these diffs are made from.
pub(crate) fn sources(all: &[DataSpec], diffs: &Diffs) -> BTreeSet<Address> {
    let mut sources = BTreeSet::new();
    for spec in all
        .iter()
        .filter(|spec| diffs.get(&spec.object).is_some_and(Diff::changes_data))
    {
        let read = spec.inputs().map(|input| &input.object);
        sources.extend(read.filter(|object| **object != spec.object).cloned());
    }
    sources
}

fn add_values(input: Input<'_>, spec: &DataSpec, assessment: Assessment, diff: &mut Diff) {
    let mut new = NewValues {
        keys: Vec::new(),
        notes: assessment.notes,
        writer: input.component.spec.writer(),
        is_refill: !input.objects.exists(&spec.object),
    };
    for (entry, state) in spec.entries.iter().zip(assessment.states) {
        let Some(reason) = state.reason() else {
            continue;
        };
        let met = new.notes.generated.get(&entry.key).copied().unwrap_or(0);
        new.notes.forget(&entry.key);
        if entry.recipe.is_original() {
            new.notes
                .generated
                .insert(entry.key.clone(), entry.generation.max(met));
            new.is_refill |= reason != ValueReason::Missing;
        } else if !entry.recipe.is_placeholder() {
            new.notes.note_derived(&spec.object, entry);
        }
        new.keys.push(entry.key.clone());
        diff.reasons.push(Reason::Value(entry.key.clone(), reason));
    }
    if !new.keys.is_empty() {
        // What follows from a request or a renewal is not the news.
        diff.reasons
            .sort_by_key(|reason| matches!(reason, Reason::Value(_, ValueReason::InputChanged)));
        diff.values = Some(new);
    }
}
