//! The CAs that a component has retired, so that no stale bundle or earlier plan brings one back.
//!
//! Their key ids stand in the state, and also beside each leaf, since the authority's Secret may be lost.

use std::collections::BTreeSet;

use super::authority::Authority;
use crate::engine::objects::Objects;
use crate::engine::parsed::Parsed;
use crate::engine::stored::state::{Phase, State};
use crate::plan::{LeafSpec, PkiSpec};
use crate::x509::Certificate;

const REMEMBERED: usize = 16;

pub(crate) struct Retired {
    in_state: BTreeSet<String>,
    beside_leaves: BTreeSet<String>,
}

impl Retired {
    pub(crate) fn load(spec: &PkiSpec, objects: &Objects, parsed: &Parsed, state: &State) -> Self {
        Self {
            in_state: state.retired.iter().cloned().collect(),
            beside_leaves: spec
                .leaves
                .iter()
                .flat_map(|leaf| beside(leaf, objects, parsed))
                .collect(),
        }
    }

    pub(crate) fn contains(&self, ca: &Certificate) -> bool {
        self.in_state.contains(&ca.key_id) || self.beside_leaves.contains(&ca.key_id)
    }

    /// Whether the leaves are past the retire phase already, as when only the authority's Secret was restored.
    pub(crate) fn is_ahead_of(&self, authority: &Authority, state: &State) -> bool {
        let Some(rotation) = state
            .rotation
            .as_ref()
            .filter(|rotation| rotation.phase == Phase::Switch)
        else {
            return false;
        };
        let agrees = |ca: &Certificate| {
            self.beside_leaves.contains(&ca.key_id) == rotation.retiring.contains_key(&ca.key_id)
        };
        self.is_brought_back_by(authority) && authority.bundle.iter().all(agrees)
    }

    /// Whether the leaves know one of this authority's CAs as retired.
    pub(crate) fn is_brought_back_by(&self, authority: &Authority) -> bool {
        authority
            .bundle
            .iter()
            .any(|ca| self.beside_leaves.contains(&ca.key_id))
    }
}

/// The ids on a leaf's Secret. A restore of the data alone leaves the annotation, so those in its own bundle don't count.
pub(crate) fn beside(leaf: &LeafSpec, objects: &Objects, parsed: &Parsed) -> Vec<String> {
    let (Some(marks), Some(key)) = (objects.marks(&leaf.secret), &leaf.bundle_key) else {
        return Vec::new();
    };
    let bundle = parsed.bundle(&leaf.secret, key);
    let mut ids = marks.retired.clone();
    ids.retain(|id| !bundle.iter().any(|ca| ca.key_id == *id));
    ids
}

/// Notes the CAs that a step has dropped.
pub(crate) fn note(before: Option<&Authority>, after: &Authority, state: &mut State) {
    for ca in before.iter().flat_map(|before| &before.bundle) {
        if !state.retired.contains(&ca.key_id) {
            state.retired.push(ca.key_id.clone());
        }
    }
    state.retired.retain(|id| !after.includes(id));
    keep_latest(&mut state.retired);
}

/// The ids for a leaf's Secret whose bundle is being written.
pub(crate) fn merged(mut ids: Vec<String>, authority: &Authority, state: &State) -> Vec<String> {
    ids.retain(|id| {
        !state.retired.contains(id) && !authority.bundle.iter().any(|ca| ca.key_id == *id)
    });
    ids.extend(state.retired.iter().cloned());
    keep_latest(&mut ids);
    ids
}

fn keep_latest(ids: &mut Vec<String>) {
    ids.drain(..ids.len().saturating_sub(REMEMBERED));
}
