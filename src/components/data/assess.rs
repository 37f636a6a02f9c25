//! What happens to each key of one object, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::basis::Basis;
use super::error::Why;
use super::notes::Notes;
use super::readers::Readers;
use crate::material::MaterialError;
use crate::objects::{Address, PodFacts};
use crate::plan::{DataEntry, DataSpec, Input, Presence};
use crate::values::{Inputs, Recipe, Standing};

/// The keys of earlier objects that are about to change, or can't be made.
pub(super) type Unsettled<'a> = BTreeSet<(&'a Address, String)>;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Verdict {
    Stands(Standing),
    Make(Reason),
    /// For a key that it reads.
    Waits,
    Stuck(Why),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Missing,
    InputChanged,
    Due(Standing),
    Requested,
    GenerationRaised,
}

pub(super) struct Assessment<'a> {
    pub(super) spec: &'a DataSpec,
    /// One for each entry.
    pub(super) verdicts: Vec<Verdict>,
    /// With all that is adopted, and without what is yet to be made.
    pub(super) notes: Notes,
    /// Whether nothing in the object may change, since a key that must change with it can't.
    pub(super) is_held: bool,
}

/// The keys of one object, gone through in order.
struct Walk<'a> {
    object: &'a Address,
    basis: Basis<'a>,
    unsettled: &'a Unsettled<'a>,
    readers: &'a Readers<'a>,
    /// As they are stored.
    notes: Notes,
    /// The keys that this write gives values which aren't known yet.
    changing: BTreeSet<String>,
    /// The text that it writes.
    texts: BTreeMap<String, Vec<u8>>,
    /// The keys that wait or are stuck.
    stalled: BTreeSet<String>,
}

/// `changing` names the object's other keys that are about to be written, such as a certificate's.
pub(super) fn of<'a>(
    spec: &'a DataSpec,
    changing: BTreeSet<String>,
    unsettled: &Unsettled<'_>,
    readers: &Readers<'_>,
    basis: Basis<'_>,
) -> Result<Assessment<'a>, MaterialError> {
    let object = &spec.object;
    let notes = Notes::load(&spec.object, basis.snapshot)?;
    let mut walk = Walk {
        object,
        basis,
        unsettled,
        readers,
        notes: notes.clone(),
        changing,
        texts: BTreeMap::new(),
        stalled: BTreeSet::new(),
    };
    let mut assessment = Assessment {
        spec,
        verdicts: Vec::new(),
        notes,
        is_held: false,
    };
    for entry in &spec.entries {
        let verdict = if entry.recipe.is_original() {
            walk.original(entry, &mut assessment.notes)
        } else {
            walk.derived(entry, &mut assessment.notes)
        };
        if matches!(verdict, Verdict::Waits | Verdict::Stuck(_)) {
            let follows_change = !entry.recipe.is_original()
                && entry.inputs.iter().any(|input| walk.is_rewritten(input));
            assessment.is_held |= follows_change || basis.snapshot.record(object).is_none();
        }
        walk.note(entry, &verdict);
        assessment.verdicts.push(verdict);
    }
    Ok(assessment)
}

