//! The `migration` component: version hooks, run from inside a chart's own upgrade.
//!
//! While Helm runs an upgrade's hooks, the highest record is `pending-upgrade` and names the target.

use async_trait::async_trait;

use super::actions;
use super::decision::select_hooks;
use super::history::{History, Status};
use crate::engine::status::{self, Finding};
use crate::error::Result;
use crate::lifecycle::{Component, Context, Deployed, Needs, Permissions};
use crate::objects::kind::SECRET;
use crate::plan::{Hook, MigrationSpec, VersionHook};

pub(crate) struct Migration {
    pub(crate) spec: MigrationSpec,
}

impl Migration {
    /// What was found, and the hooks of the upgrade under way.
    fn due(&self, history: &History) -> (status::Status, Vec<&VersionHook>) {
        let healthy = |reason: &'static str, message: String| {
            status::Status::healthy(Finding::new(reason, message))
        };
        match (&history.latest, &history.installed) {
            (None, _) => {
                let why = format!(
                    "skipped: Helm has no record of the release {} in namespace {}. Argo CD keeps none; under Flux, set the migration's storageNamespace",
                    self.spec.release, self.spec.storage_namespace
                );
                (
                    status::Status::unknown(Finding::new("Skipped", why)),
                    Vec::new(),
                )
            }
            (Some(latest), Some(installed)) if latest.status == Status::PendingUpgrade => {
                let hooks = select_hooks(&self.spec.hooks, installed, &latest.chart.version);
                let message = format!(
                    "version hooks between {installed} and {}: {}",
                    latest.chart.version,
                    hooks.len()
                );
                (healthy("Upgrading", message), hooks)
            }
            (Some(latest), _) => (
                healthy(
                    "NoUpgrade",
                    format!("no upgrade is under way: {}", latest.describe()),
                ),
                Vec::new(),
            ),
        }
    }

    async fn history(&self, context: &Context) -> Result<History> {
        History::read(&self.spec.storage_namespace, &self.spec.release, context).await
    }
}

#[async_trait(?Send)]
impl Component for Migration {
    fn permissions(&self, _: Needs, permissions: &mut Permissions) {
        permissions.over(SECRET, &self.spec.storage_namespace, &["list"]);
        actions::permissions(&self.spec.hooks, permissions);
    }

    async fn deploy(&self, context: &Context) -> Result<Deployed> {
        let history = self.history(context).await?;
        let (found, hooks) = self.due(&history);
        let Some(side) = context.options.hook else {
            if !hooks.is_empty() {
                return Ok(status::Status::unknown(Finding::new(
                    "Skipped",
                    "skipped: only --hook pre or --hook post tells on which side of the upgrade this runs",
                )).into());
            }
            return Ok(found.into());
        };
        for hook in hooks {
            actions::run(
                if side == Hook::Pre {
                    &hook.before
                } else {
                    &hook.after
                },
                history.installed_revision,
                context,
            )
            .await?;
        }
        Ok(found.into())
    }

    async fn status(&self, context: &Context) -> Result<status::Status> {
        let (found, _) = self.due(&self.history(context).await?);
        Ok(found)
    }
}
