//! The `release` component. keystrap reads Helm's records and decides; the real `helm` renders and applies.

mod actions;
mod chart;
mod contents;
mod decision;
mod error;
mod helm;
mod history;
mod identity;
pub(crate) mod migration;
pub(crate) mod owner;
mod target;
mod upgrade;

use async_trait::async_trait;

use super::rollout::waiting::{self, Target};
use crate::cluster::lease::Lease;
use crate::engine::status::{self, Finding};
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::{Attempt, Component, Context, Deployed, Needs, Permissions};
use crate::objects::kind::SECRET;
use crate::plan::manifest::Manifest;
use chart::Charts;
use decision::Decision;
use error::ReleaseError;
use history::{Revision, Status};

pub(crate) use target::Release;

#[async_trait(?Send)]
impl Component for Release {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions.over(
            SECRET,
            &self.spec.namespace,
            &["get", "list", "create", "update", "patch", "delete"],
        );
        permissions.lease(&self.lease());
        self.spec
            .values_from
            .iter()
            .chain(&self.spec.owner)
            .for_each(|object| permissions.on_named(object, &["get"]));
        actions::permissions(&self.spec.hooks, permissions);
        permissions.notes.insert(format!(
            "What the chart of the release `{}` renders can't be known from the plan. Add get, list, watch, create, update, patch and delete on its kinds.",
            self.spec.name
        ));
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        upgrade::deploy(self, context).await?;
        Ok(Deployed::Applied)
    }

    async fn wait(&self, context: &Context) -> Result<status::Status> {
        let settled = async || {
            Ok(match self.history(context).await?.latest {
                Some(latest) if latest.status == Status::Deployed => Attempt::Done(latest),
                Some(latest) if latest.status == Status::Failed => {
                    return Err(ReleaseError::FailedRevision {
                        revision: latest.describe(),
                    }
                    .into());
                }
                Some(latest) => Attempt::NotYet(latest.describe()),
                None => Attempt::NotYet("not installed yet".to_owned()),
            })
        };
        let latest = context
            .poll(&format!("release/{}", self.spec.name), settled)
            .await?;
        waiting::until_ready(&targets(Some(&latest))?, context).await
    }

    async fn status(&self, context: &Context) -> Result<status::Status> {
        let helm = self.helm(context);
        let mut wanted = self.wanted(&Charts::new(&helm), context).await?;
        let history = self.history(context).await?;
        // A look pulls no chart that the plan names exactly.
        if self.is_spelt_otherwise(&wanted, &history)
            && let Some(installed) = &history.installed
        {
            wanted.chart.version = installed.clone();
        }
        let decision = decision::decide(
            &self.spec,
            &wanted,
            &history,
            false,
            crate::clock::Time::now(),
        )?;
        let mut found = waiting::look(&targets(history.latest.as_ref())?, context).await?;
        let (reason, message) = decision.explain(&wanted, &history);
        context
            .report()
            .applied(decision == Decision::UpToDate, reason, &message);
        let finding = Finding::new(reason, message);
        match decision {
            Decision::UpToDate => {}
            Decision::Busy { .. } => {
                found.health = Ok(finding.clone());
                found.progress = Some(finding);
            }
            _ => found.health = Err(finding),
        }
        Ok(found)
    }

    async fn status_as_deployed(&self, context: &Context) -> Result<status::Status> {
        waiting::look(
            &targets(self.history(context).await?.latest.as_ref())?,
            context,
        )
        .await
    }

    async fn destroy(&self, context: &Context) -> Result<()> {
        let Some(latest) = self.removable(context).await? else {
            return Ok(());
        };
        let mut leaving = Vec::new();
        if !context.options.dry_run {
            let cluster = context.cluster()?;
            let uninstall = async {
                let settled = async || {
                    let latest = self.removable(context).await?;
                    let busy = latest.as_ref().and_then(|latest| {
                        decision::busy_until(&self.spec, latest, crate::clock::Time::now())
                            .map(|until| decision::busy(latest, until))
                    });
                    Ok(busy.map_or(Attempt::Done(latest), Attempt::NotYet))
                };
                let Some(latest) = context
                    .poll(&format!("release/{}", self.spec.name), settled)
                    .await?
                else {
                    return Ok(());
                };
                let is_removed = |manifest: &Manifest| {
                    manifest.body.annotation("helm.sh/resource-policy") != "keep"
                };
                for Manifest { object, .. } in latest.manifests()?.into_iter().filter(is_removed) {
                    let found = cluster.find(&object).await?;
                    leaving.extend(found.map(|(_, live)| (object, Some(live.uid().to_owned()))));
                }
                self.helm(context).uninstall(&latest, false).await
            };
            Lease::new(cluster, &self.lease())
                .hold(context.limit(), uninstall)
                .await?
                .completed()?;
        }
        self.changed(
            "uninstalled",
            "Destroyed",
            format!("chart {}", latest.chart),
            context,
        );
        // Helm's record of the objects is gone by the time that `wait_deleted` runs.
        if context.options.no_wait {
            Ok(())
        } else {
            waiting::until_gone(leaving, context).await
        }
    }

    async fn wait_deleted(&self, context: &Context) -> Result<()> {
        let gone = async || {
            Ok(match self.history(context).await?.latest {
                Some(latest) if latest.status != Status::Uninstalled => {
                    Attempt::NotYet(latest.describe())
                }
                _ => Attempt::Done(()),
            })
        };
        context
            .poll(&format!("release/{}", self.spec.name), gone)
            .await
    }
}

/// The objects that a revision has in the cluster.
fn targets(revision: Option<&Revision>) -> Result<Vec<Target>> {
    match revision {
        Some(revision) if revision.status != Status::Uninstalled => {
            Ok(revision.manifests()?.iter().map(Target::of).collect())
        }
        _ => Ok(Vec::new()),
    }
}
