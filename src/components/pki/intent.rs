//! What the command line asks of a run. It is fixed at the start, and what is stored tells how much of it remains.

use std::collections::BTreeSet;
use std::time::Duration;

use super::authority::Stored;
use super::observed::Observed;
use super::state::{self, State};
use crate::clock::Time;
use crate::components::data::Requests;
use crate::consumers::checkup::Demand;
use crate::lifecycle::{Options, Phase, Rotation};
use crate::material::MaterialError;
use crate::plan::{Hook, PkiSpec};

#[derive(Clone)]
pub(super) struct Intent {
    pub(super) goal: Goal,
    pub(super) overlap: Duration,
    pub(super) force: bool,
    pub(super) may_restart: bool,
    /// Whether a consumer in trouble may be left until the following components have run.
    pub(super) may_yield: bool,
    pub(super) started_at: Time,
    /// What `rotate --key` names.
    pub(super) requests: Requests,
}

#[derive(Clone)]
pub(super) enum Goal {
    /// A pre hook: only what the workloads need to start.
    Prepare,
    Converge,
    /// Whoever replaces one of these leaves has met the request.
    Reissue {
        serials: BTreeSet<String>,
    },
    Rotate {
        /// The key id of the CA to replace. None if the rotation under way meets the request.
        replace: Option<String>,
        until: Option<Phase>,
        /// What was stored at the start. Another run's later word on these stands.
        found_until: Option<Phase>,
        found_aborts: Option<u32>,
    },
    Abort,
    /// Keep up with the component that makes the root.
    Follow(Lead),
}

/// Where the root stands.
#[derive(Clone)]
pub(super) struct Lead {
    pub(super) rotation: Option<state::Rotation>,
    /// What it asks of all consumers before it goes on.
    pub(super) demand: Option<Demand>,
    /// Whether its next phase follows at once.
    pub(super) is_advancing: bool,
}

/// What has yet to be set going, beyond the plan.
#[derive(Clone, Copy, Default)]
pub(super) struct Request {
    pub(super) rotation: bool,
    /// The rotation that `ifMissing` asks for, if the CA is indeed missing.
    pub(super) takeover: bool,
    pub(super) abort: bool,
    pub(super) force: bool,
}

impl Intent {
    pub(super) fn new(
        spec: &PkiSpec,
        seen: &Observed,
        options: &Options,
        now: Time,
    ) -> Result<Self, MaterialError> {
        let mut intent = Self {
            goal: if options.hook == Some(Hook::Pre) {
                Goal::Prepare
            } else {
                Goal::Converge
            },
            overlap: spec.authority.overlap,
            force: false,
            may_restart: options.may_restart(),
            may_yield: false,
            started_at: now,
            requests: Requests::new(options, &seen.snapshot),
        };
        let Some(rotate) = options.rotate else {
            return Ok(intent);
        };
        // Its root has taken it through the phases.
        if spec.lineage.is_some() && matches!(rotate.what, Rotation::Authority | Rotation::Abort) {
            return Ok(intent);
        }
        intent.overlap = rotate.overlap.unwrap_or(intent.overlap);
        intent.force = rotate.force;
        intent.goal = match rotate.what {
            Rotation::Leaves => Goal::Reissue {
                serials: seen
                    .leaves
                    .iter()
                    .filter_map(|leaf| Some(leaf.certificate()?.serial.clone()))
                    .collect(),
            },
            Rotation::Keys => Goal::Reissue {
                serials: BTreeSet::new(),
            },
            Rotation::Abort => Goal::Abort,
            Rotation::Authority => {
                let state = State::load(spec, &seen.snapshot)?;
                let stored = seen.authority(spec, &state, now);
                let is_met = !rotate.force
                    && stored.usable().is_some()
                    && state
                        .rotation
                        .as_ref()
                        .is_some_and(|rotation| !rotation.aborted);
                Goal::Rotate {
                    replace: if is_met {
                        None
                    } else {
                        Some(signer_id(&stored))
                    },
                    until: rotate.until,
                    found_until: state.rotation.as_ref().and_then(|rotation| rotation.until),
                    found_aborts: state.aborts,
                }
            }
        };
        Ok(intent)
    }

    pub(super) fn remaining(&self, spec: &PkiSpec, stored: &Stored, state: &State) -> Request {
        let is_at_rest = state.rotation.is_none();
        let rotation = match &self.goal {
            Goal::Converge => is_at_rest && spec.authority.generation > state.generation,
            Goal::Rotate {
                replace: Some(old),
                found_aborts,
                ..
            } => {
                *old == signer_id(stored)
                    && state.aborts == *found_aborts
                    && (is_at_rest || self.force || stored.usable().is_none())
            }
            _ => false,
        };
        let abort = matches!(self.goal, Goal::Abort)
            && state
                .rotation
                .as_ref()
                .is_some_and(|rotation| !rotation.aborted);
        Request {
            rotation,
            takeover: false,
            abort,
            force: self.force,
        }
    }

    /// Whether it takes a rotation under way on to its next phases.
    pub(super) fn advances(&self) -> bool {
        matches!(
            self.goal,
            Goal::Converge | Goal::Rotate { .. } | Goal::Abort
        )
    }

    /// The rotation of the root above.
    pub(super) fn followed_rotation(&self) -> Option<&state::Rotation> {
        match &self.goal {
            Goal::Follow(lead) => lead.rotation.as_ref(),
            _ => None,
        }
    }

    pub(super) fn serials_to_replace(&self) -> &BTreeSet<String> {
        match &self.goal {
            Goal::Reissue { serials } => serials,
            _ => const { &BTreeSet::new() },
        }
    }
}

fn signer_id(stored: &Stored) -> String {
    stored
        .usable()
        .map(|authority| authority.certificate.key_id.clone())
        .unwrap_or_default()
}
