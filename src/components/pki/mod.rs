//! The `pki` component: a CA, its certificates, and the bundles that trust it.
//!
//! `snapshot` observes. `authority`, `leaf`, `rotation` and `work` decide, without I/O. `run` acts.

mod authority;
mod consumers;
mod destroy;
mod health;
mod keys;
mod leaf;
mod material;
mod ownership;
mod proof;
mod rotation;
mod run;
mod snapshot;
mod state;
mod work;
mod write;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::lifecycle::{Component, Context, Deployed, Needs, Permissions};
use crate::objects::kind::{CONFIG_MAP, POD, SECRET};
use crate::plan::PkiSpec;
use crate::restart::Consumer;
use snapshot::Snapshot;

pub(crate) use ownership::cert_manager_claim;

pub(crate) struct Pki {
    pub(crate) spec: PkiSpec,
    pub(crate) consumers: Vec<Consumer>,
}

#[async_trait(?Send)]
impl Component for Pki {
    fn permissions(&self, needs: Needs, permissions: &mut Permissions) {
        for address in snapshot::written(&self.spec) {
            if address.kind.is(SECRET) || address.kind.is(CONFIG_MAP) {
                permissions.over(address.kind, &address.namespace, &["create"]);
                permissions.on(
                    address,
                    if needs.destroy && self.spec.delete_on_destroy {
                        &["get", "patch", "delete"]
                    } else {
                        &["get", "patch"]
                    },
                );
            } else {
                permissions.on(address, &["get", "update"]);
            }
        }
        permissions.on(&self.spec.authority.secret, &["get"]);
        if !self.spec.authority.external {
            // To refuse a second CA while pods still run on the first.
            self.spec.leaves.iter().for_each(|leaf| permissions.over(POD, &leaf.secret.namespace, &["list"]));
        }
        self.consumers.iter().for_each(|consumer| consumer.permissions(needs, permissions));
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        run::deploy(self, context).await
    }

    async fn wait(&self, context: &Context) -> Result<()> {
        let look = async || {
            match health::report(&self.spec, &Snapshot::observe(&self.spec, context).await?, context) {
                Err(Error::Refused(why)) => return Ok(Err(why)),
                reported => reported?,
            }
            let report = context.report();
            Ok(if report.is_healthy() { Ok(()) } else { Err(report.summary()) })
        };
        context.poll(&self.spec.authority.secret.to_string(), look).await
    }

    async fn status(&self, context: &Context) -> Result<()> {
        let snapshot = Snapshot::observe(&self.spec, context).await?;
        health::report(&self.spec, &snapshot, context)?;
        consumers::report(self, &snapshot, context).await
    }

    async fn destroy(&self, context: &Context) -> Result<()> {
        destroy::destroy(&self.spec, context).await
    }

    async fn wait_deleted(&self, context: &Context) -> Result<()> {
        destroy::wait_deleted(&self.spec, context).await
    }
}

#[cfg(test)]
mod tests;
