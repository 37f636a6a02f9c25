//! What must be written for the state and every object to agree with the plan and the CA. Pure.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::authority::Authority;
use super::error::PkiError;
use super::intent::Goal;
use super::issue::Reissue;
use super::leaf::{Reason, Standard};
use super::situation::Situation;
use super::state::{self, State};
use super::step::Step;
use super::{drift, places, supply, takeover};
use crate::components::chore::{Batch, Writes};
use crate::components::data::{self, DataError, Obstacle};
use crate::consumers::{Agenda, Piece};
use crate::material::{MaterialError, STATE_ANNOTATION, keep};
use crate::objects::Address;
use crate::x509::{self, Certificate};

const BUNDLE_CHANGED: &str = "BundleChanged";

/// The keys that are about to get new values.
type Changing<'a> = BTreeSet<(&'a Address, String)>;

/// The CA and the state after a step, and the writes that follow from it.
pub(super) struct Change<'a> {
    pub(super) authority: Rc<Authority>,
    pub(super) state: State,
    writes: Writes<'a>,
    /// The values that can't be written. A certificate that they follow from stays as it is.
    pub(super) obstacles: Vec<Obstacle>,
    /// Whether a bundle stays for them too, so that a restart would load an old one.
    pub(super) holds_bundle: bool,
}

impl<'a> Change<'a> {
    pub(super) fn by(step: Step, situation: &Situation<'a, '_>) -> Result<Self, PkiError> {
        let Situation { pki, seen, now, .. } = *situation;
        let spec = &pki.spec.authority;
        let before = situation.authority.as_ref();
        let mut state = situation.state.clone();
        let authority =
            Rc::new(step.apply(spec, before, seen.spare_key.clone(), &mut state, now)?);
        let mut writes = marks(situation);
        let mut changing = Changing::new();
        let lost_keys = add_leaves(situation, &authority, &state, &mut writes, &mut changing)?;
        add_bundles(situation, &authority, &mut writes, &mut changing);
        drift::note_rewritten_bundles(step, situation, &authority, &mut writes, &mut state);
        if let Some((reason, message)) = step.explain(&situation.state) {
            let write = writes.entry(&spec.secret).or_default();
            authority.store(spec, &seen.snapshot, &mut write.edit);
            write.edit.reduce(seen.snapshot.record(&spec.secret));
            changing.extend(
                write
                    .edit
                    .data
                    .keys()
                    .map(|key| (&spec.secret, key.clone())),
            );
            write.reasons.insert(0, (reason, message.to_owned()));
        }
        let mut hindrance = data::add_to(&mut writes, &pki.spec.data, changing, situation.basis())?;
        hindrance.obstacles.extend(lost_keys);
        if step != Step::Keep
            && hindrance
                .held
                .iter()
                .any(|(object, _)| **object == spec.secret)
        {
            return Err(DataError(hindrance.obstacles).into());
        }
        let is_bundle = |(object, key): &(&Address, String)| {
            seen.snapshot.bytes(object, key).is_some()
                && pki.layout.pieces_in(object, key).contains(&Piece::Trust)
        };
        let holds_bundle = hindrance.held.iter().any(is_bundle);
        writes.retain(|address, write| {
            write.reduce(seen.snapshot.record(address));
            !write.is_empty() || !write.reasons.is_empty() && **address == spec.secret
        });

        if matches!(step, Step::Create | Step::Replace) {
            state.replacing |= situation.has_bundles;
        } else if writes.is_empty() && !holds_bundle {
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
        Ok(Self {
            obstacles: hindrance.obstacles,
            holds_bundle,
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
    ) -> Result<Batch<'a>, MaterialError> {
        batch(self.writes, &self.state, situation)
    }
}

/// The write that stores this state, if it isn't stored yet.
pub(super) fn of_state<'a>(
    state: &State,
    situation: &Situation<'a, '_>,
) -> Result<Option<Batch<'a>>, MaterialError> {
    Ok(batch(Writes::new(), state, situation)?.unless_empty())
}

/// Whether these writes give some object what a phase of a rotation brings.
pub(super) fn brings_a_phase(writes: &Writes<'_>) -> bool {
    let mut reasons = writes.values().flat_map(|write| &write.reasons);
    reasons.any(|(reason, _)| [BUNDLE_CHANGED, Reason::OtherIssuer.name()].contains(reason))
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
) -> Result<Batch<'a>, MaterialError> {
    let spec = &situation.pki.spec;
    let snapshot = &situation.seen.snapshot;
    // A Secret that waits for a value is not created for the state alone.
    if let Some(slot) = state::slot(spec)
        && (snapshot.record(slot.holder).is_some() || writes.contains_key(slot.holder))
    {
        let edit = &mut writes.entry(slot.holder).or_default().edit;
        edit.annotations.insert(
            STATE_ANNOTATION.to_owned(),
            slot.annotation(Some(state), snapshot)?,
        );
        edit.reduce(snapshot.record(slot.holder));
    }
    writes.retain(|_, write| !write.is_empty());
    let mut sources = data::sources(&spec.data, &writes);
    sources.insert(&spec.authority.secret);
    let batch = Batch {
        sources,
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
    if state.rotation.is_some() || situation.intent.followed_rotation().is_some() {
        doubt_newcomers(step, situation, state);
    }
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
    if brings_a_phase(writes) {
        rotation.reached_at = None;
    }
}

