//! What must be written for the state and every object to agree with the plan and the CA. Pure.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::authority::Authority;
use super::error::PkiError;
use super::intent::Goal;
use super::leaf::{Reason, Standard, StoredLeaf};
use super::situation::Situation;
use super::state::{self, State};
use super::step::Step;
use super::{places, supply, takeover};
use crate::clock::Time;
use crate::consumers::{Agenda, Piece};
use crate::material::{Batch, STATE_ANNOTATION, Snapshot, Write, keep};
use crate::objects::Address;
use crate::plan::{DEFAULT_LEAF_LIFETIME, LeafSpec};
use crate::store::Edit;
use crate::x509::{self, Certificate, Key, KeyShape};

const BUNDLE_CHANGED: &str = "BundleChanged";

/// A leaf that is signed, with a new key, once its write is about to be sent.
pub(super) struct Issue<'a> {
    leaf: &'a LeafSpec,
    pub(super) shape: KeyShape,
    authority: Rc<Authority>,
}

impl Issue<'_> {
    /// Puts the verified leaf, its chain and its key into the edit.
    pub(super) fn complete(&self, key: &Key, edit: &mut Edit, now: Time) -> Result<(), PkiError> {
        let (leaf, authority) = (self.leaf, &self.authority);
        let lifetime = leaf.lifetime.duration.unwrap_or(DEFAULT_LEAF_LIFETIME);
        let issued = authority
            .signer()
            .ok_or(x509::Error::NoKey)
            .and_then(|signer| signer.issue(&leaf.identity, key, lifetime, now));
        let certificate = issued.map_err(|error| PkiError::LeafNotIssued {
            leaf: leaf.name.clone(),
            error,
        })?;
        edit.put_public(
            &leaf.cert_key,
            Certificate::pem(std::iter::once(&certificate).chain(authority.intermediates())),
        );
        edit.put(&leaf.key_key, key.pem());
        Ok(())
    }
}

type Writes<'a> = BTreeMap<&'a Address, Write<Issue<'a>>>;

/// The CA and the state after a step, and the writes that follow from it.
pub(super) struct Change<'a> {
    pub(super) authority: Rc<Authority>,
    pub(super) state: State,
    writes: Writes<'a>,
}

impl<'a> Change<'a> {
    pub(super) fn by(step: Step, situation: &Situation<'a, '_>) -> Result<Self, PkiError> {
        let Situation { pki, seen, now, .. } = *situation;
        let (spec, before, mut state) = (
            &pki.spec.authority,
            situation.authority.as_ref(),
            situation.state.clone(),
        );
        let authority =
            Rc::new(step.apply(spec, before, seen.spare_key.clone(), &mut state, now)?);
        let mut writes = gather(situation, &authority, &state)?;

        if matches!(step, Step::Create | Step::Replace) {
            state.replacing |= situation.has_bundles;
        } else if writes.is_empty() {
            state.replacing = false;
        }
        note_in_rotation(step, situation, &writes, &mut state);
        if !seen.consumers(pki).is_empty() {
            let is_writing = step != Step::Keep || !writes.is_empty();
            open_accounts(
                situation,
                before.unwrap_or(&authority),
                &authority,
                is_writing,
                &mut state,
            )?;
        }
        if let Some((reason, message)) = step.explain(&situation.state) {
            let write = writes.entry(&spec.secret).or_default();
            authority.store(spec, &seen.snapshot, &mut write.edit);
            write.reasons.retain(|(reason, _)| *reason != "Adopted");
            write.reasons.insert(0, (reason, message.to_owned()));
        }
        Ok(Self {
            authority,
            state,
            writes,
        })
    }

    /// Whether more than the state must be written.
    pub(super) fn changes_objects(&self) -> bool {
        !self.writes.is_empty()
    }

    pub(super) fn into_batch(
        self,
        situation: &Situation<'a, '_>,
    ) -> Result<Batch<'a, Issue<'a>>, PkiError> {
        batch(self.writes, &self.state, situation)
    }
}

/// The write that stores this state, if it isn't stored yet.
pub(super) fn of_state<'a>(
    state: &State,
    situation: &Situation<'a, '_>,
) -> Result<Option<Batch<'a, Issue<'a>>>, PkiError> {
    let batch = batch(Writes::new(), state, situation)?;
    Ok(if batch.writes.is_empty() {
        None
    } else {
        Some(batch)
    })
}

pub(super) fn is_a_leaf_due(situation: &Situation<'_, '_>, authority: &Authority) -> bool {
    let standard = standard(situation, authority, &situation.state);
    std::iter::zip(&situation.pki.spec.leaves, &situation.seen.leaves)
        .any(|(leaf, stored)| stored.reissue(leaf, &standard).is_some())
}

