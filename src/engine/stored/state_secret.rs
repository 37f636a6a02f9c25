//! The state Secret `keystrap.<plan>`: a copy of each original in its namespace, and the restarts of the `secrets` components.
//!
//! Each value has a key of its own, so that a person can read or delete one. `keystrap.json` has the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::restarts::Restarts;
use crate::clock::Time;
use crate::digest::fingerprint;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::{Address, Edit, Record};
use crate::plan::KeyAddress;
use crate::secret::SecretBytes;

pub(crate) const INDEX: &str = "keystrap.json";
const LONGEST_KEY: usize = 253;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StateSecret {
    pub(crate) originals: BTreeMap<KeyAddress, Original>,
    pub(crate) restarts: Vec<ComponentRestarts>,
}

/// All that is known of one original.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Original {
    pub(crate) component: String,
    /// Tells apart the charts of one release, whose plans have the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) chart: Option<String>,
    /// None if it had left the plan before there was a state Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) generator: Option<String>,
    /// The digest of the generator's fields, as they last were while the value fitted them.
    #[serde(rename = "fit", skip_serializing_if = "Option::is_none")]
    pub(crate) fitted: Option<String>,
    /// The generation that has been met.
    pub(crate) generation: u64,
    /// When the value was made or adopted.
    pub(crate) since: Option<Time>,
    /// How often someone else has changed it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) edits: u32,
    /// When that last happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) edited_at: Option<Time>,
    /// Whether `before` is published under a `previous` key.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) has_previous: bool,
    /// Whether a run has seen it leave the plan, with nothing taking its place.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) has_left: bool,
    /// The id of the key that it was renamed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) moved_to: Option<String>,
    /// Whether the copy is what a `value` gave.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_given: bool,
    /// The same for the pending value, which goes if the plan no longer gives it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) has_given_pending: bool,
    /// The revision whose hook has set `displaced`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) displaced_by: Option<u32>,
    /// The role that logs in with the copy, if that is not the login's `user`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) alternate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) overlap: Option<Overlap>,
    /// Whether the last replacement on a server went back.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_aborted: bool,
    /// The value that the server is yet to drop.
    #[serde(skip)]
    pub(crate) outgoing: Option<SecretBytes>,
    /// What a `value` has replaced, in an upgrade that is yet to finish.
    #[serde(skip)]
    pub(crate) displaced: Option<SecretBytes>,
    #[serde(skip)]
    pub(crate) copy: Option<SecretBytes>,
    #[serde(skip)]
    pub(crate) before: Option<SecretBytes>,
    /// The next value, which is yet to be published.
    #[serde(skip)]
    pub(crate) pending: Option<SecretBytes>,
}

/// What is known of an outgoing value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Overlap {
    pub(crate) role: String,
    /// When it was made.
    pub(crate) since: Option<Time>,
    /// When the consumers had left it. The start of 1970 for one that was never published.
    pub(crate) reached_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ComponentRestarts {
    pub(crate) component: String,
    #[serde(flatten)]
    pub(crate) restarts: Restarts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Copy,
    Before,
    Pending,
    Displaced,
    Outgoing,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Index {
    originals: BTreeMap<String, Original>,
    restarts: Vec<ComponentRestarts>,
}

impl StateSecret {
    pub(crate) const EMPTY: Self = Self {
        originals: BTreeMap::new(),
        restarts: Vec::new(),
    };

    /// None if it is damaged. No id names a namespace, so a copy in another one holds there.
    pub(crate) fn parse(namespace: &str, record: &Record) -> Option<Self> {
        let index: Index = match record.get(INDEX) {
            Some(text) => serde_json::from_slice(text.expose()).ok()?,
            None if record.data.is_empty() => Index::default(),
            None => return None,
        };
        let mut originals = BTreeMap::new();
        for (id, mut original) in index.originals {
            let place = place(namespace, &id)?;
            original.copy = record.get(&Slot::Copy.key(&place)).cloned();
            original.before = record.get(&Slot::Before.key(&place)).cloned();
            original.pending = record.get(&Slot::Pending.key(&place)).cloned();
            original.displaced = record.get(&Slot::Displaced.key(&place)).cloned();
            original.outgoing = record.get(&Slot::Outgoing.key(&place)).cloned();
            originals.insert(place, original);
        }
        Some(Self {
            originals,
            restarts: index.restarts,
        })
    }

    /// The edit that makes this of the Secret, which holds `stored`.
    pub(crate) fn edit(&self, stored: &Self) -> Edit {
        let mut edit = Edit::default();
        for place in stored.originals.keys().chain(self.originals.keys()) {
            let original = self.originals.get(place);
            edit.data.insert(
                Slot::Copy.key(place),
                original.and_then(|one| one.copy.clone()),
            );
            edit.data.insert(
                Slot::Before.key(place),
                original.and_then(|one| one.before.clone()),
            );
            edit.data.insert(
                Slot::Pending.key(place),
                original.and_then(|one| one.pending.clone()),
            );
            edit.data.insert(
                Slot::Outgoing.key(place),
                original.and_then(|one| one.outgoing.clone()),
            );
            edit.data.insert(
                Slot::Displaced.key(place),
                original.and_then(|one| one.displaced.clone()),
            );
        }
        let originals = self
            .originals
            .iter()
            .map(|(place, original)| (id(place), original.clone()));
        let index = Index {
            originals: originals.collect(),
            restarts: self.restarts.clone(),
        };
        edit.put(INDEX, serde_json::json!(index).to_string());
        edit
    }
}

impl Original {
    pub(crate) fn holds(&self, bytes: &SecretBytes) -> bool {
        [&self.copy, &self.before]
            .into_iter()
            .flatten()
            .any(|held| held == bytes)
    }
}

impl Slot {
    /// As in `copy_db_password`. No object's name has an underscore, so no two originals share a key.
    pub(crate) fn key(self, place: &KeyAddress) -> String {
        let slot = match self {
            Self::Copy => "copy",
            Self::Before => "before",
            Self::Pending => "pending",
            Self::Displaced => "displaced",
            Self::Outgoing => "outgoing",
        };
        let key = format!("{slot}_{}_{}", place.object.name, place.key);
        if place.object.kind.is(SECRET) && key.len() <= LONGEST_KEY {
            return key;
        }
        format!("{slot}_{}", fingerprint([id(place)]))
    }
}

/// As in `secret/db/password`.
pub(crate) fn id(place: &KeyAddress) -> String {
    format!("{}/{}", place.object, place.key)
}

/// None for a name that could leave a `--dir` folder.
pub(crate) fn place(namespace: &str, id: &str) -> Option<KeyAddress> {
    let [kind, name, key] = Vec::from_iter(id.split('/'))[..] else {
        return None;
    };
    let kind = [SECRET, CONFIG_MAP]
        .into_iter()
        .find(|known| known.is_called(kind))?;
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric());
    is_name.then(|| KeyAddress::new(&Address::new(kind, namespace, name), key))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
