//! The `migration` component: version hooks, run from inside a chart's own upgrade.
//!
//! While Helm runs an upgrade's hooks, the highest record is `pending-upgrade` and names the target.

use async_trait::async_trait;

use super::actions;
use super::decision::select_hooks;
use super::history::{History, Status};
use crate::error::Result;
use crate::lifecycle::{Component, Context, Deployed, Needs, Permissions};
use crate::objects::kind::SECRET;
use crate::plan::{Hook, MigrationSpec, VersionHook};

pub(crate) struct Migration {
    pub(crate) spec: MigrationSpec,
}

impl Migration {
    /// The hooks of the upgrade under way. Reports what was found.
    fn due(&self, history: &History, context: &Context) -> Vec<&VersionHook> {
        let mut report = context.report();
        match (&history.latest, &history.installed) {
            (None, _) => report.unknown(
                "Skipped",
                format!(
                    "skipped: Helm has no record of the release {} in namespace {}. Argo CD keeps none; under Flux, set the migration's storageNamespace",
                    self.spec.release, self.spec.storage_namespace
                ),
            ),
            (Some(latest), Some(installed)) if latest.status == Status::PendingUpgrade => {
                let hooks = select_hooks(&self.spec.hooks, installed, &latest.chart.version);
                report.healthy(
                    true,
                    "Upgrading",
                    format!(
                        "version hooks between {installed} and {}: {}",
                        latest.chart.version,
                        hooks.len()
                    ),
                );
                return hooks;
            }
            (Some(latest), _) => report.healthy(
                true,
                "NoUpgrade",
                format!("no upgrade is under way: {}", latest.describe()),
            ),
        }
        Vec::new()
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
        let hooks = self.due(&history, context);
        let Some(side) = context.options.hook else {
            if !hooks.is_empty() {
                context.report().unknown(
                    "Skipped",
                    "skipped: only --hook pre or --hook post tells on which side of the upgrade this runs",
                );
            }
            return Ok(Deployed::Reported);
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
        Ok(Deployed::Reported)
    }

    async fn status(&self, context: &Context) -> Result<()> {
        self.due(&self.history(context).await?, context);
        Ok(())
    }
}