/// Nobody knows which bundle a consumer has loaded that joins during a rotation.
fn doubt_newcomers(step: Step, situation: &Situation<'_, '_>, state: &mut State) {
    for consumer in situation.seen.consumers(situation.pki) {
        let account = state
            .ledger
            .consumers
            .entry(consumer.object().id())
            .or_default();

        if account.has.is_empty() && step != Step::Trust {
            account.outdate(Piece::Trust);
            account.outdate(Piece::TrustedNames);
            if let Some(rotation) = &mut state.rotation {
                rotation.reached_at = None;
            }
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

/// The owner's marks, and the labels and annotations of the plan.
fn marks<'a>(situation: &Situation<'a, '_>) -> Writes<'a> {
    let spec = &situation.pki.spec;
    let snapshot = &situation.seen.snapshot;
    let owner = situation.pki.owner();
    let mut writes = Writes::new();
    let of_authority = places::authority_slot(spec).map(|slot| (slot, &spec.authority.template));
    let of_leaves = spec
        .leaves
        .iter()
        .map(|leaf| (places::leaf_slot(leaf), &leaf.template));
    for (slot, template) in of_authority.into_iter().chain(of_leaves) {
        let write = writes.entry(slot.object).or_default();
        let record = snapshot.record(slot.object);
        owner.mark(slot, record, &mut write.edit);
        write.follow(template);
        keep::mark(record, &mut write.edit);
    }
    for target in &spec.trust {
        for key in places::bundle_keys(target, snapshot) {
            let write = writes.entry(&target.object).or_default();
            let record = snapshot.record(&target.object);
            owner.mark(places::target_slot(target), record, &mut write.edit);
            if record.is_some_and(|record| record.object.is_none() && record.data.keys().eq([key]))
            {
                keep::mark(record, &mut write.edit);
            }
        }
    }
    for slot in places::shared_data_slots(spec) {
        let edit = &mut writes.entry(slot.object).or_default().edit;
        owner.mark(slot, snapshot.record(slot.object), edit);
    }
    situation
        .pki
        .footprint
        .store(&situation.seen.leftovers, snapshot, &mut writes);
    writes
}

/// Tells which leaves must wait, since a key that they keep is lost.
fn add_leaves<'a>(
    situation: &Situation<'a, '_>,
    authority: &Rc<Authority>,
    state: &State,
    writes: &mut Writes<'a>,
    changing: &mut Changing<'a>,
) -> Result<Vec<Obstacle>, PkiError> {
    let Situation {
        pki,
        seen,
        intent,
        now,
        ..
    } = *situation;
    let standard = standard(situation, authority, state);
    let mut lost_keys = Vec::new();
    for (leaf, stored) in pki.spec.leaves.iter().zip(&seen.leaves) {
        let needs_new_key = intent
            .requests
            .stands(&leaf.secret, &leaf.key_key, &seen.snapshot);
        let lacks_key = stored.certificate().is_some() && stored.key_shape().is_none();
        if leaf.keeps_key() && lacks_key && !needs_new_key {
            lost_keys.push(Obstacle::kept_key_lost(&leaf.secret, &leaf.key_key));
            continue;
        }
        let is_from_this_run = stored
            .certificate()
            .is_some_and(|leaf| leaf.not_before + x509::BACKDATE >= intent.started_at);
        let reason = match stored.reissue(leaf, &standard) {
            _ if needs_new_key => Reason::Requested,
            None => continue,
            // A leaf that falls due again within one roll would keep the run going for ever.
            Some(Reason::Due { .. }) if is_from_this_run => continue,
            Some(reason) => reason,
        };
        let early = takeover::early_signer(&pki.spec.authority, authority, stored, now);
        let authority = early.map_or_else(|| authority.clone(), Rc::new);
        let reissue = Reissue {
            leaf,
            stored,
            reason,
            authority,
            needs_new_key,
            is_requested: needs_new_key
                || stored
                    .certificate()
                    .is_some_and(|leaf| standard.requested.contains(&leaf.serial)),
            now,
        };
        let keys = reissue.add_to(writes.entry(&leaf.secret).or_default(), &seen.snapshot)?;
        changing.extend(keys.into_iter().map(|key| (&leaf.secret, key.clone())));
    }
    Ok(lost_keys)
}

fn add_bundles<'a>(
    situation: &Situation<'a, '_>,
    authority: &Authority,
    writes: &mut Writes<'a>,
    changing: &mut Changing<'a>,
) {
    let spec = &situation.pki.spec;
    let snapshot = &situation.seen.snapshot;
    let mut places: Vec<(&'a Address, &str)> = Vec::new();
    for leaf in &spec.leaves {
        places.extend(leaf.bundle_key.as_deref().map(|key| (&leaf.secret, key)));
    }
    for target in &spec.trust {
        places.extend(
            places::bundle_keys(target, snapshot)
                .into_iter()
                .map(|key| (&target.object, key)),
        );
    }
    // The authority's own key is the source of the bundle, not a copy of it.
    places.retain(|place| *place != (&spec.authority.secret, &spec.authority.cert_key));
    let text = Certificate::pem(&authority.bundle);
    for (object, key) in places {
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
        changing.insert((object, key.to_owned()));
    }
}
