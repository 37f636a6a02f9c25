//! Where a component keeps each piece of its material, and which of those a pod reads.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::stored::restarts::Piece;
use crate::objects::{Address, Pod, Read};
use crate::plan::{AuthoritySpec, Content, DataSpec, WrittenKey};

pub(crate) struct Layout(BTreeMap<Address, Vec<Entry>>);

/// One key of an object.
pub(crate) struct Entry {
    pub(crate) key: String,
    /// A value holds the pieces that it is made from.
    pub(crate) pieces: BTreeSet<Piece>,
    /// The record of restarts counts values among the leaves, but a CA rotation doesn't.
    pub(crate) is_value: bool,
}

impl Entry {
    /// Whether it holds nothing but the CA bundle.
    pub(crate) fn is_trust(&self) -> bool {
        self.pieces.iter().eq([&Piece::Trust])
    }

    /// Whether the record of restarts follows a digest of it. The CA's own pieces are followed once for all objects.
    pub(crate) fn is_tracked(&self) -> bool {
        self.is_value || self.pieces.contains(&Piece::Leaves)
    }
}

impl Layout {
    pub(crate) fn new(
        written: &[WrittenKey],
        authority: Option<&AuthoritySpec>,
        data: &[DataSpec],
    ) -> Self {
        let mut layout = Self(BTreeMap::new());
        let external = authority
            .filter(|authority| authority.external)
            .map(AuthoritySpec::keys);
        for key in external
            .iter()
            .flatten()
            .chain(written)
            .filter(|key| !key.is_webhook())
        {
            let piece = match key.content {
                Content::CaBundle => Piece::Trust,
                Content::CaKey => Piece::AuthorityKey,
                Content::LeafCertificate | Content::LeafKey => Piece::Leaves,
                Content::RotatingCaKey
                | Content::Value
                | Content::Previous
                | Content::Placeholder => continue,
            };
            layout.add(&key.object, &key.key, BTreeSet::from([piece]), false);
        }
        for spec in data {
            for entry in &spec.entries {
                let read = entry
                    .inputs
                    .iter()
                    .flat_map(|input| layout.entries(&input.object, Some(&input.reference.key)));
                let pieces: BTreeSet<Piece> = read.flat_map(|entry| entry.pieces.clone()).collect();
                for key in entry.keys() {
                    layout.add(&spec.object, key, pieces.clone(), true);
                }
            }
        }
        layout
    }

    fn add(&mut self, object: &Address, key: &str, pieces: BTreeSet<Piece>, is_value: bool) {
        let entry = Entry {
            key: key.to_owned(),
            pieces,
            is_value,
        };
        self.0.entry(object.clone()).or_default().push(entry);
    }

    /// Those of one key, or with None of the whole object.
    pub(crate) fn entries<'a>(
        &'a self,
        object: &Address,
        key: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let entries = self.0.get(object).into_iter().flatten();
        entries.filter(move |entry| key.is_none_or(|key| key == entry.key))
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Address> {
        self.0.keys()
    }

    pub(crate) fn holds(&self, object: &Address, key: Option<&str>, piece: Piece) -> bool {
        self.entries(object, key)
            .any(|entry| entry.pieces.contains(&piece))
    }

    /// The objects of which the reads name a key of the material.
    pub(crate) fn among(&self, reads: &[Read]) -> BTreeSet<&Address> {
        let naming = reads.iter().filter(|read| {
            self.entries(&read.object, read.key.as_deref())
                .next()
                .is_some()
        });
        let known = naming.filter_map(|read| self.0.get_key_value(&read.object));
        known.map(|(object, _)| object).collect()
    }

    /// The keys that a container of the pod read at its start, and never reads again.
    pub(crate) fn fixed_in<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Entry> {
        let fixed = pod.reads.iter().filter(|read| read.is_fixed);
        fixed.flat_map(|read| self.entries(&read.object, read.key.as_deref()))
    }
}
