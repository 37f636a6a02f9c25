//! What a run has seen of the workloads around its components.

use std::collections::{BTreeMap, BTreeSet};

use super::gate::GateStatus;
use super::outcome::Outcome;
use super::pod_list::PodList;
use crate::error::Result;
use crate::objects::{Address, Claim, Pod, Workload};

/// As they were when the material was read.
#[derive(Default)]
pub(crate) struct Workloads {
    /// The consumers that exist.
    pub(crate) found: BTreeMap<Address, Workload>,
    /// For each consumer, the annotations of its workload and of its Lease.
    pub(crate) annotations: BTreeMap<Address, Vec<(String, String)>>,
    /// The pods that have started, and read the material or belong to a consumer.
    pub(crate) running: Vec<Pod>,
    /// Those that are terminating, and may still log in.
    pub(crate) draining: Vec<Pod>,
    /// For each selector, the UIDs of the pods that it finds.
    pub(crate) selected: BTreeMap<String, BTreeSet<String>>,
    /// Those beside the StatefulSets that read originals.
    pub(crate) claims: Vec<Claim>,
    /// The namespaces whose pods RBAC hides.
    pub(crate) hidden: BTreeSet<String>,
}

/// What has been seen of one consumer's pods, and done about them, since the material last changed.
#[derive(Default)]
pub(crate) struct ConsumerStatus {
    pub(crate) list: PodList,
    /// The UIDs of the pods that have restarted or reloaded.
    pub(crate) done: BTreeSet<String>,
    /// A budget that holds its restart for good.
    pub(crate) budget: Option<Address>,
    pub(crate) is_refreshed: bool,
    /// Whether every pod has been seen healthy since the last restart.
    pub(crate) is_whole: bool,
    /// How the last step has ended, unless it was done.
    pub(crate) interruption: Option<Result<Outcome>>,
}

/// A workload that may be about to lose a pod: its gate, its pods and their ports.
pub(crate) struct WorkloadStatus {
    pub(crate) workload: Workload,
    pub(crate) list: PodList,
    pub(crate) gate: GateStatus,
    /// Whether a pod may come back with a staged template.
    pub(crate) may_take_template: bool,
}

impl Workloads {
    pub(crate) const NONE: Self = Self {
        found: BTreeMap::new(),
        annotations: BTreeMap::new(),
        running: Vec::new(),
        draining: Vec::new(),
        selected: BTreeMap::new(),
        claims: Vec::new(),
        hidden: BTreeSet::new(),
    };

    pub(crate) fn running_of(&self, workload: &Address) -> Vec<&Pod> {
        self.running
            .iter()
            .filter(|pod| pod.belongs_to(workload))
            .collect()
    }

    pub(crate) fn get(&self, workload: &Address) -> Option<&Workload> {
        self.found.get(workload)
    }
}
