//! What each consumer has loaded, and which of its pods have a restart pending.
//!
//! Once new material is all written, the pods that exist then are noted. Any other pod started
//! later, and so has the new material. The record grows with consumers plus Secrets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::history::Change;
use crate::clock::Time;
use crate::digest::fingerprint;
use crate::objects::{Address, Pod};

/// On a pod template: the pending restarts that its pods were made for, with commas between them.
pub(crate) const RESTART_ANNOTATION: &str = "keystrap/restarted-for";

/// More pods than this are stored by the creation time of the newest.
pub(crate) const MOST_PODS_LISTED: usize = 5;
const CREATED_BY: &str = "created-by:";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Restarts {
    /// By each workload's id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) consumers: BTreeMap<String, Loaded>,
    /// The digest of each Secret that a consumer reads, as `consumers` last heard of it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) secrets: BTreeMap<String, Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<Revision>,
}

/// Which CA keys sign and are trusted, and since when. The time only ever grows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) keys: String,
    pub(crate) since: Time,
}

/// What one consumer has loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Loaded {
    pub(crate) has: Digests,
    #[serde(rename = "owed", default, skip_serializing_if = "Option::is_none")]
    pub(crate) pending: Option<PendingRestart>,
    /// The time by which the latest material was stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<Time>,
    /// The pieces of `has` that changed under running pods, and that only `restartOn` vouches for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) assumed: BTreeSet<Piece>,
    /// Whether it is a consumer only as long as a selector finds it.
    #[serde(rename = "found", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_found: bool,
    /// Its last roll, for the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) restarted: Option<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PendingRestart {
    pub(crate) wants: Digests,
    pub(crate) pods: PodSet,
}

pub(crate) type Digests = BTreeMap<Piece, Digest>;

/// A part of the material that changes as one. They stand in the order of their names, which `Loaded::mark` relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Piece {
    /// The CA's key, for a workload that reads it.
    AuthorityKey,
    /// The leaves and the values in the Secrets that the workload reads.
    Leaves,
    /// The key that signs the leaves, for a server that rereads them and has only to show that it did.
    Signer,
    /// The set of trusted certificates, in any order.
    Trust,
    /// Their subjects, which is all of them that a handshake can show.
    TrustedNames,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) enum Digest {
    Of(String),
    /// Whatever `Restarts::secrets` has, which follows the leaves for all consumers at once.
    Current,
    /// Some pods are known to have something else.
    Outdated,
    /// The Secret was yet to be made.
    First,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeSet<String>", into = "BTreeSet<String>")]
pub(crate) enum PodSet {
    Uids(BTreeSet<String>),
    /// All that had been created by then.
    CreatedBy(Time),
}

/// How a consumer's record compares with the stored material.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Currency {
    Current,
    /// The material has changed, and the pods are yet to be noted.
    Behind,
    RestartPending,
}

impl Restarts {
    /// Forgets the Secrets that are no longer `planned`, and gives those that have changed since they were noted.
    pub(crate) fn take_changes(
        &mut self,
        planned: &BTreeSet<String>,
        today: &BTreeMap<String, String>,
    ) -> BTreeSet<String> {
        self.secrets.retain(|secret, _| planned.contains(secret));
        let mut changed = BTreeSet::new();
        for (secret, noted) in &mut self.secrets {
            match today.get(secret).cloned().map(Digest::Of) {
                None if *noted == Digest::First => *noted = Digest::Outdated,
                Some(digest) if *noted != Digest::First && *noted != digest => {
                    *noted = digest;
                    changed.insert(secret.clone());
                }
                _ => {}
            }
        }
        changed
    }

    /// Starts to follow a Secret, which may be yet to be made. Its first digest is noted only if that `is_urgent`.
    pub(crate) fn track(&mut self, secret: &str, digest: Option<&String>, is_urgent: bool) {
        let noted = self.secrets.get(secret);
        if noted.is_none_or(|noted| *noted == Digest::First && is_urgent) {
            let digest = digest.cloned().map_or(Digest::First, Digest::Of);
            self.secrets.insert(secret.to_owned(), digest);
        }
    }
}

impl Loaded {
    /// Takes the consumer to have each piece that it meets for the first time, so that first issue
    /// and adoption restart nothing. Call this before changing the material.
    pub(crate) fn adopt(&mut self, material: &Digests) {
        for (piece, digest) in material {
            self.has.entry(*piece).or_insert_with(|| digest.clone());
            if let Some(pending) = &mut self.pending {
                pending
                    .wants
                    .entry(*piece)
                    .or_insert_with(|| digest.clone());
            }
        }
    }

    pub(crate) fn currency(&self, material: &Digests) -> Currency {
        match &self.pending {
            Some(pending) if differences(&pending.wants, material).next().is_none() => {
                Currency::RestartPending
            }
            _ if self.lacks(material).is_empty() => Currency::Current,
            _ => Currency::Behind,
        }
    }

    /// The pieces that some pod may lack. While a restart is pending, some have what that was for.
    pub(crate) fn lacks(&self, material: &Digests) -> BTreeSet<Piece> {
        let wanted = self.pending.iter().map(|pending| &pending.wants);
        let known = wanted.chain([&self.has]);
        known
            .flat_map(|known| differences(known, material))
            .collect()
    }

