//! A preflight: seeing every consumer healthy, and its material proven, before a step that relies on that.

use std::collections::BTreeSet;

use super::consumer::Consumer;
use super::eviction;
use super::gate::Fault;
use super::proof::ProbeResult;
use super::workloads::WorkloadStatus;
use crate::clock::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Demand {
    /// Every pod is ready, and every gate healthy.
    Health,
    /// Every probed port answers, too.
    Answers,
    /// And shows the material that was stored at this time.
    Proof { stored_at: Time },
}

impl Demand {
    /// Of a workload that keystrap leaves alone, only the probes count.
    pub(crate) fn concerns(self, consumer: &Consumer) -> bool {
        !consumer.is_left_alone() || consumer.has_probes() && self != Self::Health
    }

    pub(crate) fn faults(self, consumer: &Consumer, status: &WorkloadStatus) -> Vec<Fault> {
        let list = &status.list;
        if consumer.is_left_alone() {
            let counts =
                |result: &&ProbeResult| self != Self::Answers || result.failure().is_some();
            return list
                .failed_results()
                .into_iter()
                .filter(counts)
                .map(fault_of)
                .collect();
        }
        if !matches!(self, Self::Proof { .. }) {
            return eviction::faults(
                status,
                &list.pods.iter().map(|pod| pod.uid.clone()).collect(),
            );
        }
        // A gate's members need not be the pods of the consumer that it gates.
        let is_of_other_member = |result: &&ProbeResult| {
            !result.has_passed() && !list.pods.iter().any(|pod| pod.name == result.pod)
        };
        let mut faults = eviction::faults(status, &BTreeSet::new());
        faults.extend(
            list.all_results()
                .iter()
                .filter(is_of_other_member)
                .map(fault_of),
        );
        faults
    }
}

fn fault_of(result: &ProbeResult) -> Fault {
    Fault {
        of: Some(result.pod.clone()),
        message: result.to_string(),
    }
}
