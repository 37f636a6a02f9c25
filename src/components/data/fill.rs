//! Making the values of one object, once its write is about to be sent.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::basis::{Checks, Requests};
use super::error::{DataError, Obstacle, Why};
use super::notes::{Notes, Writer};
use crate::clock::Time;
use crate::components::keys::Deferred;
use crate::digest::{hex, random};
use crate::error::Result;
use crate::objects::Address;
use crate::plan::DataEntry;
use crate::store::Edit;
use crate::values::{Inputs, ValueError};
use crate::x509::{Key, KeyShape};

pub(super) struct Fill<'a> {
    pub(super) object: &'a Address,
    /// Each after those that it reads.
    pub(super) entries: Vec<&'a DataEntry>,
    /// The object's keys before this write.
    pub(super) before: BTreeMap<String, Vec<u8>>,
    /// What the entries read, as it is stored.
    pub(super) inputs: Inputs,
    /// As they are after this write, but for the revision.
    pub(super) notes: Notes,
    pub(super) writer: Writer,
    /// Whether a pod may have had values that aren't in `before`.
    pub(super) is_refill: bool,
    pub(super) checks: Checks,
    pub(super) requests: Requests,
}

impl Deferred for Fill<'_> {
    fn key_shapes(&self) -> Vec<KeyShape> {
        self.entries
            .iter()
            .flat_map(|entry| entry.recipe.key_shapes())
            .collect()
    }

    fn complete(&self, keys: Vec<Rc<Key>>, edit: &mut Edit, now: Time) -> Result<()> {
        let mut keys = keys.into_iter();
        let mut has_changed = self.is_refill;
        for entry in &self.entries {
            let old = self
                .before
                .get(&entry.key)
                .filter(|old| !old.trim_ascii().is_empty());
            let value = self.make(entry, edit, &mut keys, now).map_err(|error| {
                DataError(vec![Obstacle {
                    object: self.object.clone(),
                    key: entry.key.clone(),
                    why: Why::Failed(error),
                }])
            })?;
            if old == Some(&value) {
                self.requests.note_made(self.object, &entry.key);
            }
            has_changed |= self
                .before
                .get(&entry.key)
                .is_some_and(|before| *before != value);
            if let (Some(previous), Some(old)) = (&entry.previous, old) {
                edit.put(previous, old.clone());
            }
            edit.put(&entry.key, value);
        }
        let mut notes = self.notes.clone();
        if has_changed {
            notes.revisions.insert(self.writer, hex(&random::<8>()));
        }
        notes.store(edit);
        Ok(())
    }
}

impl Fill<'_> {
    fn make(
        &self,
        entry: &DataEntry,
        edit: &Edit,
        keys: &mut dyn Iterator<Item = Rc<Key>>,
        now: Time,
    ) -> Result<Vec<u8>, ValueError> {
        let mut inputs = Inputs::new();
        for input in &entry.inputs {
            let value = match edit.data.get(&input.reference.key) {
                Some(written) if input.object == *self.object => written.as_ref(),
                _ => self.inputs.get(&input.reference),
            };
            inputs.insert(input.reference.clone(), value.cloned().unwrap_or_default());
        }
        let old = self.before.get(&entry.key).map(Vec::as_slice);
        let value = entry.recipe.make(old, &inputs, keys, now)?;
        // One that failed its check would be made again and again.
        if !self
            .checks
            .of(self.object, entry, &value, &inputs, now)?
            .agrees
        {
            return Err(ValueError::Unverifiable);
        }
        Ok(value)
    }
}