impl Walk<'_> {
    /// It is adopted whatever its shape, and replaced only on request.
    fn original(&self, entry: &DataEntry, adopted: &mut Notes) -> Verdict {
        let met = self.notes.generated.get(&entry.key);
        let stored = self.stored(entry);
        let verdict = if self.is_requested(entry) {
            Verdict::Make(Reason::Requested)
        } else if met.is_some_and(|met| *met < entry.generation) {
            Verdict::Make(Reason::GenerationRaised)
        } else if stored.is_some() {
            Verdict::Stands(Standing::default())
        } else if met.is_some() {
            Verdict::Stuck(Why::Lost)
        } else if let Some(witness) = self.readers.object(self.object, &entry.key) {
            Verdict::Stuck(Why::LostBeside(witness.to_string()))
        } else if let Some(pod) =
            self.readers
                .pod(self.object, &entry.key, self.notes != Notes::default())
        {
            Verdict::Stuck(Why::LostUnder(pod.name().to_owned()))
        } else {
            Verdict::Make(Reason::Missing)
        };
        // A loss is noted too, so that it outlasts the pod that shows it.
        if stored.is_some() || matches!(verdict, Verdict::Stuck(_)) {
            adopted.derived.remove(&entry.key);
            adopted
                .generated
                .entry(entry.key.clone())
                .or_insert(entry.generation);
        }
        match verdict {
            Verdict::Make(_) => self.lack_of_inputs(entry).unwrap_or(verdict),
            _ => verdict,
        }
    }

    /// It follows its inputs, once it is known to be ours.
    fn derived(&self, entry: &DataEntry, adopted: &mut Notes) -> Verdict {
        let key = &entry.key;
        let is_ours = self.notes.derived.contains(&entry.key);
        let record = self.basis.snapshot.record(self.object);
        let raw = record.and_then(|record| record.data.get(key));
        if entry.recipe.is_placeholder() && !is_ours && raw.is_some() {
            return Verdict::Stands(Standing::default());
        }
        if let Some(stored) = self.stored(entry)
            && !is_ours
            && !self.is_requested(entry)
        {
            if let Some(verdict) = self.objection(entry, stored) {
                return verdict;
            }
            adopted.note_derived(self.object, entry);
        }
        if let Some(verdict) = self.lack_of_inputs(entry) {
            return verdict;
        }
        let Some(raw) = raw else {
            return self
                .defect_of_inputs(entry)
                .unwrap_or(Verdict::Make(Reason::Missing));
        };
        let Some(inputs) = self.inputs_after(entry) else {
            return Verdict::Make(Reason::InputChanged);
        };
        // The others would say the same again. A new token, for one, would not void the old one.
        let is_salted = matches!(entry.recipe, Recipe::Bcrypt(_) | Recipe::Store(_));
        match self
            .basis
            .checks
            .of(self.object, entry, raw, &inputs, self.basis.now)
        {
            Err(error) if !self.is_requested(entry) => Verdict::Stuck(Why::Failed(error)),
            Ok(standing)
                if standing.agrees
                    && standing
                        .renew_at
                        .is_some_and(|due| due <= self.basis.started_at) =>
            {
                Verdict::Make(Reason::Due(standing))
            }
            Ok(standing) if standing.agrees && !(is_salted && self.is_requested(entry)) => {
                Verdict::Stands(standing)
            }
            _ if self.is_requested(entry) => Verdict::Make(Reason::Requested),
            _ if self.stored(entry).is_none() => Verdict::Make(Reason::Missing),
            _ => Verdict::Make(Reason::InputChanged),
        }
    }

    /// Why a value that keystrap didn't write can't be taken over: it may be all that is left of a password.
    fn objection(&self, entry: &DataEntry, stored: &[u8]) -> Option<Verdict> {
        let must_agree = matches!(entry.recipe, Recipe::Text(_))
            || self.notes.generated.contains_key(&entry.key);
        let mut inputs = Inputs::new();
        let mut waits = false;
        for input in &entry.inputs {
            let value = self.basis.stored(input).or(self.new_text(input));
            match value {
                Some(value) => drop(inputs.insert(input.reference.clone(), value.to_vec())),
                None if input.presence == Presence::MayBeEmpty && self.is_unsettled(input) => {
                    waits = true;
                }
                None if !must_agree
                    && matches!(entry.recipe, Recipe::Store(_) | Recipe::Kubeconfig(_)) =>
                {
                    return None;
                }
                None => return Some(Verdict::Stuck(Why::Foreign)),
            }
        }
        if waits {
            return Some(Verdict::Waits);
        }
        match self
            .basis
            .checks
            .of(self.object, entry, stored, &inputs, self.basis.now)
        {
            Ok(standing) if standing.agrees || !must_agree => None,
            Ok(_) => Some(Verdict::Stuck(Why::Foreign)),
            Err(error) => Some(Verdict::Stuck(Why::Failed(error))),
        }
    }

    fn lack_of_inputs(&self, entry: &DataEntry) -> Option<Verdict> {
        if entry.inputs.iter().any(|input| self.is_unsettled(input)) {
            return Some(Verdict::Waits);
        }
        let is_missing =
            |input: &&Input| self.basis.stored(input).is_none() && !self.is_rewritten(input);
        let missing = entry.inputs.iter().find(is_missing)?;
        Some(Verdict::Stuck(Why::Lacks(missing.reference.to_string())))
    }

    /// Found before the write, which would otherwise fail as a whole.
    fn defect_of_inputs(&self, entry: &DataEntry) -> Option<Verdict> {
        let error = entry
            .recipe
            .check(b"", &self.inputs_after(entry)?, self.basis.now)
            .err()?;
        Some(Verdict::Stuck(Why::Failed(error)))
    }

    /// What it reads once this write is made. None if some of that is yet to be generated.
    fn inputs_after(&self, entry: &DataEntry) -> Option<Inputs> {
        let value = |input: &Input| {
            if input.object == *self.object && self.changing.contains(&input.reference.key) {
                return None;
            }
            let value = self.new_text(input).or(self.basis.stored(input))?;
            Some((input.reference.clone(), value.to_vec()))
        };
        entry.inputs.iter().map(value).collect()
    }

    fn note(&mut self, entry: &DataEntry, verdict: &Verdict) {
        match verdict {
            Verdict::Stands(_) => {}
            Verdict::Waits | Verdict::Stuck(_) => self.stalled.extend(entry.keys().cloned()),
            Verdict::Make(_) => match (&entry.recipe, self.inputs_after(entry)) {
                (Recipe::Text(text), Some(inputs)) if let Ok(value) = text.fill(&inputs) => {
                    self.texts.insert(entry.key.clone(), value);
                }
                _ => self.changing.extend(entry.keys().cloned()),
            },
        }
    }

    fn stored(&self, entry: &DataEntry) -> Option<&[u8]> {
        self.basis.snapshot.bytes(self.object, &entry.key)
    }

    fn is_requested(&self, entry: &DataEntry) -> bool {
        self.basis
            .requests
            .stands(self.object, &entry.key, self.basis.snapshot)
    }

    fn new_text(&self, input: &Input) -> Option<&[u8]> {
        if input.object != *self.object {
            return None;
        }
        self.texts.get(&input.reference.key).map(Vec::as_slice)
    }

    fn is_rewritten(&self, input: &Input) -> bool {
        let key = &input.reference.key;
        input.object == *self.object
            && (self.changing.contains(key) || self.texts.contains_key(key))
    }

    fn is_unsettled(&self, input: &Input) -> bool {
        let key = &input.reference.key;
        if input.object == *self.object {
            return self.stalled.contains(key);
        }
        self.unsettled.contains(&(&input.object, key.clone()))
    }
}

impl Reason {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Missing => "Missing",
            Self::InputChanged => "InputChanged",
            Self::Due(_) => "Due",
            Self::Requested | Self::GenerationRaised => "Requested",
        }
    }

    pub(super) fn message(self) -> &'static str {
        match self {
            Self::Missing => "not made yet",
            Self::InputChanged => "it no longer agrees with what it is made from",
            Self::Due(_) => "due for renewal",
            Self::Requested => "a new value was asked for",
            Self::GenerationRaised => "its generation was raised",
        }
    }
}
