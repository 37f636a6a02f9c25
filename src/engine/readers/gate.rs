//! What a gate has answered: whether a workload can spare a pod.

/// A gate is healthy if it has no faults.
#[derive(Clone, Debug, Default)]
pub(crate) struct GateStatus {
    pub(crate) faults: Vec<Fault>,
    /// The name of the leader's pod.
    pub(crate) leader: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    /// The pod's name or the object that has the fault. None if it concerns the whole.
    pub(crate) of: Option<String>,
    pub(crate) message: String,
}

impl GateStatus {
    /// Whether both have the same leader, and faults in the same places.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let places = self.faults.iter().map(|fault| &fault.of);
        self.leader == other.leader && places.eq(other.faults.iter().map(|fault| &fault.of))
    }
}
