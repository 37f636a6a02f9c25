//! From a plan and the flags to the components that run.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::args::Shared;
use super::error::UsageError;
use crate::clock::MINUTE;
use crate::components::bundle::{Bundle, PlanClaims};
use crate::components::etcd::Etcd;
use crate::components::pki::Pki;
use crate::components::release::Release;
use crate::components::release::migration::Migration;
use crate::components::rollout::Rollout;
use crate::consumers::{Consumer, Members};
use crate::error::Result;
use crate::lifecycle::{Component, Entry, Gate, Options, Rotation, StatusGate};
use crate::plan::{Body, ComponentSpec, ConsumerSpec, Draft, Hook, Plan};

pub(super) const DEFAULT_TIMEOUT: Duration = MINUTE.saturating_mul(5);
const BUNDLE_TIMEOUT: Duration = MINUTE.saturating_mul(2);

type AnyComponent = Rc<dyn Component>;

pub(super) fn draft(shared: &Shared) -> Result<Draft> {
    let draft = Draft::read(shared.file.as_deref().ok_or(UsageError::NoPlan)?)?;
    Ok(draft.or_schedule(shared.schedule.as_deref()))
}

/// The namespace of whatever names none itself. `ambient` is the pod's or the kubeconfig context's.
pub(super) fn namespace<'a>(
    shared: &'a Shared,
    draft: Option<&'a Draft>,
    ambient: Option<&'a str>,
) -> String {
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

/// A component as the consumers that name it as their `gate` see it.
#[derive(Clone)]
struct Named {
    component: AnyComponent,
    gate: Rc<dyn Gate>,
    members: Option<Rc<dyn Members>>,
}

/// The components that the flags select, and apart from those the ones that serve them as gates.
pub(super) fn entries(
    plan: Plan,
    shared: &Shared,
    options: &Options,
) -> Result<(Vec<Entry>, Vec<AnyComponent>)> {
    let selected = select(&plan, shared, options)?;
    let claims = Rc::new(PlanClaims::of(&plan, &selected));
    let running: Vec<&ComponentSpec> = plan
        .components
        .iter()
        .filter(|spec| selected.contains(&spec.name))
        .collect();
    let yields: BTreeMap<String, usize> = (0..running.len())
        .map(|place| {
            (
                running[place].name.clone(),
                yields_to(running[place], &running[place + 1..]),
            )
        })
        .collect();

    let mut built: BTreeMap<String, Named> = BTreeMap::new();
    let (mut entries, mut consulted) = (Vec::new(), Vec::new());
    let mut specs: Vec<(usize, ComponentSpec)> = plan.components.into_iter().enumerate().collect();
    // A gate must exist before the consumers that name it.
    specs.sort_by_key(|(_, spec)| {
        (
            !spec.body.consumers().is_empty(),
            matches!(spec.body, Body::Pki(_)),
        )
    });
    for (place, spec) in specs {
        let (kind, skip) = (kind(&spec.body), skip(&spec, shared, options));
        let usual_timeout = if matches!(spec.body, Body::Bundle(_)) {
            BUNDLE_TIMEOUT
        } else {
            DEFAULT_TIMEOUT
        };
        let timeout = spec.timeout.or(shared.timeout).unwrap_or(usual_timeout);
        let gate_of = |consumer: &ConsumerSpec| built.get(consumer.gate.as_ref()?);
        let mut consumers = Vec::new();
        for consumer in spec.body.consumers() {
            let named = gate_of(consumer);
            if selected.contains(&spec.name) {
                consulted.extend(named.map(|named| named.component.clone()));
            }
            let members = named.and_then(|named| named.members.clone());
            consumers.push(Consumer::new(
                consumer.clone(),
                named.map(|named| named.gate.clone()),
                members,
            ));
        }
        let named = match spec.body {
            Body::Pki(pki) => Named::by_status(Pki::new(&plan.name, *pki, consumers)),
            Body::Etcd(etcd) => {
                let etcd = Rc::new(Etcd::new(*etcd));
                Named {
                    component: etcd.clone(),
                    gate: etcd.clone(),
                    members: Some(etcd),
                }
            }
            Body::Rollout(rollout) => Named::by_status(Rollout {
                spec: rollout,
                replaced: consumers,
                awaits_deletion: false,
            }),
            Body::Bundle(bundle) => {
                Named::by_status(Bundle::new(bundle, &plan.name, &spec.name, claims.clone()))
            }
            Body::Release(release) => Named::by_status(Release {
                spec: *release,
                access: shared.access(),
            }),
            Body::Migration(migration) => Named::by_status(Migration { spec: migration }),
        };
        if let Some(&yields_to) = yields.get(&spec.name) {
            let component = named.component.clone();
            entries.push((
                place,
                Entry {
                    name: spec.name.clone(),
                    kind,
                    timeout,
                    skip,
                    yields_to,
                    component,
                },
            ));
        }
        built.insert(spec.name, named);
    }
    entries.sort_by_key(|(place, _)| *place);
    Ok((
        entries.into_iter().map(|(_, entry)| entry).collect(),
        consulted,
    ))
}

impl Named {
    fn by_status(component: impl Component + 'static) -> Self {
        let component: AnyComponent = Rc::new(component);
        Self {
            gate: Rc::new(StatusGate(component.clone())),
            component,
            members: None,
        }
    }
}

/// A sick consumer must not keep the next components' certificates from being renewed, nor the
/// bundle or release that gates it, or the rollout that replaces its pods, from bringing the cure.
fn yields_to(spec: &ComponentSpec, following: &[&ComponentSpec]) -> usize {
    let consumers = spec.body.consumers();
    if consumers.is_empty() || !matches!(spec.body, Body::Pki(_)) {
        return 0;
    }
    let issuers = following
        .iter()
        .take_while(|other| matches!(other.body, Body::Pki(_)))
        .count();
    let may_cure = |other: &&ComponentSpec| {
        consumers.iter().any(|consumer| match &other.body {
            Body::Bundle(_) | Body::Release(_) => consumer.gate.as_ref() == Some(&other.name),
            Body::Rollout(rollout) => rollout
                .replaced
                .iter()
                .any(|workload| workload.object == consumer.object),
            _ => false,
        })
    };
    issuers.max(
        following
            .iter()
            .rposition(may_cure)
            .map_or(0, |place| place + 1),
    )
}

fn select(plan: &Plan, shared: &Shared, options: &Options) -> Result<Vec<String>, UsageError> {
    let only: Vec<String> = shared
        .only
        .iter()
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    let names = |specs: &[&ComponentSpec]| {
        specs
            .iter()
            .map(|spec| spec.name.clone())
            .collect::<Vec<String>>()
    };
    let mut specs: Vec<&ComponentSpec> = plan.components.iter().collect();
    if let Some(unknown) = only
        .iter()
        .find(|name| !specs.iter().any(|spec| spec.name == **name))
    {
        return Err(UsageError::UnknownComponent {
            name: unknown.clone(),
            known: names(&specs),
        });
    }
    specs.retain(|spec| only.is_empty() || only.contains(&spec.name));
    let Some(rotate) = options.rotate else {
        return Ok(names(&specs));
    };
    specs.retain(|spec| matches!(spec.body, Body::Pki(_)));
    if specs.is_empty() {
        return Err(UsageError::NothingToRotate);
    }
    if rotate.what == Rotation::Leaves {
        return Ok(names(&specs));
    }
    if specs.len() > 1 && only.is_empty() {
        return Err(UsageError::SeveralAuthorities {
            components: names(&specs),
        });
    }
    match specs
        .iter()
        .find(|spec| matches!(&spec.body, Body::Pki(pki) if pki.authority.external))
    {
        Some(external) => Err(UsageError::ExternalAuthority {
            component: external.name.clone(),
        }),
        None => Ok(names(&specs)),
    }
}

fn skip(spec: &ComponentSpec, shared: &Shared, options: &Options) -> Option<&'static str> {
    let prepares = match (spec.hook, &spec.body) {
        (Some(hook), _) => hook == Hook::Pre,
        (None, Body::Pki(_) | Body::Migration(_)) => true,
        (None, Body::Rollout(rollout)) => !rollout.replaced.is_empty(),
        (None, _) => false,
    };
    if shared.dir.is_some() && !matches!(spec.body, Body::Pki(_)) {
        return Some("it needs a cluster");
    }
    if options.hook == Some(Hook::Pre) && !prepares {
        return Some("it runs after the workloads are in place");
    }
    None
}
