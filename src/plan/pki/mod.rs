//! The `pki` component's part of the plan.

mod authority;
mod leaf;
pub(super) mod shared;

use super::claims::Content;
use super::field::{At, Checked};
use super::pki_spec::{ConsumerSpec, PkiSpec, RestartOn, TrustSpec};
use super::scope::Scope;
use super::{format, members};
use crate::objects::kind::{CONFIG_MAP, INJECTABLE, SECRET, WORKLOADS};
use crate::objects::{ObjectRef, names};

pub(super) fn check(pki: &format::Pki, at: &At, scope: &mut Scope<'_>) -> Checked<PkiSpec> {
    let key = shared::key(pki.private_key.as_ref(), at)?;
    let domain = members::cluster_domain(&pki.cluster_domain, at)?;
    let entry = pki.authority.as_ref().ok_or_else(|| at.field("authority").problem("is required"))?;
    let authority = authority::check(entry, key, &at.field("authority"), scope)?;
    let bundle = Content::BundleOf(at.path().to_owned());
    scope.claims.authority(&authority, &bundle, &at.field("authority"))?;

    let mut leaves = Vec::new();
    for (at, entry) in at.field("certificates").each(&pki.certificates) {
        for leaf in leaf::check(entry, key, &domain, &at, scope)? {
            scope.claims.leaf(&leaf, &bundle, &at)?;
            leaves.push(leaf);
        }
    }
    let mut trust = Vec::new();
    for (at, entry) in at.field("trust").each(&pki.trust) {
        let target = check_trust(entry, &at, scope)?;
        scope.claims.claim(&target.object, target.key.as_deref().unwrap_or("caBundle"), &bundle, &at)?;
        trust.push(target);
    }
    let mut consumers: Vec<ConsumerSpec> = Vec::new();
    for (at, entry) in at.field("consumers").each(&pki.consumers) {
        let consumer = check_consumer(entry, &at, scope)?;
        if consumers.iter().any(|other| other.object == consumer.object) {
            return Err(at.problem(format!("{} is listed twice", consumer.object)));
        }
        consumers.push(consumer);
    }
    if authority.external && leaves.is_empty() && !consumers.is_empty() {
        return Err(at
            .field("consumers")
            .problem("with an external authority, consumers need a certificate, whose Secret records their restarts"));
    }
    let delete = at.field("deletionPolicy").choice(&pki.deletion_policy, &[("Retain", false), ("Delete", true)])?;
    Ok(PkiSpec { authority, leaves, trust, consumers, delete_on_destroy: delete.unwrap_or(false) })
}

fn check_trust(entry: &format::Trust, at: &At, scope: &Scope<'_>) -> Checked<TrustSpec> {
    let namespace = scope.namespace_or(&entry.namespace, at)?;
    let named = at.field("object").required(&entry.object, |text| ObjectRef::parse(text, &namespace))?;
    let key = at.field("key").optional(&entry.key, names::data_key)?;
    match (named.among(&[SECRET, CONFIG_MAP]), named.among(&INJECTABLE), key) {
        (Some(object), _, key) => Ok(TrustSpec { object, key: key.or_else(|| Some("ca.crt".to_owned())) }),
        (_, Some(object), None) => Ok(TrustSpec { object, key: None }),
        (_, Some(object), Some(_)) => {
            Err(at.field("key").problem(format!("{object} has no keys: the bundle goes into its caBundle")))
        }
        (None, None, _) => {
            Err(at.field("object").problem("must be a ConfigMap, Secret, webhook configuration, CRD or APIService"))
        }
    }
}

fn check_consumer(entry: &format::Consumer, at: &At, scope: &Scope<'_>) -> Checked<ConsumerSpec> {
    let namespace = scope.namespace_or(&entry.namespace, at)?;
    let object = at.field("object").required(&entry.object, |text| {
        ObjectRef::parse(text, &namespace)?
            .among(&WORKLOADS)
            .ok_or_else(|| "must be a StatefulSet, Deployment or DaemonSet".to_owned())
    })?;
    let gate = at.field("gate").optional(&entry.gate, |name| {
        let named = scope
            .file
            .components
            .iter()
            .find(|(_, other)| other.name.get().is_some_and(|other| other.eq_ignore_ascii_case(name)));
        match named {
            Some((_, gate)) if gate.pki.is_some() || gate.migration.is_some() => {
                Err(format!("`{name}` can't be a gate: name an etcd, rollout, bundle or release component"))
            }
            Some(_) => names::label(name),
            None => Err(format!("no component is named `{name}`")),
        }
    })?;
    let restart_on =
        at.field("restartOn").choice(&entry.restart_on, &[("any", RestartOn::Any), ("trust", RestartOn::Trust)])?;
    Ok(ConsumerSpec { object, restart_on: restart_on.unwrap_or(RestartOn::Any), gate })
}
