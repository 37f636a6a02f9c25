//! The keys that a plan's `pki` and `secrets` components write.

use std::collections::{BTreeMap, BTreeSet};

use super::data_spec::DataSpec;
use super::pki_spec::PkiSpec;
use crate::objects::Address;

/// A webhook, CRD or APIService has the one key `caBundle`.
pub(crate) type WrittenKeys = BTreeMap<Address, BTreeSet<String>>;

pub(super) fn add_pki(pki: &PkiSpec, all: &mut WrittenKeys) {
    let mut add = |object: &Address, key: &str| {
        all.entry(object.clone())
            .or_default()
            .insert(key.to_owned())
    };
    if !pki.authority.external {
        for key in pki.authority.keys() {
            add(&pki.authority.secret, &key);
        }
    }
    for leaf in &pki.leaves {
        for key in leaf
            .bundle_key
            .iter()
            .chain([&leaf.cert_key, &leaf.key_key])
        {
            add(&leaf.secret, key);
        }
    }
    for target in &pki.trust {
        add(&target.object, target.key.as_deref().unwrap_or("caBundle"));
    }
}

/// A placeholder is for others to fill.
pub(super) fn add_data(data: &[DataSpec], all: &mut WrittenKeys) {
    for spec in data {
        let entries = spec
            .entries
            .iter()
            .filter(|entry| !entry.recipe.is_placeholder());
        all.entry(spec.object.clone())
            .or_default()
            .extend(entries.flat_map(|entry| entry.keys().cloned()));
    }
}
