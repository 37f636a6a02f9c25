//! The `pki` component's part of the plan.

mod authority;
mod leaf;
pub(super) mod shared;

use super::claims::Content;
use super::data::{self, Place};
use super::field::{At, Checked};
use super::formerly::Formerly;
use super::members::{MemberSets, Members};
use super::pki_spec::{PkiSpec, TrustSpec};
use super::readable::{self, Writer};
use super::scope::Scope;
use super::{consumer, format, members, secret_fields};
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

    scope.budget.spend_on_ca(&authority.secret, at)?;
    let writer = Writer::Pki(at.path());
    scope
        .readable
        .add_certificates(&authority.written(), false, writer);

    let mut leaves = Vec::new();
    let mut members = MemberSets::new();
    let mut all_data = Vec::new();
    for (at, entry) in at.field("certificates").each(&pki.certificates) {
        if entry.is_ca == Some(true) && authority.max_path_len == Some(0) {
            return Err(at
                .field("isCA")
                .problem("the authority's path length of 0 allows no intermediate"));
        }
        let own = leaf::check(entry, key, &domain, &at, scope)?;
        for leaf in &own {
            scope.claims.leaf(leaf, &bundle, &at)?;
            scope.budget.spend_on_leaf(leaf, &at)?;
            scope
                .readable
                .add_certificates(&leaf.written(), leaf.is_ca(), writer);
        }
        if let Some(first) = own.first() {
            let place = Place {
                formerly: Formerly::Unstated,
                secret_type: None,
                object: &first.secret,
                writer,
                cluster_domain: &domain,
                leaves: &own,
                bundle_key: first.bundle_key.as_deref(),
            };
            data::check(&entry.data, &place, &at, scope, &mut all_data)?;
        }
        leaves.extend(own);
        if let Some(stated) = &entry.members {
            let namespace = scope.namespace_or(&entry.namespace, &at)?;
            Members::check(stated, &at.field("members"))?.add_to(&mut members, &namespace);
        }
    }
    let mut trust = Vec::new();
    for (at, entry) in at.field("trust").each(&pki.trust) {
        let target = check_trust(entry, &at, scope)?;
        scope.claims.all(&[target.written()], &bundle, &at)?;
        scope.budget.spend_on_ca(&target.object, &at)?;
        if let Some(key) = &target.key {
            scope
                .readable
                .add(&target.object, key, readable::Content::PEM, writer);
            let place = Place {
                formerly: Formerly::Unstated,
                secret_type: None,
                object: &target.object,
                writer,
                cluster_domain: &domain,
                leaves: &[],
                bundle_key: Some(key),
            };
            data::check(&entry.data, &place, &at, scope, &mut all_data)?;
        } else if entry.data.iter().flatten().next().is_some() {
            return Err(at.field("data").problem("is for a ConfigMap or Secret"));
        }
        trust.push(target);
    }
    all_data.sort_by_key(|data| scope.readable.rank(&data.object, writer));
    let (consumers, selectors) = consumer::check_all(&pki.consumers, &domain, at, scope)?;
    if authority.external && leaves.is_empty() && !pki.consumers.is_empty() {
        return Err(at
            .field("consumers")
            .problem("with an external authority, consumers need a certificate, whose Secret records their restarts"));
    }
    Ok(PkiSpec {
        data: all_data,
        lineage: None,
        namespace: scope.namespace.clone(),
        authority,
        leaves,
        trust,
        consumers,
        selectors,
        members,
        schedule: scope.schedule.clone(),
        delete_on_destroy: secret_fields::deletes(&pki.deletion_policy, at)?,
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
