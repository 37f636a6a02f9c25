//! The `pki` component: a CA, its certificates, and the bundles that trust it.
//!
//! `observed` reads. `planner` decides what happens next, without I/O. `driver` loops, and `perform` acts.

mod authority;
mod definition;
mod destroy;
mod drift;
mod driver;
mod error;
mod family;
mod guards;
mod health;
mod intent;
mod issue;
mod leaf;
mod misfits;
mod observed;
mod ownership;
mod perform;
mod places;
mod planner;
mod remnants;
mod retired;
mod rotation;
mod situation;
mod state;
mod step;
mod supply;
mod takeover;
mod warnings;
mod writes;

use std::rc::Rc;

use async_trait::async_trait;

use super::chore;
use super::footprint::Footprint;
use crate::consumers::{Consumer, fit};
use crate::error::{Class, Result};
use crate::lifecycle::{Attempt, Component, Context, Deployed, Needs, Permissions};
use crate::material::removal;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::plan::{DataSpec, PkiSpec};
use definition::Definition;
use observed::Observed;

#[derive(Clone)]
pub(crate) struct Pki(Rc<Definition>);

impl Pki {
    /// `followers` sign with its CA or with one below it. Each stands after the one that makes its CA.
    pub(crate) fn new(
        plan: &str,
        spec: PkiSpec,
        consumers: Vec<Consumer>,
        followers: Vec<Self>,
        footprint: Footprint,
    ) -> Self {
        let followers = followers.into_iter().map(|follower| follower.0).collect();
        Self(Rc::new(Definition::new(
            plan, spec, consumers, followers, footprint,
        )))
    }
}

#[async_trait(?Send)]
impl Component for Pki {
    fn permissions(&self, needs: Needs, permissions: &mut Permissions) {
        let spec = &self.0.spec;
        for address in places::written(spec) {
            if address.kind.is(SECRET) || address.kind.is(CONFIG_MAP) {
                chore::permissions(address, spec.delete_on_destroy, needs, permissions);
            } else {
                permissions.on(address, &["get", "update"]);
            }
        }
        permissions.on(&spec.authority.secret, &["get"]);
        for input in spec.data.iter().flat_map(DataSpec::inputs) {
            permissions.on(&input.object, &["get"]);
        }
        for follower in &self.0.followers {
            Self(follower.clone()).permissions(
                Needs {
                    destroy: false,
                    ..needs
                },
                permissions,
            );
        }
        fit::permissions(&spec.members, permissions);
        for consumer in &self.0.consumers {
            consumer.permissions(needs, permissions);
        }
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        driver::deploy(&self.0, context).await
    }

    async fn wait(&self, context: &Context) -> Result<()> {
        let look = async || {
            let mut seen = Observed::read(&self.0, context).await?;
            health::look_at_consumers(&self.0, &mut seen, context).await?;
            match health::report(&self.0, &seen, context) {
                Err(refusal) if refusal.class == Class::Refused => {
                    return Ok(Attempt::NotYet(refusal.to_string()));
                }
                reported => reported?,
            }
            let report = context.report();
            Ok(Attempt::done_if(report.is_healthy(), &report.summary()))
        };
        context
            .poll(&self.0.spec.authority.secret.to_string(), look)
            .await
    }

    async fn status(&self, context: &Context) -> Result<()> {
        driver::status(&self.0, context).await
    }

    async fn misfits(&self, context: &Context) -> Result<Vec<String>> {
        misfits::find(&self.0.spec, context).await
    }

    async fn destroy(&self, context: &Context) -> Result<()> {
        let find = async || destroy::removals(&self.0, context).await;
        removal::destroy(self.0.spec.delete_on_destroy, find, context).await
    }

    async fn wait_deleted(&self, context: &Context) -> Result<()> {
        let spec = &self.0.spec;
        let find = async || destroy::removals(&self.0, context).await;
        removal::wait(
            spec.delete_on_destroy,
            &spec.authority.secret,
            find,
            context,
        )
        .await
    }
}

#[cfg(test)]
mod tests;
