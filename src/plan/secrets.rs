//! The `secrets` component's part of the plan.

use super::data::{self, Place};
use super::field::{At, Checked};
use super::formerly::{self, Formerly};
use super::readable::Writer;
use super::scope::Scope;
use super::secret_fields::{self};
use super::secrets_spec::{ItemSpec, SecretsSpec};
use super::{consumer, format, members};
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};

pub(super) fn check(
    secrets: &format::Secrets,
    at: &At,
    scope: &mut Scope<'_>,
) -> Checked<SecretsSpec> {
    let domain = members::cluster_domain(&secrets.cluster_domain, at)?;
    let mut all = Vec::new();
    let mut items = Vec::new();
    let mut external = Vec::new();
    for (item_at, item) in at
        .field("items")
        .each(&secrets.items)
        .filter(|(_, item)| !item.is_empty())
    {
        let secret = address(item, &item_at, scope)?;
        if item.external == Some(true) {
            if item.data.is_some()
                || item.secret_template.is_some()
                || item.formerly.get().is_some()
            {
                return Err(
                    item_at.problem("is external, and so has no data, secretTemplate or formerly")
                );
            }
            external.push(secret);
            continue;
        }
        scope.claims.item(&secret, &item_at)?;
        let place = Place {
            object: &secret,
            writer: Writer::Secrets(at.path()),
            cluster_domain: &domain,
            leaves: &[],
            bundle_key: None,
            secret_type: item.r#type.get(),
            formerly: item_at
                .field("formerly")
                .optional(&item.formerly, Formerly::of_item)?
                .unwrap_or_default(),
        };
        data::check(&item.data, &place, &item_at, scope, &mut all)?;
        items.push(ItemSpec {
            secret_type: item.r#type.get().map(str::to_owned),
            template: secret_fields::template(item.secret_template.as_ref(), &item_at)?,
        });
    }
    let (consumers, selectors) = consumer::check_all(&secrets.consumers, &domain, at, scope)?;
    for (at, consumer) in at.field("consumers").each(&secrets.consumers) {
        let is_probed = |word: &str| {
            ["trust", "stale"]
                .iter()
                .any(|other| other.eq_ignore_ascii_case(word))
        };
        if consumer.restart_on.get().is_some_and(is_probed) {
            return Err(at.field("restartOn").problem(
                "must be `any` or `never` here, since no probe shows which password a pod has",
            ));
        }
    }
    Ok(SecretsSpec {
        namespace: scope.namespace.clone(),
        data: all,
        items,
        external,
        consumers,
        selectors,
        schedule: scope.schedule.clone(),
        delete_on_destroy: secret_fields::deletes(&secrets.deletion_policy, at)?,
    })
}

/// Comes before all components are checked, since an external item may stand after what reads it.
pub(super) fn note_external(
    secrets: &format::Secrets,
    at: &At,
    scope: &mut Scope<'_>,
) -> Checked<()> {
    for (at, item) in at
        .field("items")
        .each(&secrets.items)
        .filter(|(_, item)| item.external == Some(true))
    {
        at.field("secretName")
            .required(&item.secret_name, formerly::secret_name)?;
        let secret = address(item, &at, scope)?;
        scope.claims.keep_out(&secret, "is an external item");
        scope.readable.external.insert(secret);
    }
    Ok(())
}

fn address(item: &format::Item, at: &At, scope: &Scope<'_>) -> Checked<Address> {
    let name = at
        .field("secretName")
        .required(&item.secret_name, names::subdomain)?;
    Ok(Address::new(
        SECRET,
        &scope.namespace_or(&item.namespace, at)?,
        &name,
    ))
}
