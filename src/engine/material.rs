//! Describing a component's stored material for its consumers: its digests, and what a probe must find.

use std::collections::BTreeMap;

use super::ca::authority::Authority;
use super::input::{Input, PkiInput};
use super::readers::material::Material;
use super::readers::proof::Expected;
use super::readers::revision;
use super::stored::restarts::key_id;
use super::stored::restarts::{Digest, Digests, Piece};
use super::stored::state::State;
use crate::digest::fingerprint;
use crate::x509::Usage;

pub(super) fn of(input: Input<'_>, authority: Option<&Authority>, state: &State) -> Material {
    let component = input.component;
    let holder = component
        .state_holder()
        .or(component.spec.pki().map(|pki| &pki.authority.secret));
    let mut material = Material {
        layout: component.layout.clone(),
        digests: Digests::new(),
        secrets: BTreeMap::new(),
        is_by_key: input.pki().is_none(),
        expected: None,
        annotations: BTreeMap::new(),
        holder: holder.map(|holder| {
            (
                holder.clone(),
                input.objects.version(holder).map(str::to_owned),
            )
        }),
    };
    if input.consumers().is_empty() {
        return material;
    }
    material.secrets = input.stored.digests.clone();
    if let (Some(pki), Some(authority)) = (input.pki(), authority) {
        material.digests = digests(pki, authority);
        material.expected = Some(expected(pki, authority, state));
        material.annotations = revision::annotation(pki, authority, state);
        return material;
    }
    material.annotations = revision::annotation_of_values(input);
    // A lost Secret that `rotate --key` makes again is one that pods have read, not one that is yet to be made.
    for (object, key) in input
        .run
        .command
        .keys
        .iter()
        .filter(|(object, _)| component.written.contains(object))
    {
        material.secrets.entry(key_id(object, key)).or_default();
    }
    material
}

fn digests(pki: PkiInput<'_>, authority: &Authority) -> Digests {
    let chain = authority.chain();
    let key = chain.certificate.key_id.clone();
    // An intermediate keeps its key when its root is replaced, and the leaves' chains still change.
    let signer = if pki.spec.lineage.is_some() && !chain.issuers.is_empty() {
        fingerprint(chain.links().map(|link| &link.key_id))
    } else {
        key.clone()
    };
    Digests::from([
        (
            Piece::Trust,
            Digest::Of(authority.bundle_digest(|ca| &ca.der)),
        ),
        (
            Piece::TrustedNames,
            Digest::Of(authority.bundle_digest(|ca| &ca.raw_subject)),
        ),
        (Piece::Signer, Digest::Of(signer)),
        (Piece::AuthorityKey, Digest::Of(key)),
    ])
}

/// For a follower, the CAs that are on their way out are its root's.
fn expected(pki: PkiInput<'_>, authority: &Authority, state: &State) -> Expected {
    let chain = authority.chain();
    let leaves = pki
        .leaves()
        .filter_map(|(spec, stored)| Some((spec.secret.clone(), stored.certificate()?.clone())));
    let rotations = state.rotation.iter().chain(pki.input.rotation_of_root());
    Expected {
        signer: chain.certificate.clone(),
        trusted: chain.links().chain(&authority.bundle).cloned().collect(),
        required: authority
            .bundle
            .iter()
            .filter(|ca| !chain.is_below_top(ca))
            .cloned()
            .collect(),
        leaves: leaves.collect(),
        retiring: rotations
            .flat_map(|rotation| rotation.retiring.values().cloned())
            .collect(),
        issues_servers: pki
            .spec
            .leaves
            .iter()
            .any(|leaf| leaf.identity.usages.has(Usage::ServerAuth)),
    }
}
