//! The `secrets` component: passwords, keys, and what is built from them.
//!
//! `observed` reads, `planner` decides what happens next without I/O, and `driver` loops.

mod definition;
mod destroy;
mod driver;
mod health;
mod ledger;
mod observed;
mod planner;

use std::rc::Rc;

use async_trait::async_trait;

use super::footprint::Footprint;
use super::{chore, data};
use crate::consumers::{Consumer, fit};
use crate::error::Result;
use crate::lifecycle::{Attempt, Component, Context, Deployed, Needs, Permissions};
use crate::material::removal;
use crate::plan::{MemberSets, SecretsSpec};
use definition::Definition;

pub(crate) struct Secrets(Rc<Definition>);

impl Secrets {
    /// `has_readers` says that values of later components follow from its own.
    pub(crate) fn new(
        plan: &str,
        spec: SecretsSpec,
        consumers: Vec<Consumer>,
        has_readers: bool,
        footprint: Footprint,
    ) -> Self {
        Self(Rc::new(Definition::new(
            plan,
            spec,
            consumers,
            has_readers,
            footprint,
        )))
    }
}

#[async_trait(?Send)]
impl Component for Secrets {
    fn permissions(&self, needs: Needs, permissions: &mut Permissions) {
        let spec = &self.0.spec;
        for item in &spec.data {
            chore::permissions(&item.object, spec.delete_on_destroy, needs, permissions);
            for input in item.inputs() {
                permissions.on(&input.object, &["get"]);
            }
        }
        for consumer in &self.0.consumers {
            // Only `rotate --force` deletes pods, and it leaves this component out.
            consumer.permissions(
                Needs {
                    rotate: false,
                    ..needs
                },
                permissions,
            );
        }
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        driver::deploy(&self.0, context).await
    }

    async fn wait(&self, context: &Context) -> Result<()> {
        let look = async || {
            health::look(&self.0, context).await?;
            let report = context.report();
            Ok(Attempt::done_if(report.is_healthy(), &report.summary()))
        };
        context.poll(&self.0.holder().to_string(), look).await
    }

    async fn status(&self, context: &Context) -> Result<()> {
        driver::status(&self.0, context).await
    }

    async fn misfits(&self, context: &Context) -> Result<Vec<String>> {
        let spec = &self.0.spec;
        let mut misfits = fit::of_consumers(&spec.consumers, &MemberSets::new(), context).await?;
        misfits.extend(data::report::misfits(&spec.data, spec.schedule.as_ref()));
        Ok(misfits)
    }

    async fn destroy(&self, context: &Context) -> Result<()> {
        let find = async || destroy::removals(&self.0, context).await;
        removal::destroy(self.0.spec.delete_on_destroy, find, context).await
    }

    async fn wait_deleted(&self, context: &Context) -> Result<()> {
        let find = async || destroy::removals(&self.0, context).await;
        removal::wait(
            self.0.spec.delete_on_destroy,
            self.0.holder(),
            find,
            context,
        )
        .await
    }
}
