//! What a running pod lacks, judged by when its containers started and when each key was written.

use std::collections::BTreeSet;

use super::layout::Entry;
use crate::clock::Time;
use crate::engine::ca::authority::Authority;
use crate::engine::input::Input;
use crate::engine::stored::history::{How, KeyWrite};
use crate::engine::stored::restarts::Piece;
use crate::engine::stored::state::{Phase, Rotation};
use crate::objects::{Address, Pod, Read};
use crate::plan::KeyAddress;
use crate::x509::Certificate;

/// One key of the material, as one container has loaded it.
pub(crate) struct Loading<'a> {
    input: Input<'a>,
    pod: &'a Pod,
    read: &'a Read,
    pub(crate) entry: &'a Entry,
    start: Time,
}

/// Why a pod that lacks a key may be failing already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Harm {
    #[error("a certificate that expired on {0}")]
    Expired(Time),
    #[error("a CA that has been dropped, or a leaf of one")]
    DroppedCa,
    #[error("a value that has been replaced")]
    DroppedValue,
}

/// A container that has yet to start will load what is stored.
pub(in crate::engine) fn loadings<'a>(input: Input<'a>, pod: &'a Pod) -> Vec<Loading<'a>> {
    let mut all = Vec::new();
    for read in &pod.reads {
        let Some(start) = pod.loaded_at(read) else {
            continue;
        };
        let entries = input
            .component
            .layout
            .entries(&read.object, read.key.as_deref());
        let is_named = || {
            input
                .consumers()
                .iter()
                .any(|consumer| consumer.found_by.is_none() && pod.belongs_to(consumer.object()))
        };
        let counts = |entry: &&Entry| {
            !entry.is_value
                || !input
                    .component
                    .plan
                    .is_served_by(&KeyAddress::new(&read.object, &entry.key), pod)
                || is_named()
        };
        all.extend(entries.filter(counts).map(|entry| Loading {
            input,
            pod,
            read,
            entry,
            start,
        }));
    }
    all
}

