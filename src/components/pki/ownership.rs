//! Which of the keys that the plan names are its own to write. Pure.

use super::definition::Definition;
use super::places;
use super::state::State;
use crate::material::owner::{Claim, Conflict, Slot};
use crate::material::{MaterialError, Snapshot};
use crate::x509::Certificate;

/// Refuses, all at once, the objects that cert-manager or another plan would write to as well.
/// With `replaces_all`, a key that has the plan's name and no home is taken whatever it holds.
pub(super) fn check(
    pki: &Definition,
    snapshot: &Snapshot,
    state: &State,
    replaces_all: bool,
) -> Result<(), MaterialError> {
    let mut conflicts: Vec<Conflict> = Vec::new();
    for slot in places::slots(&pki.spec) {
        if let Err(conflict) = check_one(slot, pki, snapshot, state, replaces_all)
            && !conflicts.contains(&conflict)
        {
            conflicts.push(conflict);
        }
    }
    if conflicts.is_empty() {
        Ok(())
    } else {
        Err(MaterialError::NotOurs(conflicts))
    }
}

pub(super) fn check_one(
    slot: Slot<'_>,
    pki: &Definition,
    snapshot: &Snapshot,
    state: &State,
    replaces_all: bool,
) -> Result<(), Conflict> {
    match pki.owner().claim(slot, snapshot.record(slot.object)) {
        Claim::Taken(conflict) => Err(conflict),
        Claim::Namesake(conflict) if !replaces_all && !is_familiar(slot, pki, snapshot, state) => {
            Err(conflict)
        }
        Claim::Namesake(_) | Claim::Free | Claim::Ours => Ok(()),
    }
}

/// Whether this plan has written the key.
pub(super) fn is_ours(
    slot: Slot<'_>,
    pki: &Definition,
    snapshot: &Snapshot,
    state: &State,
) -> bool {
    match pki.owner().claim(slot, snapshot.record(slot.object)) {
        Claim::Ours => true,
        Claim::Namesake(_) => is_familiar(slot, pki, snapshot, state),
        Claim::Free | Claim::Taken(_) => false,
    }
}

/// Whether the key is empty, or has to do with a CA that the plan's own Secrets know.
fn is_familiar(slot: Slot<'_>, pki: &Definition, snapshot: &Snapshot, state: &State) -> bool {
    let spec = &pki.spec;
    let parse = |text: &[u8]| Certificate::parse_all(text).unwrap_or_default();
    let found: Vec<Certificate> = match snapshot.record(slot.object) {
        Some(record) if record.object.is_some() => {
            record.data.values().flat_map(|text| parse(text)).collect()
        }
        _ => snapshot
            .bytes(slot.object, slot.key)
            .map(parse)
            .unwrap_or_default(),
    };
    let is_signer = |certificate: &Certificate| {
        certificate.key_id == state.signer
            || state
                .rotation
                .as_ref()
                .is_some_and(|rotation| rotation.retiring.contains_key(&certificate.key_id))
    };
    if found.is_empty() || found.iter().any(is_signer) {
        return true;
    }
    let at_home = spec
        .leaves
        .iter()
        .filter(|leaf| leaf.secret.namespace == pki.owner().home);
    let of_leaves = at_home.flat_map(|leaf| {
        leaf.bundle_key
            .iter()
            .chain([&leaf.cert_key])
            .map(|key| (&leaf.secret, key))
    });
    let own = std::iter::once((&spec.authority.secret, &spec.authority.cert_key)).chain(of_leaves);
    let mut known = own
        .filter_map(|(secret, key)| snapshot.bytes(secret, key))
        .flat_map(parse);
    known.any(|known| {
        found.iter().any(|one| {
            one.key_id == known.key_id || one.is_issued_by(&known) || known.is_issued_by(one)
        })
    })
}
