//! The certificates and keys of a `pki` component, parsed once and again only when their bytes change.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::leaves::reissue::StoredLeaf;
use super::objects::Objects;
use super::stored::stated::Stated;
use crate::objects::Address;
use crate::plan::{PkiSpec, TrustSpec};
use crate::x509::{self, Certificate, Key};

type Certificates = Result<Rc<[Certificate]>, x509::Error>;

pub(super) struct Parsed {
    /// One for each leaf of the spec.
    pub(super) leaves: Vec<StoredLeaf>,
    /// The authority's certificates and every bundle, by object and key.
    bundles: BTreeMap<Address, BTreeMap<String, Certificates>>,
    /// The keys in the authority's Secret.
    ca_keys: BTreeMap<String, Result<Arc<Key>, x509::Error>>,
}

impl Parsed {
    pub(super) fn new(spec: &PkiSpec, objects: &Objects) -> Self {
        let authority = &spec.authority;
        let mut places = bundle_places(spec, objects);
        places.push((&authority.secret, &authority.cert_key));
        places.extend(
            authority
                .root_key
                .as_deref()
                .map(|key| (&authority.secret, key)),
        );

        // Nearly all bundles have the same text.
        let mut by_text: BTreeMap<&[u8], Certificates> = BTreeMap::new();
        let mut bundles: BTreeMap<Address, BTreeMap<String, Certificates>> = BTreeMap::new();
        for (object, key) in places {
            if let Some(text) = objects.value(object, key) {
                let parse = || Certificate::parse_all(text.expose()).map(Rc::from);
                let parsed = by_text.entry(text.expose()).or_insert_with(parse).clone();
                bundles
                    .entry(object.clone())
                    .or_default()
                    .insert(key.to_owned(), parsed);
            }
        }
        let cas: Vec<&Certificate> = by_text
            .values()
            .flatten()
            .flat_map(|all| all.iter())
            .collect();

        let mut ca_keys = BTreeMap::new();
        for name in [
            authority.key_key.clone(),
            authority.next_key_key(),
            authority.previous_key_key(),
        ] {
            if let Some(text) = objects.value(&authority.secret, &name) {
                ca_keys.insert(name, Key::parse(text.expose()).map(Arc::new));
            }
        }
        let mut stated: BTreeMap<&Address, Stated> = BTreeMap::new();
        let leaves = spec.leaves.iter().map(|leaf| {
            let value = |key: &str| objects.value(&leaf.secret, key);
            let mut stored =
                StoredLeaf::parse(leaf, value(&leaf.cert_key), value(&leaf.key_key), &cas);
            stored.dropped = stated
                .entry(&leaf.secret)
                .or_insert_with(|| Stated::of(objects.record(&leaf.secret)))
                .dropped(leaf);
            stored
        });
        Self {
            leaves: leaves.collect(),
            bundles,
            ca_keys,
        }
    }

    /// None if the key is absent.
    pub(super) fn certificates(&self, object: &Address, key: &str) -> Option<&Certificates> {
        self.bundles.get(object)?.get(key)
    }

    /// Empty if the key is absent or unreadable.
    pub(super) fn bundle(&self, object: &Address, key: &str) -> &[Certificate] {
        match self.certificates(object, key) {
            Some(Ok(certificates)) => certificates,
            _ => &[],
        }
    }

    /// None if the key is absent.
    pub(super) fn ca_key(&self, name: &str) -> Option<&Result<Arc<Key>, x509::Error>> {
        self.ca_keys.get(name)
    }
}

/// Each object and key that takes a copy of the CA bundle.
pub(super) fn bundle_places<'a>(
    spec: &'a PkiSpec,
    objects: &'a Objects,
) -> Vec<(&'a Address, &'a str)> {
    let mut places = Vec::new();
    for leaf in &spec.leaves {
        places.extend(leaf.bundle_key.as_deref().map(|key| (&leaf.secret, key)));
    }
    for target in &spec.trust {
        places.extend(
            bundle_keys(target, objects)
                .into_iter()
                .map(|key| (&target.object, key)),
        );
    }
    // The authority's own key is the source of the bundle.
    places.retain(|place| *place != (&spec.authority.secret, &spec.authority.cert_key));
    places
}

/// Where a trust target takes the bundle. Nowhere, for a webhook that doesn't exist yet.
pub(super) fn bundle_keys<'a>(target: &'a TrustSpec, objects: &'a Objects) -> Vec<&'a str> {
    match (&target.key, objects.record(&target.object)) {
        (Some(key), _) => vec![key],
        (None, Some(record)) => record.data.keys().map(String::as_str).collect(),
        (None, None) => Vec::new(),
    }
}
