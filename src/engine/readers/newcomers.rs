//! The restarts that a consumer's pods show to be owed, where its record can't know of them.

use super::consumer::Consumer;
use super::revision;
use super::stale::{self, Loading};
use crate::engine::diff::{Diffs, Reason};
use crate::engine::input::Input;
use crate::engine::stored::restarts::{Piece, Restarts};
use crate::objects::Read;

/// `diffs` are about to be written. Tells whether a consumer has joined that lacks the bundle.
pub(in crate::engine) fn note(input: Input<'_>, diffs: &Diffs, restarts: &mut Restarts) -> bool {
    // A workload that a selector finds again is judged by its pods again.
    let is_consumer = |id: &String| {
        input
            .consumers()
            .iter()
            .any(|consumer| consumer.object().id() == *id)
    };
    restarts
        .consumers
        .retain(|id, loaded| !loaded.is_found || is_consumer(id));

    let mut has_joined = false;
    for consumer in input.consumers() {
        let loaded = restarts
            .consumers
            .entry(consumer.object().id())
            .or_default();
        let mut lacks = awaited(input, consumer, diffs);
        if loaded.has.is_empty() {
            lacks.extend(missed(input, consumer, diffs));
            has_joined |= lacks.contains(&Piece::Trust);
        }
        let is_restarted = input
            .observed
            .consumers
            .get(consumer.object())
            .is_some_and(|status| !status.done.is_empty());
        if input.pki().is_none()
            && loaded.pending.is_none()
            && !consumer.is_left_alone()
            && !is_restarted
            && revision::has_later_values(input, consumer)
        {
            lacks.push(Piece::Leaves);
        }
        loaded.is_found = consumer.found_by.is_some();
        if lacks.contains(&Piece::Trust) {
            loaded.outdate_trust();
        }
        if lacks.iter().any(|piece| *piece != Piece::Trust) {
            loaded.outdate(Piece::Leaves);
        }
    }
    has_joined
}

/// What a consumer that joins the plan has missed, or is about to.
fn missed(input: Input<'_>, consumer: &Consumer, diffs: &Diffs) -> Vec<Piece> {
    let rotation = input.state.rotation.as_ref().or(input.rotation_of_root());
    let pods = input.running_pods_of(consumer);
    let loadings: Vec<Loading<'_>> = pods
        .iter()
        .flat_map(|pod| stale::loadings(input, pod))
        .collect();
    let gets_a_bundle = |reasons: &[Reason]| reasons.contains(&Reason::BundleChanged);
    if loadings.is_empty() {
        // Nobody knows which bundle it has loaded.
        let is_unseen = !pods.is_empty()
            || input
                .workloads()
                .hidden
                .contains(&consumer.object().namespace);
        let is_spreading = diffs.values().any(|diff| gets_a_bundle(&diff.reasons));
        return Vec::from_iter(
            (rotation.is_some() || is_unseen && is_spreading).then_some(Piece::Trust),
        );
    }
    let is_lacking = |loading: &&Loading<'_>| {
        let is_rewritten = loading.entry.is_trust()
            && diffs
                .get(loading.object())
                .is_some_and(|diff| gets_a_bundle(&diff.reasons));
        is_rewritten
            || loading.is_stale()
            || rotation.is_some_and(|rotation| loading.lacks_phase(rotation))
    };
    loadings
        .iter()
        .filter(is_lacking)
        .map(|loading| piece(loading.entry.is_trust()))
        .collect()
}

/// What its pods have started without, as an optional Secret or key, and is now written for the first time.
fn awaited(input: Input<'_>, consumer: &Consumer, diffs: &Diffs) -> Vec<Piece> {
    let is_absent = |read: &Read| match &read.key {
        Some(key) => input.objects.value(&read.object, key).is_none(),
        None => !input.objects.exists(&read.object),
    };
    let mut pieces = Vec::new();
    for pod in input.running_pods_of(consumer) {
        for read in pod
            .reads
            .iter()
            .filter(|read| read.is_optional && is_absent(read) && pod.loaded_at(read).is_some())
        {
            let written = diffs
                .get(&read.object)
                .map(|diff| diff.first_keys())
                .unwrap_or_default();
            let entries = input
                .component
                .layout
                .entries(&read.object, read.key.as_deref());
            pieces.extend(
                entries
                    .filter(|entry| written.contains(&entry.key))
                    .map(|entry| piece(entry.is_trust())),
            );
        }
    }
    pieces
}

fn piece(is_trust: bool) -> Piece {
    if is_trust {
        Piece::Trust
    } else {
        Piece::Leaves
    }
}
