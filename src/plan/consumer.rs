//! A component's `consumers`: the workloads that read its material.

use std::time::Duration;

use super::consumer_spec::{
    ConsumerSpec, Port, ProbeSpec, Protocol, RestartOn, RestartRules, SelectorSpec,
};
use super::field::{At, Checked, List};
use super::scope::Scope;
use super::{duration, format};
use crate::clock::MINUTE;
use crate::objects::kind::{Kind, KindRef, REPLICA_SET, WORKLOADS};
use crate::objects::{Address, ObjectRef, names};
use crate::x509::AltName;

/// Twice the longest time that a kubelet takes to refresh a volume.
const DEFAULT_RELOAD_TIMEOUT: Duration = MINUTE.saturating_mul(3);

/// The `consumers` field below `at`: those that are named, and the selectors.
pub(super) fn check_all(
    entries: &List<format::Consumer>,
    cluster_domain: &str,
    at: &At,
    scope: &Scope<'_>,
) -> Checked<(Vec<ConsumerSpec>, Vec<SelectorSpec>)> {
    let mut consumers: Vec<ConsumerSpec> = Vec::new();
    let mut selectors = Vec::new();
    for (at, entry) in at.field("consumers").each(entries) {
        let namespace = scope.namespace_or(&entry.namespace, &at)?;
        let object = at
            .field("object")
            .optional(&entry.object, |text| workload(text, &namespace))?;
        let labels = at
            .field("selector")
            .optional(&entry.selector, names::selector)?;
        let rules = rules(entry, &namespace, cluster_domain, &at, scope)?;
        match (object, labels) {
            (Some(object), None) if consumers.iter().any(|other| other.object == object) => {
                return Err(at.problem(format!("{object} is listed twice")));
            }
            (Some(object), None) => consumers.push(ConsumerSpec { object, rules }),
            (None, Some(labels)) => selectors.push(SelectorSpec {
                labels,
                namespace: entry.namespace.get().map(|_| namespace),
                rules,
            }),
            _ => return Err(at.problem("needs exactly one of `object` and `selector`")),
        }
    }
    Ok((consumers, selectors))
}

fn workload(text: &str, namespace: &str) -> Result<Address, String> {
    let named = ObjectRef::parse(text, namespace)?;
    let kind = match &named.kind {
        KindRef::BuiltIn(kind) if WORKLOADS.contains(kind) || kind.is(REPLICA_SET) => *kind,
        KindRef::Other {
            word,
            group: Some(group),
            ..
        } => Kind::of_owner(group, word),
        _ => {
            return Err("must be a StatefulSet, Deployment or DaemonSet, or another kind that owns pods with its group, as in rollouts.argoproj.io/api".to_owned());
        }
    };
    Ok(Address::new(kind, namespace, &named.name))
}

fn rules(
    entry: &format::Consumer,
    namespace: &str,
    cluster_domain: &str,
    at: &At,
    scope: &Scope<'_>,
) -> Checked<RestartRules> {
    let gate = at
        .field("gate")
        .optional(&entry.gate, |name| gate(name, scope))?;
    let choices = [
        ("any", RestartOn::Any),
        ("trust", RestartOn::Trust),
        ("stale", RestartOn::Stale),
        ("never", RestartOn::Never),
    ];
    let reloads = entry.reloads.unwrap_or(false);
    let usual = if reloads {
        RestartOn::Never
    } else {
        RestartOn::Any
    };
    let restart_on = at
        .field("restartOn")
        .choice(&entry.restart_on, &choices)?
        .unwrap_or(usual);
    if reloads && restart_on != RestartOn::Never {
        return Err(at.field("reloads").problem(
            "says that no pod needs a restart, so `restartOn` must be `never` or left out",
        ));
    }

    let mut probes = Vec::new();
    for (at, probe) in at.field("probes").each(&entry.probes) {
        probes.push(check_probe(probe, namespace, cluster_domain, &at)?);
    }
    let has_etcd_gate = gate
        .as_deref()
        .and_then(|name| component(name, scope))
        .is_some_and(|gate| gate.etcd.is_some());
    if restart_on == RestartOn::Stale && probes.is_empty() && !has_etcd_gate {
        return Err(at
            .field("restartOn")
            .problem("`stale` needs `probes`, which show whether a pod has reloaded"));
    }
    let reload_timeout = at
        .field("reloadTimeout")
        .optional(&entry.reload_timeout, duration::parse)?;
    Ok(RestartRules {
        reloads,
        evict: entry.evict.unwrap_or(false),
        restart_on,
        gate,
        probes,
        reload_timeout: reload_timeout.unwrap_or(DEFAULT_RELOAD_TIMEOUT),
        refresh: entry.refresh.unwrap_or(false),
        replace_outdated: false,
    })
}

/// Checks the name of a component that is to serve as a gate.
pub(super) fn gate(name: &str, scope: &Scope<'_>) -> Result<String, String> {
    let Some(gate) = component(name, scope) else {
        return Err(format!("no component is named `{name}`"));
    };
    if gate.pki.0.is_some() || gate.secrets.0.is_some() || gate.migration.is_some() {
        return Err(format!(
            "`{name}` can't be a gate: name an etcd, rollout, bundle or release component"
        ));
    }
    names::label(name)
}

pub(super) fn component<'a>(name: &str, scope: &Scope<'a>) -> Option<&'a format::Component> {
    let mut all = scope.file.components.iter().map(|(_, component)| component);
    all.find(|component| {
        component
            .name
            .get()
            .is_some_and(|other| other.eq_ignore_ascii_case(name))
    })
}

fn check_probe(
    entry: &format::Probe,
    namespace: &str,
    cluster_domain: &str,
    at: &At,
) -> Checked<ProbeSpec> {
    let protocols = [
        ("tls", Protocol::Tls),
        ("postgres", Protocol::Postgres),
        ("mysql", Protocol::Mysql),
        ("nats", Protocol::Nats),
    ];
    let server_name = at
        .field("serverName")
        .optional(&entry.server_name, |text| {
            let name = text
                .replace("$(NAMESPACE)", namespace)
                .replace("$(CLUSTER_DOMAIN)", cluster_domain);
            if name.contains('*') {
                return Err("must be a name that a client dials, without a wildcard".to_owned());
            }
            AltName::ip(&name).or_else(|_| AltName::dns(&name))
        })?;
    Ok(ProbeSpec {
        port: at.field("port").required(&entry.port, port)?,
        protocol: at
            .field("protocol")
            .choice(&entry.protocol, &protocols)?
            .unwrap_or(Protocol::Tls),
        server_name,
    })
}

fn port(text: &str) -> Result<Port, String> {
    let wrong =
        || format!("`{text}` is neither a port from 1 to 65535 nor the name of a container's port");
    if text.contains(|letter: char| letter.is_ascii_alphabetic()) {
        return names::label(text).map(Port::Named).map_err(|_| wrong());
    }
    match text.parse() {
        Ok(0) | Err(_) => Err(wrong()),
        Ok(number) => Ok(Port::Number(number)),
    }
}
