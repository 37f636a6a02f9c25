//! The evidence of which CA is in use: what the leaves' Secrets and the plan's trust targets hold.

use super::authority::{Authority, Ca, Chain, distinct};
use super::retired::Retired;
use crate::engine::objects::Objects;
use crate::engine::ownership::Claims;
use crate::engine::parsed::{Parsed, bundle_keys};
use crate::engine::stored::state::State;
use crate::objects::Address;
use crate::plan::{AuthoritySpec, LeafSpec, PkiSpec};
use crate::x509::Certificate;

pub(crate) struct CaEvidence {
    /// A Secret that holds a leaf.
    pub(crate) leaf: Option<Address>,
    /// Each different bundle.
    pub(crate) bundles: Vec<Vec<Certificate>>,
    /// Where there is no bundle: the leaves and their chains.
    signed: Vec<Certificate>,
    pub(crate) retired: Retired,
}

impl CaEvidence {
    pub(crate) fn find(
        spec: &PkiSpec,
        objects: &Objects,
        parsed: &Parsed,
        claims: &Claims,
        state: &State,
    ) -> Self {
        let holds_leaf = |leaf: &&LeafSpec| {
            let text = objects.value(&leaf.secret, &leaf.cert_key);
            text.is_some_and(|text| text.expose().windows(11).any(|word| word == b"CERTIFICATE"))
        };
        let leaves: Vec<&LeafSpec> = spec.leaves.iter().filter(holds_leaf).collect();
        let chains = || parsed.leaves.iter().flat_map(|leaf| leaf.chain());

        let mut places: Vec<(&Address, &str)> = Vec::new();
        for leaf in &leaves {
            places.extend(leaf.bundle_key.as_deref().map(|key| (&leaf.secret, key)));
        }
        for target in &spec.trust {
            let is_ours = claims.is_ours(&target.object, &target.written().key);
            for key in bundle_keys(target, objects) {
                // Some charts keep their CA's certificate nowhere but in a webhook.
                let bundle = parsed.bundle(&target.object, key);
                let is_vouched_for =
                    |leaf: &Certificate| bundle.iter().any(|ca| leaf.is_issued_by(ca));
                if is_ours || spec.authority.takes_over && chains().any(is_vouched_for) {
                    places.push((&target.object, key));
                }
            }
        }
        places.retain(|place| *place != (&spec.authority.secret, &spec.authority.cert_key));

        let mut bundles: Vec<Vec<Certificate>> = Vec::new();
        for (object, key) in places {
            let bundle = parsed.bundle(object, key);
            if !bundle.is_empty() && !bundles.iter().any(|known| known == bundle) {
                bundles.push(bundle.to_vec());
            }
        }
        Self {
            leaf: leaves.first().map(|leaf| leaf.secret.clone()),
            signed: chains().filter(|_| bundles.is_empty()).cloned().collect(),
            retired: Retired::load(spec, objects, parsed, state),
            bundles,
        }
    }

    /// Whether all of it speaks of another CA than this one.
    pub(crate) fn contradicts(&self, authority: &Authority, state: &State) -> bool {
        let has_signed_last = state.signer == authority.certificate().key_id;
        if !self.bundles.is_empty() {
            let is_retired = |ca: &Certificate| {
                state.retired.contains(&ca.key_id) && !authority.bundle.contains(ca)
            };
            let agrees = |bundle: &Vec<Certificate>| {
                authority.chain().is_trusted_by(bundle)
                    || has_signed_last && bundle.iter().any(is_retired)
            };
            return !self.bundles.iter().any(agrees);
        }
        let is_vouched_for = |leaf: &Certificate| {
            authority
                .chain()
                .links()
                .chain(&authority.bundle)
                .any(|ca| leaf.is_issued_by(ca))
        };
        !has_signed_last && !self.signed.is_empty() && !self.signed.iter().any(is_vouched_for)
    }

    /// The CA in use, without its key, from whatever still names it.
    pub(crate) fn lost_authority(
        &self,
        spec: &AuthoritySpec,
        parsed: &Parsed,
    ) -> Option<Authority> {
        let mut named = self.bundles.concat();
        if named.is_empty() {
            named = parsed.bundle(&spec.secret, &spec.cert_key).to_vec();
        }
        let mut bundle = distinct(named.iter().filter(|certificate| certificate.may_sign()));
        if !bundle.iter().all(|ca| self.retired.contains(ca)) {
            bundle.retain(|ca| !self.retired.contains(ca));
        }
        let ca = Ca::Lost(Chain::within(bundle.first()?, &bundle));
        Some(Authority { ca, bundle })
    }
}
