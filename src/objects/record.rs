//! A stored object as keys and their bytes, and a change to one. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::clock::Time;
use crate::secret::SecretBytes;

pub(crate) const TLS_TYPE: &str = "kubernetes.io/tls";
pub(crate) const MAX_DATA_BYTES: usize = 1 << 20;

/// A stored object, as keys and their bytes.
#[derive(Clone, Default)]
pub(crate) struct Record {
    pub(crate) version: String,
    pub(crate) uid: String,
    pub(crate) data: BTreeMap<String, SecretBytes>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    /// When it was created, or last changed by another program than keystrap. A folder doesn't tell.
    pub(crate) touched_at: Option<Time>,
    pub(crate) created_at: Option<Time>,
    pub(crate) owners: Vec<Owner>,
    pub(crate) immutable: bool,
    pub(crate) secret_type: Option<String>,
    /// The whole object, for the kinds whose keys are their `caBundle` fields.
    pub(crate) object: Option<Value>,
    /// Its `managedFields` once keystrap has given up its claim to the data. None if it has none.
    pub(crate) disowned: Option<Value>,
}

/// An owner reference. The object is deleted with its last owner.
#[derive(Clone)]
pub(crate) struct Owner {
    /// As in `SealedSecret/db`.
    pub(crate) name: String,
    pub(crate) is_controller: bool,
}

impl Record {
    /// What counts towards `MAX_DATA_BYTES`.
    pub(crate) fn size(&self) -> usize {
        self.data.values().map(|bytes| bytes.expose().len()).sum()
    }

    /// An empty value counts as absent.
    pub(crate) fn get(&self, key: &str) -> Option<&SecretBytes> {
        self.data.get(key).filter(|bytes| !bytes.is_blank())
    }

    /// Whether the Secret's type forbids it to be without this key.
    pub(crate) fn requires(&self, key: &str) -> bool {
        match self.secret_type.as_deref() {
            Some(TLS_TYPE) => ["tls.crt", "tls.key"].contains(&key),
            Some("kubernetes.io/basic-auth") => ["username", "password"].contains(&key),
            _ => false,
        }
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }
}

/// What to set in a record, or with None to remove. All else stays.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Edit {
    pub(crate) data: BTreeMap<String, Option<SecretBytes>>,
    pub(crate) labels: BTreeMap<String, Option<String>>,
    pub(crate) annotations: BTreeMap<String, Option<String>>,
    /// Counts only if the Secret is created.
    pub(crate) secret_type: Option<String>,
    /// The keys that anyone may read. In a folder, a Secret's other keys are for their owner alone.
    pub(crate) public: BTreeSet<String>,
    /// Whether to store `Record::disowned`, so that Helm may set the data without a conflict.
    pub(crate) disowns: bool,
}

impl Edit {
    pub(crate) fn put(&mut self, key: &str, bytes: impl Into<SecretBytes>) {
        self.data.insert(key.to_owned(), Some(bytes.into()));
    }

    pub(crate) fn put_public(&mut self, key: &str, bytes: impl Into<SecretBytes>) {
        self.put(key, bytes);
        self.public.insert(key.to_owned());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.data.is_empty()
            && self.labels.is_empty()
            && self.annotations.is_empty()
            && !self.disowns
    }

    /// Drops whatever `current` has already.
    pub(crate) fn reduce(&mut self, current: Option<&Record>) {
        self.disowns &= current.is_some_and(|record| record.disowned.is_some());
        self.data
            .retain(|key, value| current.and_then(|record| record.data.get(key)) != value.as_ref());
        self.labels.retain(|key, value| {
            current.and_then(|record| record.labels.get(key)) != value.as_ref()
        });
        self.annotations.retain(|key, value| {
            current.and_then(|record| record.annotations.get(key)) != value.as_ref()
        });
    }

    pub(crate) fn applied_to(&self, current: Option<&Record>) -> Record {
        fn update<T: Clone>(map: &mut BTreeMap<String, T>, changes: &BTreeMap<String, Option<T>>) {
            map.retain(|key, _| !changes.contains_key(key));
            map.extend(
                changes
                    .iter()
                    .filter_map(|(key, value)| Some((key.clone(), value.clone()?))),
            );
        }
        let mut record = current.cloned().unwrap_or_default();
        update(&mut record.data, &self.data);
        update(&mut record.labels, &self.labels);
        update(&mut record.annotations, &self.annotations);
        record.disowned.take_if(|_| self.disowns);
        record
    }
}
