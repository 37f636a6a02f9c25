//! The `bundle` component's part of the plan.

use std::collections::BTreeSet;

use super::field::{At, Checked};
use super::format;
use super::manifest::Manifest;
use super::scope::Scope;

pub(crate) struct BundleSpec {
    pub(crate) manifests: Vec<Manifest>,
    /// Where the inventory lives.
    pub(crate) namespace: String,
    pub(crate) adopt: bool,
}

pub(super) fn check(entry: &format::Manifests, at: &At, scope: &Scope<'_>) -> Checked<BundleSpec> {
    Ok(BundleSpec {
        manifests: manifests(entry, at, scope)?,
        namespace: scope.namespace.clone(),
        adopt: entry.adopt.unwrap_or(false),
    })
}

pub(super) fn manifests(
    entry: &format::Manifests,
    at: &At,
    scope: &Scope<'_>,
) -> Checked<Vec<Manifest>> {
    let mut all: Vec<Manifest> = at
        .field("paths")
        .all(&entry.paths, |path| {
            Manifest::load(&scope.path(path), &scope.namespace, &scope.budget)
        })?
        .into_iter()
        .flatten()
        .collect();
    for (at, inline) in at.field("objects").each(&entry.objects) {
        all.extend(at.check(Manifest::within(
            &scope.budget,
            inline.0.clone(),
            &scope.namespace,
        ))?);
    }
    if all.is_empty() {
        return Err(at.problem(
            "holds no object; an empty bundle would prune everything, which is what `keystrap destroy` is for",
        ));
    }
    let mut seen = BTreeSet::new();
    match all
        .iter()
        .find(|manifest| !seen.insert((manifest.object.to_string(), &manifest.object.namespace)))
    {
        Some(twice) => Err(at.problem(format!("{} is in it twice", twice.object))),
        None => Ok(all),
    }
}
