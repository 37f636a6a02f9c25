//! What each consumer has loaded and which pods owe a restart: stored, so that it survives a crash.
//!
//! Once new material is all written, the pods that exist then are owed. Any other pod started
//! later, and so has the new material. The ledger grows with consumers plus Secrets.
//!
//! This is a stored format: fields may be added, with defaults, and never changed.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};

use super::layout::Piece;
use crate::clock::Time;
use crate::digest::fingerprint;
use crate::objects::PodFacts;

/// On a pod template: the debt that its pods restarted for.
pub(super) const RESTART_ANNOTATION: &str = "keystrap/restarted-for";

/// In place of a digest of the leaves, whose changes `Ledger::secrets` tracks for all consumers at once.
pub(super) const CURRENT: &str = "current";
/// In place of a digest, where some pods are known to have something else.
const OUTDATED: &str = "outdated";
/// In place of a Secret's digest, where the ledger was stored ahead of its first leaves.
const FIRST_ISSUE: &str = "first";

/// More pods than this are stored as one entry: this prefix, and the creation time of the newest.
pub(super) const MOST_PODS_LISTED: usize = 5;
const CREATED_BY: &str = "created-by:";

/// A digest for each piece of material, by the piece's name.
pub(crate) type Material = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) consumers: BTreeMap<String, Account>,
    /// For each Secret that a consumer reads: the digest of its leaves, as the accounts last heard of them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) secrets: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<Revision>,
}

/// Which keys sign and are trusted, and since when. The time only ever grows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) keys: String,
    pub(crate) since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) has: Material,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) owed: Option<Debt>,
    /// The latest material was stored by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) since: Option<Time>,
    /// The pieces of `has` that changed under running pods, and that only `restartOn` vouches for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) assumed: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Debt {
    pub(crate) wants: Material,
    pub(crate) pods: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Standing<'a> {
    Current,
    /// These pieces have changed, and the pods are yet to be listed.
    Behind(Vec<&'a str>),
    Owing(&'a BTreeSet<String>),
}

impl Ledger {
    /// Forgets the Secrets that are no longer `planned`, and gives those whose leaves have changed since they were noted.
    pub(super) fn take_changes(
        &mut self,
        planned: &BTreeSet<String>,
        today: &BTreeMap<String, String>,
    ) -> BTreeSet<String> {
        self.secrets.retain(|secret, _| planned.contains(secret));
        let mut changed = BTreeSet::new();
        for (secret, noted) in &mut self.secrets {
            match today.get(secret) {
                None if noted == FIRST_ISSUE => *noted = OUTDATED.to_owned(),
                Some(digest) if noted != FIRST_ISSUE && noted != digest => {
                    *noted = digest.clone();
                    changed.insert(secret.clone());
                }
                _ => {}
            }
        }
        changed
    }

    /// Starts to follow a Secret, whose leaves may be yet to be issued.
    pub(super) fn track(&mut self, secret: &str, digest: Option<&String>, is_urgent: bool) {
        let is_due = self
            .secrets
            .get(secret)
            .is_none_or(|noted| noted == FIRST_ISSUE && is_urgent);
        if is_due {
            self.secrets.insert(
                secret.to_owned(),
                digest.map_or(FIRST_ISSUE, String::as_str).to_owned(),
            );
        }
    }
}

impl Account {
    /// Takes the consumer to have each piece that is met for the first time. So first issue and
    /// adoption owe nothing. Call this before changing the material.
    pub(super) fn open(&mut self, material: &Material) {
        for (piece, digest) in material {
            self.has
                .entry(piece.clone())
                .or_insert_with(|| digest.clone());
            if let Some(debt) = &mut self.owed {
                debt.wants
                    .entry(piece.clone())
                    .or_insert_with(|| digest.clone());
            }
        }
    }

    pub(super) fn standing<'a>(&'a self, material: &'a Material) -> Standing<'a> {
        let lacking = self.lacks(material);
        match &self.owed {
            Some(debt)
                if !material
                    .keys()
                    .any(|piece| differs(&debt.wants, material, piece)) =>
            {
                Standing::Owing(&debt.pods)
            }
            _ if lacking.is_empty() => Standing::Current,
            _ => Standing::Behind(lacking),
        }
    }

    /// Under a debt, some pods have the old material and some that of the debt.
    pub(super) fn lacks<'a>(&self, material: &'a Material) -> Vec<&'a str> {
        let is_lacking = |piece: &&str| {
            differs(&self.has, material, piece)
                || self
                    .owed
                    .as_ref()
                    .is_some_and(|debt| differs(&debt.wants, material, piece))
        };
        material
            .keys()
            .map(String::as_str)
            .filter(is_lacking)
            .collect()
    }

    /// Notes that no pod can be relied on to have this piece.
    pub(crate) fn outdate(&mut self, piece: Piece) {
        self.has
            .insert(piece.name().to_owned(), OUTDATED.to_owned());
        if let Some(debt) = &mut self.owed {
            debt.wants
                .insert(piece.name().to_owned(), OUTDATED.to_owned());
        }
    }

    /// Notes which of the pieces that it lacks are about to be taken on the plan's word.
    pub(super) fn assume(&mut self, pieces: &[Piece], material: &Material) {
        let lacking = self.lacks(material);
        if lacking.contains(&Piece::Trust.name()) && !pieces.contains(&Piece::Trust) {
            // Every pod is about to restart, or to prove itself.
            self.assumed.clear();
            return;
        }
        for piece in pieces {
            if lacking.contains(&piece.name()) {
                self.assumed.insert(piece.name().to_owned());
            }
        }
    }

    /// What was assumed is owed once the plan vouches only for `pieces`.
    pub(super) fn doubt(&mut self, pieces: &[Piece]) {
        for piece in [Piece::Trust, Piece::Leaves] {
            if !pieces.contains(&piece) && self.assumed.remove(piece.name()) {
                self.outdate(piece);
            }
        }
    }

    pub(super) fn owe(&mut self, material: &Material, pods: &[&Pod], now: Time) {
        for piece in self.lacks(material) {
            self.has.insert(piece.to_owned(), OUTDATED.to_owned());
        }
        let pods = match pods.iter().filter_map(|pod| pod.created_at()).max() {
            Some(newest) if pods.len() > MOST_PODS_LISTED => {
                BTreeSet::from([format!("{CREATED_BY}{newest}")])
            }
            _ => pods.iter().map(|pod| pod.uid().to_owned()).collect(),
        };
        self.owed = Some(Debt {
            wants: material.clone(),
            pods,
        });
        self.since = Some(now);
    }

    pub(super) fn settle(&mut self, material: &Material) {
        self.has = material.clone();
        self.owed = None;
    }

    /// For material that needs no debt.
    pub(super) fn settle_at_once(&mut self, material: &Material, now: Time) {
        if self.standing(material) != Standing::Current {
            self.settle(material);
            self.since = Some(now);
        }
    }

    /// Tells one debt from every other.
    pub(super) fn mark(&self) -> String {
        let parts = self
            .owed
            .iter()
            .flat_map(|debt| debt.wants.values().chain(&debt.pods))
            .cloned();
        fingerprint(parts.chain(self.since.map(|since| since.to_string())))
    }

    /// Those of the pods that the debt is about.
    pub(super) fn debtors<'a>(&self, pods: &'a [Pod]) -> Vec<&'a Pod> {
        let Some(debt) = &self.owed else {
            return Vec::new();
        };
        let newest = debt
            .pods
            .iter()
            .find_map(|entry| Time::parse(entry.strip_prefix(CREATED_BY)?));
        let mark = self.mark();
        let is_as_old = |pod: &Pod| {
            newest.is_some()
                && pod.created_at() <= newest
                && pod.annotation(RESTART_ANNOTATION) != Some(&mark)
        };
        pods.iter()
            .filter(|pod| debt.pods.contains(pod.uid()) || is_as_old(pod))
            .collect()
    }

    /// The first release kept a piece for each Secret in each account. `secrets` has today's digests.
    pub(super) fn fold_secrets(&mut self, secrets: &BTreeMap<String, String>) {
        let fold = |known: &mut Material| {
            let old: Vec<(String, String)> = known
                .extract_if(.., |piece, _| piece.contains('/'))
                .collect();
            if old
                .iter()
                .any(|(secret, digest)| secrets.get(secret) != Some(digest))
            {
                known.insert(Piece::Leaves.name().to_owned(), OUTDATED.to_owned());
            }
        };
        fold(&mut self.has);
        if let Some(debt) = &mut self.owed {
            fold(&mut debt.wants);
        }
    }
}

