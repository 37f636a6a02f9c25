//! Noting a write in its object's history, once its bytes are made.

use std::collections::{BTreeMap, BTreeSet};

use super::component::Component;
use super::diff::{Diff, Reason, ValueReason};
use super::readers::layout::Entry;
use super::stored::history::{Change, History, How, KeyWrite};
use super::stored::restarts::Piece;
use super::world::World;
use crate::clock::Time;
use crate::objects::{Address, Edit};
use crate::secret::SecretBytes;
use crate::x509::Certificate;

const MOST_PODS: usize = 50;

/// One object's write, just before it is sent.
pub(crate) struct Sending<'a> {
    pub(crate) world: &'a World,
    pub(crate) component: &'a Component,
    pub(crate) object: &'a Address,
    pub(crate) diff: &'a Diff,
    /// What kind of run it is.
    pub(crate) by: &'a str,
    pub(crate) now: Time,
}

impl Sending<'_> {
    /// Mere bookkeeping leaves the history as it is.
    pub(crate) fn note_in(&self, edit: &mut Edit) {
        let record = self.world.objects.record(self.object);
        let Some((reason, _)) = self.diff.describe() else {
            return;
        };
        if record.is_some_and(|record| record.object.is_some()) {
            return;
        }
        let mut history = record.map(History::parse).unwrap_or_default();
        history.add_change(Change {
            time: self.now,
            action: if record.is_none() {
                "created"
            } else {
                "updated"
            }
            .to_owned(),
            reason: reason.to_owned(),
            by: self.by.to_owned(),
        });
        for write in self.key_writes(edit) {
            history.add_write(write);
        }
        history.store(edit);
    }

    fn key_writes(&self, edit: &Edit) -> Vec<KeyWrite> {
        let mut writes: Vec<KeyWrite> = Vec::new();
        for entry in self.component.layout.entries(self.object, None) {
            let Some(how) = edit
                .data
                .get(&entry.key)
                .and_then(|new| self.how(entry, new.as_ref()?))
            else {
                continue;
            };
            let is_trust = entry.is_trust();
            let place = writes
                .iter()
                .position(|write| write.how == how && write.is_trust == is_trust);
            let place = place.unwrap_or_else(|| {
                writes.push(self.blank(how, is_trust));
                writes.len() - 1
            });
            writes[place].keys.insert(entry.key.clone());
            self.describe_old(entry, &mut writes[place]);
        }
        writes
    }

    fn blank(&self, how: How, is_trust: bool) -> KeyWrite {
        KeyWrite {
            time: self.now,
            how,
            keys: BTreeSet::new(),
            is_trust,
            ends: None,
            cas: BTreeSet::new(),
            running: self.readers_that_seem_later(),
        }
    }

    /// None if the key keeps its meaning, as a bundle does in another order.
    fn how(&self, entry: &Entry, new: &SecretBytes) -> Option<How> {
        let objects = &self.world.objects;
        let is_put_back =
            |reason: &Reason| matches!(reason, Reason::Value(_, ValueReason::Restored));
        let Some(old) = objects.value(self.object, &entry.key) else {
            let is_new = !objects.exists(self.object) && !self.diff.reasons.iter().any(is_put_back);
            return Some(if is_new { How::Created } else { How::Added });
        };
        let is_undone = self
            .diff
            .reasons
            .contains(&Reason::Value(entry.key.clone(), ValueReason::Rejected));
        let is_reordered = || entry.is_trust() && !entry.is_value && members(old) == members(new);
        (old != new && !is_reordered() && !is_undone).then_some(How::Replaced)
    }

    /// Adds the CAs and the end of the bundle or leaf that the key has held so far.
    fn describe_old(&self, entry: &Entry, write: &mut KeyWrite) {
        let Some(authority) = self
            .component
            .spec
            .pki()
            .map(|pki| &pki.authority)
            .filter(|_| !entry.is_value)
        else {
            return;
        };
        let old = self.certificates(self.object, &entry.key);
        if entry.is_trust() {
            write.cas.extend(old.iter().map(|ca| ca.key_id.clone()));
            write.ends = old.iter().map(|ca| ca.not_after).max();
            return;
        }
        let Some(leaf) = old
            .first()
            .filter(|_| entry.pieces.contains(&Piece::Leaves))
        else {
            return;
        };
        let mut known = old.clone();
        for key in [&authority.cert_key].into_iter().chain(&authority.root_key) {
            known.extend(self.certificates(&authority.secret, key));
        }
        write.cas.extend(
            leaf.chain_in(&known)
                .into_iter()
                .skip(1)
                .map(|ca| ca.key_id.clone()),
        );
        write.ends = write.ends.into_iter().chain([leaf.not_after]).min();
    }

    fn certificates(&self, object: &Address, key: &str) -> Vec<Certificate> {
        let text = self.world.objects.value(object, key);
        text.and_then(|text| Certificate::parse_all(text.expose()).ok())
            .unwrap_or_default()
    }

    /// A container's start is told in whole seconds, and by its node's clock.
    fn readers_that_seem_later(&self) -> BTreeMap<String, Time> {
        let mut readers = BTreeMap::new();
        for pod in self
            .world
            .workloads
            .iter()
            .flat_map(|workloads| &workloads.running)
        {
            let reads = pod.reads.iter().filter(|read| read.object == *self.object);
            let start = reads.filter_map(|read| pod.loaded_at(read)).max();
            if let Some(start) =
                start.filter(|start| *start >= self.now && readers.len() < MOST_PODS)
            {
                readers.insert(pod.uid.clone(), start);
            }
        }
        readers
    }
}

fn members(bundle: &SecretBytes) -> BTreeSet<Vec<u8>> {
    let certificates = Certificate::parse_all(bundle.expose()).unwrap_or_default();
    certificates.iter().map(|ca| ca.der.to_vec()).collect()
}
