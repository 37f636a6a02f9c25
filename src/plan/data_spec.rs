//! A `data` map, as checked.

use super::login_spec::LoginSpec;
use crate::objects::Address;
use crate::secret::SecretBytes;
use crate::values::{Recipe, Reference};
use std::sync::Arc;
use std::time::Duration;

/// All that one component's `data` maps put into one object.
pub(crate) struct DataSpec {
    pub(crate) object: Address,
    /// Each stands after those that it reads.
    pub(crate) entries: Vec<DataEntry>,
}

#[derive(Clone)]
pub(crate) struct DataEntry {
    pub(crate) key: String,
    pub(crate) recipe: Recipe,
    /// The plan's `value`, unless it is empty.
    pub(crate) value: Option<SecretBytes>,
    pub(crate) generation: u64,
    /// The key under which a replaced value is kept.
    pub(crate) previous: Option<String>,
    pub(crate) inputs: Vec<Input>,
    /// Where an original, or a file with lines of others, may have been before a rename, the likeliest first.
    pub(crate) formerly: Vec<KeyAddress>,
    /// `formerly: none`.
    pub(crate) is_new: bool,
    pub(crate) is_disposable: bool,
    /// The generation for which the user sees to the server.
    pub(crate) confirmed: Option<u64>,
    pub(crate) max_age: Option<Duration>,
    pub(crate) login: Option<Arc<LoginSpec>>,
}

/// One key of one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyAddress {
    pub(crate) object: Address,
    pub(crate) key: String,
}

/// A key that a recipe reads.
#[derive(Clone)]
pub(crate) struct Input {
    pub(crate) reference: Reference,
    pub(crate) object: Address,
    pub(crate) presence: Presence,
    /// Whether it lies in someone else's Secret.
    pub(crate) is_external: bool,
    /// Whether a person may have put it there, as a password.
    pub(crate) is_typed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Required,
    /// It is text.
    MayBeEmpty,
    /// It is empty until someone else fills it.
    Placeholder,
    /// It is a `previous` key, or an empty `value`.
    MayBeAbsent,
}

impl DataSpec {
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.entries.iter().flat_map(|entry| &entry.inputs)
    }
}

impl DataEntry {
    pub(crate) fn user_key(&self) -> Option<&String> {
        self.login.as_ref()?.user_key.as_ref()
    }

    /// Whether it is a lone `value` that is empty.
    pub(crate) fn is_withdrawn(&self) -> bool {
        matches!(self.recipe, Recipe::Given) && self.value.is_none()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.key)
            .chain(&self.previous)
            .chain(self.user_key())
    }
}

impl KeyAddress {
    pub(crate) fn new(object: &Address, key: &str) -> Self {
        Self {
            object: object.clone(),
            key: key.to_owned(),
        }
    }
}

impl Input {
    pub(crate) fn place(&self) -> KeyAddress {
        KeyAddress::new(&self.object, &self.reference.key)
    }
}
