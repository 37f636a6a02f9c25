//! What every component can do.

use std::rc::Rc;

use async_trait::async_trait;

use super::context::Context;
use super::permissions::{Needs, Permissions};
use crate::engine::status::Status;
use crate::error::Result;

/// Each step observes, decides and acts, and keeps no memory but what it stores, so a run can be
/// killed anywhere. A step that fails publishes what it has seen first.
#[async_trait(?Send)]
pub(crate) trait Component {
    /// Declares what the steps need from RBAC.
    fn permissions(&self, _needs: Needs, _permissions: &mut Permissions) {}

    /// Comes before any component is deployed, also in a pre hook that skips this one.
    async fn prepare(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    async fn deploy(&self, _context: &Context) -> Result<Deployed> {
        Ok(Deployed::Applied)
    }

    /// Waits until healthy, and writes nothing.
    async fn wait(&self, context: &Context) -> Result<Status> {
        self.status(context).await
    }

    /// One look, which writes nothing. Ill health is a finding, not an error.
    async fn status(&self, _context: &Context) -> Result<Status> {
        Ok(Status::default())
    }

    /// Like `status`, but only of what is in the cluster: a change that is yet to be deployed is no fault.
    async fn status_as_deployed(&self, context: &Context) -> Result<Status> {
        self.status(context).await
    }

    /// Where the plan and the cluster don't fit each other. Asked once every component has run.
    async fn mismatches(&self, _context: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn destroy(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// Waits until what `destroy` removes is gone.
    async fn wait_deleted(&self, _context: &Context) -> Result<()> {
        Ok(())
    }
}

pub(crate) enum Deployed {
    /// Its health is still to be awaited.
    Applied,
    /// The same, by a `wait` that needn't read again what `deploy` has seen.
    AppliedAndSeen(Rc<dyn Component>),
    /// There is nothing to wait for.
    Reported(Box<Status>),
}

impl From<Status> for Deployed {
    fn from(status: Status) -> Self {
        Self::Reported(Box::new(status))
    }
}
