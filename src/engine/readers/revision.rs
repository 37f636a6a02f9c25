//! Noticing that the stored material went back under running pods, as it does when a backup is restored.
//!
//! The state goes back with the Secrets, so it can't tell. But each restart leaves the revision that
//! it was for on the workload or its Lease, and a probe shows what a pod really has.

use std::collections::BTreeMap;

use serde_json::json;

use super::consumer::Consumer;
use super::proof::{Defect, ProbeResult};
use crate::clock::{SECOND, Time};
use crate::digest::fingerprint;
use crate::engine::ca::authority::Authority;
use crate::engine::input::{Input, PkiInput};
use crate::engine::stored::restarts::Revision;
use crate::engine::stored::state::State;

/// The revision of this CA: the stored one if it still holds, and else one later than all before.
pub(crate) fn of(pki: PkiInput<'_>, authority: &Authority, state: &State) -> Revision {
    let keys = keys(authority);
    let stored = state.restarts.revision.as_ref();
    let restarted_for = pki
        .input
        .consumers()
        .iter()
        .filter_map(|consumer| latest(pki, consumer));
    let latest = restarted_for.map(|revision| revision.since).max();
    if let Some(stored) =
        stored.filter(|stored| stored.keys == keys && latest <= Some(stored.since))
    {
        return stored.clone();
    }
    let now = pki.input.now;
    let before = latest.max(stored.map(|stored| stored.since));
    Revision {
        keys,
        since: before.map_or(now, |before| now.max(before + SECOND)),
    }
}

pub(crate) fn annotation(
    pki: PkiInput<'_>,
    authority: &Authority,
    state: &State,
) -> BTreeMap<String, String> {
    BTreeMap::from([(name(pki), json!(of(pki, authority, state)).to_string())])
}

/// Whether the consumer's pods once restarted for other keys than today's, which the state has never heard of.
pub(crate) fn is_ahead(pki: PkiInput<'_>, consumer: &Consumer, authority: &Authority) -> bool {
    let stored = pki.input.state.restarts.revision.as_ref();
    latest(pki, consumer).is_some_and(|seen| {
        seen.keys != keys(authority) && stored.is_none_or(|stored| stored.since < seen.since)
    })
}

/// For a `secrets` component. Its revision is the time of its last change.
pub(crate) fn annotation_of_values(input: Input<'_>) -> BTreeMap<String, String> {
    BTreeMap::from_iter(last_change(input).map(|time| (name_of_values(input), time.to_string())))
}

/// Whether a pod of the consumer has restarted for later values than are stored, and has run since before those were put back.
pub(crate) fn has_later_values(input: Input<'_>, consumer: &Consumer) -> bool {
    let name = name_of_values(input);
    let annotations = input
        .workloads()
        .annotations
        .get(consumer.object())
        .into_iter()
        .flatten();
    let restarted_for = annotations
        .filter(|(other, _)| *other == name)
        .filter_map(|(_, text)| Time::parse(text))
        .max();
    let records = input
        .component
        .written
        .iter()
        .filter_map(|object| input.objects.record(object));
    let restored_at = records.filter_map(|record| record.touched_at).max();
    let mut pods = input.running_pods_of(consumer).into_iter();
    last_change(input).is_some_and(|time| restarted_for > Some(time))
        && pods.any(|pod| pod.started_at() >= restarted_for && pod.started_at() < restored_at)
}

fn last_change(input: Input<'_>) -> Option<Time> {
    let written = input
        .component
        .written
        .iter()
        .filter_map(|object| input.objects.history(object).last_write());
    let adopted = input
        .component
        .originals()
        .filter_map(|(place, _)| input.original(&place)?.edited_at);
    written.chain(adopted).max()
}

fn name_of_values(input: Input<'_>) -> String {
    let component = input.component;
    format!(
        "keystrap/revision-{}",
        fingerprint([component.home(), &component.plan.name, &component.name])
    )
}

/// A pod of the consumer that has run since before `restored_at`.
pub(crate) fn pod_from_before(
    input: Input<'_>,
    consumer: &Consumer,
    restored_at: Option<Time>,
) -> Option<String> {
    let mut pods = input.pods_of(consumer).into_iter();
    Some(
        pods.find(|pod| pod.started_at() <= restored_at)?
            .name
            .clone(),
    )
}

/// A pod that serves one of our leaves from a CA that the bundle lacks, issued after the stored CA was made.
pub(crate) fn pod_with_later_leaf(
    input: Input<'_>,
    consumer: &Consumer,
    authority: &Authority,
) -> Option<String> {
    let status = input.observed.consumers.get(consumer.object())?;
    if status.is_whole || consumer.is_left_alone() {
        return None;
    }
    let is_later = |result: &&ProbeResult| {
        result.defects.contains(&Defect::Untrusted)
            && result.has_old_leaf()
            && result
                .served
                .as_ref()
                .is_some_and(|leaf| leaf.not_before > authority.certificate().not_before)
    };
    Some(status.list.all_results().iter().find(is_later)?.pod.clone())
}

fn keys(authority: &Authority) -> String {
    let trusted = authority.bundle_digest(|ca| ca.key_id.as_bytes());
    fingerprint([&authority.certificate().key_id, &trusted])
}

fn name(pki: PkiInput<'_>) -> String {
    let spec = &pki.spec.authority;
    let state = format!("{}/{}", spec.secret.id(), spec.key_key);
    format!("keystrap/revision-{}", fingerprint([state]))
}

/// The last revision that the consumer's pods restarted for.
fn latest(pki: PkiInput<'_>, consumer: &Consumer) -> Option<Revision> {
    let name = name(pki);
    let annotations = pki.input.workloads().annotations.get(consumer.object())?;
    let texts = annotations.iter().filter(|(other, _)| *other == name);
    let revisions = texts.filter_map(|(_, text)| serde_json::from_str::<Revision>(text).ok());
    revisions.max_by_key(|revision| revision.since)
}
