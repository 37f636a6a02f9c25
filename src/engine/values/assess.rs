//! What happens to each key of one object, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::problem::Problem;
use super::verified::Check;
use crate::engine::ca_keys;
use crate::engine::calls::Call;
use crate::engine::diff::{Reason, ValueReason};
use crate::engine::input::Input;
use crate::engine::save::Save;
use crate::engine::stored::values::ValueNotes;
use crate::objects::Address;
use crate::objects::readiness::State;
use crate::plan::{self, DataEntry, WrittenKeys};
use crate::secret::SecretBytes;
use crate::values::{Inputs, Recipe, Standing, stray_ending};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ValueState {
    Valid(Standing),
    /// It agrees with its inputs, and is to be renewed.
    Due(Standing),
    /// It is made as its object is written.
    Make(ValueReason),
    /// An original that is made in the state Secret first.
    Generate(ValueReason),
    /// An original that the state Secret holds, with what goes under its `previous` key.
    Publish {
        reason: ValueReason,
        value: SecretBytes,
        previous: Option<SecretBytes>,
        /// For its `userKey`.
        role: Option<String>,
    },
    /// It stays as it is, and its row in the report says this.
    Kept {
        state: &'static str,
        health: State,
        message: String,
    },
    /// Someone else has changed it, and no login shows yet which value is right. So nothing is made from it.
    InDoubt {
        is_refused: bool,
    },
    /// For a key that it reads.
    Waiting,
    /// In a pre hook: for this key of an external Secret, which the chart may be about to make.
    Pending(String),
    /// It stays as it is, and a request for a new one is turned down.
    Refused(Problem),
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
    /// The same for what a server must be asked or told.
    pub(crate) calls: Vec<Call>,
    /// Why the notes change, where no value does.
    pub(crate) reasons: Vec<Reason>,
    pub(in crate::engine) save: Save,
    /// The values that the write puts there, as far as they are known.
    pub(super) known: BTreeMap<String, SecretBytes>,
}

/// Goes through the keys of one object, in order.
pub(super) struct Assessor<'a> {
    pub(super) input: Input<'a>,
    pub(super) object: &'a Address,
    unsettled: &'a WrittenKeys,
    /// As they are stored.
    pub(super) notes: ValueNotes,
    /// The keys that this write gives values which aren't known yet.
    changing: BTreeSet<String>,
    /// What it reads of other objects that the same batch writes first.
    ahead: &'a Inputs,
    /// The keys that wait or are stuck.
    stalled: BTreeSet<String>,
    /// The keys that are pending, with what they wait for.
    pending: BTreeMap<String, String>,
    pub(super) result: Assessment,
}

impl ValueState {
    /// Why it is to be written, if it is.
    pub(crate) fn reason(&self) -> Option<ValueReason> {
        match self {
            Self::Due(_) => Some(ValueReason::Due),
            Self::Make(reason) | Self::Generate(reason) | Self::Publish { reason, .. } => {
                Some(*reason)
            }
            Self::Valid(_)
            | Self::Kept { .. }
            | Self::InDoubt { .. }
            | Self::Waiting
            | Self::Pending(_)
            | Self::Refused(_)
            | Self::Stuck(_) => None,
        }
    }
}

impl<'a> Assessor<'a> {
    pub(super) fn new(
        input: Input<'a>,
        object: &'a Address,
        unsettled: &'a WrittenKeys,
        ahead: &'a Inputs,
        notes: ValueNotes,
    ) -> Self {
        Self {
            input,
            object,
            unsettled,
            notes: notes.clone(),
            changing: unsettled.get(object).cloned().unwrap_or_default(),
            ahead,
            stalled: BTreeSet::new(),
            pending: BTreeMap::new(),
            result: Assessment {
                states: Vec::new(),
                notes,
                is_held: false,
                checks: Vec::new(),
                calls: Vec::new(),
                reasons: Vec::new(),
                save: Save::of(input),
                known: BTreeMap::new(),
            },
        }
    }

    pub(super) fn note(&mut self, entry: &DataEntry, state: ValueState) {
        let follows_change = !entry.recipe.is_original()
            && entry.inputs.iter().any(|input| self.is_rewritten(input));
        match &state {
            ValueState::Valid(_) | ValueState::Refused(_) | ValueState::Kept { .. } => {}
            ValueState::InDoubt { .. } => self.stalled.extend(entry.keys().cloned()),
            ValueState::Waiting | ValueState::Stuck(_) => {
                self.result.is_held |= follows_change || !self.input.objects.exists(self.object);
                self.stalled.extend(entry.keys().cloned());
            }
            ValueState::Pending(awaited) => {
                self.result.is_held |= follows_change && self.stored(entry).is_some();
                self.pending.insert(entry.key.clone(), awaited.clone());
            }
            ValueState::Publish {
                value,
                previous,
                role,
                ..
            } => {
                self.result.known.extend(
                    entry
                        .user_key()
                        .cloned()
                        .zip(role.as_deref().map(SecretBytes::from)),
                );
                self.result.known.insert(entry.key.clone(), value.clone());
                self.result
                    .known
                    .extend(entry.previous.clone().zip(previous.clone()));
            }
            ValueState::Make(_) | ValueState::Generate(_) | ValueState::Due(_) => {
                match (&entry.recipe, self.inputs_after(entry)) {
                    (Recipe::Text(text), Some(inputs)) if let Ok(value) = text.fill(&inputs) => {
                        self.result.known.insert(entry.key.clone(), value.into());
                    }
                    _ => self.changing.extend(entry.keys().cloned()),
                }
            }
        }
        self.result.states.push(state);
    }

