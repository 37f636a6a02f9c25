//! A consumer: a workload that the plan names or selects as a reader of a component's material.

use crate::engine::stored::restarts::Piece;
use crate::objects::kind::DEPLOYMENT;
use crate::objects::{Address, Workload, WorkloadBody};
use crate::plan::{ConsumerSpec, RestartOn, SelectorSpec};

#[derive(Clone)]
pub(crate) struct Consumer {
    pub(crate) spec: ConsumerSpec,
    pub(crate) has_gate: bool,
    /// Whether its gate knows ports to probe, as etcd does.
    pub(crate) has_implied_probes: bool,
    /// Whether those may be ports of its own pods. They may all be another workload's.
    pub(crate) hosts_members: bool,
    /// The place of the selector that has found it.
    pub(crate) found_by: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Selector {
    pub(crate) spec: SelectorSpec,
    pub(crate) has_gate: bool,
    pub(crate) has_implied_probes: bool,
}

impl Consumer {
    pub(crate) fn object(&self) -> &Address {
        &self.spec.object
    }

    pub(crate) fn is_left_alone(&self) -> bool {
        self.spec.restart_on == RestartOn::Never
    }

    pub(crate) fn states_probes(&self) -> bool {
        !self.spec.probes.is_empty()
    }

    pub(crate) fn has_probes(&self) -> bool {
        self.states_probes() || self.has_implied_probes
    }

    pub(crate) fn has_probed_pods(&self) -> bool {
        self.states_probes() || self.hosts_members
    }

    /// What its pods are taken to load by themselves, unseen.
    pub(crate) fn assumed_pieces(&self) -> &'static [Piece] {
        match self.spec.restart_on {
            RestartOn::Never => &[Piece::Trust, Piece::Leaves],
            RestartOn::Trust if !self.has_probed_pods() => &[Piece::Leaves],
            _ => &[],
        }
    }

    /// As far as the plan alone tells.
    pub(crate) fn may_be_evicted(&self) -> bool {
        !self.is_left_alone() && (!self.object().kind.is(DEPLOYMENT) || self.prefers_evictions())
    }

    fn prefers_evictions(&self) -> bool {
        self.spec.evict || self.states_probes()
    }

    /// Only evictions let keystrap choose the pods and set the pace. Elsewhere the controller rolls
    /// a changed template, which can start a lone pod's successor first.
    pub(crate) fn is_evicted(&self, workload: &Workload) -> bool {
        match workload.body {
            WorkloadBody::StatefulSet(..) | WorkloadBody::Other(_) => true,
            WorkloadBody::DaemonSet(..) => workload.is_on_delete() || self.prefers_evictions(),
            WorkloadBody::Deployment(..) => self.prefers_evictions() && workload.desired_pods() > 1,
        }
    }
}
