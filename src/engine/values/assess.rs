//! What happens to each key of one object, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::loss;
use super::problem::Problem;
use super::verified::Check;
use crate::engine::diff::ValueReason;
use crate::engine::error::EngineError;
use crate::engine::input::Input;
use crate::engine::stored::values::ValueNotes;
use crate::objects::Address;
use crate::plan::{self, DataEntry, DataSpec, Presence, WrittenKeys};
use crate::secret::SecretBytes;
use crate::values::{Inputs, Recipe, Standing, ValueError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ValueState {
    Valid(Standing),
    /// It agrees with its inputs, and is to be renewed.
    Due(Standing),
    Make(ValueReason),
    /// For a key that it reads.
    Waiting,
    Stuck(Problem),
}

pub(crate) struct Assessment {
    /// One for each entry.
    pub(crate) states: Vec<ValueState>,
    /// With all that is adopted, and without what is yet to be made.
    pub(crate) notes: ValueNotes,
    /// Whether nothing in the object may change, since a key that must change with it can't.
    pub(crate) is_held: bool,
    /// The checks that were taken to pass. The rest holds only if there are none.
    pub(crate) checks: Vec<Check>,
}

/// Goes through the keys of one object, in order.
struct Assessor<'a> {
    input: Input<'a>,
    object: &'a Address,
    unsettled: &'a WrittenKeys,
    /// As they are stored.
    notes: ValueNotes,
    /// The keys that this write gives values which aren't known yet.
    changing: BTreeSet<String>,
    /// The text that it writes.
    texts: BTreeMap<String, SecretBytes>,
    /// The keys that wait or are stuck.
    stalled: BTreeSet<String>,
    result: Assessment,
}

/// `unsettled` has the keys that are about to change, or can't be made: in earlier objects, and this one's certificates.
pub(crate) fn assess(
    input: Input<'_>,
    spec: &DataSpec,
    unsettled: &WrittenKeys,
) -> Result<Assessment, EngineError> {
    let object = &spec.object;
    let notes = input.objects.notes(object)?;
    let mut assessor = Assessor {
        input,
        object,
        unsettled,
        notes: notes.clone(),
        changing: unsettled.get(object).cloned().unwrap_or_default(),
        texts: BTreeMap::new(),
        stalled: BTreeSet::new(),
        result: Assessment {
            states: Vec::new(),
            notes,
            is_held: false,
            checks: Vec::new(),
        },
    };
    for entry in &spec.entries {
        let state = if entry.recipe.is_original() {
            assessor.original(entry)
        } else {
            assessor.derived(entry)
        };
        assessor.note(entry, state);
    }
    Ok(assessor.result)
}

impl ValueState {
    /// Why it is to be made, if it is.
    pub(crate) fn reason(&self) -> Option<ValueReason> {
        match self {
            Self::Due(_) => Some(ValueReason::Due),
            Self::Make(reason) => Some(*reason),
            Self::Valid(_) | Self::Waiting | Self::Stuck(_) => None,
        }
    }
}

impl<'a> Assessor<'a> {
    /// It is adopted whatever its shape, and replaced only on request.
    fn original(&mut self, entry: &DataEntry) -> ValueState {
        let met = self.notes.generated.get(&entry.key);
        let is_stored = self.stored(entry).is_some();
        let state = if self.is_requested(entry) {
            ValueState::Make(ValueReason::Requested)
        } else if met.is_some_and(|met| *met < entry.generation) {
            ValueState::Make(ValueReason::GenerationRaised)
        } else if is_stored {
            ValueState::Valid(Standing::default())
        } else {
            let loss = loss::evidence(self.input, self.object, &entry.key, &self.notes);
            loss.map_or(ValueState::Make(ValueReason::Missing), ValueState::Stuck)
        };
        // A loss is noted too, so that it outlasts the pod that shows it.
        if is_stored || matches!(state, ValueState::Stuck(_)) {
            let notes = &mut self.result.notes;
            notes.derived.remove(&entry.key);
            notes
                .generated
                .entry(entry.key.clone())
                .or_insert(entry.generation);
        }
        match state {
            ValueState::Make(_) => self.lack_of_inputs(entry).unwrap_or(state),
            _ => state,
        }
    }

