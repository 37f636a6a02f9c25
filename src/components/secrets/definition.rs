//! A `secrets` component as the plan gives it. It never changes during a run.

use std::rc::Rc;

use crate::components::footprint::Footprint;
use crate::consumers::{Consumer, Layout, Piece};
use crate::material::owner::{Claim, Conflict, Owner, Slot};
use crate::material::{MaterialError, Snapshot};
use crate::objects::Address;
use crate::plan::{DataSpec, SecretsSpec};

pub(super) struct Definition {
    plan: String,
    pub(super) spec: SecretsSpec,
    pub(super) consumers: Vec<Consumer>,
    pub(super) layout: Rc<Layout>,
    pub(super) has_readers: bool,
    pub(super) footprint: Footprint,
}

impl Definition {
    pub(super) fn new(
        plan: &str,
        spec: SecretsSpec,
        consumers: Vec<Consumer>,
        has_readers: bool,
        footprint: Footprint,
    ) -> Self {
        let mut layout = Layout::default();
        for item in &spec.data {
            for key in item.keys() {
                layout.add(&item.object, key, Piece::Values);
            }
        }
        Self {
            plan: plan.to_owned(),
            spec,
            consumers,
            layout: Rc::new(layout),
            has_readers,
            footprint,
        }
    }

    pub(super) fn owner(&self) -> Owner<'_> {
        Owner {
            plan: &self.plan,
            home: &self.spec.namespace,
        }
    }

    /// The Secret that holds the ledger. It is the first, so it never waits for another.
    pub(super) fn holder(&self) -> &Address {
        &self.spec.data[0].object
    }

    /// Refuses, all at once, the Secrets that another plan would write to as well.
    pub(super) fn check_ownership(&self, snapshot: &Snapshot) -> Result<(), MaterialError> {
        let conflict = |slot: Slot<'_>| match self.owner().claim(slot, snapshot.record(slot.object))
        {
            Claim::Taken(conflict) => Some(conflict),
            Claim::Free | Claim::Ours | Claim::Namesake(_) => None,
        };
        let conflicts: Vec<Conflict> = self
            .spec
            .data
            .iter()
            .filter_map(|item| slots(item).find_map(conflict))
            .collect();
        if conflicts.is_empty() {
            Ok(())
        } else {
            Err(MaterialError::NotOurs(conflicts))
        }
    }
}

pub(super) fn slots(item: &DataSpec) -> impl Iterator<Item = Slot<'_>> {
    item.entries.iter().map(|entry| Slot {
        object: &item.object,
        key: &entry.key,
        is_shared: false,
    })
}
