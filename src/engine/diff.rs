//! A planned write to one object, as data. Whoever carries it out makes the keys and values, and signs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use super::ca::authority::Signer;
use super::ca::step::Step;
use super::keep;
use super::leaves::reissue::LeafReason;
use super::stored::marks::{self, MANAGED_BY};
use super::stored::state::Phase;
use super::stored::state_secret::Slot;
use super::stored::values::{self, ValueNotes, Writer};
use crate::objects::{Address, Edit, Record};
use crate::plan::KeyAddress;
use crate::prose::first_few;
use crate::values::{Inputs, Recipe};
use crate::x509::{Encoding, Identity, KeyShape};

pub(crate) type Diffs = BTreeMap<Address, Diff>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Diff {
    /// The bytes, labels and annotations that are known already.
    pub(crate) edit: Edit,
    pub(crate) leaves: Vec<NewLeaf>,
    /// They are made after the leaves, which they may read.
    pub(crate) values: Option<NewValues>,
    /// For a state Secret.
    pub(crate) originals: Vec<NewOriginal>,
    /// It is sent once those of the lower waves are stored.
    pub(crate) wave: usize,
    /// The most telling first. Empty for mere bookkeeping.
    pub(crate) reasons: Vec<Reason>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NewLeaf {
    Sign {
        name: String,
        cert_key: String,
        key_key: String,
        identity: Box<Identity>,
        lifetime: Duration,
        key: LeafKey,
        signer: Signer,
        /// For the record of what the plan has stated.
        stated: BTreeSet<String>,
    },
    /// The certificate and its key stay.
    Encode {
        name: String,
        key_key: String,
        encoding: Encoding,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeafKey {
    New(KeyShape),
    Kept,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NewValues {
    /// Entries of the object's `data`, each after those that it reads.
    pub(crate) keys: Vec<String>,
    /// The notes after this write, but for the revision.
    pub(crate) notes: ValueNotes,
    pub(crate) writer: Writer,
    /// What they read of the lower waves.
    pub(crate) ahead: Inputs,
    /// Whether a pod may have had values that are no longer stored, so that the revision changes in any case.
    pub(crate) is_refill: bool,
}

/// An original that is made in the state Secret, and published from there.
#[derive(Clone)]
pub(crate) struct NewOriginal {
    pub(crate) place: KeyAddress,
    pub(super) slot: Slot,
    pub(crate) recipe: Recipe,
    pub(crate) inputs: Inputs,
}

impl NewOriginal {
    /// Its key in the state Secret.
    pub(crate) fn key(&self) -> String {
        self.slot.key(&self.place)
    }
}

impl PartialEq for NewOriginal {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl fmt::Debug for NewOriginal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.key())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reason {
    /// A step of the CA, from this phase of a rotation that may have been aborted.
    Ca {
        step: Step,
        phase: Option<Phase>,
        is_aborted: bool,
    },
    /// With the certificate's key, where the Secret's name doesn't tell which one is meant.
    Leaf(Option<String>, LeafReason),
    Value(String, ValueReason),
    /// For a state Secret: someone else has changed this original.
    Edited(KeyAddress),
    Overlap(String, OverlapStep),
    /// Its `value` is empty, or has left the plan.
    Withdrawn(String),
    RenamedAway {
        key: String,
        to: KeyAddress,
    },
    BundleMissing,
    BundleChanged,
    Adopted,
    Kept,
    TemplateChanged,
}

/// What a Secret's marks say of a replacement on a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum OverlapStep {
    #[error("its server is getting a new value")]
    Adding,
    #[error("its server is about to drop the old value")]
    Dropping,
    #[error("its server refuses the old value")]
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueReason {
    Missing,
    InputChanged,
    Due,
    Requested,
    GenerationRaised,
    /// The state Secret has a new value pending.
    Replaced,
    /// The same, and a `value` has asked for it.
    Given,
    Aged,
    /// The same key, in another encoding.
    Encoded,
    /// Someone else's edit doesn't log in.
    Rejected,
    Restored,
    Renamed,
}

impl Diff {
    pub(crate) fn is_empty(&self) -> bool {
        self.edit.is_empty() && !self.changes_data()
    }

    pub(crate) fn changes_data(&self) -> bool {
        !self.edit.data.is_empty()
            || !self.leaves.is_empty()
            || self.values.is_some()
            || !self.originals.is_empty()
    }

    /// The keys that get new bytes, or new certificates and keys.
    pub(super) fn keys(&self) -> BTreeSet<String> {
        let mut keys: BTreeSet<String> = self.edit.data.keys().cloned().collect();
        for leaf in &self.leaves {
            match leaf {
                NewLeaf::Sign {
                    cert_key,
                    key: LeafKey::Kept,
                    ..
                } => keys.extend([cert_key.clone()]),
                NewLeaf::Sign {
                    cert_key, key_key, ..
                } => keys.extend([cert_key.clone(), key_key.clone()]),
                NewLeaf::Encode { key_key, .. } => keys.extend([key_key.clone()]),
            }
        }
        keys
    }

    /// The same with the values that are yet to be made.
    pub(super) fn touched_keys(&self) -> BTreeSet<String> {
        let mut keys = self.keys();
        keys.extend(self.values.iter().flat_map(|values| values.keys.clone()));
        keys
    }

    /// The same without those that are put back as they were.
    pub(super) fn first_keys(&self) -> BTreeSet<String> {
        let is_put_back =
            |reason: &Reason| matches!(reason, Reason::Value(_, ValueReason::Restored));
        if self.reasons.iter().any(is_put_back) {
            BTreeSet::new()
        } else {
            self.touched_keys()
        }
    }

    /// Whether it gives the object what a phase of a rotation brings.
    pub(super) fn brings_a_phase(&self) -> bool {
        let is_of_phase = |reason: &Reason| {
            matches!(
                reason,
                Reason::BundleChanged | Reason::Leaf(_, LeafReason::OtherIssuer)
            )
        };
        self.reasons.iter().any(is_of_phase)
    }

    /// The `reason` and `message` of the change. None for mere bookkeeping.
    pub(crate) fn describe(&self) -> Option<(&'static str, String)> {
        let messages = self.reasons.iter().map(Reason::to_string).collect();
        Some((self.reasons.first()?.name(), first_few(messages)))
    }

    /// Drops what the object has already, and names the reason for a change to its metadata.
    pub(super) fn reduce(&mut self, record: Option<&Record>) {
        self.edit.reduce(record);
        // A write takes the fields that it changes, so they are given up only afterwards.
        self.edit.disowns &= !self.changes_data() && self.edit.labels.is_empty();
        let changes = |annotation: &&str| self.edit.annotations.contains_key(*annotation);
        let is_bookkeeping = |annotation: &String| {
            [marks::HOMES, marks::RETIRED, marks::INVENTORIES].contains(&annotation.as_str())
        };
        if record.is_none() {
            let label = self.edit.labels.entry(MANAGED_BY.0.to_owned());
            label.or_insert_with(|| Some(MANAGED_BY.1.to_owned()));
        } else if [marks::OWNER, marks::PLANS, values::ANNOTATION]
            .iter()
            .any(changes)
        {
            if self.reasons.is_empty() {
                self.reasons.push(Reason::Adopted);
            }
        } else if keep::MARKS.iter().any(changes) {
            self.reasons.push(Reason::Kept);
        } else if !self.edit.labels.is_empty() || !self.edit.annotations.keys().all(is_bookkeeping)
        {
            self.reasons.push(Reason::TemplateChanged);
        }
    }
}

impl Reason {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Ca {
                step,
                phase,
                is_aborted,
            } => step.describe(*phase, *is_aborted).0,
            Self::Leaf(_, reason) => reason.name(),
            Self::Value(_, reason) => reason.name(),
            Self::BundleMissing => "Missing",
            Self::BundleChanged => "BundleChanged",
            Self::Adopted | Self::Edited(_) => "Adopted",
            Self::Overlap(_, OverlapStep::Adding | OverlapStep::Dropping) => "Replacing",
            Self::Overlap(_, OverlapStep::Ended) => "Replaced",
            Self::Withdrawn(_) => "Removed",
            Self::RenamedAway { .. } => "Renamed",
            Self::Kept => "Kept",
            Self::TemplateChanged => "TemplateChanged",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Ca {
                step,
                phase,
                is_aborted,
            } => step.describe(*phase, *is_aborted).1,
            Self::Leaf(None, reason) => return reason.fmt(out),
            Self::Leaf(Some(key), reason) => return write!(out, "{key}: {reason}"),
            Self::Value(key, reason) => return write!(out, "{key}: {}", reason.message()),
            Self::Edited(KeyAddress { object, key }) => {
                return write!(
                    out,
                    "someone else has changed {key} of {object}; the value before it stays here"
                );
            }
            Self::Overlap(key, step) => return write!(out, "{key}: {step}"),
            Self::Withdrawn(key) => return write!(out, "{key}: its `value` is empty or gone"),
            Self::RenamedAway { key, to } => {
                return write!(
                    out,
                    "{key}: it is now {} of {}, and no pod reads it",
                    to.key, to.object
                );
            }
            Self::BundleMissing => "the CA bundle is missing",
            Self::BundleChanged => "the CA bundle is out of date",
            Self::Adopted => "its data is valid, and stays as it is",
            Self::Kept => "it is marked so that Helm and Argo CD don't delete it",
            Self::TemplateChanged => "its labels or annotations differ from the secretTemplate",
        })
    }
}

impl ValueReason {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Missing => "Missing",
            Self::InputChanged => "InputChanged",
            Self::Due => "Due",
            Self::Requested | Self::GenerationRaised | Self::Replaced => "Requested",
            Self::Given => "ValueChanged",
            Self::Aged => "MaxAge",
            Self::Encoded => "SpecChanged",
            Self::Rejected => "Restored",
            Self::Restored => "Restored",
            Self::Renamed => "Renamed",
        }
    }

    pub(super) fn message(self) -> &'static str {
        match self {
            Self::Missing => "not made yet",
            Self::InputChanged => "it no longer agrees with what it is made from",
            Self::Due => "due for renewal",
            Self::Requested => "a new value was asked for",
            Self::GenerationRaised => "its generation was raised",
            Self::Replaced => "the plan or an earlier run has asked for this value",
            Self::Given => "the plan's `value` asks for it, or a rollback does",
            Self::Encoded => "the key is stored in another encoding",
            Self::Aged => "it is older than its maxAge",
            Self::Rejected => {
                "someone else's value doesn't log in, and this one does; theirs stays in the state Secret"
            }
            Self::Restored => "it is gone, and the state Secret has its copy",
            Self::Renamed => "it is carried over from its former name",
        }
    }
}
