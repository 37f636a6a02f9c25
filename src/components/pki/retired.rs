//! The CAs that a component has retired, so that no stale bundle or earlier plan brings one back. Pure.
//!
//! Their key ids stand in the state, and also beside each leaf, since the authority's Secret may be lost.

use std::collections::BTreeSet;

use super::authority::Authority;
use super::state::State;
use crate::lifecycle::Phase;
use crate::material::Snapshot;
use crate::material::owner::RETIRED;
use crate::plan::{LeafSpec, PkiSpec};
use crate::x509::{Attribute, Certificate};

const REMEMBERED: usize = 16;

pub(super) struct Retired {
    in_state: BTreeSet<String>,
    beside_leaves: BTreeSet<String>,
}

impl Retired {
    pub(super) fn load(spec: &PkiSpec, snapshot: &Snapshot, state: &State) -> Self {
        Self {
            in_state: state.retired.iter().cloned().collect(),
            beside_leaves: spec
                .leaves
                .iter()
                .flat_map(|leaf| beside(leaf, snapshot))
                .collect(),
        }
    }

    pub(super) fn contains(&self, ca: &Certificate) -> bool {
        self.in_state.contains(&ca.key_id) || self.beside_leaves.contains(&ca.key_id)
    }

    /// Whether `successor` has taken this CA's place. The first release kept no record, but a successor keeps the subject and adds a serial number.
    pub(super) fn is_succeeded_by(&self, ca: &Certificate, successor: &Certificate) -> bool {
        let name = |one: &Certificate| one.subject.clone().with(Attribute::SerialNumber, "");
        let looks_like_successor = !successor.subject.values(Attribute::SerialNumber).is_empty()
            && ca.not_before < successor.not_before
            && name(successor).difference(&name(ca), &[]).is_none();
        self.contains(ca) || looks_like_successor
    }

    /// Whether the leaves are past the retire phase already, as when only the authority's Secret was restored.
    pub(super) fn is_ahead_of(&self, authority: &Authority, state: &State) -> bool {
        let Some(rotation) = state
            .rotation
            .as_ref()
            .filter(|rotation| rotation.phase == Phase::Switch)
        else {
            return false;
        };
        let is_as_it_leaves = |ca: &Certificate| {
            self.beside_leaves.contains(&ca.key_id) == rotation.retiring.contains_key(&ca.key_id)
        };
        self.is_brought_back_by(authority) && authority.bundle.iter().all(is_as_it_leaves)
    }

    /// Whether the leaves know one of this authority's CAs as retired.
    pub(super) fn is_brought_back_by(&self, authority: &Authority) -> bool {
        authority
            .bundle
            .iter()
            .any(|ca| self.beside_leaves.contains(&ca.key_id))
    }
}

/// A restore of the data alone leaves the annotation, so what the leaf's own bundle holds doesn't count.
fn beside(leaf: &LeafSpec, snapshot: &Snapshot) -> Vec<String> {
    let record = snapshot.record(&leaf.secret);
    let (Some(text), Some(key)) = (
        record.and_then(|record| record.annotation(RETIRED)),
        &leaf.bundle_key,
    ) else {
        return Vec::new();
    };
    let bundle = Certificate::parse_all(snapshot.bytes(&leaf.secret, key).unwrap_or_default())
        .unwrap_or_default();
    let ids = text
        .split(',')
        .filter(|id| !bundle.iter().any(|ca| ca.key_id == *id));
    ids.map(str::to_owned).collect()
}

/// Notes the CAs that a step has dropped.
pub(super) fn note(before: Option<&Authority>, after: &Authority, state: &mut State) {
    for ca in before.iter().flat_map(|before| &before.bundle) {
        if !state.retired.contains(&ca.key_id) {
            state.retired.push(ca.key_id.clone());
        }
    }
    state.retired.retain(|id| !after.includes(id));
    state
        .retired
        .drain(..state.retired.len().saturating_sub(REMEMBERED));
}

/// For a leaf's Secret whose bundle is being written.
pub(super) fn annotation(
    leaf: &LeafSpec,
    authority: &Authority,
    state: &State,
    snapshot: &Snapshot,
) -> Option<String> {
    let mut ids = beside(leaf, snapshot);
    ids.retain(|id| {
        !state.retired.contains(id) && !authority.bundle.iter().any(|ca| ca.key_id == *id)
    });
    ids.extend(state.retired.iter().cloned());
    ids.drain(..ids.len().saturating_sub(REMEMBERED));
    Some(ids.join(",")).filter(|text| !text.is_empty())
}
