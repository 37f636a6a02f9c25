//! The annotation `keystrap/state`: a JSON map with an entry for each component that keeps its state in this Secret.
//!
//! A CA's state lies beside its key, so that one write moves both.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::restarts::Restarts;
use crate::clock::Time;

pub(crate) const ANNOTATION: &str = "keystrap/state";

/// A `secrets` component stores only `restarts`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct State {
    /// The authority's `generation` that has been met.
    pub(crate) generation: u64,
    /// The key id of the CA that signed last. It tells a swapped CA from a swapped leaf.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) signer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rotation: Option<Rotation>,
    /// Whether the CA was put in place without phases, and bundles that don't trust it are still to be overwritten.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) replacing: bool,
    /// When the CA's earlier certificates ended. A leaf that ends then was cut short, not misconfigured.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) earlier_ends: Vec<Time>,
    /// How many rotations have been aborted. By this, a run that asked for one sees that it was overruled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) aborts: Option<u32>,
    /// The key ids of the last CAs that were dropped, the latest last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) retired: Vec<String>,
    /// With a `maxAge`: when a run first saw a key that is older than the Secret's history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) adopted_at: Option<Time>,
    /// The keys with a stated `rotationPolicy: Never` that have been seen, as `SECRET/KEY`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) kept: BTreeSet<String>,
    #[serde(flatten)]
    pub(crate) restarts: Restarts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rotation {
    pub(crate) phase: Phase,
    /// The key id of the CA that is to remain: the new one, or after an abort the old.
    pub(crate) next: String,
    /// The CAs that are on their way out: the digest of each one's subject, by its key id.
    pub(crate) retiring: BTreeMap<String, String>,
    /// The phase in which `--until` holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<Phase>,
    /// When this phase had reached every consumer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reached_at: Option<Time>,
    /// When this phase began.
    pub(crate) since: Time,
    /// Whether it is on its way back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) aborted: bool,
    /// After an abort: when the CA that is now leaving had begun to sign.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signed_from: Option<Time>,
}

/// The phases of a CA rotation.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// Every bundle holds the old CA and the new
    Trust,
    /// Every leaf comes from the new CA
    Switch,
    #[value(skip)]
    Retire,
}

impl State {
    pub(crate) fn phase(&self) -> Option<Phase> {
        self.rotation.as_ref().map(|rotation| rotation.phase)
    }

    /// Whether a rotation is under way, and not on its way back.
    pub(crate) fn is_rotating_forwards(&self) -> bool {
        self.rotation
            .as_ref()
            .is_some_and(|rotation| !rotation.aborted)
    }
}

impl Phase {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Trust => "trust",
            Self::Switch => "switch",
            Self::Retire => "retire",
        }
    }
}
