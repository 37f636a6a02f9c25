//! The `pki` component's part of the plan.

mod authority;
mod leaf;
pub(super) mod shared;

use super::claims::Content;
use super::field::{At, Checked};
use super::members::{MemberSets, Members};
use super::pki_spec::{PkiSpec, TrustSpec};
use super::scope::Scope;
use super::{consumer, format, members};
use crate::objects::kind::{CONFIG_MAP, INJECTABLE, SECRET};
use crate::objects::{ObjectRef, names};

pub(super) fn check(pki: &format::Pki, at: &At, scope: &mut Scope<'_>) -> Checked<PkiSpec> {
    let key = shared::key(pki.private_key.as_ref(), at)?;
    let domain = members::cluster_domain(&pki.cluster_domain, at)?;
    let entry = pki
        .authority
        .as_ref()
        .ok_or_else(|| at.field("authority").problem("is required"))?;
    let authority = authority::check(entry, key, &at.field("authority"), scope)?;
    let bundle = Content::BundleOf(at.path().to_owned());
    scope
        .claims
        .authority(&authority, &bundle, &at.field("authority"))?;

    let (mut leaves, mut members) = (Vec::new(), MemberSets::new());
    for (at, entry) in at.field("certificates").each(&pki.certificates) {
        for leaf in leaf::check(entry, key, &domain, &at, scope)? {
            scope.claims.leaf(&leaf, &bundle, &at)?;
            leaves.push(leaf);
        }
        if let Some(stated) = &entry.members {
            let namespace = scope.namespace_or(&entry.namespace, &at)?;
            Members::check(stated, &at.field("members"))?.add_to(&mut members, &namespace);
        }
    }
    let mut trust = Vec::new();
    for (at, entry) in at.field("trust").each(&pki.trust) {
        let target = check_trust(entry, &at, scope)?;
        scope.claims.claim(
            &target.object,
            target.key.as_deref().unwrap_or("caBundle"),
            &bundle,
            &at,
        )?;
        trust.push(target);
    }
    let consumers = consumer::check_all(&pki.consumers, &domain, at, scope)?;
    if authority.external && leaves.is_empty() && !consumers.is_empty() {
        return Err(at
            .field("consumers")
            .problem("with an external authority, consumers need a certificate, whose Secret records their restarts"));
    }
    let delete = at
        .field("deletionPolicy")
        .choice(&pki.deletion_policy, &[("Retain", false), ("Delete", true)])?;
    Ok(PkiSpec {
        namespace: scope.namespace.clone(),
        authority,
        leaves,
        trust,
        consumers,
        members,
        schedule: scope.schedule.clone(),
        delete_on_destroy: delete.unwrap_or(false),
    })
}

fn check_trust(entry: &format::Trust, at: &At, scope: &Scope<'_>) -> Checked<TrustSpec> {
    let namespace = scope.namespace_or(&entry.namespace, at)?;
    let named = at
        .field("object")
        .required(&entry.object, |text| ObjectRef::parse(text, &namespace))?;
    let key = at.field("key").optional(&entry.key, names::data_key)?;
    match (
        named.among(&[SECRET, CONFIG_MAP]),
        named.among(&INJECTABLE),
        key,
    ) {
        (Some(object), _, key) => Ok(TrustSpec {
            object,
            key: key.or_else(|| Some("ca.crt".to_owned())),
        }),
        (_, Some(object), None) => Ok(TrustSpec { object, key: None }),
        (_, Some(object), Some(_)) => Err(at.field("key").problem(format!(
            "{object} has no keys: the bundle goes into its caBundle"
        ))),
        (None, None, _) => Err(at
            .field("object")
            .problem("must be a ConfigMap, Secret, webhook configuration, CRD or APIService")),
    }
}
