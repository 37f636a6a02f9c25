//! What the engine asks for. A component and a consumer are named by their places.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::ca::step::CaOrder;
use super::calls::Call;
use super::diff::{Diff, Diffs};
use super::readers::material::Material;
use super::readers::outcome::Outcome;
use super::readers::preflight::Demand;
use super::readers::restarts::RestartStep;
use super::values::verified::Check;
use crate::error::{Error, Result};
use crate::objects::Address;

pub(crate) enum Action {
    /// Give up on this component, once the world is known to be current.
    Refuse(usize, Error),
    /// Find out whether these stored values agree with what they are made from.
    Verify(Vec<Check>),
    /// Ask or tell the servers that have stored passwords.
    Call(Vec<Call>),
    /// Make a CA for each of these components. It is stored by a later write.
    MakeCas(Vec<(usize, CaOrder)>),
    /// No two of these batches touch the same object.
    Write(Vec<Batch>),
    ListPods(Vec<ListPods>),
    Restart(Restart),
    Preflight(Preflight),
    /// How each component has ended. None for one that the run has not reached.
    Stop(Vec<Option<Result<Outcome>>>),
}

/// The writes of one component that belong together.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Batch {
    pub(crate) component: usize,
    /// What the writes are made from. None of them is sent unless these are still as they were read.
    pub(crate) sources: BTreeSet<Address>,
    /// The object that is written before the others.
    pub(crate) first: Option<Address>,
    pub(crate) diffs: Diffs,
    /// The objects that a later batch must write, once what they read is stored.
    pub(super) later: BTreeSet<Address>,
}

/// List these consumers' pods, and probe them if this run may wait for what that shows.
pub(crate) struct ListPods {
    pub(crate) component: usize,
    pub(crate) consumers: Vec<usize>,
    pub(crate) material: Rc<Material>,
}

/// Get one workload's pods to the stored material.
pub(crate) struct Restart {
    pub(crate) target: Target,
    /// The same workload in other components, whose new material its pods load at the same time.
    pub(crate) also: Vec<Target>,
    pub(crate) step: RestartStep,
    /// The UIDs of the pods in which old material is no fault, since they have yet to restart or reload.
    pub(crate) excused: BTreeSet<String>,
    /// The name of the pending restart.
    pub(crate) mark: String,
    /// That name and those of `also`, for a pod template. One roll serves them all.
    pub(crate) marks: BTreeSet<String>,
    /// Whether other work is waiting, so that a consumer in trouble is soon left for later.
    pub(crate) others_wait: bool,
}

/// One consumer of one component, and what it should have.
pub(crate) struct Target {
    pub(crate) component: usize,
    pub(crate) consumer: usize,
    pub(crate) material: Rc<Material>,
}

/// Wait until every consumer of these components meets the demand.
pub(crate) struct Preflight {
    /// The component whose next step relies on it.
    pub(crate) root: usize,
    /// Those that sign below it, and then the root itself.
    pub(crate) components: Vec<(usize, Rc<Material>)>,
    pub(crate) demand: Demand,
    pub(crate) others_wait: bool,
}

impl Batch {
    /// The writes in the order in which they go. Those of one wave go side by side.
    pub(crate) fn waves(&self) -> Vec<Vec<(&Address, &Diff)>> {
        let mut waves: BTreeMap<(bool, usize), Vec<(&Address, &Diff)>> = BTreeMap::new();
        for (object, diff) in &self.diffs {
            waves
                .entry((self.first.as_ref() != Some(object), diff.wave))
                .or_default()
                .push((object, diff));
        }
        waves.into_values().collect()
    }

    /// The objects whose data it changes, at once or later.
    pub(super) fn changing(&self) -> impl Iterator<Item = &Address> {
        let now = self.diffs.iter().filter(|(_, diff)| diff.changes_data());
        now.map(|(object, _)| object).chain(&self.later)
    }
}

impl Preflight {
    pub(super) fn involves(&self, component: usize) -> bool {
        self.components.iter().any(|(place, _)| *place == component)
    }
}
