//! Where a component keeps each piece of its material, and which of those a pod reads. Pure.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Pod, PodSpec};

use super::reads::{self, Read};
use crate::objects::{Address, PodFacts};

/// A part of the material that changes as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Piece {
    /// The set of trusted certificates, in any order.
    Trust,
    /// Their subjects, which is all of them that a handshake can show.
    TrustedNames,
    /// The key that signs the leaves, for a server that rereads them and has only to show that it did.
    Signer,
    /// The CA's key, for a workload that reads it.
    AuthorityKey,
    /// The leaves in the Secrets that the workload reads.
    Leaves,
    /// The keys of a `data` map. The ledger counts them among the leaves.
    Values,
}

impl Piece {
    /// Its name in the stored state.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Trust => "trust",
            Self::TrustedNames => "trustedNames",
            Self::Signer => "signer",
            Self::AuthorityKey => "authorityKey",
            Self::Leaves | Self::Values => "leaves",
        }
    }
}

#[derive(Default)]
pub(crate) struct Layout(BTreeMap<Address, Vec<(String, Piece)>>);

/// A piece that a container read at its start, and never reads again.
pub(super) struct Fixed<'a> {
    pub(super) object: &'a Address,
    pub(super) piece: Piece,
    pub(super) container: &'a str,
}

impl Layout {
    pub(crate) fn add(&mut self, object: &Address, key: &str, piece: Piece) {
        self.0
            .entry(object.clone())
            .or_default()
            .push((key.to_owned(), piece));
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Address> {
        self.0.keys()
    }

    pub(super) fn holds(&self, object: &Address, piece: Piece) -> bool {
        self.0
            .get(object)
            .is_some_and(|keys| keys.iter().any(|(_, other)| *other == piece))
    }

    /// Whether the ledger follows a digest of this object.
    pub(super) fn is_tracked(&self, object: &Address) -> bool {
        self.holds(object, Piece::Leaves) || self.holds(object, Piece::Values)
    }

    pub(crate) fn pieces_in(&self, object: &Address, key: &str) -> Vec<Piece> {
        let keys = self.0.get(object).into_iter().flatten();
        keys.filter(|(other, _)| other == key)
            .map(|(_, piece)| *piece)
            .collect()
    }

    /// Whether the pod could not have started without this very key.
    pub(crate) fn is_key_required_by(&self, pod: &Pod, object: &Address, key: &str) -> bool {
        let mut reads = self.among(pod.namespace(), pod.spec.as_ref()).into_iter();
        reads.any(|(other, read)| other == object && read.key == Some(key) && !read.is_optional)
    }

    pub(super) fn read_by(&self, namespace: &str, spec: Option<&PodSpec>) -> BTreeSet<&Address> {
        self.among(namespace, spec)
            .into_iter()
            .map(|(object, _)| object)
            .collect()
    }

    /// The objects without which the pod could not have started.
    pub(crate) fn required_by(&self, pod: &Pod) -> BTreeSet<&Address> {
        let reads = self.among(pod.namespace(), pod.spec.as_ref()).into_iter();
        reads
            .filter(|(_, read)| !read.is_optional)
            .map(|(object, _)| object)
            .collect()
    }

    pub(super) fn fixed_in<'a>(&'a self, pod: &'a Pod) -> Vec<Fixed<'a>> {
        let mut fixed = Vec::new();
        for (object, read) in self.among(pod.namespace(), pod.spec.as_ref()) {
            let Some(container) = read.fixed_in else {
                continue;
            };
            let keys = self.0[object]
                .iter()
                .filter(|(key, _)| read.key.is_none_or(|wanted| wanted == key));
            fixed.extend(keys.map(|(_, piece)| Fixed {
                object,
                piece: *piece,
                container,
            }));
        }
        fixed
    }

    fn among<'a, 'b>(
        &'a self,
        namespace: &str,
        spec: Option<&'b PodSpec>,
    ) -> Vec<(&'a Address, Read<'b>)> {
        let ours = |read: Read<'b>| {
            Some((
                self.0
                    .get_key_value(&Address::new(read.kind, namespace, read.name))?
                    .0,
                read,
            ))
        };
        spec.into_iter()
            .flat_map(reads::of)
            .filter_map(ours)
            .collect()
    }
}
