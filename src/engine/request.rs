//! What the command line asks of a run. It is fixed at the start, and what is stored tells how much of it remains.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::action::Batch;
use super::ca::load::StoredCa;
use super::command::{Command, RotateTarget};
use super::diff::NewOriginal;
use super::objects::Objects;
use super::stored::state::{Phase, State};
use super::world::{Observed, World};
use crate::clock::Time;
use crate::objects::Address;
use crate::plan::{AuthoritySpec, KeyAddress};
use crate::secret::SecretBytes;

/// How a component stands to the rest of the run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement {
    /// Whether it takes part only while its root rotates. It runs elsewhere in the plan, or not at all.
    pub(crate) is_guest: bool,
    /// Whether a later bundle, release or rollout may cure a consumer that is in trouble.
    pub(crate) may_yield: bool,
    /// Whether values outside this world follow from its own, and must be written before any restart.
    pub(crate) has_later_readers: bool,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(super) command: Command,
    /// A certificate or token that falls due after this waits for the next run, or a slow roll would never end.
    pub(super) started_at: Time,
    /// Whether it only judges what is stored.
    pub(super) is_at_rest: bool,
    /// The named keys that this run has yet to replace, with what each held at the start.
    open_keys: BTreeMap<(Address, String), Option<SecretBytes>>,
    /// The originals that this run has made.
    generated: BTreeSet<KeyAddress>,
    /// One for each component of the world.
    pub(super) components: Vec<ComponentRequest>,
}

#[derive(Clone)]
pub(super) struct ComponentRequest {
    pub(super) goal: Goal,
    pub(super) overlap: Duration,
    pub(super) force: bool,
    pub(super) placement: Placement,
}

#[derive(Clone)]
pub(super) enum Goal {
    /// A pre hook: only what the workloads need to start.
    Prepare,
    Converge,
    /// Whoever replaces one of these leaves has met the request for it.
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
}

impl Request {
    pub(crate) fn new(
        world: &World,
        command: &Command,
        placements: &[Placement],
        now: Time,
    ) -> Self {
        let held = |key: &(Address, String)| world.objects.value(&key.0, &key.1).cloned();
        let components = world.components.iter().zip(placements);
        Self {
            command: command.clone(),
            started_at: now,
            is_at_rest: false,
            generated: BTreeSet::new(),
            // A replacement that is under way meets the request.
            open_keys: command
                .keys
                .iter()
                .filter(|(object, key)| {
                    !command.aborts_keys() && !world.is_under_way(&KeyAddress::new(object, key))
                })
                .map(|key| (key.clone(), held(key)))
                .collect(),
            components: components
                .map(|(observed, placement)| ComponentRequest::new(observed, command, *placement))
                .collect(),
        }
    }

    /// Whether `rotate --key` names this key, and no run has replaced it since.
    pub(super) fn is_open(&self, object: &Address, key: &str, objects: &Objects) -> bool {
        let held = self.open_keys.get(&(object.clone(), key.to_owned()));
        held.is_some_and(|held| held.as_ref() == objects.value(object, key))
    }

    pub(super) fn names(&self, place: &KeyAddress) -> bool {
        self.command
            .keys
            .iter()
            .any(|(object, key)| *object == place.object && *key == place.key)
    }

    pub(super) fn has_generated(&self, place: &KeyAddress) -> bool {
        self.generated.contains(place)
    }

    /// Takes in that a batch has written this object. A value may come out the same, so its bytes don't always tell.
    pub(crate) fn note_written(&mut self, batch: &Batch, object: &Address) {
        for NewOriginal { place, .. } in batch
            .diffs
            .get(object)
            .iter()
            .flat_map(|diff| &diff.originals)
        {
            self.open_keys
                .remove(&(place.object.clone(), place.key.clone()));
            self.generated.insert(place.clone());
        }
        let values = batch
            .diffs
            .get(object)
            .and_then(|diff| diff.values.as_ref());
        for key in values.iter().flat_map(|values| &values.keys) {
            self.open_keys.remove(&(object.clone(), key.clone()));
        }
    }

