//! The `rollout` component's part of the plan.

use super::field::{At, Checked};
use super::format;
use super::scope::Scope;
use crate::objects::{ObjectRef, names};

#[derive(Clone)]
pub(crate) struct RolloutSpec {
    pub(crate) objects: Vec<ObjectRef>,
    /// Over the StatefulSets, Deployments and DaemonSets in `namespace`.
    pub(crate) selector: Option<String>,
    pub(crate) namespace: String,
}

pub(super) fn check(entry: &format::Rollout, at: &At, scope: &Scope<'_>) -> Checked<RolloutSpec> {
    let objects = at.field("objects").all(&entry.objects, |text| {
        ObjectRef::parse(text, &scope.namespace)
    })?;
    let selector = at
        .field("selector")
        .optional(&entry.selector, names::selector)?;
    if objects.is_empty() && selector.is_none() {
        return Err(at
            .field("selector")
            .problem("name `objects`, or give a `selector` that isn't empty"));
    }
    Ok(RolloutSpec {
        objects,
        selector,
        namespace: scope.namespace.clone(),
    })
}