    /// Why nothing can be made from its inputs now.
    pub(super) fn lack_of_inputs(&self, entry: &DataEntry) -> Option<ValueState> {
        let objects = self.input.objects;
        if entry.inputs.iter().any(|input| self.is_unsettled(input)) {
            return Some(ValueState::Waiting);
        }
        if let Some(problem) = self.unfit_input(entry) {
            return Some(ValueState::Stuck(problem));
        }
        let mut external = entry.inputs.iter().filter(|input| input.is_external);
        if let Some(input) = external
            .find(|input| ca_keys::is_off_limits(objects, &input.object, &input.reference.key))
        {
            return Some(ValueState::Stuck(Problem::OffLimits(
                input.reference.to_string(),
            )));
        }
        let missing = entry
            .inputs
            .iter()
            .find(|input| objects.input(input).is_none() && !self.is_rewritten(input))?;
        let name = missing.reference.to_string();
        let is_pre_hook = self.input.run.command.is_pre_hook;
        Some(
            match self
                .pending
                .get(&missing.reference.key)
                .filter(|_| missing.object == *self.object)
            {
                Some(awaited) => ValueState::Pending(awaited.clone()),
                None if is_pre_hook && self.input.component.plan.may_be_pending(missing) => {
                    ValueState::Pending(name)
                }
                None if missing.is_external => ValueState::Stuck(Problem::LacksExternal(name)),
                None => ValueState::Stuck(Problem::Lacks(name)),
            },
        )
    }

    /// An input that the value's readers would choke on, or read otherwise than keystrap does.
    pub(super) fn unfit_input(&self, entry: &DataEntry) -> Option<Problem> {
        let mut known = Inputs::new();
        for input in entry
            .inputs
            .iter()
            .filter(|input| !self.is_unsettled(input))
        {
            let Some(value) = self.input_after(input) else {
                continue;
            };
            let stray = stray_ending(value.expose())
                .filter(|_| input.is_typed && entry.recipe.takes_whole(&input.reference));
            if let Some(stray) = stray {
                return Some(Problem::StrayEnding {
                    input: input.reference.to_string(),
                    stray,
                });
            }
            known.extend((!value.is_blank()).then(|| (input.reference.clone(), value)));
        }
        entry.recipe.check_fields(&known).err().map(Problem::Failed)
    }

    fn input_after(&self, input: &plan::Input) -> Option<SecretBytes> {
        if input.object == *self.object && self.changing.contains(&input.reference.key) {
            return None;
        }
        self.known(input)
            .or_else(|| self.input.objects.input(input))
    }

    /// What it reads once this write is made. None if some of that is yet to be generated.
    pub(super) fn inputs_after(&self, entry: &DataEntry) -> Option<Inputs> {
        let value = |input: &plan::Input| Some((input.reference.clone(), self.input_after(input)?));
        entry.inputs.iter().map(value).collect()
    }

    pub(super) fn stored(&self, entry: &DataEntry) -> Option<&'a SecretBytes> {
        self.input.objects.value(self.object, &entry.key)
    }

    pub(super) fn is_requested(&self, entry: &DataEntry) -> bool {
        self.input.is_requested(self.object, &entry.key)
    }

    pub(super) fn known(&self, input: &plan::Input) -> Option<SecretBytes> {
        if input.object == *self.object {
            self.result.known.get(&input.reference.key).cloned()
        } else {
            self.ahead.get(&input.reference).cloned()
        }
    }

    pub(super) fn is_rewritten(&self, input: &plan::Input) -> bool {
        self.known(input).is_some()
            || input.object == *self.object && self.changing.contains(&input.reference.key)
    }

    pub(super) fn is_unsettled(&self, input: &plan::Input) -> bool {
        let key = &input.reference.key;
        if input.object == *self.object {
            return self.stalled.contains(key);
        }
        self.unsettled
            .get(&input.object)
            .is_some_and(|keys| keys.contains(key))
            && !self.ahead.contains_key(&input.reference)
    }
}
