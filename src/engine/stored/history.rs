//! The annotation `keystrap/history`: an object's last changes, and when each of its keys got its bytes.
//!
//! It goes into the same write as the data, so a pod's start can be compared with it whatever else is lost.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::objects::{Edit, Pod, Record};

pub(crate) const ANNOTATION: &str = "keystrap/history";
const MOST_CHANGES: usize = 8;
/// Past this many, a write is forgotten once later ones have replaced all its keys.
const USUAL_WRITES: usize = 10;
const MOST_WRITES: usize = 40;
const MOST_KEYS: usize = 50;
/// Stands for more keys than that.
const ALL_KEYS: &str = "*";

/// A damaged annotation reads as an absent one. Both lists have the latest last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct History {
    pub(crate) changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writes: Vec<KeyWrite>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) time: Time,
    pub(crate) action: String,
    pub(crate) reason: String,
    pub(crate) by: String,
}

/// Some keys have got new bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KeyWrite {
    pub(crate) time: Time,
    pub(crate) how: How,
    pub(crate) keys: BTreeSet<String>,
    /// Whether they hold nothing but the CA bundle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_trust: bool,
    /// When what they held before expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ends: Option<Time>,
    /// The key ids of the CAs in the bundle that they held, or above the leaf.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) cas: BTreeSet<String>,
    /// The readers that ran already, though their start says otherwise, as within one second: that start, by UID.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) running: BTreeMap<String, Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum How {
    /// With the object.
    Created,
    /// To an object that lacked them, or as they had been before a loss.
    Added,
    Replaced,
}

impl History {
    pub(crate) const EMPTY: Self = Self {
        changes: Vec::new(),
        writes: Vec::new(),
    };

    pub(crate) fn parse(record: &Record) -> Self {
        serde_json::from_str(record.annotation(ANNOTATION).unwrap_or("{}")).unwrap_or_default()
    }

    pub(crate) fn store(&self, edit: &mut Edit) {
        edit.annotations.insert(
            ANNOTATION.to_owned(),
            Some(serde_json::json!(self).to_string()),
        );
    }

    pub(crate) fn writes_of<'a>(
        &'a self,
        key: &'a str,
        is_trust: bool,
    ) -> impl Iterator<Item = &'a KeyWrite> {
        self.writes
            .iter()
            .filter(move |write| write.names(key, is_trust))
    }

    pub(crate) fn last_write(&self) -> Option<Time> {
        Some(self.writes.last()?.time)
    }

    pub(crate) fn add_change(&mut self, change: Change) {
        self.changes.push(change);
        self.changes
            .drain(..self.changes.len().saturating_sub(MOST_CHANGES));
    }

    pub(crate) fn add_write(&mut self, mut write: KeyWrite) {
        if write.keys.len() > MOST_KEYS {
            write.keys = BTreeSet::from([ALL_KEYS.to_owned()]);
        }
        self.writes.push(write);
        if self.writes.len() > USUAL_WRITES {
            self.forget_one();
        }
        self.writes
            .drain(..self.writes.len().saturating_sub(MOST_WRITES));
    }

    /// A pod that missed the forgotten write has missed the next of those keys too, which inherits what it may hold.
    fn forget_one(&mut self) {
        let is_overtaken = |place: &usize| {
            let write = &self.writes[*place];
            let later = &self.writes[place + 1..];
            write
                .keys
                .iter()
                .all(|key| later.iter().any(|other| other.names(key, write.is_trust)))
        };
        let Some(place) = (0..self.writes.len()).find(is_overtaken) else {
            return;
        };
        let forgotten = self.writes.remove(place);
        let follows = |other: &&mut KeyWrite| {
            forgotten
                .keys
                .iter()
                .any(|key| other.names(key, forgotten.is_trust))
        };
        if let Some(next) = self.writes[place..].iter_mut().find(follows) {
            next.ends = next.ends.into_iter().chain(forgotten.ends).min();
        }
    }
}

impl KeyWrite {
    fn names(&self, key: &str, is_trust: bool) -> bool {
        self.keys.contains(key) || self.is_trust == is_trust && self.keys.contains(ALL_KEYS)
    }

    /// Whether it came after a container of this pod had started. A node's clock may be behind.
    pub(crate) fn is_after(&self, pod: &Pod, start: Time) -> bool {
        let was_running = self
            .running
            .get(&pod.uid)
            .is_some_and(|seen| start <= *seen);
        was_running || start < self.time && pod.created_at <= Some(self.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_write_of_each_key_and_the_earliest_end_outlast_any_number_of_others() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut history = History::default();
        let mut last = BTreeMap::new();
        for second in 0..500 {
            let key = format!("key{}", random.u8(..20).min(random.u8(..20)));
            last.insert(key.clone(), Time(second));
            history.add_write(KeyWrite {
                time: Time(second),
                how: How::Replaced,
                keys: BTreeSet::from([key]),
                is_trust: false,
                ends: Some(Time(second)),
                cas: BTreeSet::new(),
                running: BTreeMap::new(),
            });
            for (key, time) in &last {
                assert_eq!(history.writes_of(key, false).last().unwrap().time, *time);
            }
        }
        assert!(history.writes.len() <= 21);
        assert_eq!(
            history.writes.iter().filter_map(|write| write.ends).min(),
            Some(Time(0))
        );
    }
}
