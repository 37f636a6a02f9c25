//! Which leaves are issued, by which CA, and what each keeps of the stored one.

use std::collections::BTreeSet;

use super::reissue::{LeafReason, Standard, StoredLeaf};
use crate::engine::ca::authority::{Authority, Signer};
use crate::engine::diff::{Diff, Diffs, LeafKey, NewLeaf, Reason};
use crate::engine::error::EngineError;
use crate::engine::input::PkiInput;
use crate::engine::stored::state::State;
use crate::engine::stored::stated;
use crate::engine::values::problem::{Problem, ValueProblem};
use crate::plan::{DEFAULT_LEAF_LIFETIME, LeafSpec};
use crate::x509::{BACKDATE, Identity, Role};

/// Adds the leaves to the diffs. Gives those that must wait, since a key that they keep is lost.
pub(crate) fn add(
    pki: PkiInput<'_>,
    authority: &Authority,
    state: &State,
    diffs: &mut Diffs,
) -> Result<Vec<ValueProblem>, EngineError> {
    let input = pki.input;
    let standard = standard(pki, authority, state);
    let mut lost_keys = Vec::new();
    for (leaf, stored) in pki.leaves() {
        let needs_new_key = input.is_requested(&leaf.secret, &leaf.key_key);
        let was_there = stored.certificate().is_some() || state.kept.contains(&kept_name(leaf));
        let lacks_key = was_there && stored.key_shape().is_none();
        if leaf.keeps_key() && lacks_key && !needs_new_key {
            lost_keys.push(ValueProblem::new(
                &leaf.secret,
                &leaf.key_key,
                Problem::KeptKeyLost,
            ));
            continue;
        }
        let old = stored.certificate();
        let is_from_this_run =
            old.is_some_and(|old| old.not_before + BACKDATE >= input.run.started_at);
        let reason = match stored.reissue(leaf, &standard) {
            _ if needs_new_key => LeafReason::Requested,
            None => continue,
            // A leaf that falls due again within one roll would keep the run going for ever.
            Some(LeafReason::Due { .. }) if is_from_this_run => continue,
            Some(reason) => reason,
        };
        let is_requested =
            needs_new_key || old.is_some_and(|old| standard.requested.contains(&old.serial));
        let new = match signer(pki, authority, stored) {
            _ if reason == LeafReason::EncodingChanged => encode(leaf, stored),
            Some(signer) => sign(pki, leaf, stored, signer, needs_new_key)?,
            None if is_requested => {
                return Err(EngineError::NoSignerYet {
                    leaf: leaf.name.clone(),
                });
            }
            // With the old CA's key lost, it must wait for the switch.
            None => continue,
        };
        let is_alone = leaf.name == leaf.secret.name && leaf.cert_key == "tls.crt";
        let diff: &mut Diff = diffs.entry(leaf.secret.clone()).or_default();
        diff.leaves.push(new);
        diff.reasons.push(Reason::Leaf(
            (!is_alone).then(|| leaf.cert_key.clone()),
            reason,
        ));
    }
    Ok(lost_keys)
}

/// The keys that the plan says to keep, and that are or were there. An intermediate that says nothing can be made anew.
pub(crate) fn kept_keys(pki: PkiInput<'_>) -> BTreeSet<String> {
    let kept = pki
        .leaves()
        .filter(|(leaf, _)| leaf.key.is_kept == Some(true));
    let seen = kept.filter(|(leaf, stored)| {
        stored.key_shape().is_some() || pki.input.state.kept.contains(&kept_name(leaf))
    });
    seen.map(|(leaf, _)| kept_name(leaf)).collect()
}

fn kept_name(leaf: &LeafSpec) -> String {
    format!("{}/{}", leaf.secret.name, leaf.key_key)
}

/// Whether a leaf waits for the switch phase of a takeover, which then doesn't wait for `overlap`.
pub(crate) fn is_any_waiting(pki: PkiInput<'_>, authority: &Authority) -> bool {
    let standard = standard(pki, authority, pki.input.state);
    is_taking_over(pki, authority)
        && pki
            .leaves()
            .any(|(leaf, stored)| stored.reissue(leaf, &standard).is_some())
}

pub(crate) fn standard<'a>(
    pki: PkiInput<'a>,
    authority: &'a Authority,
    state: &'a State,
) -> Standard<'a> {
    Standard {
        ca: authority.chain(),
        earlier_ends: &state.earlier_ends,
        requested: pki.input.request.serials_to_replace(),
        now: pki.input.now,
    }
}

pub(crate) fn is_taking_over(pki: PkiInput<'_>, authority: &Authority) -> bool {
    pki.spec.authority.takes_over && authority.signer().is_none()
}

/// In a takeover the new CA signs early where no valid leaf stands that could wait for the switch.
fn signer<'a>(
    pki: PkiInput<'_>,
    authority: &'a Authority,
    stored: &StoredLeaf,
) -> Option<&'a Signer> {
    let is_valid = stored
        .certificate()
        .is_some_and(|leaf| pki.input.now < leaf.not_after);
    if is_taking_over(pki, authority) && !is_valid {
        authority.incoming()
    } else {
        authority.signer()
    }
}

fn encode(leaf: &LeafSpec, stored: &StoredLeaf) -> NewLeaf {
    let (_, encoding) = leaf.key.resolve(stored.key_shape());
    NewLeaf::Encode {
        name: leaf.name.clone(),
        key_key: leaf.key_key.clone(),
        encoding,
    }
}

fn sign(
    pki: PkiInput<'_>,
    leaf: &LeafSpec,
    stored: &StoredLeaf,
    signer: &Signer,
    needs_new_key: bool,
) -> Result<NewLeaf, EngineError> {
    let name = leaf.name.clone();
    if let Err(error) = signer.issuer().check(&leaf.identity, pki.input.now) {
        return Err(EngineError::LeafNotIssued { leaf: name, error });
    }
    let keeps_key = leaf.keeps_key() && !needs_new_key && stored.key_shape().is_some();
    Ok(NewLeaf::Sign {
        name,
        cert_key: leaf.cert_key.clone(),
        key_key: leaf.key_key.clone(),
        identity: Box::new(identity(leaf, stored)),
        lifetime: leaf.lifetime.duration.unwrap_or(DEFAULT_LEAF_LIFETIME),
        key: if keeps_key {
            LeafKey::Kept
        } else {
            LeafKey::New(leaf.key.resolve(stored.key_shape()))
        },
        signer: signer.clone(),
        stated: stated::fields_of(leaf)
            .into_iter()
            .chain(stored.dropped.get(stated::KEY).cloned())
            .collect(),
    })
}

/// What the plan has never said of the subject and the path length stays as it is stored.
fn identity(leaf: &LeafSpec, stored: &StoredLeaf) -> Identity {
    let mut identity = leaf.identity.clone();
    if let Some(old) = stored.certificate() {
        if !stored.dropped.contains(stated::LITERAL_SUBJECT) {
            identity.subject = identity.subject.applied_to(&old.subject, &stored.decided());
        }
        if let Role::Intermediate { max_path_len } = &mut identity.role
            && !stored.dropped.contains(stated::PATH_LENGTH)
        {
            *max_path_len = max_path_len.or(old.path_length());
        }
    }
    identity
}
