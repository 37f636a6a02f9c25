//! A gate says whether a workload can spare a pod. It is all that restarts know of etcd.

use std::rc::Rc;

use async_trait::async_trait;

use super::{Component, Context};
use crate::error::Result;
use crate::objects::readiness::State;
use crate::x509::Certificate;

#[async_trait(?Send)]
pub(crate) trait Gate {
    async fn look(&self, context: &Context) -> Result<Look>;

    /// Moves leadership away from the member of this name.
    async fn hand_over(&self, _context: &Context, _leader: &str) -> Result<()> {
        Ok(())
    }

    /// A TLS handshake with each port of each member. Empty if the gate knows no endpoints.
    async fn handshakes(&self, _context: &Context) -> Result<Vec<Handshake>> {
        Ok(Vec::new())
    }
}

/// A gate is healthy if it has no faults.
#[derive(Clone, Debug, Default)]
pub(crate) struct Look {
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

pub(crate) struct Handshake {
    /// The name of the member's pod.
    pub(crate) member: String,
    pub(crate) endpoint: String,
    /// A peer port may use another CA, or be closed to all but its peers.
    pub(crate) is_peer_port: bool,
    pub(crate) outcome: Result<Greeting, String>,
}

/// What a server shows of itself in a handshake.
pub(crate) struct Greeting {
    pub(crate) served: Certificate,
    /// The subjects of the CAs whose clients it accepts. Empty if it asks for no client certificate.
    pub(crate) accepts: Vec<Vec<u8>>,
}

/// Makes a gate of any component, by way of its status.
pub(crate) struct StatusGate(pub(crate) Rc<dyn Component>);

#[async_trait(?Send)]
impl Gate for StatusGate {
    async fn look(&self, context: &Context) -> Result<Look> {
        let aside = context.aside();
        self.0.status(&aside).await?;
        let report = aside.report();
        let unready = report.objects.iter().filter(|row| row.health != State::Ready);
        let mut faults: Vec<Fault> = unready
            .map(|row| Fault { of: Some(format!("{}/{}", row.namespace, row.object)), message: row.to_string() })
            .collect();
        if faults.is_empty() && !report.is_healthy() {
            faults.push(Fault { of: None, message: report.summary() });
        }
        Ok(Look { faults, leader: None })
    }
}
