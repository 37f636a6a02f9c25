//! The `rollout` component's part of the plan.

use std::time::Duration;

use super::consumer_spec::{ConsumerSpec, RestartOn, RestartRules};
use super::field::{At, Checked};
use super::scope::Scope;
use super::{consumer, format};
use crate::objects::kind::{DAEMON_SET, STATEFUL_SET};
use crate::objects::{ObjectRef, names};

#[derive(Clone)]
pub(crate) struct RolloutSpec {
    pub(crate) objects: Vec<ObjectRef>,
    /// Over the StatefulSets, Deployments and DaemonSets in `namespace`.
    pub(crate) selector: Option<String>,
    pub(crate) namespace: String,
    /// Those of the objects whose outdated pods are evicted.
    pub(crate) replaced: Vec<ConsumerSpec>,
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
        replaced: replaced(entry, &objects, at, scope)?,
        objects,
        selector,
        namespace: scope.namespace.clone(),
    })
}

fn replaced(
    entry: &format::Rollout,
    objects: &[ObjectRef],
    at: &At,
    scope: &Scope<'_>,
) -> Checked<Vec<ConsumerSpec>> {
    let gate = at.field("gate").optional(&entry.gate, |name| {
        let rollout = consumer::component(name, scope).and_then(|gate| gate.rollout.0.as_ref());
        if rollout.is_some_and(|rollout| rollout.replace_outdated == Some(true)) {
            return Err(format!(
                "`{name}` replaces pods itself, so it can't be this one's gate"
            ));
        }
        consumer::gate(name, scope)
    })?;
    match entry.replace_outdated {
        None if gate.is_some() => {
            return Err(at.field("gate").problem("needs `replaceOutdated: true`"));
        }
        None | Some(false) => return Ok(Vec::new()),
        Some(true) => {}
    }
    let workloads = objects
        .iter()
        .filter_map(|object| object.among(&[STATEFUL_SET, DAEMON_SET]));
    let replaced: Vec<ConsumerSpec> = workloads
        .map(|object| ConsumerSpec {
            object,
            rules: RestartRules {
                reloads: false,
                evict: false,
                restart_on: RestartOn::Any,
                gate: gate.clone(),
                probes: Vec::new(),
                reload_timeout: Duration::ZERO,
                refresh: false,
                replace_outdated: true,
            },
        })
        .collect();
    if replaced.is_empty() {
        return Err(at
            .field("replaceOutdated")
            .problem("needs a StatefulSet or DaemonSet under `objects`"));
    }
    Ok(replaced)
}
