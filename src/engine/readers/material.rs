//! The material that a component has stored, as its consumers need to know it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::consumer::Consumer;
use super::layout::Layout;
use super::proof::Expected;
use crate::digest::fingerprint;
use crate::engine::stored::restarts::{Digest, Digests, Piece, key_id};
use crate::objects::{Address, Pod, Workload};
use crate::plan::RestartOn;

pub(crate) struct Material {
    pub(crate) layout: Rc<Layout>,
    /// Of each piece but the leaves.
    pub(in crate::engine) digests: Digests,
    /// Of the leaves and the values in each Secret, by the Secret's id; and of each key, by `key_id`.
    pub(crate) secrets: BTreeMap<String, String>,
    /// Whether the record of restarts follows each key, as it can where it lies in a Secret's data.
    pub(crate) is_by_key: bool,
    /// None for material that no handshake shows.
    pub(crate) expected: Option<Expected>,
    /// What a workload or its Lease is annotated with once a pod restarts.
    pub(crate) annotations: BTreeMap<String, String>,
    /// The Secret that holds the state, and its version when all this was read.
    pub(crate) holder: Option<(Address, Option<String>)>,
}

/// Keys of the material that a consumer reads: an object, and one key or with None all.
pub(crate) type Reads = BTreeSet<(Address, Option<String>)>;

impl Material {
    /// By its template, and by its pods, to which a webhook may have added. None of them may name the material.
    pub(crate) fn named_by(&self, workload: Option<&Workload>, pods: &[&Pod]) -> Reads {
        let of_template = workload.map(Workload::reads).unwrap_or_default();
        let all = of_template
            .iter()
            .chain(pods.iter().flat_map(|pod| &pod.reads));
        let ours = all.filter(|read| {
            self.layout
                .entries(&read.object, read.key.as_deref())
                .next()
                .is_some()
        });
        ours.map(|read| (read.object.clone(), read.key.clone()))
            .collect()
    }

    /// Names this material for a pending restart, whose own mark is the same for two renewals in one second.
    ///
    /// It goes onto pods, so it leaves out the digests of single keys, which could be a password's.
    pub(crate) fn refresh_mark(&self, restart_mark: &str) -> String {
        let objects = self.layout.objects();
        let digests = objects.filter_map(|object| self.secrets.get(&object.id()));
        fingerprint(digests.map(String::as_str).chain([restart_mark]))
    }

    pub(crate) fn everything(&self) -> Reads {
        self.layout
            .objects()
            .map(|object| (object.clone(), None))
            .collect()
    }

    /// The ids under which the record follows these keys. A `pki` component has one for a whole Secret.
    pub(crate) fn ids(&self, reads: &Reads) -> BTreeSet<String> {
        let mut ids = BTreeSet::new();
        for (object, key) in reads {
            let mut tracked = self
                .layout
                .entries(object, key.as_deref())
                .filter(|entry| entry.is_tracked());
            if self.is_by_key || key.is_some() {
                ids.extend(tracked.map(|entry| key_id(object, &entry.key)));
            } else if tracked.next().is_some() {
                ids.insert(object.id());
            }
        }
        ids
    }

    /// Every id under which the record may follow something.
    pub(crate) fn all_ids(&self) -> BTreeSet<String> {
        let mut ids = self.ids(&self.everything());
        for object in self.layout.objects() {
            ids.extend(
                self.layout
                    .entries(object, None)
                    .map(|entry| key_id(object, &entry.key)),
            );
        }
        ids
    }

    /// The pieces whose change concerns a consumer that reads these keys.
    pub(crate) fn digests_for(&self, consumer: &Consumer, reads: &Reads) -> Digests {
        let is_read = |piece: Piece| {
            reads
                .iter()
                .any(|(object, key)| self.layout.holds(object, key.as_deref(), piece))
        };
        let restart_on = consumer.spec.restart_on;
        let mut digests = self.digests.clone();
        digests.retain(|piece, _| match piece {
            Piece::Trust => is_read(Piece::Trust),
            Piece::TrustedNames => restart_on == RestartOn::Stale && is_read(Piece::Trust),
            Piece::Signer => restart_on == RestartOn::Trust && is_read(Piece::Leaves),
            Piece::AuthorityKey => restart_on == RestartOn::Any && is_read(Piece::AuthorityKey),
            Piece::Leaves => false,
        });
        digests.insert(Piece::Leaves, Digest::Current);
        digests
    }
}
