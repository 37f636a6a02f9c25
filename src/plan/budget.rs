//! The limits on a plan as a whole, by which a run fits into the Job's memory and time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use serde_json::Value;

use super::data_spec::DataEntry;
use super::field::{At, Checked};
use super::pki_spec::LeafSpec;
use super::readable::PEM_BYTES;
use crate::objects::{Address, MAX_DATA_BYTES};
use crate::x509::KeyType;

/// The Job has 256 MiB. The rest is for the program, and for what it finds in the cluster.
const MAX_MEMORY: usize = 216 << 20;
// What a run needs for each thing at its peak, as measured and rounded up.
const PER_COMPONENT: usize = 18 << 10;
const PER_SECRET: usize = 19 << 10;
const PER_KEY: usize = 3 << 10;
const PER_NODE: usize = 1000;
const PER_BYTE: usize = 10;
const MAX_OBJECTS: usize = 5000;
/// 1,024 hashes of the default cost.
const MAX_ROUNDS: usize = 1 << 20;
/// What the state Secret notes of an original.
const NOTE_BYTES: usize = 130;

#[derive(Default)]
pub(super) struct Budget {
    memory: Cell<usize>,
    rounds: Cell<usize>,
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
        let is_new = !all.contains_key(object);
        let total = all.entry(object.clone()).or_default();
        *total = total.saturating_add(length);
        if *total > MAX_DATA_BYTES {
            return Err(at.problem(format!("would take {object} past the limit of 1 MiB")));
        }
        at.check(
            self.spend(
                PER_KEY + length.saturating_mul(PER_BYTE) + if is_new { PER_SECRET } else { 0 },
            ),
        )
    }

    pub(super) fn spend_on_component(&self, at: &At) -> Checked<()> {
        at.check(self.spend(PER_COMPONENT))
    }

    /// A CA, or a bundle in a trust target.
    pub(super) fn spend_on_ca(&self, object: &Address, at: &At) -> Checked<()> {
        self.store(object, PEM_BYTES, at)
    }

    fn spend(&self, bytes: usize) -> Result<(), String> {
        if exceeds(&self.memory, bytes, MAX_MEMORY) {
            return Err("takes the plan past the limit of what fits into a Job's memory: about 5,000 Secrets, 20 MiB of values, or 200,000 keys and values in manifests. Split the plan".to_owned());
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
        self.spend(nodes * PER_NODE + bytes * PER_BYTE)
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
