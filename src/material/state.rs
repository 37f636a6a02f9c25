//! What a component remembers: an entry in an annotation, beside the keys that one write must move with it.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::error::MaterialError;
use super::snapshot::Snapshot;
use crate::objects::Address;

/// A JSON map with an entry for each component, since several may share a Secret.
pub(crate) const ANNOTATION: &str = "keystrap/state";

/// The API server's limit on all of an object's annotations, less room for keystrap's small ones.
const ROOM: usize = (256 << 10) - 2048;

pub(crate) struct StateSlot<'a> {
    pub(crate) holder: &'a Address,
    pub(crate) entry: String,
}

impl StateSlot<'_> {
    pub(crate) fn load<T: DeserializeOwned>(
        &self,
        snapshot: &Snapshot,
    ) -> Result<Option<T>, MaterialError> {
        let entry = self.entries(snapshot)?.remove(&self.entry);
        entry
            .map(serde_json::from_value)
            .transpose()
            .map_err(|error| self.damaged(error))
    }

    /// The annotation's value with this entry set, or with None removed. None if no entry is left.
    pub(crate) fn annotation(
        &self,
        state: Option<&impl Serialize>,
        snapshot: &Snapshot,
    ) -> Result<Option<String>, MaterialError> {
        let mut entries = self.entries(snapshot)?;
        match state {
            Some(state) => entries.insert(self.entry.clone(), json!(state)),
            None => entries.remove(&self.entry),
        };
        Ok(if entries.is_empty() {
            None
        } else {
            Some(Value::Object(entries).to_string())
        })
    }

    /// Refuses a state that would not fit beside the holder's other annotations.
    pub(crate) fn check_room(
        &self,
        largest: &impl Serialize,
        snapshot: &Snapshot,
    ) -> Result<(), MaterialError> {
        let annotations = snapshot
            .record(self.holder)
            .into_iter()
            .flat_map(|record| &record.annotations);
        let others: usize = annotations
            .filter(|(name, _)| *name != ANNOTATION)
            .map(|(name, value)| name.len() + value.len())
            .sum();
        let bytes = others
            + self
                .annotation(Some(largest), snapshot)?
                .map_or(0, |text| text.len());
        if bytes > ROOM {
            return Err(MaterialError::StateTooLarge {
                holder: self.holder.clone(),
                bytes,
            });
        }
        Ok(())
    }

    fn entries(&self, snapshot: &Snapshot) -> Result<Map<String, Value>, MaterialError> {
        let stored = snapshot
            .record(self.holder)
            .and_then(|record| record.annotation(ANNOTATION));
        serde_json::from_str(stored.unwrap_or("{}")).map_err(|error| self.damaged(error))
    }

    fn damaged(&self, error: serde_json::Error) -> MaterialError {
        MaterialError::DamagedState {
            holder: self.holder.clone(),
            error,
        }
    }
}
