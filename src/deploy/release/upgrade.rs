//! Bringing a release to what is wanted: one decision at a time, each from a fresh look at its records.

use std::path::PathBuf;

use super::actions;
use super::chart::Charts;
use super::decision::{self, Decision, Wanted};
use super::error::ReleaseError;
use super::helm::Helm;
use super::history::History;
use super::identity::Identity;
use super::target::Release;
use crate::clock::Time;
use crate::cluster::lease::Lease;
use crate::error::Result;
use crate::lifecycle::{Attempt, Context};
use crate::plan::{ChartRef, VersionHook};

pub(super) async fn deploy(release: &Release, context: &Context) -> Result<()> {
    for needed in release.spec.values_from.iter().chain(&release.spec.owner) {
        // An earlier component may be about to create it.
        if context.options.dry_run && context.cluster()?.find(needed).await?.is_none() {
            release.changed(
                "deployed",
                "Pending",
                format!("once {needed} exists"),
                context,
            );
            return Ok(());
        }
    }
    let helm = release.helm(context);
    let charts = Charts::new(&helm);
    let (mut wanted, history) =
        tokio::try_join!(release.wanted(&charts, context), release.history(context))?;
    if release.is_spelt_otherwise(&wanted, &history) {
        wanted.chart = charts
            .identify_by_content(&release.spec.chart, &wanted.chart)
            .await?;
    }
    let upgrade = Upgrade {
        release,
        helm: &helm,
        charts: &charts,
        wanted: &wanted,
        context,
    };
    let decision = decision::decide(
        &release.spec,
        &wanted,
        &history,
        release.spec.force,
        Time::now(),
    )?;
    if decision == Decision::UpToDate {
        let (reason, message) = decision.explain(&wanted, &history);
        tracing::info!("release/{}: {message}", release.spec.name);
        context.report().applied(true, reason, message);
        return Ok(());
    }
    if context.options.dry_run {
        return upgrade.preview(decision, &history).await;
    }
    // Every chart on the way is fetched before anything changes.
    upgrade.route(&history).await?;
    let address = release.lease();
    let lease = Lease::new(context.cluster()?, &address);
    lease
        .hold(context.limit(), upgrade.carry_out(&lease))
        .await?
        .completed()
}

struct Upgrade<'a> {
    release: &'a Release,
    helm: &'a Helm<'a>,
    charts: &'a Charts<'a>,
    wanted: &'a Wanted,
    context: &'a Context,
}

