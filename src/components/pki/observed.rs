//! All that a run of a `pki` component has read and found out. The planner knows nothing else of the world.

use std::rc::Rc;

use super::authority::{ParsedKeys, Stored};
use super::definition::Definition;
use super::leaf::StoredLeaf;
use super::places;
use super::state::State;
use crate::clock::Time;
use crate::components::data::Checks;
use crate::components::footprint::Leftover;
use crate::consumers::checkup::Verdict;
use crate::consumers::{Consumer, Fleet};
use crate::error::Result;
use crate::lifecycle::Context;
use crate::material::Snapshot;
use crate::objects::Address;
use crate::plan::PkiSpec;
use crate::x509::Key;

#[derive(Default)]
pub(super) struct Observed {
    /// The authority, the leaves' Secrets and the trust targets.
    pub(super) snapshot: Snapshot,
    /// What the snapshot has of each leaf of the spec, parsed.
    pub(super) leaves: Vec<StoredLeaf>,
    pub(super) ca_keys: ParsedKeys,
    pub(super) leftovers: Vec<Leftover>,
    /// Webhooks and consumers are left aside under `--dir`.
    pub(super) has_cluster: bool,
    pub(super) fleet: Fleet,
    /// What a checkup has found since the material last changed.
    pub(super) checkup: Option<Verdict>,
    /// A key that was generated for a new CA.
    pub(super) spare_key: Option<Rc<Key>>,
    pub(super) checks: Checks,
    /// The same for each follower, once a rotation needs them.
    pub(super) followers: Vec<Observed>,
}

impl Observed {
    pub(super) async fn read(pki: &Definition, context: &Context) -> Result<Self> {
        let reading = read_snapshot(&pki.spec, context);
        let (snapshot, fleet) =
            Fleet::observe_beside(reading, &pki.consumers, &pki.layout, context).await?;
        let mut seen = Self {
            leftovers: pki.footprint.leftovers(&snapshot, context).await?,
            snapshot,
            has_cluster: fleet.is_some(),
            fleet: fleet.unwrap_or_default(),
            ..Self::default()
        };
        seen.parse_leaves(&pki.spec);
        Ok(seen)
    }

    /// Reads again after a lost race. Only what is dear or can't be repeated is kept.
    pub(super) async fn read_again(&mut self, pki: &Definition, context: &Context) -> Result<()> {
        let mut fresh = Self::read(pki, context).await?;
        if fresh.snapshot.has_same_data(&self.snapshot) {
            fresh.fleet.deleted = std::mem::take(&mut self.fleet.deleted);
        }
        *self = Self {
            spare_key: self.spare_key.take(),
            checks: self.checks.clone(),
            ..fresh
        };
        Ok(())
    }

    /// Whether no stored object has been written by another since.
    pub(super) async fn is_current(&self, spec: &PkiSpec, context: &Context) -> Result<bool> {
        Ok(read_snapshot(spec, context)
            .await?
            .has_same_versions(&self.snapshot))
    }

    /// Call this once new material is in the snapshot.
    pub(super) fn note_new_material(&mut self, spec: &PkiSpec) {
        self.parse_leaves(spec);
        self.fleet.forget_progress();
        self.checkup = None;
    }

    pub(super) fn authority(&self, spec: &PkiSpec, state: &State, now: Time) -> Stored {
        Stored::load(&spec.authority, &self.snapshot, &self.ca_keys, state, now)
    }

    pub(super) fn consumers<'a>(&self, pki: &'a Definition) -> &'a [Consumer] {
        if self.has_cluster {
            &pki.consumers
        } else {
            &[]
        }
    }

    /// The webhooks and consumers that don't exist yet.
    pub(super) fn pending<'a>(&self, spec: &'a PkiSpec) -> Vec<&'a Address> {
        if !self.has_cluster {
            return Vec::new();
        }
        let targets = spec
            .trust
            .iter()
            .filter(|target| places::bundle_keys(target, &self.snapshot).is_empty());
        let consumers = spec
            .consumers
            .iter()
            .filter(|consumer| !self.fleet.workloads.contains_key(&consumer.object));
        targets
            .map(|target| &target.object)
            .chain(consumers.map(|consumer| &consumer.object))
            .collect()
    }

    fn parse_leaves(&mut self, spec: &PkiSpec) {
        self.leaves = spec
            .leaves
            .iter()
            .map(|leaf| StoredLeaf::load(leaf, &self.snapshot))
            .collect();
    }
}

pub(super) async fn read_snapshot(spec: &PkiSpec, context: &Context) -> Result<Snapshot> {
    match places::state_holder(spec) {
        Some(holder) if !spec.consumers.is_empty() => {
            Snapshot::read_with_ledger(context, places::read(spec), holder).await
        }
        _ => Snapshot::read(context, places::read(spec)).await,
    }
}
