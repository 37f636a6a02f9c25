//! What the leaves' Secrets and our trust targets hold: the evidence of which CA is in use. Pure.

use std::collections::BTreeSet;

use super::authority::{Authority, distinct};
use super::definition::Definition;
use super::observed::Observed;
use super::retired::Retired;
use super::state::State;
use super::{ownership, places};
use crate::material::Snapshot;
use crate::objects::Address;
use crate::plan::{AuthoritySpec, LeafSpec};
use crate::x509::Certificate;

pub(super) struct Remnants {
    /// A Secret that holds a leaf.
    pub(super) leaf: Option<Address>,
    /// Each different bundle.
    pub(super) bundles: Vec<Vec<Certificate>>,
    /// Where there is no bundle: the leaves and their chains.
    signed: Vec<Certificate>,
    pub(super) retired: Retired,
}

impl Remnants {
    pub(super) fn find(pki: &Definition, seen: &Observed, state: &State) -> Self {
        let spec = &pki.spec;
        let snapshot = &seen.snapshot;
        let holds_leaf = |leaf: &&LeafSpec| {
            snapshot
                .bytes(&leaf.secret, &leaf.cert_key)
                .is_some_and(|text| text.windows(11).any(|word| word == b"CERTIFICATE"))
        };
        let leaves: Vec<&LeafSpec> = spec.leaves.iter().filter(holds_leaf).collect();
        let mut places: Vec<(&Address, &str)> = leaves
            .iter()
            .filter_map(|leaf| Some((&leaf.secret, leaf.bundle_key.as_deref()?)))
            .collect();
        // Some charts keep their CA's certificate nowhere but in a webhook.
        let vouches_for_a_leaf = |text: &[u8]| {
            let bundle = Certificate::parse_all(text).unwrap_or_default();
            let mut stored = seen.leaves.iter().flat_map(|leaf| leaf.chain());
            stored.any(|leaf| bundle.iter().any(|ca| leaf.is_issued_by(ca)))
        };
        for target in &spec.trust {
            let is_ours = ownership::is_ours(places::target_slot(target), pki, snapshot, state);
            for key in places::bundle_keys(target, snapshot) {
                let text = snapshot.bytes(&target.object, key);
                if is_ours || spec.authority.takes_over && text.is_some_and(vouches_for_a_leaf) {
                    places.push((&target.object, key));
                }
            }
        }
        places.retain(|place| *place != (&spec.authority.secret, &spec.authority.cert_key));
        let texts: BTreeSet<&[u8]> = places
            .into_iter()
            .filter_map(|(object, key)| snapshot.bytes(object, key))
            .collect();
        let bundles: Vec<Vec<Certificate>> =
            texts.into_iter().flat_map(Certificate::parse_all).collect();
        let mut signed = Vec::new();
        if bundles.is_empty() {
            signed.extend(seen.leaves.iter().flat_map(|leaf| leaf.chain()).cloned());
        }
        Self {
            leaf: leaves.first().map(|leaf| leaf.secret.clone()),
            retired: Retired::load(spec, snapshot, state),
            bundles,
            signed,
        }
    }

    /// Whether all the evidence speaks of another CA than this one.
    pub(super) fn disown(&self, authority: &Authority, state: &State) -> bool {
        if !self.bundles.is_empty() {
            let is_stale = |bundle: &[Certificate]| {
                state.signer == authority.certificate.key_id
                    && bundle.iter().any(|ca| {
                        state.retired.contains(&ca.key_id) && !authority.bundle.contains(ca)
                    })
            };
            return !self
                .bundles
                .iter()
                .any(|bundle| authority.is_trusted_by(bundle) || is_stale(bundle));
        }
        let is_vouched_for = |leaf: &Certificate| {
            authority
                .chain()
                .chain(&authority.bundle)
                .any(|ca| leaf.is_issued_by(ca))
        };
        state.signer != authority.certificate.key_id
            && !self.signed.is_empty()
            && !self.signed.iter().any(is_vouched_for)
    }

    /// The CA in use, without its key, from whatever still names it.
    pub(super) fn lost_authority(
        &self,
        spec: &AuthoritySpec,
        snapshot: &Snapshot,
    ) -> Option<Authority> {
        let own = snapshot
            .bytes(&spec.secret, &spec.cert_key)
            .and_then(|text| Certificate::parse_all(text).ok());
        let named = if self.bundles.is_empty() {
            own.unwrap_or_default()
        } else {
            self.bundles.concat()
        };
        let mut bundle = distinct(
            named
                .into_iter()
                .filter(|certificate| certificate.may_sign()),
        );
        let is_retired = |ca: &Certificate| {
            let has_outlived_it = |other: &Vec<Certificate>| {
                other.iter().all(|kept| kept.key_id != ca.key_id)
                    && other
                        .first()
                        .is_some_and(|signer| self.retired.is_succeeded_by(ca, signer))
            };
            self.retired.contains(ca) || self.bundles.iter().any(has_outlived_it)
        };
        if !bundle.iter().all(is_retired) {
            bundle.retain(|ca| !is_retired(ca));
        }
        Some(Authority::new(bundle.first()?.clone(), bundle, None))
    }
}
