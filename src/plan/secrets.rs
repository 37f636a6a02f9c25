//! The `secrets` component's part of the plan.

use super::consumer_spec::RestartOn;
use super::data::{self, Place};
use super::field::{At, Checked};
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
    for (item_at, item) in at.field("items").each(&secrets.items) {
        let name = item_at
            .field("secretName")
            .required(&item.secret_name, names::subdomain)?;
        let secret = Address::new(
            SECRET,
            &scope.namespace_or(&item.namespace, &item_at)?,
            &name,
        );
        scope.claims.item(&secret, &item_at)?;
        let place = Place {
            object: &secret,
            writer: Writer::Secrets(at.path()),
            cluster_domain: &domain,
            leaves: &[],
            bundle_key: None,
        };
        let mut own = Vec::new();
        data::check(&item.data, &place, &item_at, scope, &mut own)?;
        all.push(
            own.pop()
                .ok_or_else(|| item_at.field("data").problem("lists no key"))?,
        );
        items.push(ItemSpec {
            secret_type: item.r#type.get().map(str::to_owned),
            template: secret_fields::template(item.secret_template.as_ref(), &item_at)?,
        });
    }
    if items.is_empty() {
        return Err(at.field("items").problem("lists no Secret"));
    }
    let consumers = consumer::check_all(&secrets.consumers, &domain, at, scope)?;
    for ((at, _), consumer) in at
        .field("consumers")
        .each(&secrets.consumers)
        .zip(&consumers)
    {
        if matches!(consumer.restart_on, RestartOn::Trust | RestartOn::Stale) {
            return Err(at.field("restartOn").problem(
                "must be `any` or `never` here, since no probe shows which password a pod has",
            ));
        }
    }
    Ok(SecretsSpec {
        namespace: scope.namespace.clone(),
        data: all,
        items,
        consumers,
        schedule: scope.schedule.clone(),
        delete_on_destroy: secret_fields::deletes(&secrets.deletion_policy, at)?,
    })
}
