//! What an object records about its `data` keys: their names, and never a value or a digest of one.
//!
//! This is a stored format: fields may be added, with defaults, and never changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::material::owner::VALUES;
use crate::material::{MaterialError, Snapshot};
use crate::objects::Address;
use crate::plan::DataEntry;
use crate::store::Edit;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// The keys that can't be made again, each with the generation that it has met.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) generated: BTreeMap<String, u64>,
    /// The keys that follow their inputs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) derived: BTreeSet<String>,
    /// The keys of other Secrets, as `SECRET/KEY`, that each of those was made from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) reads: BTreeMap<String, BTreeSet<String>>,
    /// Random, and drawn anew when a value that a pod may have read changes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) revisions: BTreeMap<Writer, String>,
}

/// One of each may share a Secret, and each restarts its own consumers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Writer {
    Pki,
    Secrets,
}

impl Notes {
    pub(crate) fn load(object: &Address, snapshot: &Snapshot) -> Result<Self, MaterialError> {
        let text = snapshot
            .record(object)
            .and_then(|record| record.annotation(VALUES));
        serde_json::from_str(text.unwrap_or("{}"))
            .map_err(|_| MaterialError::DamagedNotes(object.clone()))
    }

    pub(crate) fn revision(
        object: &Address,
        writer: Writer,
        snapshot: &Snapshot,
    ) -> Option<String> {
        Self::load(object, snapshot).ok()?.revisions.remove(&writer)
    }

    /// Forgets the entries and the `departed` keys. Gives the entries' keys that are ours to remove:
    /// not what was never adopted, or what others put in a placeholder.
    pub(crate) fn release(
        object: &Address,
        entries: &[DataEntry],
        departed: &[String],
        snapshot: &Snapshot,
        edit: &mut Edit,
    ) -> Result<Vec<String>, MaterialError> {
        let mut notes = Self::load(object, snapshot)?;
        let mut keys = Vec::new();
        departed.iter().for_each(|key| notes.forget(key));
        for entry in entries {
            let is_noted =
                notes.generated.contains_key(&entry.key) || notes.derived.contains(&entry.key);
            if is_noted
                || entry.recipe.is_placeholder() && snapshot.bytes(object, &entry.key).is_none()
            {
                keys.extend(entry.keys().cloned());
            }
            notes.forget(&entry.key);
        }
        notes.store(edit);
        Ok(keys)
    }

    pub(super) fn note_derived(&mut self, object: &Address, entry: &DataEntry) {
        self.forget(&entry.key);
        self.derived.insert(entry.key.clone());
        for input in entry.inputs.iter().filter(|input| input.object != *object) {
            let name = format!("{}/{}", input.object.name, input.reference.key);
            self.reads
                .entry(entry.key.clone())
                .or_default()
                .insert(name);
        }
    }

    pub(super) fn forget(&mut self, key: &str) {
        self.reads.remove(key);
        self.generated.remove(key);
        self.derived.remove(key);
    }

    pub(crate) fn store(&self, edit: &mut Edit) {
        let text = if *self == Self::default() {
            None
        } else {
            Some(serde_json::json!(self).to_string())
        };
        edit.annotations.insert(VALUES.to_owned(), text);
    }
}
