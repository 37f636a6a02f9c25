//! From a plan and the flags to the components that run.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::args::Shared;
use crate::clock::MINUTE;
use crate::components::bundle::{Bundle, PlanClaims};
use crate::components::etcd::Etcd;
use crate::components::pki::Pki;
use crate::components::release::Release;
use crate::components::release::migration::Migration;
use crate::components::rollout::Rollout;
use crate::error::{Error, Result};
use crate::lifecycle::{Component, Entry, Gate, Options, StatusGate};

use crate::plan::{Body, ComponentSpec, Draft, Hook, Plan};
use crate::restart::Consumer;

pub(super) const DEFAULT_TIMEOUT: Duration = MINUTE.saturating_mul(5);
const BUNDLE_TIMEOUT: Duration = MINUTE.saturating_mul(2);

type AnyComponent = Rc<dyn Component>;

pub(super) fn draft(shared: &Shared) -> Result<Draft> {
    Draft::read(shared.file.as_deref().ok_or_else(|| {
        Error::Invalid("name the plan with -f PLAN; `keystrap init etcd` prints one to start from".to_owned())
    })?)
}

/// The namespace of whatever names none itself. `ambient` is the pod's or the kubeconfig context's.
pub(super) fn namespace<'a>(shared: &'a Shared, draft: Option<&'a Draft>, ambient: Option<&'a str>) -> String {
    shared
        .namespace
        .as_deref()
        .or(draft.and_then(Draft::namespace))
        .or(ambient)
        .unwrap_or("default")
        .to_ascii_lowercase()
}

pub(super) fn kind(body: &Body) -> &'static str {
    match body {
        Body::Pki(_) => "pki",
        Body::Rollout(_) => "rollout",
        Body::Etcd(_) => "etcd",
        Body::Bundle(_) => "bundle",
        Body::Release(_) => "release",
        Body::Migration(_) => "migration",
    }
}

/// The components that the flags select, and apart from those the ones that serve them as gates.
pub(super) fn entries(plan: Plan, shared: &Shared, options: &Options) -> Result<(Vec<Entry>, Vec<AnyComponent>)> {
    let selected = select(&plan, shared, options)?;
    let mut gates: BTreeMap<String, (Rc<dyn Gate>, AnyComponent)> = BTreeMap::new();
    let (mut entries, mut consulted, claims) = (Vec::new(), Vec::new(), Rc::new(PlanClaims::of(&plan, &selected)));
    let mut specs: Vec<(usize, ComponentSpec)> = plan.components.into_iter().enumerate().collect();
    // A gate must exist before the consumers that name it.
    specs.sort_by_key(|(_, spec)| matches!(spec.body, Body::Pki(_)));
    for (place, spec) in specs {
        let (kind, skip, is_selected) = (kind(&spec.body), skip(&spec, shared, options), selected.contains(&spec.name));
        let timeout = spec.timeout.or(shared.timeout).unwrap_or(if matches!(spec.body, Body::Bundle(_)) {
            BUNDLE_TIMEOUT
        } else {
            DEFAULT_TIMEOUT
        });
        let mut own_gate: Option<Rc<dyn Gate>> = None;
        let component: AnyComponent = match spec.body {
            Body::Pki(pki) => {
                let consumer = |consumer: &crate::plan::ConsumerSpec| {
                    let gate = consumer.gate.as_ref().and_then(|name| gates.get(name));
                    consulted.extend(gate.filter(|_| is_selected).map(|(_, component)| component.clone()));
                    Consumer { spec: consumer.clone(), gate: gate.map(|(gate, _)| gate.clone()) }
                };
                Rc::new(Pki { consumers: pki.consumers.iter().map(consumer).collect(), spec: *pki })
            }
            Body::Etcd(etcd) => {
                let etcd = Rc::new(Etcd { spec: etcd });
                own_gate = Some(etcd.clone());
                etcd
            }
            Body::Rollout(rollout) => Rc::new(Rollout { spec: rollout, awaits_deletion: false }),
            Body::Bundle(bundle) => Rc::new(Bundle::new(bundle, &plan.name, &spec.name, claims.clone())),
            Body::Release(release) => Rc::new(Release { spec: *release, access: shared.access() }),
            Body::Migration(migration) => Rc::new(Migration { spec: migration }),
        };
        gates.insert(
            spec.name.clone(),
            (own_gate.unwrap_or_else(|| Rc::new(StatusGate(component.clone()))), component.clone()),
        );
        entries.extend(is_selected.then_some((place, Entry { name: spec.name, kind, timeout, skip, component })));
    }
    entries.sort_by_key(|(place, _)| *place);
    Ok((entries.into_iter().map(|(_, entry)| entry).collect(), consulted))
}

fn select(plan: &Plan, shared: &Shared, options: &Options) -> Result<Vec<String>> {
    let only: Vec<String> = shared.only.iter().map(|name| name.trim().to_ascii_lowercase()).collect();
    let names = |specs: &[&ComponentSpec]| specs.iter().map(|spec| spec.name.clone()).collect::<Vec<String>>();
    let mut specs: Vec<&ComponentSpec> = plan.components.iter().collect();
    if let Some(unknown) = only.iter().find(|name| !specs.iter().any(|spec| spec.name == **name)) {
        return Err(Error::Invalid(format!(
            "--only: the plan has no component `{unknown}`, only: {}",
            names(&specs).join(", ")
        )));
    }
    specs.retain(|spec| only.is_empty() || only.contains(&spec.name));
    let Some(rotate) = options.rotate else {
        return Ok(names(&specs));
    };
    specs.retain(|spec| matches!(spec.body, Body::Pki(_)));
    let external = specs.iter().find(|spec| matches!(&spec.body, Body::Pki(pki) if pki.authority.external));
    match (specs.len(), external) {
        (0, _) => Err(Error::Invalid("there is no pki component to rotate".to_owned())),
        (2.., _) if rotate.authority && only.is_empty() => Err(Error::Invalid(format!(
            "say whose CA to replace, with --only and one of: {}",
            names(&specs).join(", ")
        ))),
        (_, Some(spec)) if rotate.authority => Err(Error::Refused(format!(
            "the CA of `{}` is external: its owner adds the new root to its Secret, and replaces the CA once `keystrap deploy` has spread that bundle",
            spec.name
        ))),
        _ => Ok(names(&specs)),
    }
}

fn skip(spec: &ComponentSpec, shared: &Shared, options: &Options) -> Option<&'static str> {
    let prepares = spec.hook.map_or(matches!(spec.body, Body::Pki(_) | Body::Migration(_)), |hook| hook == Hook::Pre);
    if shared.dir.is_some() && !matches!(spec.body, Body::Pki(_)) {
        return Some("it needs a cluster");
    }
    (options.hook == Some(Hook::Pre) && !prepares).then_some("it runs after the workloads are in place")
}