    /// For the second turn of a run that has let later components go first.
    pub(crate) fn stop_yielding(&mut self) {
        for request in &mut self.components {
            request.placement.may_yield = false;
            request.placement.has_later_readers = false;
        }
    }

    /// The same run with nothing asked for, by which `status` judges what is stored.
    pub(crate) fn at_rest(&self, now: Time) -> Self {
        let mut request = self.clone();
        request.started_at = now;
        request.is_at_rest = true;
        request.open_keys.clear();
        for component in &mut request.components {
            component.goal = Goal::Prepare;
            component.force = false;
        }
        request
    }
}

impl ComponentRequest {
    fn new(observed: &Observed, command: &Command, placement: Placement) -> Self {
        let spec = observed.component.spec.pki();
        let mut request = Self {
            goal: if command.is_pre_hook {
                Goal::Prepare
            } else {
                Goal::Converge
            },
            overlap: spec.map(|spec| spec.authority.overlap).unwrap_or_default(),
            force: false,
            placement,
        };
        let (Some(rotate), Ok(stored)) = (command.rotate, &observed.stored) else {
            return request;
        };
        let Some(pki) = &stored.pki else {
            return request;
        };
        let is_about_the_ca = matches!(rotate.what, RotateTarget::Authority | RotateTarget::Abort);
        if is_about_the_ca && observed.component.root().is_some() {
            // Its root takes it through the phases.
            request.force = rotate.force && observed.root.is_some();
            return request;
        }
        if placement.is_guest {
            return request;
        }
        request.overlap = rotate.overlap.unwrap_or(request.overlap);
        request.force = rotate.force;
        request.goal = match rotate.what {
            RotateTarget::Leaves => {
                let leaves = pki
                    .parsed
                    .leaves
                    .iter()
                    .filter_map(|leaf| leaf.certificate());
                Goal::Reissue {
                    serials: leaves.map(|leaf| leaf.serial.clone()).collect(),
                }
            }
            RotateTarget::Keys | RotateTarget::AbortKeys => Goal::Reissue {
                serials: BTreeSet::new(),
            },
            RotateTarget::Abort => Goal::Abort,
            RotateTarget::Authority => {
                let state = &stored.state;
                let is_met =
                    !rotate.force && pki.ca.usable().is_some() && state.is_rotating_forwards();
                Goal::Rotate {
                    replace: (!is_met).then(|| pki.ca.key_id().to_owned()),
                    until: rotate.until,
                    found_until: state.rotation.as_ref().and_then(|rotation| rotation.until),
                    found_aborts: state.aborts,
                }
            }
        };
        request
    }

    /// Whether the plan or the command line asks for a rotation that has yet to start.
    pub(super) fn wants_new_ca(
        &self,
        spec: &AuthoritySpec,
        ca: &StoredCa,
        state: &State,
        is_aged: bool,
    ) -> bool {
        let is_at_rest = state.rotation.is_none();
        match &self.goal {
            Goal::Converge => is_at_rest && (is_aged || spec.generation > state.generation),
            Goal::Rotate {
                replace: Some(old),
                found_aborts,
                ..
            } => {
                old == ca.key_id()
                    && state.aborts == *found_aborts
                    && (is_at_rest || self.force || ca.usable().is_none())
            }
            _ => false,
        }
    }

    /// Whether it takes a rotation under way on to its next phases.
    pub(super) fn advances(&self) -> bool {
        matches!(
            self.goal,
            Goal::Converge | Goal::Rotate { .. } | Goal::Abort
        )
    }

    pub(super) fn serials_to_replace(&self) -> &BTreeSet<String> {
        match &self.goal {
            Goal::Reissue { serials } => serials,
            _ => const { &BTreeSet::new() },
        }
    }
}
