//! `ifMissing: rotate`: leaving a CA that another tool made, and whose key was never stored. Pure.

use super::authority::{Authority, latest_for};
use super::definition::Definition;
use super::leaf::StoredLeaf;
use super::observed::Observed;
use super::places;
use super::state::State;
use crate::clock::Time;
use crate::material::owner::Claim;
use crate::plan::AuthoritySpec;

/// A CA that keystrap has held has left its marks on the leaves, so its loss is never taken for this.
pub(super) fn is_due(pki: &Definition, seen: &Observed, state: &State) -> bool {
    let spec = &pki.spec;
    let snapshot = &seen.snapshot;
    let mut own = places::slots(spec).filter(|slot| !slot.is_shared);
    spec.authority.takes_over
        && state.signer.is_empty()
        && snapshot
            .bytes(&spec.authority.secret, &spec.authority.key_key)
            .is_none()
        && own.all(|slot| {
            matches!(
                pki.owner().claim(slot, snapshot.record(slot.object)),
                Claim::Free
            )
        })
}

/// Whether the CA that is still in use can't sign.
pub(super) fn is_under_way(spec: &AuthoritySpec, authority: &Authority) -> bool {
    spec.takes_over && authority.key.is_none()
}

/// The new CA, for a leaf that can't wait for the switch since no valid one stands in its place.
pub(super) fn early_signer(
    spec: &AuthoritySpec,
    authority: &Authority,
    leaf: &StoredLeaf,
    now: Time,
) -> Option<Authority> {
    if !is_under_way(spec, authority) || leaf.certificate().is_some_and(|leaf| now < leaf.not_after)
    {
        return None;
    }
    let key = authority.next_key.clone()?;
    let certificate = latest_for(&key, &authority.bundle)?.clone();
    Some(Authority::new(
        certificate,
        authority.bundle.clone(),
        Some(key),
    ))
}
