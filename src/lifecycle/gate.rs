//! A gate says whether a workload can spare a pod. What a pod serves is another question, which probes answer.

use std::rc::Rc;

use async_trait::async_trait;

use super::component::Component;
use super::context::Context;
use crate::error::Result;
use crate::objects::readiness::State;

#[async_trait(?Send)]
pub(crate) trait Gate {
    async fn check(&self, context: &Context) -> Result<GateStatus>;

    /// Moves leadership away from the member of this name.
    async fn hand_over(&self, _context: &Context, _leader: &str) -> Result<()> {
        Ok(())
    }
}

/// A gate is healthy if it has no faults.
#[derive(Clone, Debug, Default)]
pub(crate) struct GateStatus {
    pub(crate) faults: Vec<Fault>,
    /// The name of the leader's pod.
    pub(crate) leader: Option<String>,
}

impl GateStatus {
    /// Whether both have the same leader, and faults in the same places.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        self.leader == other.leader
            && self
                .faults
                .iter()
                .map(|fault| &fault.of)
                .eq(other.faults.iter().map(|fault| &fault.of))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    /// The pod's name or the object that has the fault. None if it concerns the whole.
    pub(crate) of: Option<String>,
    pub(crate) message: String,
}

/// Makes a gate of any component, by way of its status.
pub(crate) struct StatusGate(pub(crate) Rc<dyn Component>);

#[async_trait(?Send)]
impl Gate for StatusGate {
    async fn check(&self, context: &Context) -> Result<GateStatus> {
        let aside = context.aside();
        self.0.status_as_deployed(&aside).await?;
        let report = aside.report();
        let unready = report
            .objects
            .iter()
            .filter(|row| row.health > State::Staged);
        let mut faults: Vec<Fault> = unready
            .map(|row| Fault {
                of: Some(format!("{}/{}", row.namespace, row.object)),
                message: row.to_string(),
            })
            .collect();
        if faults.is_empty() && !report.is_healthy() {
            faults.push(Fault {
                of: None,
                message: report.summary(),
            });
        }
        Ok(GateStatus {
            faults,
            leader: None,
        })
    }
}
