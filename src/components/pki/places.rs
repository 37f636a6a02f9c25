//! The objects and keys that a `pki` component writes. Pure.

use std::collections::BTreeSet;

use crate::material::Snapshot;
use crate::material::owner::Slot;
use crate::objects::Address;
use crate::plan::{DataSpec, LeafSpec, PkiSpec, TrustSpec};

/// Every object that the component may write to.
pub(super) fn written(spec: &PkiSpec) -> BTreeSet<&Address> {
    slots(spec).map(|slot| slot.object).collect()
}

/// Those, and all that it only reads.
pub(super) fn read(spec: &PkiSpec) -> BTreeSet<&Address> {
    let mut addresses = written(spec);
    addresses.insert(&spec.authority.secret);
    addresses.extend(
        spec.data
            .iter()
            .flat_map(DataSpec::inputs)
            .map(|input| &input.object),
    );
    addresses
}

/// The Secret that holds the state and is written first: the authority's, unless that is someone else's.
pub(super) fn state_holder(spec: &PkiSpec) -> Option<&Address> {
    if spec.authority.external {
        spec.leaves.iter().map(|leaf| &leaf.secret).min()
    } else {
        Some(&spec.authority.secret)
    }
}

/// One for the authority, for each leaf, for each trust target and for each of its `data` keys.
pub(super) fn slots(spec: &PkiSpec) -> impl Iterator<Item = Slot<'_>> {
    authority_slot(spec)
        .into_iter()
        .chain(spec.leaves.iter().map(leaf_slot))
        .chain(spec.trust.iter().map(target_slot))
        .chain(shared_data_slots(spec))
}

/// A leaf's Secret is its plan's as a whole, but other plans may have keys in a trust target.
pub(super) fn shared_data_slots(spec: &PkiSpec) -> impl Iterator<Item = Slot<'_>> {
    let targets: BTreeSet<&Address> = spec.trust.iter().map(|target| &target.object).collect();
    let shared = spec
        .data
        .iter()
        .filter(move |data| targets.contains(&data.object));
    shared.flat_map(|data| {
        data.entries.iter().map(|entry| Slot {
            object: &data.object,
            key: &entry.key,
            is_shared: true,
        })
    })
}

pub(super) fn authority_slot(spec: &PkiSpec) -> Option<Slot<'_>> {
    if spec.authority.external {
        return None;
    }
    Some(Slot {
        object: &spec.authority.secret,
        key: &spec.authority.key_key,
        is_shared: false,
    })
}

pub(super) fn leaf_slot(leaf: &LeafSpec) -> Slot<'_> {
    Slot {
        object: &leaf.secret,
        key: &leaf.cert_key,
        is_shared: false,
    }
}

pub(super) fn target_slot(target: &TrustSpec) -> Slot<'_> {
    Slot {
        object: &target.object,
        key: target.key.as_deref().unwrap_or("caBundle"),
        is_shared: true,
    }
}

/// All the keys that go with a slot.
pub(super) fn keys_of(slot: Slot<'_>, spec: &PkiSpec) -> Vec<String> {
    let authority = &spec.authority;
    if (slot.object, slot.key) == (&authority.secret, &authority.key_key) {
        return authority.keys().into();
    }
    match spec
        .leaves
        .iter()
        .find(|leaf| (slot.object, slot.key) == (&leaf.secret, &leaf.cert_key))
    {
        Some(leaf) => [&leaf.cert_key, &leaf.key_key]
            .into_iter()
            .chain(&leaf.bundle_key)
            .cloned()
            .collect(),
        None => vec![slot.key.to_owned()],
    }
}

/// Where a trust target takes the bundle. Nowhere, for a webhook that doesn't exist yet.
pub(super) fn bundle_keys<'a>(target: &'a TrustSpec, snapshot: &'a Snapshot) -> Vec<&'a str> {
    match &target.key {
        Some(key) => vec![key],
        None => snapshot
            .record(&target.object)
            .iter()
            .flat_map(|record| record.data.keys())
            .map(String::as_str)
            .collect(),
    }
}
