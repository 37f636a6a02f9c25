//! The keys that a plan's `pki` and `secrets` components write. This is the one list of them.

use std::collections::{BTreeMap, BTreeSet};

use super::data_spec::{DataEntry, DataSpec};
use super::pki_spec::{AuthoritySpec, LeafSpec, PkiSpec, TrustSpec};
use super::secrets_spec::SecretsSpec;
use crate::objects::Address;
use crate::objects::kind::{CONFIG_MAP, SECRET};

pub(crate) type WrittenKeys = BTreeMap<Address, BTreeSet<String>>;

#[derive(Clone, Debug)]
pub(crate) struct WrittenKey {
    pub(crate) object: Address,
    /// A webhook, CRD or APIService has the one key `caBundle`.
    pub(crate) key: String,
    pub(crate) content: Content,
    /// The key under whose name its owner is marked. None for a value whose Secret has a mark already.
    pub(crate) marked_as: Option<String>,
    /// Whether other plans may have other keys of the object.
    pub(crate) is_shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    CaBundle,
    CaKey,
    /// The key of the incoming or the outgoing CA, during a rotation.
    RotatingCaKey,
    LeafCertificate,
    LeafKey,
    Value,
    /// What goes with an original: the value that it had before, or the name of its role.
    Previous,
    /// Empty text, for someone else to fill.
    Placeholder,
}

impl WrittenKey {
    fn new(object: &Address, key: &str, content: Content, marked_as: &str) -> Self {
        Self {
            object: object.clone(),
            key: key.to_owned(),
            content,
            marked_as: Some(marked_as.to_owned()),
            is_shared: false,
        }
    }

    /// Whether the object is a webhook, a CRD or an APIService, which keystrap never creates.
    pub(crate) fn is_webhook(&self) -> bool {
        !self.object.kind.is(SECRET) && !self.object.kind.is(CONFIG_MAP)
    }

    pub(crate) fn carries_mark(&self) -> bool {
        self.marked_as.as_ref() == Some(&self.key)
    }
}

impl AuthoritySpec {
    /// All that its Secret may hold of it. Those of an external CA are only read.
    pub(crate) fn keys(&self) -> Vec<WrittenKey> {
        let key = |name: &str, content: Content| {
            WrittenKey::new(&self.secret, name, content, &self.key_key)
        };
        vec![
            key(&self.cert_key, Content::CaBundle),
            key(&self.key_key, Content::CaKey),
            key(&self.next_key_key(), Content::RotatingCaKey),
            key(&self.previous_key_key(), Content::RotatingCaKey),
        ]
    }

    pub(crate) fn written(&self) -> Vec<WrittenKey> {
        if self.external {
            Vec::new()
        } else {
            self.keys()
        }
    }
}

impl LeafSpec {
    pub(crate) fn written(&self) -> Vec<WrittenKey> {
        let key = |name: &str, content: Content| {
            WrittenKey::new(&self.secret, name, content, &self.cert_key)
        };
        let mut keys = vec![
            key(&self.cert_key, Content::LeafCertificate),
            key(&self.key_key, Content::LeafKey),
        ];
        keys.extend(
            self.bundle_key
                .iter()
                .map(|name| key(name, Content::CaBundle)),
        );
        keys
    }
}

impl TrustSpec {
    pub(crate) fn written(&self) -> WrittenKey {
        let key = self.key.as_deref().unwrap_or("caBundle");
        WrittenKey {
            is_shared: true,
            ..WrittenKey::new(&self.object, key, Content::CaBundle, key)
        }
    }
}

/// A plan's state Secret in one namespace.
pub(crate) fn state_secret(plan: &str, namespace: &str) -> Address {
    Address::new(SECRET, namespace, &format!("keystrap.{plan}"))
}

fn irreplaceable(all: &[DataSpec]) -> impl Iterator<Item = Address> {
    let is_irreplaceable =
        |entry: &DataEntry| entry.recipe.is_original() || entry.recipe.has_room_for_others();
    all.iter()
        .filter(move |data| data.entries.iter().any(is_irreplaceable))
        .map(|data| data.object.clone())
}

impl DataSpec {
    fn written(&self) -> Vec<WrittenKey> {
        let mut keys = Vec::new();
        for entry in &self.entries {
            let content = if entry.recipe.is_placeholder() {
                Content::Placeholder
            } else {
                Content::Value
            };
            keys.push(WrittenKey::new(
                &self.object,
                &entry.key,
                content,
                &entry.key,
            ));
            let previous = entry.previous.iter().chain(entry.user_key());
            keys.extend(
                previous
                    .map(|key| WrittenKey::new(&self.object, key, Content::Previous, &entry.key)),
            );
        }
        keys
    }
}

impl PkiSpec {
    /// The objects that hold something which the plan can't make again.
    pub(crate) fn irreplaceable(&self) -> BTreeSet<Address> {
        let kept = self
            .leaves
            .iter()
            .filter(|leaf| leaf.keeps_key())
            .map(|leaf| &leaf.secret);
        let own = (!self.authority.external).then_some(&self.authority.secret);
        kept.chain(own)
            .cloned()
            .chain(irreplaceable(&self.data))
            .collect()
    }

    /// Certificates alone need none.
    pub(crate) fn state_secrets(&self, plan: &str) -> BTreeSet<Address> {
        let with_originals = self
            .data
            .iter()
            .filter(|data| data.entries.iter().any(|entry| entry.recipe.is_original()));
        with_originals
            .map(|data| state_secret(plan, &data.object.namespace))
            .collect()
    }

    pub(crate) fn written(&self) -> Vec<WrittenKey> {
        let mut keys = self.authority.written();
        keys.extend(self.leaves.iter().flat_map(LeafSpec::written));
        keys.extend(self.trust.iter().map(TrustSpec::written));
        let targets: BTreeSet<&Address> = self.trust.iter().map(|target| &target.object).collect();
        for mut key in self.data.iter().flat_map(DataSpec::written) {
            key.is_shared = targets.contains(&key.object);
            if !key.is_shared {
                key.marked_as = None;
            }
            keys.push(key);
        }
        keys
    }
}

impl SecretsSpec {
    pub(crate) fn irreplaceable(&self) -> BTreeSet<Address> {
        irreplaceable(&self.data).collect()
    }

    pub(crate) fn state_secrets(&self, plan: &str) -> BTreeSet<Address> {
        self.data
            .iter()
            .map(|data| state_secret(plan, &data.object.namespace))
            .collect()
    }

    pub(crate) fn written(&self) -> Vec<WrittenKey> {
        self.data.iter().flat_map(DataSpec::written).collect()
    }
}
