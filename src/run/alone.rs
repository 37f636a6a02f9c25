//! The steps that an issuer takes alone. It is deployed only in a `Group`.

use async_trait::async_trait;

use super::destroy;
use super::group::Group;
use super::issuer::Issuer;
use super::report::Report;
use crate::engine::Spec;
use crate::engine::status::{self, Status};
use crate::error::{Class, Result};
use crate::lifecycle::{Attempt, Component, Context, Needs, Permissions};
use crate::objects::Address;
use crate::objects::kind::{CLAIM, CONFIG_MAP, EVENT, POD, SECRET};
use crate::plan::MemberSets;
use crate::pods::mismatches;

impl Issuer {
    fn members(&self) -> &MemberSets {
        self.component
            .spec
            .pki()
            .map_or(const { &MemberSets::new() }, |pki| &pki.members)
    }

    async fn look(&self, context: &Context) -> Result<Report> {
        Ok(Group::of(self, context).look().await?.remove(0))
    }
}

#[async_trait(?Send)]
impl Component for Issuer {
    fn permissions(&self, needs: Needs, permissions: &mut Permissions) {
        let component = &self.component;
        for object in component.written.iter().chain(&component.state_secrets) {
            if !object.kind.is(SECRET) && !object.kind.is(CONFIG_MAP) {
                permissions.on(object, &["get", "update"]);
                continue;
            }
            permissions.over(object.kind, &object.namespace, &["create"]);
            permissions.on(object, &["get", "patch"]);
            if needs.destroy && component.spec.deletes_on_destroy() {
                permissions.on(object, &["delete"]);
            }
            permissions.over(EVENT, &object.namespace, &["create"]);
            // To see who reads the material, and to refuse to make anew what pods still run on.
            permissions.over(POD, &object.namespace, &["list"]);
        }
        for object in &component.formers {
            permissions.on(object, &["get", "patch"]);
        }
        for namespace in component.namespaces_of_claims() {
            permissions.over(CLAIM, namespace, &["list"]);
        }
        let external = match &component.spec {
            Spec::Secrets(secrets) => secrets.external.as_slice(),
            Spec::Pki(_) => &[],
        };
        for object in component
            .inputs
            .iter()
            .chain(external)
            .chain(&component.credentials)
        {
            permissions.on(object, &["get"]);
        }
        for follower in &self.followers {
            follower.permissions(
                Needs {
                    destroy: false,
                    ..needs
                },
                permissions,
            );
        }
        mismatches::permissions(self.members(), permissions);
        // Only `rotate --force` deletes pods, and it leaves a `secrets` component out.
        let rotate = needs.rotate && component.spec.pki().is_some();
        for consumer in &self.consumers {
            consumer.permissions(Needs { rotate, ..needs }, permissions);
        }
        for gated in &self.selectors {
            for namespace in component.namespaces_of(&gated.selector) {
                gated.permissions(namespace, Needs { rotate, ..needs }, permissions);
            }
        }
    }

    async fn wait(&self, context: &Context) -> Result<Status> {
        let look = async || {
            Ok(match self.look(context).await?.status {
                Ok(status) if status.is_healthy() => Attempt::Done(status),
                Ok(status) => Attempt::NotYet(status.summary().to_owned()),
                // Another run may be just about to mend it.
                Err(refusal) if refusal.class == Class::Refused => {
                    Attempt::NotYet(refusal.to_string())
                }
                Err(error) => return Err(error),
            })
        };
        context.poll(&self.subject(), look).await
    }

    async fn status(&self, context: &Context) -> Result<Status> {
        self.look(context).await?.or_refusal()
    }

    async fn mismatches(&self, context: &Context) -> Result<Vec<String>> {
        let found = self.found.borrow().clone();
        let workloads = self.consumers.iter().map(|consumer| consumer.object());
        let unseen: Vec<&Address> = workloads
            .filter(|workload| !found.contains(workload))
            .collect();
        let mut all = mismatches::of(&unseen, self.members(), context).await?;
        all.extend(status::schedule_mismatches(&self.component.spec));
        Ok(all)
    }

    async fn destroy(&self, context: &Context) -> Result<()> {
        if !self.component.spec.deletes_on_destroy() {
            context.report().applied(
                true,
                "Retained",
                "the Secrets stay, as deletionPolicy is not Delete",
            );
            return Ok(());
        }
        destroy::remove(self, context).await
    }

    async fn wait_deleted(&self, context: &Context) -> Result<()> {
        if !self.component.spec.deletes_on_destroy() {
            return Ok(());
        }
        destroy::wait(self, context).await
    }
}
