//! The annotation `keystrap/values`: the names of an object's `data` keys, and never a value or a digest of one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::objects::{Address, Edit};
use crate::plan::DataEntry;
use crate::values::{Inputs, Recipe};

pub(crate) const ANNOTATION: &str = "keystrap/values";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ValueNotes {
    /// The originals, each with the generation that it has met.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) generated: BTreeMap<String, u64>,
    /// The keys that follow their inputs, and are keystrap's to rewrite.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) derived: BTreeSet<String>,
    /// The keys of other Secrets, as `[NAMESPACE/]SECRET/KEY`, that each derived key was made from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) reads: BTreeMap<String, BTreeSet<String>>,
    /// The optional fields that each derived key was made with, so that it is made anew when one leaves the plan.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) stated: BTreeMap<String, BTreeSet<String>>,
    /// The derived keys that were made while a placeholder was empty, and so hold nothing of it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) made_from_nothing: BTreeSet<String>,
    /// The originals whose new value has yet to reach all that follows from it, and their readers.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) replacing: BTreeSet<String>,
    /// The originals of which a server may hold another value too: the next, or the last.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) overlapping: BTreeSet<String>,
    /// Those of them whose other value is about to be dropped. Writing this stops a run that is about to publish that value.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) dropping: BTreeSet<String>,
    /// For an htpasswd file: how the salt of keystrap's line starts. By that it is known after its user and its password have both changed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) salts: BTreeMap<String, String>,
    /// Random names, drawn anew when a value changes that a pod may have read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) revisions: BTreeMap<Writer, String>,
}

/// The kind of component. One of each may share a Secret, and each restarts its own consumers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Writer {
    Pki,
    Secrets,
}

impl ValueNotes {
    pub(crate) fn has(&self, key: &str) -> bool {
        self.generated.contains_key(key) || self.derived.contains(key)
    }

    pub(crate) fn note_derived(&mut self, object: &Address, entry: &DataEntry) {
        self.forget(&entry.key);
        self.derived.insert(entry.key.clone());
        let fields = entry.recipe.stated_fields();
        if !fields.is_empty() {
            self.stated.insert(entry.key.clone(), fields);
        }
        for input in entry.inputs.iter().filter(|input| input.object != *object) {
            let name = input.reference.to_string();
            self.reads
                .entry(entry.key.clone())
                .or_default()
                .insert(name);
        }
    }

    pub(crate) fn has_dropped_field(&self, entry: &DataEntry) -> bool {
        let fields = self.stated.get(&entry.key);
        fields.is_some_and(|fields| !fields.is_subset(&entry.recipe.stated_fields()))
    }

    pub(crate) fn note_original(&mut self, key: &str, generation: u64) {
        self.derived.remove(key);
        self.reads.remove(key);
        self.stated.remove(key);
        let met = self.generated.entry(key.to_owned()).or_default();
        *met = generation.max(*met);
    }

    pub(crate) fn note_salt(&mut self, key: &str, recipe: &Recipe, stored: &[u8], inputs: &Inputs) {
        if let Recipe::Bcrypt(hash) = recipe {
            self.salts
                .extend(hash.salt(stored, inputs).map(|salt| (key.to_owned(), salt)));
        }
    }

    pub(crate) fn note_empty_input(&mut self, key: &str, is_empty: bool) {
        if is_empty {
            self.made_from_nothing.insert(key.to_owned());
        } else {
            self.made_from_nothing.remove(key);
        }
    }

    pub(crate) fn forget(&mut self, key: &str) {
        self.made_from_nothing.remove(key);
        self.replacing.remove(key);
        self.overlapping.remove(key);
        self.dropping.remove(key);
        self.stated.remove(key);
        self.reads.remove(key);
        self.generated.remove(key);
        self.derived.remove(key);
    }

    pub(crate) fn store(&self, edit: &mut Edit) {
        let text = (*self != Self::default()).then(|| serde_json::json!(self).to_string());
        edit.annotations.insert(ANNOTATION.to_owned(), text);
    }
}
