//! A gate says whether a workload can spare a pod. What a pod serves is another question, which probes answer.

use std::rc::Rc;

use async_trait::async_trait;

use super::component::Component;
use super::context::Context;
use crate::engine::readers::gate::{Fault, GateStatus};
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

/// Makes a gate of any component, by way of its status.
pub(crate) struct StatusGate(pub(crate) Rc<dyn Component>);

#[async_trait(?Send)]
impl Gate for StatusGate {
    async fn check(&self, context: &Context) -> Result<GateStatus> {
        let status = self.0.status_as_deployed(&context.aside()).await?;
        let unready = status
            .objects
            .iter()
            .filter(|row| row.health > State::Staged);
        let mut faults: Vec<Fault> = unready
            .map(|row| Fault {
                of: Some(format!("{}/{}", row.namespace, row.object)),
                message: row.to_string(),
            })
            .collect();
        if faults.is_empty() && !status.is_healthy() {
            faults.push(Fault {
                of: None,
                message: status.summary().to_owned(),
            });
        }
        Ok(GateStatus {
            faults,
            leader: None,
        })
    }
}
