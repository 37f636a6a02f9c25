//! The limits on a plan as a whole, by which a run fits into the Job's memory and time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use serde_json::Value;

use super::data_spec::DataEntry;
use super::field::{At, Checked};
use super::pki_spec::LeafSpec;
use crate::objects::{Address, MAX_DATA_BYTES};
use crate::x509::KeyType;

const MAX_STORED_BYTES: usize = 12 << 20;
const MAX_KEYS: usize = 20_000;
const MAX_DOCUMENT_BYTES: usize = 8 << 20;
const MAX_DOCUMENT_NODES: usize = 200_000;
const MAX_OBJECTS: usize = 5000;
/// 1,024 hashes of the default cost.
const MAX_ROUNDS: usize = 1 << 20;
/// What the state Secret notes of an original.
const NOTE_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Budget {
    stored: Cell<usize>,
    keys: Cell<usize>,
    rounds: Cell<usize>,
    document_bytes: Cell<usize>,
    document_nodes: Cell<usize>,
    objects: Cell<usize>,
    by_object: RefCell<BTreeMap<Address, usize>>,
    originals_by_namespace: RefCell<BTreeMap<String, usize>>,
}

/// Tells whether the total is now past the limit.
fn exceeds(total: &Cell<usize>, more: usize, limit: usize) -> bool {
    total.set(total.get().saturating_add(more));
    total.get() > limit
}

impl Budget {
    pub(super) fn spend_on_value(
        &self,
        entry: &DataEntry,
        length: usize,
        object: &Address,
        at: &At,
    ) -> Checked<()> {
        if exceeds(&self.rounds, entry.recipe.rounds(), MAX_ROUNDS) {
            return Err(at.problem("takes the plan's hashes past the limit of 1,024 of the cost 10. Each step of `cost` counts double"));
        }
        if entry.recipe.is_original() {
            let mut all = self.originals_by_namespace.borrow_mut();
            let total = all.entry(object.namespace.clone()).or_default();
            *total += length + NOTE_BYTES;
            if *total > MAX_DATA_BYTES {
                return Err(at.problem("takes the plan's state Secret, which has a copy of each original in this namespace, past the limit of 1 MiB"));
            }
        }
        self.store(object, length.saturating_mul(entry.keys().count()), at)
    }

    /// Its certificate and its key.
    pub(super) fn spend_on_leaf(&self, leaf: &LeafSpec, at: &At) -> Checked<()> {
        let pair = match leaf.key.resolve(None).0 {
            KeyType::Rsa(bits) => bits as usize + 500,
            _ => 800,
        };
        let names: usize = leaf
            .identity
            .names
            .iter()
            .map(|name| name.to_string().len())
            .sum();
        self.store(&leaf.secret, pair + names * 4 / 3, at)
    }

    fn store(&self, object: &Address, length: usize, at: &At) -> Checked<()> {
        let mut all = self.by_object.borrow_mut();
        let total = all.entry(object.clone()).or_default();
        *total = total.saturating_add(length);
        if *total > MAX_DATA_BYTES {
            return Err(at.problem(format!("would take {object} past the limit of 1 MiB")));
        }
        if exceeds(&self.stored, length, MAX_STORED_BYTES) {
            return Err(at.problem(format!("takes the plan's certificates and values past the limit of {} MiB in all; split the plan", MAX_STORED_BYTES >> 20)));
        }
        if exceeds(&self.keys, 1, MAX_KEYS) {
            return Err(at.problem(format!(
                "is past the limit of {MAX_KEYS} certificates and values in a plan"
            )));
        }
        Ok(())
    }

    pub(super) fn spend_on_manifest(&self, manifest: &Value) -> Result<(), String> {
        if exceeds(&self.objects, 1, MAX_OBJECTS) {
            return Err(format!("past the limit of {MAX_OBJECTS} objects in a plan"));
        }
        self.spend_on_document(manifest)
    }

    /// A manifest, or a release's values.
    pub(super) fn spend_on_document(&self, document: &Value) -> Result<(), String> {
        let (nodes, bytes) = size(document);
        if exceeds(&self.document_nodes, nodes, MAX_DOCUMENT_NODES) {
            return Err(format!(
                "takes the plan's manifests and values files past the limit of {MAX_DOCUMENT_NODES} nodes in all; split the plan"
            ));
        }
        if exceeds(&self.document_bytes, bytes, MAX_DOCUMENT_BYTES) {
            return Err(format!(
                "takes the text of the plan's manifests and values files past the limit of {} MiB in all; split the plan",
                MAX_DOCUMENT_BYTES >> 20
            ));
        }
        Ok(())
    }
}

/// Its keys, values and list items; and the bytes of its text.
fn size(value: &Value) -> (usize, usize) {
    let add =
        |(nodes, bytes): (usize, usize), more: (usize, usize)| (nodes + more.0, bytes + more.1);
    match value {
        Value::String(text) => (1, text.len()),
        Value::Array(items) => items.iter().map(size).fold((1, 0), add),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, inner)| add((1, key.len()), size(inner)))
            .fold((1, 0), add),
        _ => (1, 0),
    }
}
