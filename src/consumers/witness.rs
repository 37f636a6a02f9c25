//! Noticing that the stored material went back under running pods, as it does when a backup is restored. Pure.
//!
//! The state goes back with the Secrets, so it can't tell. But each restart leaves the revision that
//! it was for on the workload or its Lease, and a probe shows what a pod really has.

use std::collections::BTreeMap;

use serde_json::json;

use super::consumer::Consumer;
use super::fleet::Fleet;
use super::ledger::Revision;
use super::proof::{Defect, Finding};
use super::supply::Supply;
use crate::clock::{SECOND, Time};
use crate::digest::fingerprint;
use crate::objects::{Address, PodFacts};

/// The annotation's name for the component whose state has this name.
pub(crate) fn name(state: &str) -> String {
    format!("keystrap/revision-{}", fingerprint([state]))
}

pub(super) fn annotations(supply: &Supply) -> BTreeMap<String, String> {
    let witness = supply.witness.iter();
    witness
        .map(|(name, revision)| (name.clone(), json!(revision).to_string()))
        .collect()
}

/// The revision of these `keys`: the stored one if it still holds, and else one later than all before.
pub(crate) fn revision(
    keys: String,
    stored: Option<&Revision>,
    name: &str,
    fleet: &Fleet,
    now: Time,
) -> Revision {
    let latest = fleet
        .annotations
        .keys()
        .flat_map(|object| witnessed(object, name, fleet))
        .map(|seen| seen.since)
        .max();
    match stored {
        Some(stored) if stored.keys == keys && latest <= Some(stored.since) => stored.clone(),
        _ => {
            let before = latest.max(stored.map(|stored| stored.since));
            Revision {
                keys,
                since: before.map_or(now, |before| now.max(before + SECOND)),
            }
        }
    }
}

/// Whether the consumer's pods once restarted for other keys than today's, which the state has never heard of.
pub(crate) fn is_ahead(
    consumer: &Consumer,
    stored: Option<&Revision>,
    supply: &Supply,
    fleet: &Fleet,
) -> bool {
    let Some((name, today)) = &supply.witness else {
        return false;
    };
    let latest = witnessed(consumer.object(), name, fleet).max_by_key(|seen| seen.since);
    latest.is_some_and(|seen| {
        seen.keys != today.keys && stored.is_none_or(|stored| stored.since < seen.since)
    })
}

/// A pod of the consumer that has run since before `restored_at`.
pub(crate) fn pod_from_before(
    consumer: &Consumer,
    restored_at: Option<Time>,
    fleet: &Fleet,
) -> Option<String> {
    let pods = fleet.pods_of(consumer);
    pods.into_iter()
        .find(|pod| pod.started_at() <= restored_at)
        .map(|pod| pod.name().to_owned())
}

/// A pod that serves one of our leaves from a CA that the bundle lacks, issued after the stored CA was made.
pub(crate) fn pod_with_later_leaf(
    consumer: &Consumer,
    supply: &Supply,
    fleet: &Fleet,
) -> Option<String> {
    let view = fleet
        .view(consumer)
        .filter(|view| !view.is_whole && !consumer.is_left_alone())?;
    let signer = &supply.expected.as_ref()?.signer;
    let is_later = |finding: &&Finding| {
        finding.defects.contains(&Defect::Untrusted)
            && finding.has_old_leaf()
            && finding
                .served
                .as_ref()
                .is_some_and(|leaf| leaf.not_before > signer.not_before)
    };
    view.survey
        .all_findings()
        .iter()
        .find(is_later)
        .map(|finding| finding.pod.clone())
}

fn witnessed<'a>(
    consumer: &Address,
    name: &'a str,
    fleet: &'a Fleet,
) -> impl Iterator<Item = Revision> + use<'a> {
    let annotations = fleet.annotations.get(consumer).into_iter().flatten();
    annotations
        .filter(move |(other, _)| other == name)
        .filter_map(|(_, text)| serde_json::from_str(text).ok())
}
