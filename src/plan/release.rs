//! The `release` component's part of the plan.

use std::time::Duration;

use serde_json::{Value, json};

use super::chart::{ChartRef, release_name, repository_url};
use super::field::{At, Checked};
use super::hooks::{self, VersionHook};
use super::scope::Scope;
use super::untyped::Untyped;
use super::values::{self, Override};
use super::yaml::Source;
use super::{duration, format};
use crate::clock::MINUTE;
use crate::objects::ObjectRef;

const MAX_PADDING: usize = 200_000;

pub(crate) struct ReleaseSpec {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) chart: ChartRef,
    pub(crate) file_values: Value,
    pub(crate) values_from: Option<ObjectRef>,
    pub(crate) values: Value,
    pub(crate) overrides: Vec<Override>,
    pub(crate) owner: Option<ObjectRef>,
    pub(crate) atomic: bool,
    pub(crate) force: bool,
    pub(crate) skip_dependencies: bool,
    pub(crate) allow_downgrade: bool,
    pub(crate) pending_timeout: Duration,
    pub(crate) purge_failed_install: bool,
    pub(crate) hooks: Vec<VersionHook>,
}

pub(super) fn check(
    entry: &format::Release,
    component: &str,
    at: &At,
    scope: &Scope<'_>,
) -> Checked<ReleaseSpec> {
    let named = |text: &str| ObjectRef::parse(text, &scope.namespace);
    let repo = at.field("repo").optional(&entry.repo, repository_url)?;
    let chart = at.field("chart").required(&entry.chart, |text| {
        ChartRef::parse(text, repo.as_deref(), entry.version.get(), scope)
    })?;
    if matches!(chart, ChartRef::Local(_)) && entry.version.get().is_some() {
        return Err(at
            .field("version")
            .problem("applies only to a repository or registry: a folder or archive has the version that it has"));
    }
    let mut file_values = json!({});
    for document in at
        .field("valuesFiles")
        .all(&entry.values_files, |path| values_file(path, scope))?
        .concat()
    {
        values::merge(&mut file_values, document);
    }
    let overrides: Vec<Override> = entry
        .overrides
        .iter()
        .flatten()
        .map(|(key, value)| {
            at.field("overrides")
                .field(key)
                .check(Override::parse(key, &value.0))
        })
        .collect::<Checked<_>>()?;
    if overrides.iter().map(Override::padding).sum::<usize>() > MAX_PADDING {
        return Err(at.field("overrides").problem(format!(
            "their indexes add up past the limit of {MAX_PADDING}"
        )));
    }
    let inline = at.field("values").check(as_map(entry.values.clone()))?;
    if entry.values_from.get().is_none() && !overrides.is_empty() {
        let mut merged = file_values.clone();
        values::merge(&mut merged, inline.clone());
        at.field("overrides").check(
            overrides
                .iter()
                .try_for_each(|entry| entry.apply(&mut merged)),
        )?;
    }
    Ok(ReleaseSpec {
        name: at
            .field("name")
            .check(release_name(entry.name.get().unwrap_or(component)))?,
        namespace: scope.namespace.clone(),
        chart,
        file_values,
        values_from: at.field("valuesFrom").optional(&entry.values_from, named)?,
        values: inline,
        overrides,
        owner: at.field("owner").optional(&entry.owner, named)?,
        atomic: entry.atomic.unwrap_or(false),
        force: entry.force.unwrap_or(false),
        skip_dependencies: entry.skip_dependencies.unwrap_or(false),
        allow_downgrade: entry.allow_downgrade.unwrap_or(true),
        pending_timeout: at
            .field("pendingTimeout")
            .optional(&entry.pending_timeout, duration::parse)?
            .unwrap_or(15 * MINUTE),
        purge_failed_install: entry.purge_failed_install.unwrap_or(false),
        hooks: hooks::check(&entry.hooks, at.field("hooks"), scope)?,
    })
}

/// Several documents in one file merge in order, as in Helm 4.
fn values_file(path: &str, scope: &Scope<'_>) -> Result<Vec<Value>, String> {
    let documents: Vec<Untyped> = Source::read(&scope.path(path))?.last_key_wins().all()?;
    documents
        .iter()
        .try_for_each(|document| scope.budget.spend_on_document(&document.0))?;
    documents
        .into_iter()
        .map(|document| as_map(document).map_err(|cause| format!("{path}: {cause}")))
        .collect()
}

fn as_map(values: Untyped) -> Result<Value, String> {
    match values.0 {
        Value::Null => Ok(json!({})),
        map @ Value::Object(_) => Ok(map),
        _ => Err("values must be a map".to_owned()),
    }
}
