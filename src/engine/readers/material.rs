//! The material that a component has stored, as its consumers need to know it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::consumer::Consumer;
use super::layout::Layout;
use super::proof::Expected;
use crate::engine::stored::restarts::{Digest, Digests, Piece};
use crate::objects::{Address, Workload};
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

impl Material {
    /// A workload that names none of the objects must read them through the API, so all count.
    pub(crate) fn read_by(&self, workload: Option<&Workload>) -> BTreeSet<&Address> {
        let named = self
            .layout
            .among(&workload.map(Workload::reads).unwrap_or_default());
        if named.is_empty() {
            self.layout.objects().collect()
        } else {
            named
        }
    }

    /// The pieces whose change concerns this consumer.
    pub(crate) fn digests_for(&self, consumer: &Consumer, workload: Option<&Workload>) -> Digests {
        let reads_key = || {
            self.read_by(workload)
                .iter()
                .any(|object| self.layout.holds(object, None, Piece::AuthorityKey))
        };
        let pieces: &[Piece] = match consumer.spec.restart_on {
            RestartOn::Any if reads_key() => &[Piece::Trust, Piece::AuthorityKey],
            RestartOn::Any | RestartOn::Never => &[Piece::Trust],
            RestartOn::Trust => &[Piece::Trust, Piece::Signer],
            RestartOn::Stale => &[Piece::Trust, Piece::TrustedNames],
        };
        let mut digests = self.digests.clone();
        digests.retain(|piece, _| pieces.contains(piece));
        digests.insert(Piece::Leaves, Digest::Current);
        digests
    }
}