    /// It follows its inputs, once it is known to be ours.
    fn derived(&mut self, entry: &DataEntry) -> ValueState {
        let is_ours = self.notes.derived.contains(&entry.key);
        let is_requested = self.is_requested(entry);
        let raw = self
            .input
            .objects
            .record(self.object)
            .and_then(|record| record.data.get(&entry.key));
        if entry.recipe.is_placeholder() && !is_ours && raw.is_some() {
            return ValueState::Valid(Standing::default());
        }
        if let Some(stored) = self.stored(entry).filter(|_| !is_ours && !is_requested) {
            if let Some(state) = self.objection(entry, stored) {
                return state;
            }
            self.result.notes.note_derived(self.object, entry);
        }
        if let Some(state) = self.lack_of_inputs(entry) {
            return state;
        }
        let Some(raw) = raw else {
            return self
                .defect_of_inputs(entry)
                .unwrap_or(ValueState::Make(ValueReason::Missing));
        };
        let Some(inputs) = self.inputs_after(entry) else {
            return ValueState::Make(ValueReason::InputChanged);
        };
        // Only a salted value would come out otherwise. A new token, for one, would not void the old one.
        let wants_new_salt = is_requested && entry.recipe.is_salted();
        let is_due = |standing: Standing| {
            standing
                .renew_at
                .is_some_and(|due| due <= self.input.run.started_at)
        };
        let checked = check(
            self.input,
            self.object,
            entry,
            raw,
            inputs,
            &mut self.result.checks,
        );
        match checked {
            Err(error) if !is_requested => ValueState::Stuck(Problem::Failed(error)),
            Ok(standing) if standing.agrees && is_due(standing) => ValueState::Due(standing),
            Ok(standing) if standing.agrees && !wants_new_salt => ValueState::Valid(standing),
            _ if is_requested => ValueState::Make(ValueReason::Requested),
            _ if raw.is_blank() => ValueState::Make(ValueReason::Missing),
            _ => ValueState::Make(ValueReason::InputChanged),
        }
    }

    /// Why a value that keystrap didn't write can't be taken over: it may be all that is left of a password.
    fn objection(&mut self, entry: &DataEntry, stored: &SecretBytes) -> Option<ValueState> {
        let must_agree = matches!(entry.recipe, Recipe::Text(_))
            || self.notes.generated.contains_key(&entry.key);
        let is_a_copy = matches!(entry.recipe, Recipe::Store(_) | Recipe::Kubeconfig(_));
        let mut inputs = Inputs::new();
        let mut waits = false;
        for input in &entry.inputs {
            match self
                .input
                .objects
                .input(input)
                .or_else(|| self.new_text(input))
            {
                Some(value) => {
                    inputs.insert(input.reference.clone(), value);
                }
                None if input.presence == Presence::MayBeEmpty && self.is_unsettled(input) => {
                    waits = true
                }
                None if is_a_copy && !must_agree => return None,
                None => return Some(ValueState::Stuck(Problem::Foreign)),
            }
        }
        if waits {
            return Some(ValueState::Waiting);
        }
        match check(
            self.input,
            self.object,
            entry,
            stored,
            inputs,
            &mut self.result.checks,
        ) {
            Ok(standing) if standing.agrees || !must_agree => None,
            Ok(_) => Some(ValueState::Stuck(Problem::Foreign)),
            Err(error) => Some(ValueState::Stuck(Problem::Failed(error))),
        }
    }