fn standard<'a>(
    situation: &'a Situation<'_, '_>,
    authority: &'a Authority,
    state: &'a State,
) -> Standard<'a> {
    Standard {
        authority,
        earlier_ends: &state.earlier_ends,
        requested: situation.intent.serials_to_replace(),
        now: situation.now,
    }
}

/// Helm has rendered a live `caBundle` before the pre hook, and would meet a change as a conflict.
fn is_left_to_post_hook(
    object: &Address,
    stored: &[u8],
    authority: &Authority,
    situation: &Situation<'_, '_>,
) -> bool {
    let record = situation.seen.snapshot.record(object);
    let mut bundle = Certificate::parse_all(stored).unwrap_or_default();
    bundle.retain(|ca| situation.now < ca.not_after);
    matches!(situation.intent.goal, Goal::Prepare)
        && record.is_some_and(|record| record.object.is_some() && keep::is_helms(record))
        && authority.is_trusted_by(&bundle)
}

fn batch<'a>(
    mut writes: Writes<'a>,
    state: &State,
    situation: &Situation<'a, '_>,
) -> Result<Batch<'a, Issue<'a>>, PkiError> {
    let (spec, snapshot) = (&situation.pki.spec, &situation.seen.snapshot);
    if let Some(slot) = state::slot(spec) {
        let edit = &mut writes.entry(slot.holder).or_default().edit;
        edit.annotations.insert(
            STATE_ANNOTATION.to_owned(),
            slot.annotation(Some(state), snapshot)?,
        );
        edit.reduce(snapshot.record(slot.holder));
    }
    writes.retain(|_, write| !write.is_empty());
    let batch = Batch {
        source: &spec.authority.secret,
        first: places::state_holder(spec),
        writes,
    };
    batch.refuse_immutable(snapshot)?;
    Ok(batch)
}

/// A phase has to reach every consumer anew if it is still being written, or has gained a consumer.
fn note_in_rotation(
    step: Step,
    situation: &Situation<'_, '_>,
    writes: &Writes<'_>,
    state: &mut State,
) {
    let Some(rotation) = &mut state.rotation else {
        // A generation that was aborted before its rotation began is not asked for again either.
        if matches!(situation.intent.goal, Goal::Abort) {
            state.generation = state
                .generation
                .max(situation.pki.spec.authority.generation);
        }
        return;
    };
    if let Goal::Rotate {
        until, found_until, ..
    } = situation.intent.goal
        && !rotation.aborted
        && (step == Step::Trust || rotation.until == found_until)
    {
        rotation.until = until;
    }
    let mut reasons = writes.values().flat_map(|write| &write.reasons);
    if reasons.any(|(reason, _)| [BUNDLE_CHANGED, Reason::OtherIssuer.name()].contains(reason)) {
        rotation.reached_at = None;
    }
    for consumer in situation.seen.consumers(situation.pki) {
        let account = state
            .ledger
            .consumers
            .entry(consumer.object().id())
            .or_default();
        // Nobody knows which bundle it has loaded.
        if account.has.is_empty() && step != Step::Trust {
            account.outdate(Piece::Trust);
            account.outdate(Piece::TrustedNames);
            rotation.reached_at = None;
        }
    }
}

/// Accounts are opened on the material as it was `before`, so that this very change is owed.
fn open_accounts(
    situation: &Situation<'_, '_>,
    before: &Authority,
    after: &Authority,
    is_writing: bool,
    state: &mut State,
) -> Result<(), PkiError> {
    let Situation {
        pki,
        seen,
        intent,
        now,
        ..
    } = *situation;
    let supply = supply::of(pki, seen, before, state, now);
    let agenda = Agenda::new(
        &pki.consumers,
        &seen.fleet,
        &supply,
        intent.may_restart,
        now,
    );
    agenda.open_accounts(&mut state.ledger, is_writing);
    state.ledger.revision = Some(supply::revision(pki, seen, after, state, now));
    if let Some(slot) = state::slot(&pki.spec) {
        slot.check_room(
            &State {
                ledger: agenda.largest(&state.ledger),
                ..state.clone()
            },
            &seen.snapshot,
        )?;
    }
    Ok(())
}

