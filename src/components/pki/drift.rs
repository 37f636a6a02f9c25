//! What follows when the bundle beside a leaf is rewritten. Pure.

use std::collections::BTreeSet;

use super::authority::Authority;
use super::retired;
use super::situation::Situation;
use super::state::State;
use super::step::Step;
use crate::components::chore::Writes;
use crate::consumers::Piece;
use crate::material::owner::RETIRED;
use crate::x509::Certificate;

/// The record of retired CAs goes with the bundle. And if that held other CAs than the state knows of,
/// as after an edit of the plan and its revert, the consumers may have loaded those.
pub(super) fn note_rewritten_bundles(
    step: Step,
    situation: &Situation<'_, '_>,
    authority: &Authority,
    writes: &mut Writes<'_>,
    state: &mut State,
) {
    let spec = &situation.pki.spec;
    let snapshot = &situation.seen.snapshot;
    let mut has_drifted = false;
    for leaf in &spec.leaves {
        let (Some(key), Some(write)) = (&leaf.bundle_key, writes.get_mut(&leaf.secret)) else {
            continue;
        };
        if !write.edit.data.contains_key(key) {
            continue;
        }
        let ids = retired::annotation(leaf, authority, state, snapshot);
        write.edit.annotations.insert(RETIRED.to_owned(), ids);
        let stored = Certificate::parse_all(snapshot.bytes(&leaf.secret, key).unwrap_or_default())
            .unwrap_or_default();
        has_drifted |=
            authority.is_trusted_by(&stored) && key_ids(&stored) != key_ids(&authority.bundle);
    }
    if has_drifted && step == Step::Keep {
        for account in state.ledger.consumers.values_mut() {
            account.outdate(Piece::Trust);
            account.outdate(Piece::TrustedNames);
        }
    }
}

fn key_ids(bundle: &[Certificate]) -> BTreeSet<&String> {
    bundle.iter().map(|ca| &ca.key_id).collect()
}