fn differs(known: &Material, material: &Material, piece: &str) -> bool {
    known
        .get(piece)
        .is_some_and(|old| Some(old) != material.get(piece))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn material(pieces: &[(&str, &str)]) -> Material {
        pieces
            .iter()
            .map(|(piece, digest)| (piece.to_string(), digest.to_string()))
            .collect()
    }

    #[test]
    fn only_a_piece_that_was_known_and_has_changed_owes_a_restart() {
        let mut account = Account::default();
        assert_eq!(
            account.standing(&material(&[("a", "1")])),
            Standing::Current
        );
        account.open(&material(&[("a", "1")]));
        account.open(&material(&[("a", "2")]));
        assert_eq!(
            account.standing(&material(&[("a", "1"), ("b", "1")])),
            Standing::Current
        );
        assert_eq!(
            account.standing(&material(&[("a", "2"), ("b", "1")])),
            Standing::Behind(vec!["a"])
        );
    }

    #[test]
    fn a_debt_stands_until_the_material_changes_again() {
        let pods = BTreeSet::from(["uid".to_owned()]);
        let account = Account {
            has: material(&[("a", "1")]),
            owed: Some(Debt {
                wants: material(&[("a", "2")]),
                pods: pods.clone(),
            }),
            ..Account::default()
        };
        assert_eq!(
            account.standing(&material(&[("a", "2")])),
            Standing::Owing(&pods)
        );
        assert_eq!(
            account.standing(&material(&[("a", "1")])),
            Standing::Behind(vec!["a"])
        );
    }

    #[test]
    fn a_debt_of_many_pods_is_one_entry_that_covers_them_all_and_no_later_one() {
        let pod = |second: i64| -> Pod {
            serde_json::from_value(
                json!({"metadata": {"uid": second.to_string(), "creationTimestamp": Time(second)}}),
            )
            .unwrap()
        };
        let pods = Vec::from_iter((1..=101).map(pod));
        let mut account = Account::default();
        account.owe(&material(&[]), &Vec::from_iter(&pods[..100]), Time(0));
        assert_eq!(
            (
                account.owed.as_ref().unwrap().pods.len(),
                account.debtors(&pods).len()
            ),
            (1, 100)
        );
    }
}
