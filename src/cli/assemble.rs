//! From a plan and the flags to the components that run.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::args::Shared;
use super::selection;
use crate::clock::MINUTE;
use crate::deploy::bundle::{Bundle, PlanClaims};
use crate::deploy::etcd::Etcd;
use crate::deploy::release::Release;
use crate::deploy::release::migration::Migration;
use crate::deploy::rollout::Rollout;
use crate::engine::{Spec, WholePlan};
use crate::error::Result;
use crate::lifecycle::{Component, Gate, Options, StatusGate};
use crate::objects::Address;
use crate::plan::{Body, ComponentSpec, Draft, Hook, Plan, SelectorSpec};
use crate::pods::{GatedConsumer, GatedSelector, Members};
use crate::run::{Entry, Issuer};

pub(super) const DEFAULT_TIMEOUT: Duration = MINUTE.saturating_mul(5);
const BUNDLE_TIMEOUT: Duration = MINUTE.saturating_mul(2);

type AnyComponent = Rc<dyn Component>;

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
        Body::Secrets(_) => "secrets",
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
    let selected = selection::components(&plan, shared, options)?;
    let whole = Rc::new(WholePlan::of(&plan));
    let claims = Rc::new(PlanClaims::of(&plan, &selected));
    let running: Vec<&ComponentSpec> = plan
        .components
        .iter()
        .filter(|spec| selected.contains(&spec.name))
        .collect();
    let last_readers: BTreeMap<&Address, usize> = running
        .iter()
        .enumerate()
        .flat_map(|(place, spec)| spec.body.inputs().map(move |object| (object, place)))
        .collect();
    let mut yields: BTreeMap<String, usize> = BTreeMap::new();
    for (place, spec) in running.iter().enumerate() {
        // No pod restarts for a new password before all that follows from it is written.
        let last_reader = spec
            .body
            .outputs()
            .filter_map(|object| last_readers.get(object))
            .max();
        let to_reader = last_reader.map_or(0, |last| last.saturating_sub(place));
        yields.insert(
            spec.name.clone(),
            to_reader.max(yields_to(spec, &running[place + 1..])),
        );
    }

    let mut followers: BTreeMap<String, Vec<Rc<Issuer>>> = BTreeMap::new();
    let mut built: BTreeMap<String, Named> = BTreeMap::new();
    let mut entries = Vec::new();
    let mut consulted = Vec::new();
    let mut specs: Vec<(usize, ComponentSpec)> = plan.components.into_iter().enumerate().collect();
    // A gate must exist before the consumers that name it, and the followers before their root.
    specs.sort_by_key(|(_, spec)| {
        let depth = selection::depth(spec).unwrap_or(usize::MAX);
        (
            spec.body.is_issuer(),
            depth,
            !spec.body.consumers().is_empty(),
        )
    });
    for (place, spec) in specs {
        let root = selection::root_of(&spec).cloned();
        let kind = kind(&spec.body);
        let skip = skip(&spec, shared, options);
        let usual_timeout = if matches!(spec.body, Body::Bundle(_)) {
            BUNDLE_TIMEOUT
        } else {
            DEFAULT_TIMEOUT
        };
        let timeout = spec.timeout.or(shared.timeout).unwrap_or(usual_timeout);
        let is_looked_at = options.is_renewal && is_left_to_hooks(&spec.body);
        let is_running = selected.contains(&spec.name)
            || root.as_ref().is_some_and(|root| selected.contains(root));
        let mut gate_of = |name: &Option<String>| {
            let named = name.as_ref().and_then(|name| built.get(name));
            consulted.extend(
                named
                    .filter(|_| is_running)
                    .map(|named| named.component.clone()),
            );
            (
                named.map(|named| named.gate.clone()),
                named.and_then(|named| named.members.clone()),
            )
        };
        let mut consumers = Vec::new();
        for consumer in spec.body.consumers() {
            let (gate, members) = gate_of(&consumer.gate);
            consumers.push(GatedConsumer::new(consumer.clone(), gate, members));
        }
        let mut selectors = Vec::new();
        for selector in spec.body.selectors() {
            let (gate, members) = gate_of(&selector.rules.gate);
            selectors.push(GatedSelector::new(selector.clone(), gate, members));
        }
        let mut issuer = None;
        let issuing = |body: Spec, consumers: Vec<GatedConsumer>| {
            let own = followers.remove(&spec.name).unwrap_or_default();
            let built = Rc::new(Issuer::new(
                &spec.name,
                place,
                body,
                consumers,
                selectors,
                own,
                whole.clone(),
            ));
            if let Some(root) = &root {
                followers
                    .entry(root.clone())
                    .or_default()
                    .push(built.clone());
            }
            Named::of(issuer.insert(built).clone())
        };
        let named = match spec.body {
            Body::Pki(pki) => issuing(Spec::Pki(pki), consumers),
            Body::Secrets(secrets) => issuing(Spec::Secrets(secrets), consumers),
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
                condition: None,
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
                    is_looked_at,
                    yields_to,
                    issuer,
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
        Self::of(Rc::new(component))
    }

    fn of(component: AnyComponent) -> Self {
        Self {
            gate: Rc::new(StatusGate(component.clone())),
            component,
            members: None,
        }
    }
}

/// A sick consumer must not keep the bundle or release that gates it, or the rollout that replaces
/// its pods, from bringing the cure.
fn yields_to(spec: &ComponentSpec, following: &[&ComponentSpec]) -> usize {
    let consumers = spec.body.consumers();
    if !spec.body.is_issuer() || consumers.is_empty() && spec.body.selectors().is_empty() {
        return 0;
    }
    let may_cure = |other: &&ComponentSpec| {
        let is_gate = |selector: &SelectorSpec| selector.rules.gate.as_ref() == Some(&other.name);
        let gates_a_selector = matches!(other.body, Body::Bundle(_) | Body::Release(_))
            && spec.body.selectors().iter().any(is_gate);
        gates_a_selector
            || consumers.iter().any(|consumer| match &other.body {
                Body::Bundle(_) | Body::Release(_) => consumer.gate.as_ref() == Some(&other.name),
                Body::Rollout(rollout) => rollout
                    .replaced
                    .iter()
                    .any(|workload| workload.object == consumer.object),
                _ => false,
            })
    };
    following
        .iter()
        .rposition(may_cure)
        .map_or(0, |place| place + 1)
}

/// Whether a release's CronJob only looks at it. After a failed upgrade that job has the older plan, and would undo the newer.
fn is_left_to_hooks(body: &Body) -> bool {
    match body {
        Body::Bundle(_) | Body::Release(_) => true,
        Body::Rollout(rollout) => rollout.replaced.is_empty(),
        Body::Pki(_) | Body::Secrets(_) | Body::Etcd(_) | Body::Migration(_) => false,
    }
}

fn skip(spec: &ComponentSpec, shared: &Shared, options: &Options) -> Option<&'static str> {
    let prepares = match (spec.hook, &spec.body) {
        (Some(hook), _) => hook == Hook::Pre,
        (None, Body::Pki(_) | Body::Secrets(_) | Body::Migration(_)) => true,
        (None, Body::Rollout(rollout)) => !rollout.replaced.is_empty(),
        (None, _) => false,
    };
    if shared.dir.is_some() && !spec.body.is_issuer() {
        return Some("it needs a cluster");
    }
    if options.is_renewal && matches!(spec.body, Body::Migration(_)) {
        return Some("it runs only in an upgrade");
    }
    if options.hook == Some(Hook::Pre) && !prepares {
        return Some("it runs after the workloads are in place");
    }
    None
}
