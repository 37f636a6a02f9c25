//! What the rules for one component go by.

use std::rc::Rc;

use super::ca::evidence::CaEvidence;
use super::ca::load::StoredCa;
use super::component::Component;
use super::error::EngineError;
use super::leaves::reissue::StoredLeaf;
use super::objects::Objects;
use super::parsed::{Parsed, bundle_keys};
use super::readers::consumer::Consumer;
use super::readers::material::Material;
use super::readers::restarts::RestartPlanner;
use super::readers::workloads::Workloads;
use super::request::{ComponentRequest, Request};
use super::stored::state::{Rotation, State};
use super::stored::state_secret::Original;
use super::world::{Observed, Stored, StoredPki, World};
use crate::clock::Time;
use crate::objects::{Address, Pod};
use crate::plan::{self, KeyAddress, LeafSpec, PkiSpec, Presence};

#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) world: &'a World,
    pub(super) objects: &'a Objects,
    pub(super) run: &'a Request,
    /// The component's place in the world.
    pub(super) place: usize,
    pub(super) component: &'a Component,
    pub(super) observed: &'a Observed,
    pub(super) stored: &'a Stored,
    pub(super) state: &'a State,
    pub(super) request: &'a ComponentRequest,
    pub(super) now: Time,
}

/// The same, with what only a `pki` component has.
#[derive(Clone, Copy)]
pub(super) struct PkiInput<'a> {
    pub(super) input: Input<'a>,
    pub(super) spec: &'a PkiSpec,
    pub(super) parsed: &'a Parsed,
    pub(super) ca: &'a StoredCa,
    pub(super) evidence: &'a CaEvidence,
}

impl<'a> PkiInput<'a> {
    /// When the CA's key was made or adopted, if that is noted.
    pub(super) fn key_since(&self) -> Option<Time> {
        let spec = &self.spec.authority;
        let last = self
            .input
            .objects
            .history(&spec.secret)
            .writes_of(&spec.key_key, false)
            .last();
        last.map(|write| write.time).or(self.input.state.adopted_at)
    }

    /// When its `maxAge` is up.
    pub(super) fn replace_at(&self) -> Option<Time> {
        Some(self.key_since()? + self.spec.authority.max_age?)
    }

    pub(super) fn leaves(&self) -> impl Iterator<Item = (&'a LeafSpec, &'a StoredLeaf)> + use<'a> {
        self.spec.leaves.iter().zip(&self.parsed.leaves)
    }
}

impl<'a> Input<'a> {
    /// Fails if the component's state is damaged.
    pub(super) fn new(
        world: &'a World,
        run: &'a Request,
        place: usize,
        now: Time,
    ) -> Result<Self, EngineError> {
        let observed = &world.components[place];
        let stored = observed.stored.as_ref().map_err(Clone::clone)?;
        Ok(Self {
            world,
            objects: &world.objects,
            run,
            place,
            component: &observed.component,
            observed,
            stored,
            state: &stored.state,
            request: &run.components[place],
            now,
        })
    }

    pub(super) fn pki(self) -> Option<PkiInput<'a>> {
        let StoredPki {
            parsed,
            ca,
            evidence,
        } = self.stored.pki.as_ref()?;
        Some(PkiInput {
            input: self,
            spec: self.component.spec.pki()?,
            parsed,
            ca,
            evidence,
        })
    }

    /// The same for the component that makes the root above this one's CA.
    pub(super) fn root(&self) -> Option<Self> {
        Self::new(self.world, self.run, self.observed.root?, self.now).ok()
    }

    pub(super) fn rotation_of_root(&self) -> Option<&'a Rotation> {
        self.root()?.state.rotation.as_ref()
    }

    pub(super) fn wants_new_ca(&self) -> bool {
        self.pki().is_some_and(|pki| {
            let is_aged = pki.ca.usable().is_some()
                && pki
                    .replace_at()
                    .is_some_and(|due| due <= self.run.started_at);
            self.request
                .wants_new_ca(&pki.spec.authority, pki.ca, self.state, is_aged)
        })
    }

    pub(super) fn is_requested(&self, object: &Address, key: &str) -> bool {
        !self.request.placement.is_guest && self.run.is_open(object, key, self.objects)
    }

    /// Whether `rotate --key` names it, also if that is done.
    pub(super) fn is_named(&self, object: &Address, key: &str) -> bool {
        !self.request.placement.is_guest && self.run.names(&KeyAddress::new(object, key))
    }

    /// Its entry in the state Secret.
    pub(super) fn original(&self, place: &KeyAddress) -> Option<&'a Original> {
        let secret = self.component.plan.state_secret(&place.object);
        self.objects.state_secret(&secret).originals.get(place)
    }

    /// Whether a key that is missing comes back as it was.
    pub(super) fn has_copy_or_is_text(&self, read: &plan::Input) -> bool {
        read.presence != Presence::Required
            || self
                .original(&read.place())
                .is_some_and(|original| original.copy.is_some())
    }

    pub(super) fn consumers(&self) -> &'a [Consumer] {
        self.world.consumers(self.place)
    }

    pub(super) fn workloads(&self) -> &'a Workloads {
        self.world
            .workloads
            .as_ref()
            .unwrap_or(const { &Workloads::NONE })
    }

    /// The consumer's pods, from the latest look that there was.
    pub(super) fn pods_of(&self, consumer: &Consumer) -> Vec<&'a Pod> {
        match self.observed.consumers.get(consumer.object()) {
            Some(status) => status
                .list
                .pods
                .iter()
                .filter(|pod| !pod.is_terminating)
                .collect(),
            None => self.running_pods_of(consumer),
        }
    }

    /// The consumer's pods that had started when the material was read.
    pub(super) fn running_pods_of(&self, consumer: &Consumer) -> Vec<&'a Pod> {
        self.workloads().running_of(consumer.object())
    }

    pub(super) fn restart_planner(&self, material: Rc<Material>) -> RestartPlanner<'a> {
        RestartPlanner::new(
            self.consumers(),
            self.workloads(),
            &self.observed.consumers,
            material,
            &self.run.command,
            self.now,
        )
    }

    /// The webhooks and consumers that don't exist yet.
    pub(super) fn absent_objects(&self) -> Vec<&'a Address> {
        let Some(workloads) = &self.world.workloads else {
            return Vec::new();
        };
        let targets = self
            .component
            .spec
            .pki()
            .into_iter()
            .flat_map(|spec| &spec.trust);
        let targets = targets.filter(|target| bundle_keys(target, self.objects).is_empty());
        let consumers = self.consumers().iter().map(Consumer::object);
        targets
            .map(|target| &target.object)
            .chain(consumers.filter(|object| workloads.get(object).is_none()))
            .collect()
    }
}