    /// Notes that no pod can be relied on to have this piece.
    pub(crate) fn outdate(&mut self, piece: Piece) {
        self.has.insert(piece, Digest::Outdated);
        if let Some(pending) = &mut self.pending {
            pending.wants.insert(piece, Digest::Outdated);
        }
    }

    pub(crate) fn outdate_trust(&mut self) {
        self.outdate(Piece::Trust);
        self.outdate(Piece::TrustedNames);
    }

    /// Notes which of the pieces that it lacks are about to be taken on the plan's word.
    pub(crate) fn assume(&mut self, pieces: &[Piece], material: &Digests) {
        let lacking = self.lacks(material);
        if lacking.contains(&Piece::Trust) && !pieces.contains(&Piece::Trust) {
            // Every pod is about to restart, or to prove itself.
            self.assumed.clear();
            return;
        }
        self.assumed
            .extend(pieces.iter().filter(|piece| lacking.contains(piece)));
    }

    /// Outdates what was assumed, now that the plan vouches only for `pieces`.
    pub(crate) fn doubt(&mut self, pieces: &[Piece]) {
        for piece in [Piece::Trust, Piece::Leaves] {
            if !pieces.contains(&piece) && self.assumed.remove(&piece) {
                self.outdate(piece);
            }
        }
    }

    pub(crate) fn require_restart(&mut self, material: &Digests, pods: &[&Pod], now: Time) {
        for piece in self.lacks(material) {
            self.has.insert(piece, Digest::Outdated);
        }
        let pods = match pods.iter().filter_map(|pod| pod.created_at).max() {
            Some(newest) if pods.len() > MOST_PODS_LISTED => PodSet::CreatedBy(newest),
            _ => PodSet::Uids(pods.iter().map(|pod| pod.uid.clone()).collect()),
        };
        let wants = material.clone();
        self.pending = Some(PendingRestart { wants, pods });
        self.since = Some(now);
    }

    /// Notes that every pod has the material.
    pub(crate) fn settle(&mut self, material: &Digests) {
        self.has = material.clone();
        self.pending = None;
    }

    /// The same without a pending restart before it.
    pub(crate) fn settle_at_once(&mut self, material: &Digests, now: Time) {
        if self.currency(material) != Currency::Current {
            self.settle(material);
            self.since = Some(now);
        }
    }

    /// A name for the pending restart that no other has.
    pub(crate) fn mark(&self) -> String {
        let mut parts: Vec<String> = Vec::new();
        if let Some(pending) = self.pending.clone() {
            parts.extend(pending.wants.into_values().map(String::from));
            parts.extend(BTreeSet::from(pending.pods));
        }
        parts.extend(self.since.map(|since| since.to_string()));
        fingerprint(parts)
    }

    /// Those of the pods that the pending restart is about.
    pub(crate) fn pending_among<'a>(&self, pods: &'a [Pod]) -> Vec<&'a Pod> {
        let Some(pending) = &self.pending else {
            return Vec::new();
        };
        let mark = self.mark();
        let is_meant = |pod: &&Pod| match &pending.pods {
            PodSet::Uids(uids) => uids.contains(&pod.uid),
            PodSet::CreatedBy(newest) => {
                pod.created_at <= Some(*newest)
                    && !has_mark(pod.annotation(RESTART_ANNOTATION), &mark)
            }
        };
        pods.iter().filter(is_meant).collect()
    }
}

/// Whether the value of `RESTART_ANNOTATION` names this restart.
pub(crate) fn has_mark(annotation: Option<&str>, mark: &str) -> bool {
    annotation.is_some_and(|marks| marks.split(',').any(|other| other == mark))
}

/// Under which `Restarts::secrets` follows one key.
pub(crate) fn key_id(object: &Address, key: &str) -> String {
    format!("{}/{key}", object.id())
}

/// The pieces of `material` that are `known` with another digest.
fn differences<'a>(known: &'a Digests, material: &'a Digests) -> impl Iterator<Item = Piece> + 'a {
    let has_changed =
        |(piece, digest): &(&Piece, &Digest)| known.get(piece).is_some_and(|old| old != *digest);
    material.iter().filter(has_changed).map(|(piece, _)| *piece)
}

impl Piece {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::AuthorityKey => "authorityKey",
            Self::Leaves => "leaves",
            Self::Signer => "signer",
            Self::Trust => "trust",
            Self::TrustedNames => "trustedNames",
        }
    }
}

impl From<String> for Digest {
    fn from(text: String) -> Self {
        match text.as_str() {
            "current" => Self::Current,
            "outdated" => Self::Outdated,
            "first" => Self::First,
            _ => Self::Of(text),
        }
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        match digest {
            Digest::Of(text) => text,
            Digest::Current => "current".to_owned(),
            Digest::Outdated => "outdated".to_owned(),
            Digest::First => "first".to_owned(),
        }
    }
}

impl From<BTreeSet<String>> for PodSet {
    fn from(entries: BTreeSet<String>) -> Self {
        let time = |entry: &String| Time::parse(entry.strip_prefix(CREATED_BY)?);
        match entries.iter().find_map(time) {
            Some(newest) => Self::CreatedBy(newest),
            None => Self::Uids(entries),
        }
    }
}

impl From<PodSet> for BTreeSet<String> {
    fn from(pods: PodSet) -> Self {
        match pods {
            PodSet::Uids(uids) => uids,
            PodSet::CreatedBy(newest) => Self::from([format!("{CREATED_BY}{newest}")]),
        }
    }
}
