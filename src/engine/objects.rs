//! The stored objects that a run has read, with their annotations parsed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::error::EngineError;
use super::stored::history::History;
use super::stored::marks::Marks;
use super::stored::state_secret::StateSecret;
use super::stored::values::ValueNotes;
use super::stored::{state, values};
use crate::objects::kind::SECRET;
use crate::objects::{Address, Record};
use crate::plan::{Input, Presence};
use crate::secret::SecretBytes;

#[derive(Clone, Default)]
pub(crate) struct Objects {
    found: BTreeMap<Address, Object>,
    /// By `NAMESPACE/SECRET/KEY`: an object whose notes have said that one of its values was made from that key.
    derived: BTreeMap<String, Address>,
    /// Objects that have left the plan, and that the Role no longer allows a look at.
    pub(crate) forbidden: BTreeSet<Address>,
    /// Namespaces that a mark names as the plan's home, and that hold it no more.
    pub(crate) vacated: BTreeSet<String>,
}

#[derive(Clone)]
struct Object {
    record: Record,
    marks: Marks,
    history: History,
    /// None if the annotation is damaged.
    notes: Option<ValueNotes>,
    /// None unless it is a sound state Secret.
    state_secret: Option<StateSecret>,
}

impl Objects {
    pub(crate) fn insert(&mut self, address: Address, record: Record) {
        let notes = record.annotation(values::ANNOTATION).unwrap_or("{}");
        let object = Object {
            state_secret: is_state_secret(&address)
                .then(|| StateSecret::parse(&address.namespace, &record))
                .flatten(),
            marks: Marks::parse(&record),
            history: History::parse(&record),
            notes: serde_json::from_str(notes).ok(),
            record,
        };
        for name in object
            .notes
            .iter()
            .flat_map(|notes| notes.reads.values().flatten())
        {
            let is_near = name.matches('/').count() == 1;
            let whole = if is_near {
                format!("{}/{name}", address.namespace)
            } else {
                name.clone()
            };
            self.derived.entry(whole).or_insert_with(|| address.clone());
        }
        self.found.insert(address, object);
    }

    pub(crate) fn record(&self, address: &Address) -> Option<&Record> {
        Some(&self.found.get(address)?.record)
    }

    pub(crate) fn exists(&self, address: &Address) -> bool {
        self.found.contains_key(address)
    }

    /// A blank value counts as absent.
    pub(crate) fn value(&self, address: &Address, key: &str) -> Option<&SecretBytes> {
        self.record(address)?.get(key)
    }

    /// What a value reads. None if it is yet to be made.
    pub(crate) fn input(&self, input: &Input) -> Option<SecretBytes> {
        let key = &input.reference.key;
        let raw = self
            .record(&input.object)
            .and_then(|record| record.data.get(key))
            .cloned();
        match input.presence {
            Presence::Required => raw.filter(|bytes| !bytes.is_blank()),
            Presence::MayBeEmpty | Presence::Placeholder => raw,
            Presence::MayBeAbsent => Some(raw.unwrap_or_default()),
        }
    }

    pub(crate) fn version(&self, address: &Address) -> Option<&str> {
        Some(&self.record(address)?.version)
    }

    pub(super) fn marks(&self, address: &Address) -> Option<&Marks> {
        Some(&self.found.get(address)?.marks)
    }

    /// Empty if it is absent.
    pub(super) fn history(&self, address: &Address) -> &History {
        self.found
            .get(address)
            .map_or(const { &History::EMPTY }, |object| &object.history)
    }

    pub(super) fn notes(&self, address: &Address) -> Result<ValueNotes, EngineError> {
        let Some(object) = self.found.get(address) else {
            return Ok(ValueNotes::default());
        };
        let damaged = || EngineError::DamagedNotes(address.clone());
        object.notes.clone().ok_or_else(damaged)
    }

    /// None if there are none that can be read.
    pub(super) fn stored_notes(&self, address: &Address) -> Option<&ValueNotes> {
        self.found.get(address)?.notes.as_ref()
    }

    pub(super) fn is_replacing(&self, object: &Address, key: &str) -> bool {
        self.stored_notes(object)
            .is_some_and(|notes| notes.replacing.contains(key))
    }

    /// Whether it is an empty placeholder, or was made from one.
    pub(super) fn is_empty_input(&self, input: &Input) -> bool {
        let key = &input.reference.key;
        input.presence == Presence::Placeholder && self.value(&input.object, key).is_none()
            || self
                .stored_notes(&input.object)
                .is_some_and(|notes| notes.made_from_nothing.contains(key))
    }

    /// Empty if it is absent or damaged.
    pub(super) fn state_secret(&self, address: &Address) -> &StateSecret {
        let parsed = self
            .found
            .get(address)
            .and_then(|object| object.state_secret.as_ref());
        parsed.unwrap_or(const { &StateSecret::EMPTY })
    }

    pub(super) fn check_state_secret(&self, address: &Address) -> Result<(), EngineError> {
        match self.found.get(address) {
            Some(object) if object.state_secret.is_none() => {
                Err(EngineError::DamagedStateSecret(address.clone()))
            }
            _ => Ok(()),
        }
    }

    /// The entries of `keystrap/state`, each still as JSON.
    pub(super) fn states(&self, address: &Address) -> Result<Map<String, Value>, EngineError> {
        let text = self
            .record(address)
            .and_then(|record| record.annotation(state::ANNOTATION));
        serde_json::from_str(text.unwrap_or("{}"))
            .map_err(|error| EngineError::damaged_state(address, &error))
    }

    /// An object whose notes say that one of its values was made from this key.
    pub(super) fn derived_from(&self, object: &Address, key: &str) -> Option<&Address> {
        self.derived
            .get(&format!("{}/{}/{key}", object.namespace, object.name))
    }

    /// The state Secrets aside, which no pod reads.
    pub(crate) fn has_same_data(&self, other: &Self) -> bool {
        self.published().eq(other.published())
    }

    fn published(&self) -> impl Iterator<Item = (&Address, &BTreeMap<String, SecretBytes>)> {
        let all = self
            .found
            .iter()
            .filter(|(address, _)| !is_state_secret(address));
        all.map(|(address, object)| (address, &object.record.data))
    }
}

fn is_state_secret(address: &Address) -> bool {
    address.kind.is(SECRET) && address.name.starts_with("keystrap.")
}
