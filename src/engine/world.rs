//! The world: all that a run has read and found out. The engine knows nothing else.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::ca::authority::Signer;
use super::ca::evidence::CaEvidence;
use super::ca::load::StoredCa;
use super::ca::step::CaOrder;
use super::calls::Logins;
use super::component::Component;
use super::digests;
use super::error::EngineError;
use super::objects::Objects;
use super::orphans;
use super::ownership::Claims;
use super::parsed::Parsed;
use super::readers::consumer::Consumer;
use super::readers::outcome::Outcome;
use super::readers::restarts::RestartStep;
use super::readers::workloads::{ConsumerStatus, Workloads};
use super::stored::slot;
use super::stored::state::State;
use super::stored::state_secret::Original;
use super::values::verified::Verified;
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::objects::{Address, Pod, Record, Workload};
use crate::plan::{KeyAddress, WrittenKeys};

pub(crate) struct World {
    pub(crate) objects: Objects,
    /// None under `--dir`, where consumers and webhooks are left aside.
    pub(crate) workloads: Option<Workloads>,
    pub(crate) verified: Verified,
    pub(crate) logins: Logins,
    /// The workloads whose pods `--force` has deleted since the material last changed.
    pub(super) deleted: BTreeSet<Address>,
    /// Whether this run has set about restarting any pod.
    pub(crate) has_restarted: bool,
    /// In the plan's order.
    pub(crate) components: Vec<Observed>,
    /// Their places, with each follower after those that make its CA.
    pub(super) order: Vec<usize>,
    /// The entries of each state Secret that are no originals of the plan.
    unplanned: BTreeMap<Address, Vec<KeyAddress>>,
}

/// One component, and what is known of it.
pub(crate) struct Observed {
    pub(crate) component: Rc<Component>,
    /// Its consumers: those that it names, and then those that its selectors have found. None under `--dir`.
    listed: Vec<Consumer>,
    /// The place of the component that makes the root above its CA, if that is in this world.
    pub(super) root: Option<usize>,
    parsed: Option<Rc<Parsed>>,
    pub(super) stored: Result<Stored, EngineError>,
    /// What has been seen of each consumer's pods, and done about them, since the material last changed.
    pub(super) consumers: BTreeMap<Address, ConsumerStatus>,
    /// What a preflight has found since then.
    pub(crate) preflight: Option<Result<Outcome>>,
    /// A CA that has been made to this order, and is yet to be stored.
    pub(crate) new_ca: Option<(CaOrder, Signer)>,
    /// Why nothing more is done for it in this run.
    pub(crate) failure: Option<Error>,
}

/// What a component has stored, parsed and migrated.
pub(super) struct Stored {
    pub(super) state: State,
    pub(super) claims: Claims,
    pub(super) orphans: WrittenKeys,
    /// A digest of the leaves and of the values' revision in each Secret, by the Secret's id; and of each key of a `secrets` component.
    pub(super) digests: BTreeMap<String, String>,
    pub(super) pki: Option<StoredPki>,
    /// The originals that are leaving the plan, once a rule has asked for them.
    pub(super) leaving: OnceCell<Vec<(KeyAddress, Original)>>,
}

pub(super) struct StoredPki {
    pub(super) parsed: Rc<Parsed>,
    pub(super) ca: StoredCa,
    pub(super) evidence: CaEvidence,
}

impl World {
    pub(crate) fn new(
        components: &[Rc<Component>],
        objects: Objects,
        workloads: Option<Workloads>,
        now: Time,
    ) -> Self {
        let places: BTreeMap<&str, usize> = components
            .iter()
            .map(|one| one.name.as_str())
            .zip(0..)
            .collect();
        let observe = |component: &Rc<Component>| {
            let parsed = parse(component, &objects);
            Observed {
                component: component.clone(),
                listed: workloads
                    .as_ref()
                    .map(|workloads| consumers(component, workloads))
                    .unwrap_or_default(),
                root: component.root().and_then(|root| places.get(root).copied()),
                stored: Stored::load(component, &objects, parsed.clone(), now),
                parsed,
                consumers: BTreeMap::new(),
                preflight: None,
                new_ca: None,
                failure: None,
            }
        };
        Self {
            components: components.iter().map(observe).collect(),
            order: order(components),
            unplanned: unplanned(components.iter(), &objects),
            objects,
            workloads,
            verified: Verified::default(),
            logins: Logins::default(),
            deleted: BTreeSet::new(),
            has_restarted: false,
        }
    }

