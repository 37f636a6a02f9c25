//! What a release needs, and which version hooks lie on the way. Pure.

use serde_json::Value;

use super::contents::Contents;
use super::error::ReleaseError;
use super::history::{History, Revision, Status};
use super::identity::Identity;
use super::owner::Owner;
use crate::clock::Time;
use crate::error::Result;
use crate::plan::{ReleaseSpec, Version, VersionHook, values};

pub(super) struct Wanted {
    pub(super) chart: Identity,
    pub(super) contents: Option<Contents>,
    pub(super) values: Value,
    pub(super) owner: Option<Owner>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decision {
    UpToDate,
    /// Someone else's operation may be alive until then.
    Busy {
        until: Time,
    },
    /// A pending operation is dead, and its record must say so before Helm goes on.
    MarkFailed,
    /// Uninstall a first install that failed.
    Purge,
    /// With the chart's install hooks, also over the record of an earlier try.
    Install,
    /// An earlier run died between an upgrade and its hook's `after`.
    FinishHook,
    Upgrade(Cause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Newer,
    Older,
    /// Neither newer nor older, but not the same text.
    OtherBuild,
    Values,
    Edited,
    Owner,
    /// After a failure the cluster holds some of what failed, whatever the last good revision says.
    Recovery,
    Forced,
}

pub(super) fn decide(
    spec: &ReleaseSpec,
    wanted: &Wanted,
    history: &History,
    force: bool,
    now: Time,
) -> Result<Decision> {
    let Some(latest) = history
        .latest
        .as_ref()
        .filter(|latest| latest.status != Status::Uninstalled)
    else {
        return Ok(Decision::Install);
    };
    refuse_collision(spec, latest, &wanted.chart.name)?;
    if let Some(installed) = history
        .installed
        .as_ref()
        .filter(|installed| !spec.allow_downgrade && **installed > wanted.chart.version)
    {
        return Err(ReleaseError::Downgrade {
            release: spec.name.clone(),
            installed: installed.clone(),
            wanted: wanted.chart.version.clone(),
        }
        .into());
    }
    if latest.status.is_pending() {
        return Ok(busy_until(spec, latest, now)
            .map_or(Decision::MarkFailed, |until| Decision::Busy { until }));
    }
    let Some(installed) = &history.installed else {
        return Ok(if spec.purge_failed_install && !history.ever_good {
            Decision::Purge
        } else {
            Decision::Install
        });
    };
    // An `after` that fails must not keep out the values, or the older version, that would mend the release.
    let is_mending = |hook: &VersionHook| {
        hook.version == *installed
            && (wanted.chart.version < *installed || !values::same(&wanted.values, &latest.values))
    };
    if owed_hook(&spec.hooks, history).is_some_and(|hook| !is_mending(hook)) {
        return Ok(Decision::FinishHook);
    }
    Ok(Decision::Upgrade(
        match wanted.chart.version.cmp(installed) {
            std::cmp::Ordering::Greater => Cause::Newer,
            std::cmp::Ordering::Less => Cause::Older,
            _ if !wanted.chart.version.has_same_text(installed) => Cause::OtherBuild,
            _ if latest.status != Status::Deployed => Cause::Recovery,
            _ if !values::same(&wanted.values, &latest.values) => Cause::Values,
            _ if wanted
                .owner
                .as_ref()
                .map_or(latest.is_owned(), |owner| !owner.is_in(&latest.manifest)) =>
            {
                Cause::Owner
            }
            _ if wanted
                .contents
                .as_ref()
                .is_some_and(|contents| !latest.is_of(contents)) =>
            {
                Cause::Edited
            }
            _ if force => Cause::Forced,
            _ => return Ok(Decision::UpToDate),
        },
    ))
}

/// Helm itself would upgrade one chart to another, and delete the first one's objects.
pub(super) fn refuse_collision(spec: &ReleaseSpec, latest: &Revision, chart: &str) -> Result<()> {
    if latest.chart.name == chart {
        return Ok(());
    }
    Err(ReleaseError::Collision {
        release: spec.name.clone(),
        namespace: spec.namespace.clone(),
        found: latest.chart.name.clone(),
        wanted: chart.to_owned(),
    }
    .into())
}

/// Our own operations run under the Lease, so whoever holds that knows them to be dead.
pub(super) fn busy_until(spec: &ReleaseSpec, latest: &Revision, now: Time) -> Option<Time> {
    let until = latest.since + spec.pending_timeout;
    if latest.status.is_pending() && !latest.is_ours && now < until {
        Some(until)
    } else {
        None
    }
}

pub(super) fn busy(latest: &Revision, until: Time) -> String {
    format!(
        "{}, by someone else's Helm; it counts as dead from {until} (pendingTimeout)",
        latest.describe()
    )
}

/// The hooks with installed < version <= target, ascending.
pub(super) fn select_hooks<'a>(
    hooks: &'a [VersionHook],
    installed: &Version,
    target: &Version,
) -> Vec<&'a VersionHook> {
    hooks
        .iter()
        .filter(|hook| *installed < hook.version && hook.version <= *target)
        .collect()
}