    fn lack_of_inputs(&self, entry: &DataEntry) -> Option<ValueState> {
        if entry.inputs.iter().any(|input| self.is_unsettled(input)) {
            return Some(ValueState::Waiting);
        }
        let is_missing = |input: &&plan::Input| {
            self.input.objects.input(input).is_none() && !self.is_rewritten(input)
        };
        let missing = entry.inputs.iter().find(is_missing)?;
        Some(ValueState::Stuck(Problem::Lacks(
            missing.reference.to_string(),
        )))
    }

    /// An input that the value can't be made from. The write would fail as a whole.
    fn defect_of_inputs(&self, entry: &DataEntry) -> Option<ValueState> {
        let error = entry
            .recipe
            .check(b"", &self.inputs_after(entry)?, self.input.now)
            .err()?;
        Some(ValueState::Stuck(Problem::Failed(error)))
    }

    /// What it reads once this write is made. None if some of that is yet to be generated.
    fn inputs_after(&self, entry: &DataEntry) -> Option<Inputs> {
        let mut inputs = Inputs::new();
        for input in &entry.inputs {
            if input.object == *self.object && self.changing.contains(&input.reference.key) {
                return None;
            }
            let value = self
                .new_text(input)
                .or_else(|| self.input.objects.input(input))?;
            inputs.insert(input.reference.clone(), value);
        }
        Some(inputs)
    }

    fn note(&mut self, entry: &DataEntry, state: ValueState) {
        match state {
            ValueState::Valid(_) => {}
            ValueState::Waiting | ValueState::Stuck(_) => {
                let follows_change = !entry.recipe.is_original()
                    && entry.inputs.iter().any(|input| self.is_rewritten(input));
                self.result.is_held |= follows_change || !self.input.objects.exists(self.object);
                self.stalled.extend(entry.keys().cloned());
            }
            ValueState::Make(_) | ValueState::Due(_) => {
                match (&entry.recipe, self.inputs_after(entry)) {
                    (Recipe::Text(text), Some(inputs)) if let Ok(value) = text.fill(&inputs) => {
                        self.texts.insert(entry.key.clone(), value.into());
                    }
                    _ => self.changing.extend(entry.keys().cloned()),
                }
            }
        }
        self.result.states.push(state);
    }

    fn stored(&self, entry: &DataEntry) -> Option<&'a SecretBytes> {
        self.input.objects.value(self.object, &entry.key)
    }

    fn is_requested(&self, entry: &DataEntry) -> bool {
        self.input.is_requested(self.object, &entry.key)
    }

    fn new_text(&self, input: &plan::Input) -> Option<SecretBytes> {
        self.texts
            .get(&input.reference.key)
            .filter(|_| input.object == *self.object)
            .cloned()
    }

    fn is_rewritten(&self, input: &plan::Input) -> bool {
        let key = &input.reference.key;
        input.object == *self.object
            && (self.changing.contains(key) || self.texts.contains_key(key))
    }

    fn is_unsettled(&self, input: &plan::Input) -> bool {
        let key = &input.reference.key;
        if input.object == *self.object {
            return self.stalled.contains(key);
        }
        self.unsettled
            .get(&input.object)
            .is_some_and(|keys| keys.contains(key))
    }
}

/// A slow check that has no answer yet is added to `open`, and taken to pass.
fn check(
    input: Input<'_>,
    object: &Address,
    entry: &DataEntry,
    stored: &SecretBytes,
    inputs: Inputs,
    open: &mut Vec<Check>,
) -> Result<Standing, ValueError> {
    if !entry.recipe.is_salted() {
        return entry.recipe.check(stored.expose(), &inputs, input.now);
    }
    let check = Check {
        object: object.clone(),
        key: entry.key.clone(),
        recipe: entry.recipe.clone(),
        stored: stored.clone(),
        inputs,
    };
    if let Some(result) = input.world.verified.get(&check) {
        return result;
    }
    if open.last().is_none_or(|last| last.key != check.key) {
        open.push(check);
    }
    Ok(Standing {
        agrees: true,
        ..Standing::default()
    })
}
