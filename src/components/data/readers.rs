//! Who shows that a key which is absent now was there: another object's record, or a running pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;

use super::basis::Basis;
use super::notes::Notes;
use crate::objects::{Address, PodFacts};

pub(super) struct Readers<'a> {
    basis: Basis<'a>,
    /// By the namespace and `SECRET/KEY` that they have read.
    objects: BTreeMap<(&'a str, String), &'a Address>,
    /// By the object that they can't start without.
    pods: BTreeMap<&'a Address, Vec<&'a Pod>>,
}

impl<'a> Readers<'a> {
    pub(super) fn new(basis: Basis<'a>) -> Self {
        let mut objects = BTreeMap::new();
        for object in basis.snapshot.records.keys() {
            let notes = Notes::load(object, basis.snapshot).unwrap_or_default();
            for name in notes.reads.into_values().flatten() {
                objects
                    .entry((object.namespace.as_str(), name))
                    .or_insert(object);
            }
        }
        let mut pods: BTreeMap<&Address, Vec<&Pod>> = BTreeMap::new();
        for pod in basis.running {
            for object in basis.layout.required_by(pod) {
                pods.entry(object).or_default().push(pod);
            }
        }
        Self {
            basis,
            objects,
            pods,
        }
    }

    /// An object that has derived a value from this key.
    pub(super) fn object(&self, object: &'a Address, key: &str) -> Option<&'a Address> {
        let name = format!("{}/{key}", object.name);
        self.objects
            .get(&(object.namespace.as_str(), name))
            .copied()
    }

    /// A running pod that can't have started without this key.
    pub(super) fn pod(&self, object: &Address, key: &str, has_notes: bool) -> Option<&'a Pod> {
        let record = self.basis.snapshot.record(object);
        // A key that is there and empty may be a chart's placeholder.
        let lacks_key = record.is_none_or(|record| !record.data.contains_key(key));
        let is_older_than_object = |pod: &Pod| match record {
            None => true,
            Some(record) => {
                !has_notes
                    && pod
                        .started_at()
                        .zip(record.created_at)
                        .is_some_and(|(start, creation)| start < creation)
            }
        };
        self.pods.get(object)?.iter().copied().find(|pod| {
            is_older_than_object(pod)
                || lacks_key && self.basis.layout.is_key_required_by(pod, object, key)
        })
    }
}
