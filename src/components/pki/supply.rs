//! The stored material, put as the consumers' rules take it. Pure.

use std::collections::BTreeMap;

use super::authority::Authority;
use super::definition::Definition;
use super::observed::Observed;
use super::places;
use super::situation::Situation;
use super::state::State;
use crate::clock::Time;
use crate::components::data::{Notes, Writer};
use crate::consumers::ledger::Revision;
use crate::consumers::proof::Expected;
use crate::consumers::{Piece, Supply, witness};
use crate::digest::fingerprint;
use crate::objects::Address;
use crate::x509::{Certificate, Usage};

/// For a follower, the CAs that are on their way out are its root's.
pub(super) fn for_run(
    situation: &Situation<'_, '_>,
    authority: &Authority,
    state: &State,
) -> Supply {
    let mut supply = of(
        situation.pki,
        situation.seen,
        authority,
        state,
        situation.now,
    );
    if let (Some(expected), Some(rotation)) =
        (&mut supply.expected, situation.intent.followed_rotation())
    {
        expected
            .retiring
            .extend(rotation.retiring.values().cloned());
    }
    supply
}

pub(super) fn of(
    pki: &Definition,
    seen: &Observed,
    authority: &Authority,
    state: &State,
    now: Time,
) -> Supply {
    let spec = &pki.spec;

    let key = &authority.certificate.key_id;
    // An intermediate keeps its key when its root is replaced, and the leaves' chains still change.
    let signer = if spec.lineage.is_some() && !authority.issuers.is_empty() {
        fingerprint(authority.chain().map(|link| &link.key_id))
    } else {
        key.clone()
    };
    let digests = BTreeMap::from([
        (
            Piece::Trust,
            of_bundle(authority, |certificate| &certificate.der),
        ),
        (
            Piece::TrustedNames,
            of_bundle(authority, |certificate| &certificate.raw_subject),
        ),
        (Piece::Signer, signer),
        (Piece::AuthorityKey, key.clone()),
    ]);

    let holder = places::state_holder(spec).unwrap_or(&spec.authority.secret);
    Supply {
        layout: pki.layout.clone(),
        digests,
        secrets: leaf_digests(pki, seen),
        expected: Some(expected(pki, seen, authority, state)),
        witness: Some((
            witness_name(pki),
            revision(pki, seen, authority, state, now),
        )),
        holder: (
            holder.clone(),
            seen.snapshot.version(holder).map(str::to_owned),
        ),
    }
}

pub(super) fn revision(
    pki: &Definition,
    seen: &Observed,
    authority: &Authority,
    state: &State,
    now: Time,
) -> Revision {
    let trusted = of_bundle(authority, |certificate| certificate.key_id.as_bytes());
    let keys = fingerprint([&authority.certificate.key_id, &trusted]);
    witness::revision(
        keys,
        state.ledger.revision.as_ref(),
        &witness_name(pki),
        &seen.fleet,
        now,
    )
}

fn witness_name(pki: &Definition) -> String {
    witness::name(&format!(
        "{}/{}",
        pki.spec.authority.secret.id(),
        pki.spec.authority.key_key
    ))
}

/// The digest of one part of each trusted certificate, in any order.
fn of_bundle(authority: &Authority, part: fn(&Certificate) -> &[u8]) -> String {
    let mut parts: Vec<&[u8]> = authority.bundle.iter().map(part).collect();
    parts.sort_unstable();
    fingerprint(parts)
}

fn leaf_digests(pki: &Definition, seen: &Observed) -> BTreeMap<String, String> {
    if pki.consumers.is_empty() {
        return BTreeMap::new();
    }
    let mut contents: BTreeMap<&Address, BTreeMap<&str, Vec<u8>>> = BTreeMap::new();
    for leaf in &pki.spec.leaves {
        if let Some(bytes) = seen.snapshot.bytes(&leaf.secret, &leaf.cert_key) {
            contents
                .entry(&leaf.secret)
                .or_default()
                .insert(&leaf.cert_key, bytes.to_vec());
        }
    }
    for data in pki
        .spec
        .data
        .iter()
        .filter(|data| seen.snapshot.record(&data.object).is_some())
    {
        let revision = Notes::revision(&data.object, Writer::Pki, &seen.snapshot);
        contents
            .entry(&data.object)
            .or_default()
            .extend(revision.map(|revision| ("", revision.into_bytes())));
    }
    contents
        .into_iter()
        .map(|(secret, leaves)| (secret.id(), fingerprint(leaves.values())))
        .collect()
}

fn expected(pki: &Definition, seen: &Observed, authority: &Authority, state: &State) -> Expected {
    let optional = authority.intermediates_below_top();
    Expected {
        signer: authority.certificate.clone(),
        trusted: authority
            .chain()
            .chain(&authority.bundle)
            .cloned()
            .collect(),
        required: authority
            .bundle
            .iter()
            .filter(|ca| !optional.contains(ca))
            .cloned()
            .collect(),
        leaves: std::iter::zip(&pki.spec.leaves, &seen.leaves)
            .filter_map(|(spec, stored)| Some((spec.secret.clone(), stored.certificate()?.clone())))
            .collect(),
        retiring: state
            .rotation
            .iter()
            .flat_map(|rotation| rotation.retiring.values().cloned())
            .collect(),
        issues_servers: pki
            .spec
            .leaves
            .iter()
            .any(|leaf| leaf.identity.usages.has(Usage::ServerAuth)),
    }
}