    /// Carries over from an earlier reading what is dear to find out, or must not be done twice.
    pub(crate) fn carry_over(&mut self, earlier: Self) {
        if self.objects.has_same_data(&earlier.objects) {
            self.deleted = earlier.deleted;
        }
        self.verified = earlier.verified;
        self.has_restarted = earlier.has_restarted;
        for (observed, earlier) in self.components.iter_mut().zip(earlier.components) {
            observed.failure = earlier.failure.or(observed.failure.take());
        }
    }

    /// Takes in what the run has written.
    pub(crate) fn note_written(&mut self, written: Vec<(Address, Record)>, now: Time) {
        let mut touched = BTreeSet::new();
        let mut changed = BTreeSet::new();
        for (address, record) in written {
            if self
                .objects
                .record(&address)
                .is_none_or(|old| old.data != record.data)
            {
                changed.insert(address.clone());
            }
            touched.insert(address.clone());
            self.objects.insert(address, record);
        }
        self.unplanned = unplanned(
            self.components.iter().map(|observed| &observed.component),
            &self.objects,
        );
        let mut roots = Vec::new();
        for observed in &mut self.components {
            let component = observed.component.clone();
            if component.reads_any(&changed) {
                self.deleted.clear();
                observed.parsed = parse(&component, &self.objects);
                observed.consumers.clear();
                observed.preflight = None;
                roots.extend(observed.root);
            }
            if component.reads_any(&touched) || !component.state_secrets.is_disjoint(&touched) {
                observed.stored =
                    Stored::load(&component, &self.objects, observed.parsed.clone(), now);
                observed
                    .preflight
                    .take_if(|found| matches!(found, Ok(Outcome::Done)));
            }
        }
        for root in roots {
            self.components[root].preflight = None;
        }
    }

    /// Takes in how a step for one consumer has ended.
    pub(crate) fn note_restart(
        &mut self,
        place: usize,
        workload: &Address,
        step: &RestartStep,
        outcome: Result<Outcome>,
    ) {
        match step {
            RestartStep::DeletePods => self.has_restarted |= self.deleted.insert(workload.clone()),
            RestartStep::Restart { pods } => self.has_restarted |= !pods.is_empty(),
            RestartStep::Refresh { .. } | RestartStep::AwaitReload { .. } => {}
        }
        if !matches!(outcome, Ok(Outcome::Done)) {
            self.consumer_mut(place, workload).interruption = Some(outcome);
            return;
        }
        let status = self.consumer_mut(place, workload);
        status.interruption = None;
        match step {
            RestartStep::Refresh { .. } => status.is_refreshed = true,
            RestartStep::Restart { pods } => {
                status.is_whole = true;
                // A pod that has restarted has every component's material.
                for observed in &mut self.components {
                    if let Some(status) = observed.consumers.get_mut(workload) {
                        status.done.extend(pods.iter().cloned());
                    }
                }
            }
            RestartStep::AwaitReload { .. } | RestartStep::DeletePods => {}
        }
    }

    /// Nothing more is done for the component in this run.
    pub(crate) fn fail(&mut self, place: usize, error: Error) {
        self.components[place].failure.get_or_insert(error);
    }

    pub(crate) fn workload(&self, address: &Address) -> Option<&Workload> {
        self.workloads.as_ref()?.get(address)
    }

    pub(crate) fn consumer_mut(&mut self, place: usize, workload: &Address) -> &mut ConsumerStatus {
        self.components[place]
            .consumers
            .entry(workload.clone())
            .or_default()
    }

    /// A component's consumers, as far as this run deals with them.
    pub(crate) fn consumers(&self, place: usize) -> &[Consumer] {
        &self.components[place].listed
    }

    /// Whether this original is being replaced. A login's mark without its record is no replacement that could be finished.
    pub(super) fn is_under_way(&self, place: &KeyAddress) -> bool {
        let mut secrets = self
            .components
            .iter()
            .flat_map(|observed| &observed.component.state_secrets);
        let is_marked = self.objects.is_replacing(&place.object, &place.key);
        match secrets.find_map(|secret| self.objects.state_secret(secret).originals.get(place)) {
            Some(original) => is_marked || original.outgoing.is_some(),
            None => {
                is_marked
                    && self
                        .objects
                        .stored_notes(&place.object)
                        .is_some_and(|notes| !notes.overlapping.contains(&place.key))
            }
        }
    }

    /// Whether a component keeps a value for a rollback.
    pub(crate) fn has_displaced(&self, place: usize) -> bool {
        let component = &self.components[place].component;
        let mut entries = self.entries_in(component).chain(self.unplanned(component));
        entries.any(|(_, original)| {
            original.component == component.name && original.displaced.is_some()
        })
    }

