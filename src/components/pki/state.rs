//! What a `pki` component remembers, in an annotation beside the CA so that one write moves both.
//!
//! This is a stored format: fields may be added, with defaults, and never changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::places;
use crate::clock::Time;
use crate::consumers::ledger::Ledger;
use crate::lifecycle::Phase;
use crate::material::owner::OWNER;
use crate::material::{MaterialError, Snapshot, StateSlot};
use crate::objects::Address;
use crate::plan::{AuthoritySpec, PkiSpec};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct State {
    pub(super) generation: u64,
    /// The key id of the CA that signed last. It tells a swapped CA from a swapped leaf.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) signer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) rotation: Option<Rotation>,
    /// The CA was put in place without phases, and bundles that don't trust it are still to be overwritten.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) replacing: bool,
    /// When the CA's earlier certificates ended. A leaf that ends then was cut short, not misconfigured.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier_ends: Vec<Time>,
    /// How many rotations have been aborted. A run that asked for one can tell that it was overruled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) aborts: Option<u32>,
    /// The key ids of the last CAs that were dropped, the latest last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) retired: Vec<String>,
    #[serde(flatten)]
    pub(super) ledger: Ledger,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rotation {
    pub(super) phase: Phase,
    /// The key id of the CA that is to remain: the new one, or after an abort the old.
    pub(super) next: String,
    /// The CAs that are on their way out: the digest of each one's subject, by its key id.
    pub(super) retiring: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) until: Option<Phase>,
    /// When this phase had reached every consumer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reached_at: Option<Time>,
    /// When this phase began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) since: Option<Time>,
    /// Whether it is on its way back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) aborted: bool,
    /// After an abort: when the CA that is now leaving had begun to sign.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) signed_from: Option<Time>,
}

impl Rotation {
    /// The CA that is on its way out, as a message calls it.
    pub(super) fn leaving(&self) -> &'static str {
        if self.aborted {
            "the abandoned CA"
        } else {
            "the old CA"
        }
    }
}

impl State {
    /// At first issue and adoption there is none, and the plan's generation is taken as met.
    pub(super) fn load(spec: &PkiSpec, snapshot: &Snapshot) -> Result<Self, MaterialError> {
        if let Some(slot) = slot(spec)
            && let Some(state) = slot.load(snapshot)?
        {
            return Ok(state);
        }
        // With an external CA, a leaf that joins the plan may become the holder in place of another.
        let authority = &spec.authority;
        let mut earlier = spec
            .leaves
            .iter()
            .map(|leaf| external_slot(&leaf.secret, authority));
        let in_a_leaf: Option<Self> = earlier.find_map(|slot| slot.load(snapshot).ok()?);
        let former = match in_a_leaf {
            Some(state) if authority.external => return Ok(state),
            None if authority.external && has_been_own(spec, snapshot) => {
                own_slot(authority).load(snapshot).unwrap_or_default()
            }
            other => other,
        };
        Ok(Self {
            // When `external` changes, the restarts that are owed move along.
            ledger: former.map(|state| state.ledger).unwrap_or_default(),
            generation: spec.authority.generation,
            ..Self::default()
        })
    }

    pub(super) fn phase(&self) -> Option<Phase> {
        self.rotation.as_ref().map(|rotation| rotation.phase)
    }
}

/// None for an external CA without leaves, which has nothing to remember.
pub(super) fn slot(spec: &PkiSpec) -> Option<StateSlot<'_>> {
    if spec.authority.external {
        Some(external_slot(places::state_holder(spec)?, &spec.authority))
    } else {
        Some(own_slot(&spec.authority))
    }
}

fn own_slot(authority: &AuthoritySpec) -> StateSlot<'_> {
    StateSlot {
        holder: &authority.secret,
        entry: authority.key_key.clone(),
    }
}

fn external_slot<'a>(holder: &'a Address, authority: &AuthoritySpec) -> StateSlot<'a> {
    StateSlot {
        holder,
        entry: authority.secret.id(),
    }
}

/// Whether one plan has written both the CA and the leaves, though no component of it makes that CA now.
fn has_been_own(spec: &PkiSpec, snapshot: &Snapshot) -> bool {
    let owner = |secret: &Address| snapshot.record(secret)?.annotation(OWNER);
    let of_authority = owner(&spec.authority.secret);
    spec.lineage.is_none()
        && of_authority.is_some()
        && spec
            .leaves
            .iter()
            .any(|leaf| owner(&leaf.secret) == of_authority)
}
