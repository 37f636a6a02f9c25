//! The marks that stop Helm, Argo CD and Flux from deleting an object whose template has gone, and that let a template take it back.

use super::command::HelmRelease;
use super::stored::marks::MANAGED_BY;
use crate::objects::{Edit, Record};

const HELM_POLICY: &str = "helm.sh/resource-policy";
const ARGO_SYNC: &str = "argocd.argoproj.io/sync-options";
const ARGO_COMPARE: &str = "argocd.argoproj.io/compare-options";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const HELM_RELEASE: &str = "meta.helm.sh/release-name";
const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub(super) const MARKS: [&str; 6] = [
    HELM_RELEASE,
    HELM_NAMESPACE,
    HELM_POLICY,
    ARGO_SYNC,
    ARGO_COMPARE,
    FLUX_PRUNE,
];

/// The second is what Argo CD tracks by before 3.0, unless it is told to use the first.
const ARGO_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];

pub(crate) fn is_helms(record: &Record) -> bool {
    record.annotation(HELM_RELEASE).is_some()
}

/// Helm looks for these before any hook runs, so a Secret must have them before a template renders it.
pub(crate) fn mark_as_helms(
    record: Option<&Record>,
    release: &HelmRelease,
    plan: &str,
    edit: &mut Edit,
) {
    let stored = record.and_then(|record| record.annotation(HELM_RELEASE));
    if stored.is_some_and(|name| name != release.name && name.replace('.', "-") != plan) {
        return;
    }
    edit.labels
        .entry(MANAGED_BY.0.to_owned())
        .or_insert(Some("Helm".to_owned()));
    for (name, value) in [
        (HELM_RELEASE, release.name.as_str()),
        (HELM_NAMESPACE, &release.namespace),
        (HELM_POLICY, "keep"),
    ] {
        edit.annotations
            .entry(name.to_owned())
            .or_insert(Some(value.to_owned()));
    }
}

/// What the edit states already, as from a `secretTemplate`, stands.
pub(crate) fn mark(record: Option<&Record>, edit: &mut Edit) {
    let Some(record) = record else {
        return;
    };
    let has_label =
        |label: &str| record.labels.contains_key(label) && !edit.labels.contains_key(label);
    let is_argos = record
        .annotation("argocd.argoproj.io/tracking-id")
        .is_some()
        || ARGO_LABELS.into_iter().any(has_label);
    let mut marks = Vec::new();
    if is_helms(record) {
        marks.push((HELM_POLICY, "keep".to_owned()));
    }
    if has_label("kustomize.toolkit.fluxcd.io/name") {
        marks.push((FLUX_PRUNE, "disabled".to_owned()));
    }
    if is_argos {
        marks.push((
            ARGO_SYNC,
            with_options(
                record.annotation(ARGO_SYNC),
                &["Prune=false", "Delete=false"],
            ),
        ));
        marks.push((
            ARGO_COMPARE,
            with_options(record.annotation(ARGO_COMPARE), &["IgnoreExtraneous"]),
        ));
    }
    for (name, value) in marks {
        edit.annotations
            .entry(name.to_owned())
            .or_insert(Some(value));
    }
}

/// A comma-separated list of options, with `ours` in place of any of the same names.
fn with_options(list: Option<&str>, ours: &[&str]) -> String {
    let is_ours = |option: &str| {
        ours.iter()
            .any(|our| our.split('=').next() == option.split('=').next())
    };
    let theirs = list.unwrap_or_default().split(',').map(str::trim);
    let kept = theirs.filter(|option| !option.is_empty() && !is_ours(option));
    Vec::from_iter(kept.chain(ours.iter().copied())).join(",")
}