impl<'a> Loading<'a> {
    pub(crate) fn object(&self) -> &'a Address {
        &self.read.object
    }

    /// As in `ca.crt of secret/a`.
    pub(crate) fn name(&self) -> String {
        format!("{} of {}", self.entry.key, self.object())
    }

    /// Whether the key is this original, or is made from it.
    pub(crate) fn follows_from(&self, original: &KeyAddress) -> bool {
        self.input
            .component
            .plan
            .originals_behind(&KeyAddress::new(self.object(), &self.entry.key))
            .any(|other| other == original)
    }

    /// The workload of its pod, or else the pod.
    pub(crate) fn owner(&self) -> Address {
        self.pod.owner.clone().unwrap_or_else(|| self.pod.address())
    }

    fn writes(&self) -> impl Iterator<Item = &'a KeyWrite> + use<'a> {
        self.input
            .objects
            .history(self.object())
            .writes_of(&self.entry.key, self.entry.is_trust())
    }

    /// The writes that came too late for it, the earliest first. A pod doesn't miss a new key unless it names that.
    fn missed(&self) -> Vec<&'a KeyWrite> {
        let is_awaited = self.read.is_optional && self.read.key.is_some();
        let counts = |write: &&KeyWrite| write.how != How::Added || is_awaited;
        self.writes()
            .filter(counts)
            .filter(|write| write.is_after(self.pod, self.start))
            .collect()
    }

    /// Whether the key has been written since, even if back to what it was. A pod that reloads may hold what came between.
    pub(crate) fn is_overtaken(&self) -> bool {
        !self.missed().is_empty()
    }

    pub(crate) fn is_stale(&self) -> bool {
        match self.missed().first() {
            Some(first) => !self.is_back_to(first),
            None => self.is_edited_since(&KeyAddress::new(self.object(), &self.entry.key)),
        }
    }

    /// Whether it is known to have loaded what is stored. Someone else's write may have changed any key.
    pub(crate) fn is_current(&self) -> bool {
        let touched_at = self
            .input
            .objects
            .record(self.object())
            .and_then(|record| record.touched_at);
        let is_untouched = touched_at <= Some(self.start);
        self.writes().next().is_some() && is_untouched && !self.is_overtaken() && !self.is_stale()
    }

    /// After an aborted rotation, a bundle is again what it was before this write.
    fn is_back_to(&self, write: &KeyWrite) -> bool {
        self.stored_bundle(write).is_some_and(|bundle| {
            write.cas == key_ids(bundle) && write.ends == bundle.iter().map(|ca| ca.not_after).max()
        })
    }

    /// Whether a bundle that it may hold has the same CAs as the stored one, so that no handshake tells the two apart.
    pub(super) fn has_same_cas(&self) -> bool {
        self.missed().iter().any(|write| {
            self.stored_bundle(write)
                .is_some_and(|bundle| write.cas == key_ids(bundle))
        })
    }

    /// None unless the write was to a bundle.
    fn stored_bundle(&self, write: &KeyWrite) -> Option<&'a [Certificate]> {
        let pki = self
            .input
            .pki()
            .filter(|_| write.is_trust && !write.cas.is_empty())?;
        Some(pki.parsed.bundle(self.object(), &self.entry.key))
    }

    /// Whether someone else has changed this original since the container started.
    fn is_edited_since(&self, place: &KeyAddress) -> bool {
        let objects = self.input.objects;
        let Some(original) = self.input.original(place) else {
            return false;
        };
        let published = objects.value(&place.object, &place.key);
        let is_noted = published.is_none()
            || [&original.copy, &original.pending]
                .iter()
                .any(|held| held.as_ref() == published);
        let edited_at = match objects.record(&place.object) {
            Some(record) if !is_noted => record.touched_at,
            _ => original.edited_at,
        };
        edited_at > Some(self.start)
    }

    /// Whether it lacks what the rotation's phase has brought.
    pub(crate) fn lacks_phase(&self, rotation: &Rotation) -> bool {
        let pieces: &[Piece] = match rotation.phase {
            Phase::Trust | Phase::Retire => &[Piece::Trust],
            Phase::Switch => &[Piece::Leaves, Piece::AuthorityKey],
        };
        if !pieces.iter().any(|piece| self.entry.pieces.contains(piece)) {
            return false;
        }
        let missed = self.missed();
        let is_of_phase = |write: &KeyWrite| write.time >= rotation.since;
        // The CAs of a leaf don't tell what a kubeconfig beside it trusts.
        let held = missed.first().filter(|write| {
            !write.cas.is_empty() && write.is_trust == (rotation.phase != Phase::Switch)
        });
        match held {
            Some(held) => {
                let lacks_next = !held.cas.contains(&rotation.next);
                let has_retiring = held.cas.iter().any(|ca| rotation.retiring.contains_key(ca));
                lacks_next || has_retiring && rotation.phase != Phase::Trust
            }
            None if self.writes().any(is_of_phase) => missed.into_iter().any(is_of_phase),
            None => self.start < rotation.since,
        }
    }

    /// For one that is stale. During a rotation no CA counts as dropped, since its last phase waits for this pod.
    pub(crate) fn harm(&self, authority: Option<&Authority>) -> Option<Harm> {
        let input = self.input;
        let missed = self.missed();
        let held = missed.first();
        if let Some(end) = held
            .and_then(|held| held.ends)
            .filter(|end| *end <= input.now)
        {
            return Some(Harm::Expired(end));
        }
        let is_rotating = input.state.rotation.is_some() || input.rotation_of_root().is_some();
        let is_dropped = |ca: &String| {
            !is_rotating && authority.is_some_and(|authority| !authority.includes(ca))
        };
        if held.is_some_and(|held| held.cas.iter().any(is_dropped)) {
            return Some(Harm::DroppedCa);
        }
        let place = KeyAddress::new(self.object(), &self.entry.key);
        let mut originals = input.component.plan.originals_behind(&place);
        originals
            .any(|original| self.is_dropped_since(original))
            .then_some(Harm::DroppedValue)
    }

    /// A value that is still published under a `previous` key may well be accepted, unless keystrap has seen its server refuse it.
    fn is_dropped_since(&self, place: &KeyAddress) -> bool {
        let writes = self
            .input
            .objects
            .history(&place.object)
            .writes_of(&place.key, false);
        let missed = writes
            .filter(|write| write.how == How::Replaced && write.is_after(self.pod, self.start))
            .count();
        let is_kept = self
            .input
            .original(place)
            .is_some_and(|original| match &original.overlap {
                Some(_) => true,
                None => original.has_previous && !self.input.component.plan.has_login(place),
            });
        missed > usize::from(is_kept) || self.is_edited_since(place)
    }
}

fn key_ids(bundle: &[Certificate]) -> BTreeSet<String> {
    bundle.iter().map(|ca| ca.key_id.clone()).collect()
}