/// The writes for the owners' marks, the leaves and the bundles.
fn gather<'a>(
    situation: &Situation<'a, '_>,
    authority: &Rc<Authority>,
    state: &State,
) -> Result<Writes<'a>, PkiError> {
    let Situation {
        pki,
        seen,
        intent,
        now,
        ..
    } = *situation;
    let (spec, snapshot, owner) = (&pki.spec, &seen.snapshot, pki.owner());
    let standard = standard(situation, authority, state);
    let mut writes = Writes::new();
    let mut bundles: Vec<(&'a Address, &str)> = Vec::new();
    if let Some(slot) = places::authority_slot(spec) {
        let write = writes.entry(slot.object).or_default();
        owner.mark(slot, snapshot.record(slot.object), &mut write.edit);
        write.follow(&spec.authority.template);
        keep::mark(snapshot.record(slot.object), &mut write.edit);
    }
    for (leaf, stored) in spec.leaves.iter().zip(&seen.leaves) {
        let write = writes.entry(&leaf.secret).or_default();
        owner.mark(
            places::leaf_slot(leaf),
            snapshot.record(&leaf.secret),
            &mut write.edit,
        );
        write.follow(&leaf.template);
        keep::mark(snapshot.record(&leaf.secret), &mut write.edit);
        let is_from_this_run = stored
            .certificate()
            .is_some_and(|leaf| leaf.not_before + x509::BACKDATE >= intent.started_at);
        match stored.reissue(leaf, &standard) {
            None => {}
            // A leaf that falls due again within one roll would keep the run going for ever.
            Some(Reason::Due { .. }) if is_from_this_run => {}
            Some(reason) => {
                let early = takeover::early_signer(&spec.authority, authority, stored, now);
                let signer = early.map_or_else(|| authority.clone(), Rc::new);
                add_leaf(leaf, stored, &reason, &signer, snapshot, write)?;
            }
        }
        bundles.extend(leaf.bundle_key.as_deref().map(|key| (&leaf.secret, key)));
    }
    for target in &spec.trust {
        for key in places::bundle_keys(target, snapshot) {
            let write = writes.entry(&target.object).or_default();
            owner.mark(
                places::target_slot(target),
                snapshot.record(&target.object),
                &mut write.edit,
            );
            let record = snapshot.record(&target.object);
            if record.is_some_and(|record| record.object.is_none() && record.data.keys().eq([key]))
            {
                keep::mark(record, &mut write.edit);
            }
            bundles.push((&target.object, key));
        }
    }
    // The authority's own key is the source of the bundle, not a copy of it.
    bundles.retain(|place| *place != (&spec.authority.secret, &spec.authority.cert_key));
    let text = Certificate::pem(&authority.bundle);
    for (object, key) in bundles {
        let reason = match snapshot.bytes(object, key) {
            Some(stored) if stored == text || authority.is_bundle(stored) => continue,
            Some(stored) if is_left_to_post_hook(object, stored, authority, situation) => continue,
            Some(_) => (BUNDLE_CHANGED, "the CA bundle is out of date".to_owned()),
            None => ("Missing", "the CA bundle is missing".to_owned()),
        };
        let write = writes.entry(object).or_default();
        write.edit.put_public(key, text.clone());
        if !write.reasons.iter().any(|(name, _)| *name == reason.0) {
            write.reasons.push(reason);
        }
    }
    writes.retain(|address, write| {
        write.reduce(snapshot.record(address));
        !write.is_empty()
    });
    Ok(writes)
}

fn add_leaf<'a>(
    leaf: &'a LeafSpec,
    stored: &StoredLeaf,
    reason: &Reason,
    authority: &Rc<Authority>,
    snapshot: &Snapshot,
    write: &mut Write<Issue<'a>>,
) -> Result<(), PkiError> {
    let shape = leaf.key.resolve(stored.key_shape());
    if *reason == Reason::EncodingChanged {
        let encoded = Key::parse(
            snapshot
                .bytes(&leaf.secret, &leaf.key_key)
                .unwrap_or_default(),
        )
        .and_then(|key| key.encoded(shape.1));
        write.edit.put(
            &leaf.key_key,
            encoded.map_err(|error| PkiError::LeafNotIssued {
                leaf: leaf.name.clone(),
                error,
            })?,
        );
    } else if authority.key.is_some() {
        write.generate.push(Issue {
            leaf,
            shape,
            authority: authority.clone(),
        });
    } else {
        // With the old CA's key lost, it must wait for the switch.
        return Ok(());
    }
    let is_alone = leaf.name == leaf.secret.name && leaf.cert_key == "tls.crt";
    let message = if is_alone {
        reason.to_string()
    } else {
        format!("{}: {reason}", leaf.cert_key)
    };
    write.reasons.push((reason.name(), message));
    Ok(())
}