    /// The state Secrets' entries for the objects that the component writes.
    pub(super) fn entries_in<'a>(
        &'a self,
        component: &'a Component,
    ) -> impl Iterator<Item = (&'a KeyAddress, &'a Original)> {
        let objects = component
            .written
            .iter()
            .filter(|_| !component.state_secrets.is_empty());
        objects.flat_map(|object| {
            let all = &self
                .objects
                .state_secret(&component.plan.state_secret(object))
                .originals;
            all.range(KeyAddress::new(object, "")..)
                .take_while(move |(place, _)| place.object == *object)
        })
    }

    /// The entries in the component's state Secrets that are no originals of the plan.
    pub(super) fn unplanned<'a>(
        &'a self,
        component: &'a Component,
    ) -> impl Iterator<Item = (&'a KeyAddress, &'a Original)> {
        component.state_secrets.iter().flat_map(|secret| {
            let all = &self.objects.state_secret(secret).originals;
            self.unplanned
                .get(secret)
                .into_iter()
                .flatten()
                .filter_map(|place| all.get_key_value(place))
        })
    }

    /// Whether this run has restarted the pod, or under `--dry-run` would have.
    pub(super) fn has_replaced(&self, pod: &Pod) -> bool {
        let Some(owner) = &pod.owner else {
            return false;
        };
        let mut statuses = self
            .components
            .iter()
            .filter_map(|observed| observed.consumers.get(owner));
        statuses.any(|status| status.done.contains(&pod.uid))
    }
}

fn unplanned<'a>(
    components: impl Iterator<Item = &'a Rc<Component>>,
    objects: &Objects,
) -> BTreeMap<Address, Vec<KeyAddress>> {
    let mut all = BTreeMap::new();
    for component in components {
        for secret in &component.state_secrets {
            all.entry(secret.clone()).or_insert_with(|| {
                let places = objects.state_secret(secret).originals.keys();
                places
                    .filter(|place| !component.plan.has_original(place))
                    .cloned()
                    .collect()
            });
        }
    }
    all
}

fn consumers(component: &Component, workloads: &Workloads) -> Vec<Consumer> {
    let mut found = component.selected(workloads);
    found.retain(|consumer| workloads.get(consumer.object()).is_some());
    [component.consumers.clone(), found].concat()
}

fn order(components: &[Rc<Component>]) -> Vec<usize> {
    let depth = |component: &Component| {
        component
            .spec
            .pki()?
            .lineage
            .as_ref()
            .map(|lineage| lineage.depth)
    };
    let key = |place: &usize| {
        let own = &components[*place];
        let is_above = |other: &Rc<Component>| {
            own.root().is_some_and(|root| {
                other.name == root || other.root() == Some(root) && depth(other) < depth(own)
            })
        };
        let last_above = own
            .root()
            .and_then(|_| components.iter().rposition(is_above));
        (last_above.unwrap_or(0).max(*place), depth(own))
    };
    let mut places = Vec::from_iter(0..components.len());
    places.sort_by_cached_key(key);
    places
}

fn parse(component: &Component, objects: &Objects) -> Option<Rc<Parsed>> {
    Some(Rc::new(Parsed::new(component.spec.pki()?, objects)))
}

impl Stored {
    fn load(
        component: &Component,
        objects: &Objects,
        parsed: Option<Rc<Parsed>>,
        now: Time,
    ) -> Result<Self, EngineError> {
        let pki = component.spec.pki().zip(parsed);
        let cas = pki.as_ref().map_or(&[][..], |(spec, parsed)| {
            parsed.bundle(&spec.authority.secret, &spec.authority.cert_key)
        });
        component
            .state_secrets
            .iter()
            .try_for_each(|secret| objects.check_state_secret(secret))?;
        let digests = digests::of(component, objects);
        let state = slot::load(component, objects, &digests, cas)?;
        let claims = Claims::load(
            component,
            objects,
            &state,
            pki.as_ref().map(|(_, parsed)| &**parsed),
        );
        let pki = pki.map(|(spec, parsed)| StoredPki {
            ca: StoredCa::load(&spec.authority, &parsed, &state, now),
            evidence: CaEvidence::find(spec, objects, &parsed, &claims, &state),
            parsed,
        });
        Ok(Self {
            orphans: orphans::find(component, objects),
            state,
            claims,
            digests,
            pki,
            leaving: OnceCell::new(),
        })
    }
}
