//! The stored objects that a run has read, with their annotations parsed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::error::EngineError;
use super::stored::marks::Marks;
use super::stored::values::ValueNotes;
use super::stored::{state, values};
use crate::objects::{Address, Record};
use crate::plan::{Input, Presence};
use crate::secret::SecretBytes;

#[derive(Clone, Default)]
pub(crate) struct Objects {
    found: BTreeMap<Address, Object>,
    /// Objects that have left the plan, and that the Role no longer allows a look at.
    pub(crate) forbidden: BTreeSet<Address>,
}

#[derive(Clone)]
struct Object {
    record: Record,
    marks: Marks,
    /// None if the annotation is damaged.
    notes: Option<ValueNotes>,
}

impl Objects {
    pub(crate) fn insert(&mut self, address: Address, record: Record) {
        let notes = record.annotation(values::ANNOTATION).unwrap_or("{}");
        let object = Object {
            marks: Marks::parse(&record),
            notes: serde_json::from_str(notes).ok(),
            record,
        };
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
            Presence::MayBeEmpty => raw,
            Presence::MayBeAbsent => Some(raw.unwrap_or_default()),
        }
    }

    pub(crate) fn version(&self, address: &Address) -> Option<&str> {
        Some(&self.record(address)?.version)
    }

    pub(super) fn marks(&self, address: &Address) -> Option<&Marks> {
        Some(&self.found.get(address)?.marks)
    }

    pub(super) fn notes(&self, address: &Address) -> Result<ValueNotes, EngineError> {
        let Some(object) = self.found.get(address) else {
            return Ok(ValueNotes::default());
        };
        let damaged = || EngineError::DamagedNotes(address.clone());
        object.notes.clone().ok_or_else(damaged)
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
        let name = format!("{}/{key}", object.name);
        let has_read = |other: &Object| {
            let mut reads = other.notes.iter().flat_map(|notes| notes.reads.values());
            reads.any(|names| names.contains(&name))
        };
        self.found
            .iter()
            .find(|(address, other)| address.namespace == object.namespace && has_read(other))
            .map(|(address, _)| address)
    }

    pub(crate) fn has_same_data(&self, other: &Self) -> bool {
        let is_same = |(address, object): (&Address, &Object)| {
            other
                .record(address)
                .is_some_and(|other| other.data == object.record.data)
        };
        self.found.len() == other.found.len() && self.found.iter().all(is_same)
    }
}