impl Upgrade<'_> {
    async fn carry_out(&self, lease: &Lease<'_>) -> Result<()> {
        let spec = &self.release.spec;
        let context = self.context;
        let mut has_applied = false;
        let mut has_arrived = false;
        loop {
            let settled = async || {
                let history = self.release.history(context).await?;
                Ok(
                    match decision::decide(spec, self.wanted, &history, spec.force, Time::now())? {
                        busy @ Decision::Busy { .. } => {
                            Attempt::NotYet(busy.explain(self.wanted, &history).1)
                        }
                        decision => Attempt::Done((decision, history)),
                    },
                )
            };
            let (decision, history) = context
                .poll(&format!("release/{}", spec.name), settled)
                .await?;
            lease.confirm().await?;
            let owed = decision::owed_hook(&spec.hooks, &history);
            let decision = if has_applied && owed.is_some() {
                Decision::FinishHook
            } else {
                decision
            };
            let (reason, mut message) = decision.explain(self.wanted, &history);
            match (decision, &history.latest) {
                (Decision::FinishHook, Some(latest)) => {
                    actions::run(
                        owed.map_or(&[], |hook| &hook.after),
                        latest.owed_since(),
                        context,
                    )
                    .await?;
                    latest.clear_after_owed(context).await?;
                    continue;
                }
                // Once is enough, whatever a forced run or a second look would say.
                _ if has_arrived => return Ok(()),
                (Decision::MarkFailed, Some(latest)) if !latest.mark_failed(context).await? => {
                    continue;
                }
                (Decision::MarkFailed, _) => {}
                (Decision::Purge, Some(latest)) => self.helm.uninstall(latest, true).await?,
                (Decision::Install | Decision::Upgrade(_), _) => {
                    let (hook, chart) = self.route(&history).await?.swap_remove(0);
                    if let (Some(hook), None) = (hook, owed) {
                        actions::run(&hook.before, history.installed_revision, context).await?;
                    }
                    self.helm
                        .apply(
                            &chart,
                            self.wanted,
                            &history,
                            hook.filter(|hook| !hook.after.is_empty())
                                .map(decision::hook_label),
                        )
                        .await?;
                    has_applied = true;
                    has_arrived = hook.is_none_or(|hook| hook.version == self.wanted.chart.version);
                    if !has_arrived && let Some(hook) = hook {
                        message = format!("{message}: by way of {}", hook.version);
                    }
                }
                _ => return Ok(()),
            }
            self.release
                .changed(action(decision), reason, message, context);
        }
    }

    /// Each stop with its hook and its chart. The last is the target.
    async fn route(&self, history: &History) -> Result<Vec<(Option<&VersionHook>, PathBuf)>> {
        let spec = &self.release.spec;
        let target = &self.wanted.chart;
        let mut stops = Vec::new();
        let mut last_hook = None;
        for hook in self.hooks(history) {
            if hook.version == target.version {
                last_hook = Some(hook);
                break;
            }
            let chart = self
                .charts
                .obtain(
                    &self.chart_of(hook)?,
                    &Identity {
                        name: target.name.clone(),
                        version: hook.version.clone(),
                    },
                )
                .await;
            stops.push((
                Some(hook),
                chart.map_err(|cause| ReleaseError::UnobtainableStop {
                    version: hook.version.clone(),
                    cause,
                })?,
            ));
        }
        stops.push((last_hook, self.charts.obtain(&spec.chart, target).await?));
        Ok(stops)
    }

    /// One whose `after` is still owed comes first.
    fn hooks(&self, history: &History) -> Vec<&VersionHook> {
        let hooks = &self.release.spec.hooks;
        let target = &self.wanted.chart.version;
        let Some(installed) = &history.installed else {
            return Vec::new();
        };
        let owed = decision::owed_hook(hooks, history)
            .filter(|hook| hook.version == *installed && hook.version <= *target);
        owed.into_iter()
            .chain(decision::select_hooks(hooks, installed, target))
            .collect()
    }

    fn chart_of(&self, hook: &VersionHook) -> Result<ChartRef> {
        match (&hook.chart, &self.release.spec.chart) {
            (Some(own), _) => Ok(own.clone()),
            (
                None,
                ChartRef::Remote {
                    reference, repo, ..
                },
            ) => Ok(ChartRef::Remote {
                reference: reference.clone(),
                repo: repo.clone(),
                version: Some(hook.version.for_pull()),
            }),
            (None, ChartRef::Local(_)) => {
                Err(ReleaseError::NoChartForHook(hook.version.clone()).into())
            }
        }
    }

    async fn preview(&self, decision: Decision, history: &History) -> Result<()> {
        let (reason, message) = decision.explain(self.wanted, history);
        if matches!(decision, Decision::Busy { .. }) {
            self.context.report().progressing(true, reason, message);
            return Ok(());
        }
        let mut way = String::new();
        for hook in self.hooks(history) {
            if hook.version != self.wanted.chart.version {
                self.chart_of(hook)?;
            }
            way += &format!("; with the hook at {}", hook.version);
            actions::run(&hook.before, history.installed_revision, self.context).await?;
            actions::run(&hook.after, history.installed_revision, self.context).await?;
        }
        self.release
            .changed(action(decision), reason, message + &way, self.context);
        Ok(())
    }
}

fn action(decision: Decision) -> &'static str {
    match decision {
        Decision::Install => "installed",
        Decision::Purge => "uninstalled",
        Decision::Upgrade(decision::Cause::Older) => "downgraded",
        Decision::Upgrade(_) => "upgraded",
        _ => "repaired",
    }
}
