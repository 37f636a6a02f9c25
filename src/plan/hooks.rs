//! Version hooks and their actions, for `release` and `migration`.

use serde_json::Value;

use super::chart::{ChartRef, release_name};
use super::field::{At, Checked, List, Text};
use super::manifest::Manifest;
use super::rollout::{self, RolloutSpec};
use super::scope::Scope;
use super::version::Version;
use super::{bundle, format};
use crate::objects::PatchType;
use crate::objects::kind::KindRef;
use crate::objects::{ObjectRef, names};

pub(crate) struct MigrationSpec {
    pub(crate) release: String,
    pub(crate) storage_namespace: String,
    pub(crate) hooks: Vec<VersionHook>,
}

pub(crate) struct VersionHook {
    pub(crate) version: Version,
    pub(crate) chart: Option<ChartRef>,
    pub(crate) before: Vec<Action>,
    pub(crate) after: Vec<Action>,
}

pub(crate) enum Action {
    Delete {
        what: Selection,
        orphan: bool,
    },
    Apply(Vec<Manifest>),
    Patch {
        what: Selection,
        kind: PatchType,
        patch: Value,
    },
    Wait(RolloutSpec),
}

pub(crate) enum Selection {
    Named(ObjectRef),
    Labelled {
        kind: KindRef,
        namespace: String,
        selector: String,
    },
}

pub(super) fn check_migration(
    entry: &format::Migration,
    at: &At,
    scope: &Scope<'_>,
) -> Checked<MigrationSpec> {
    if let Some((at, _)) = at
        .field("hooks")
        .each(&entry.hooks)
        .find(|(_, hook)| hook.chart.get().is_some())
    {
        return Err(at
            .field("chart")
            .problem("a migration runs inside one upgrade and installs no chart"));
    }
    Ok(MigrationSpec {
        release: at.field("release").required(&entry.release, release_name)?,
        storage_namespace: at
            .field("storageNamespace")
            .optional(&entry.storage_namespace, names::label)?
            .unwrap_or_else(|| scope.namespace.clone()),
        hooks: check(&entry.hooks, at.field("hooks"), scope)?,
    })
}

/// The hooks, in ascending order of version.
pub(super) fn check(
    entries: &List<format::VersionHook>,
    at: At,
    scope: &Scope<'_>,
) -> Checked<Vec<VersionHook>> {
    let mut hooks: Vec<VersionHook> = Vec::new();
    for (at, entry) in at.each(entries) {
        let version = at
            .field("version")
            .required(&entry.version, Version::parse)?;
        if hooks.iter().any(|other| other.version == version) {
            return Err(at
                .field("version")
                .problem(format!("two hooks have the version {version}")));
        }
        let actions = |field: &str, list: &List<format::Action>| {
            at.field(field)
                .each(list)
                .map(|(at, entry)| action(entry, &at, scope))
                .collect::<Checked<_>>()
        };
        hooks.push(VersionHook {
            chart: at.field("chart").optional(&entry.chart, |text| {
                ChartRef::parse(text, None, entry.version.get(), scope)
            })?,
            version,
            before: actions("before", &entry.before)?,
            after: actions("after", &entry.after)?,
        });
    }
    hooks.sort_by(|left, right| left.version.cmp(&right.version));
    Ok(hooks)
}

fn action(entry: &format::Action, at: &At, scope: &Scope<'_>) -> Checked<Action> {
    match (&entry.delete, &entry.apply, &entry.patch, &entry.wait) {
        (
            Some(format::Delete {
                object,
                kind,
                name,
                selector,
                namespace,
                orphan,
            }),
            None,
            None,
            None,
        ) => {
            let what = selection(
                [object, kind, name, selector, namespace],
                &at.field("delete"),
                scope,
            )?;
            Ok(Action::Delete {
                what,
                orphan: orphan.unwrap_or(false),
            })
        }
        (None, Some(apply), None, None) if apply.adopt.is_some() => Err(at
            .field("apply")
            .field("adopt")
            .problem("is for a bundle: a hook applies whoever owns the object")),
        (None, Some(apply), None, None) => Ok(Action::Apply(bundle::manifests(
            apply,
            &at.field("apply"),
            scope,
        )?)),
        (
            None,
            None,
            Some(format::Patch {
                object,
                kind,
                name,
                selector,
                namespace,
                r#type,
                patch,
            }),
            None,
        ) => {
            let at = at.field("patch");
            let what = selection([object, kind, name, selector, namespace], &at, scope)?;
            let types = [
                ("merge", PatchType::Merge),
                ("strategic", PatchType::Strategic),
                ("json", PatchType::Json),
            ];
            match (at.field("type").choice(r#type, &types)?, &patch.0) {
                (None | Some(PatchType::Json), Value::Array(_)) => Ok(Action::Patch {
                    what,
                    kind: PatchType::Json,
                    patch: patch.0.clone(),
                }),
                (kind, Value::Object(_)) if kind != Some(PatchType::Json) => Ok(Action::Patch {
                    what,
                    kind: kind.unwrap_or(PatchType::Merge),
                    patch: patch.0.clone(),
                }),
                _ => Err(at
                    .field("patch")
                    .problem("must be a map, or for `type: json` a list of operations")),
            }
        }
        (None, None, None, Some(wait)) if wait.replace_outdated == Some(true) => Err(at
            .field("wait")
            .field("replaceOutdated")
            .problem("is for a rollout component: a hook only waits")),
        (None, None, None, Some(wait)) => Ok(Action::Wait(rollout::check(
            wait,
            &at.field("wait"),
            scope,
        )?)),
        _ => Err(at.problem("needs exactly one of delete, apply, patch and wait")),
    }
}

fn selection(
    [object, kind, name, selector, namespace]: [&Text; 5],
    at: &At,
    scope: &Scope<'_>,
) -> Checked<Selection> {
    let namespace = scope.namespace_or(namespace, at)?;
    let kind = at.field("kind").optional(kind, KindRef::parse)?;
    match (
        object.get(),
        kind,
        name.get(),
        at.field("selector").optional(selector, names::selector)?,
    ) {
        (Some(text), None, None, None) => at
            .field("object")
            .check(ObjectRef::parse(text, &namespace))
            .map(Selection::Named),
        (None, Some(kind), Some(name), None) => at
            .field("name")
            .check(ObjectRef::new(kind, &namespace, name))
            .map(Selection::Named),
        (None, Some(kind), None, Some(selector)) => Ok(Selection::Labelled {
            kind,
            namespace,
            selector,
        }),
        (None, Some(_), None, None) => Err(at.field("selector").problem(
            "give a `name`, or a `selector` that isn't empty: an empty one would match everything",
        )),
        _ => Err(at.problem("needs an `object`, or a `kind` with either a `name` or a `selector`")),
    }
}