/// The label counts only once its upgrade has succeeded.
pub(super) fn owed_hook<'a>(
    hooks: &'a [VersionHook],
    history: &History,
) -> Option<&'a VersionHook> {
    let label = history.latest.as_ref()?.after_owed.as_ref()?;
    let installed = history.installed.as_ref()?;
    hooks
        .iter()
        .find(|hook| hook_label(hook) == *label && hook.version <= *installed)
}

/// A version may be too long for a label, or end in a letter that one can't.
pub(super) fn hook_label(hook: &VersionHook) -> String {
    let version = hook.version.canonical();
    crate::objects::names::label_value(&version)
        .unwrap_or_else(|_| crate::digest::fingerprint([version]))
}

impl Decision {
    pub(super) fn explain(self, wanted: &Wanted, history: &History) -> (&'static str, String) {
        let chart = &wanted.chart;
        let installed = history
            .installed
            .as_ref()
            .map(Version::to_string)
            .unwrap_or_default();
        let latest = history
            .latest
            .as_ref()
            .map(Revision::describe)
            .unwrap_or_default();
        match self {
            Self::UpToDate => ("UpToDate", format!("up to date at {chart}")),
            Self::Busy { until } => (
                "Pending",
                history
                    .latest
                    .as_ref()
                    .map(|latest| busy(latest, until))
                    .unwrap_or_default(),
            ),
            Self::MarkFailed => ("Stuck", format!("{latest}, and its Helm is gone")),
            Self::Purge => (
                "FailedInstall",
                format!("{latest}, no revision was ever good, and purgeFailedInstall is set"),
            ),
            Self::Install if latest.is_empty() => ("Install", format!("install {chart}")),
            Self::Install => ("Install", format!("install {chart} afresh, as {latest}")),
            Self::FinishHook => (
                "HookUnfinished",
                "a version hook's `after` has not completed".to_owned(),
            ),
            Self::Upgrade(Cause::Newer | Cause::OtherBuild) => {
                ("Upgrade", format!("upgrade from {installed} to {chart}"))
            }
            Self::Upgrade(Cause::Older) => (
                "Downgrade",
                format!("downgrade from {installed} to {chart}"),
            ),
            Self::Upgrade(Cause::Values) => {
                ("ValuesChanged", format!("values changed, at {chart}"))
            }
            Self::Upgrade(Cause::Edited) => (
                "ChartChanged",
                format!("its files have changed, at {chart}"),
            ),
            Self::Upgrade(Cause::Owner) => (
                "OwnerChanged",
                format!("its objects' owner has changed, at {chart}"),
            ),
            Self::Upgrade(Cause::Recovery) => (
                "Recovery",
                format!("upgrade in place to {chart}, as {latest}"),
            ),
            Self::Upgrade(Cause::Forced) => ("Forced", format!("forced, at {chart}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Status::*;
    use super::*;
    use crate::plan::Body;

    fn spec(fields: &str) -> ReleaseSpec {
        let plan = crate::plan::tests::plan(&format!(
            "- {{name: a, release: {{chart: 'oci://r.example/app', {fields}}}}}"
        ))
        .unwrap();
        let Some(Body::Release(spec)) = plan
            .components
            .into_iter()
            .next()
            .map(|component| component.body)
        else {
            panic!()
        };
        *spec
    }

    fn chart(version: &str) -> Identity {
        Identity {
            name: "app".into(),
            version: Version::parse(version).unwrap(),
        }
    }

    /// Oldest first. Every revision began at time 0, and the decision is made at time 60.
    fn decision(fields: &str, revisions: &[(Status, &str)], target: &str) -> Result<Decision> {
        let revision = |(status, version): &(Status, &str)| {
            let chart = chart(version);
            let values = json!({});
            let manifest = String::new();
            let was_leaving = matches!(status, Uninstalling | Uninstalled);
            Ok(Revision {
                templates: Contents::default(),
                number: 1,
                status: *status,
                chart,
                values,
                manifest,
                since: Time(0),
                is_ours: false,
                is_server_side: false,
                after_owed: None,
                was_leaving,
                secret: Default::default(),
            })
        };
        let spec = spec(fields);
        let history = History::of(revisions.iter().rev().map(revision))?;
        decide(
            &spec,
            &Wanted {
                contents: None,
                chart: chart(target),
                values: spec.values.clone(),
                owner: None,
            },
            &history,
            spec.force,
            Time(60),
        )
    }

    #[test]
    fn each_history_has_its_decision() {
        let purge = "purgeFailedInstall: true";
        for (fields, revisions, target, expected) in [
            ("", &[][..], "1", Decision::Install),
            (
                "",
                &[(Deployed, "1.0.0+a")],
                "1.0.0+b",
                Decision::Upgrade(Cause::OtherBuild),
            ),
            (
                "",
                &[(Deployed, "1.0.0")],
                "v1.0.0",
                Decision::Upgrade(Cause::OtherBuild),
            ),
            ("", &[(Deployed, "1.0.0+a")], "1.0.0+a", Decision::UpToDate),
            (
                "values: {a: {}}",
                &[(Deployed, "1")],
                "1",
                Decision::UpToDate,
            ),
            (
                "values: {a: 1}",
                &[(Deployed, "1")],
                "1",
                Decision::Upgrade(Cause::Values),
            ),
            (
                "force: true",
                &[(Deployed, "1")],
                "1",
                Decision::Upgrade(Cause::Forced),
            ),
            (
                "",
                &[(Deployed, "1.9")],
                "1.10",
                Decision::Upgrade(Cause::Newer),
            ),
            ("", &[(Deployed, "2")], "1", Decision::Upgrade(Cause::Older)),
            (
                "",
                &[(Deployed, "1"), (Failed, "2")],
                "2",
                Decision::Upgrade(Cause::Newer),
            ),
            (
                purge,
                &[(Deployed, "1"), (Failed, "2")],
                "1",
                Decision::Upgrade(Cause::Recovery),
            ),
            (
                "",
                &[(Deployed, "1"), (PendingUpgrade, "2"), (Deployed, "1")],
                "1",
                Decision::UpToDate,
            ),
            (
                "",
                &[(Deployed, "1"), (Uninstalled, "2")],
                "1",
                Decision::Install,
            ),
            ("", &[(Failed, "1")], "1", Decision::Install),
            (
                "",
                &[(Deployed, "1"), (Superseded, "2"), (Failed, "1")],
                "2",
                Decision::Upgrade(Cause::Newer),
            ),
            (
                "",
                &[(Superseded, "1"), (Superseded, "2"), (Failed, "1")],
                "2",
                Decision::Upgrade(Cause::Recovery),
            ),
            (purge, &[(Failed, "1"), (Failed, "1")], "1", Decision::Purge),
            (
                purge,
                &[(Uninstalled, "1"), (Failed, "1")],
                "1",
                Decision::Install,
            ),
            (
                "",
                &[(PendingInstall, "1")],
                "1",
                Decision::Busy { until: Time(900) },
            ),
            (
                "pendingTimeout: 1m",
                &[(Deployed, "1"), (PendingRollback, "1")],
                "1",
                Decision::MarkFailed,
            ),
            (
                "pendingTimeout: 1m",
                &[(Uninstalling, "1")],
                "1",
                Decision::MarkFailed,
            ),
        ] {
            assert_eq!(
                decision(fields, revisions, target).unwrap(),
                expected,
                "{fields} {revisions:?} {target}"
            );
        }
        assert!(
            matches!(decision("allowDowngrade: false", &[(Deployed, "2")], "1"), Err(error) if error.class == crate::error::Class::Refused)
        );
    }

    #[test]
    fn stepwise_upgrades_run_the_same_hooks_as_one_leap() {
        let spec = spec("hooks: [{version: 7}, {version: 2}, {version: 5.0.0-rc.1}, {version: 5}]");
        let selected = |from: u8, to: u8| -> Vec<String> {
            select_hooks(
                &spec.hooks,
                &chart(&from.to_string()).version,
                &chart(&to.to_string()).version,
            )
            .iter()
            .map(|hook| hook.version.to_string())
            .collect()
        };
        assert_eq!(selected(2, 7), ["5.0.0-rc.1", "5", "7"]);
        assert!(selected(7, 1).is_empty());
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..200 {
            let mut versions = [0; 3].map(|_| random.u8(0..9));
            versions.sort_unstable();
            let [low, middle, high] = versions;
            assert_eq!(
                [selected(low, middle), selected(middle, high)].concat(),
                selected(low, high)
            );
        }
    }
}
