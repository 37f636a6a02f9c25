//! What the whole plan lays claim to, so that no bundle deletes what another component needs. Pure.

use std::collections::BTreeSet;

use super::inventory::{self, Entry};
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::{Address, ObjectRef};
use crate::plan::{Body, Plan, WrittenKeys};

/// Covers every component, also those that `--only` leaves out of this run.
pub(crate) struct PlanClaims {
    plan: String,
    pub(super) bundles: Vec<BundleClaims>,
    /// The Secrets of the `pki` components, each with whether `destroy` retains it.
    pub(super) secrets: Vec<(Address, bool)>,
    /// What the `pki` and `secrets` components write.
    pub(super) issued: WrittenKeys,
    /// The namespaces that hold a release, each with whether this run covers that release.
    pub(super) release_namespaces: Vec<(String, bool)>,
}

pub(super) struct BundleClaims {
    pub(super) id: String,
    pub(super) inventory: Address,
    pub(super) objects: BTreeSet<(Entry, ObjectRef)>,
    /// Whether this run covers the bundle.
    pub(super) is_selected: bool,
}

/// The value of the annotation by which a bundle marks its objects.
pub(super) fn bundle_id(namespace: &str, plan: &str, component: &str) -> String {
    format!("{namespace}/{plan}/{component}")
}

impl PlanClaims {
    pub(crate) fn of(plan: &Plan, selected: &BTreeSet<String>) -> Self {
        let mut claims = Self {
            plan: plan.name.clone(),
            bundles: Vec::new(),
            secrets: Vec::new(),
            issued: plan.written_keys(),
            release_namespaces: Vec::new(),
        };
        for component in &plan.components {
            let is_selected = selected.contains(&component.name);
            match &component.body {
                Body::Bundle(bundle) => claims.bundles.push(BundleClaims {
                    id: bundle_id(&bundle.namespace, &plan.name, &component.name),
                    inventory: inventory::address(&bundle.namespace, &plan.name, &component.name),
                    objects: bundle
                        .manifests
                        .iter()
                        .map(|one| (Entry::of(one), one.object.clone()))
                        .collect(),
                    is_selected,
                }),
                Body::Secrets(secrets) => {
                    let is_retained = !secrets.delete_on_destroy;
                    let items = secrets.data.iter().map(|item| item.object.clone());
                    let all = items.chain(secrets.state_secrets(&plan.name));
                    claims
                        .secrets
                        .extend(all.map(|secret| (secret, is_retained)));
                    claims
                        .secrets
                        .extend(secrets.external.iter().map(|secret| (secret.clone(), true)));
                }
                Body::Pki(pki) => {
                    let leaves = pki.leaves.iter().map(|leaf| &leaf.secret);
                    for secret in leaves.chain([&pki.authority.secret]) {
                        claims
                            .secrets
                            .push((secret.clone(), !pki.delete_on_destroy));
                    }
                }
                Body::Release(release) => claims
                    .release_namespaces
                    .push((release.namespace.clone(), is_selected)),
                Body::Rollout(_) | Body::Etcd(_) | Body::Migration(_) => {}
            }
        }
        claims
    }

    /// The inventory of `owner`, if that is a bundle of this plan which lists the object no more, or
    /// one that has left the plan. Any bundle of the plan may then take the object over.
    ///
    /// A plan of the same name in another namespace is another plan.
    pub(super) fn former_inventory(&self, owner: &str, object: &Address) -> Option<Address> {
        if let Some(bundle) = self.bundles.iter().find(|bundle| bundle.id == owner) {
            if bundle.objects.iter().any(|(entry, _)| entry.names(object)) {
                return None;
            }
            return Some(bundle.inventory.clone());
        }
        let [namespace, plan, component] = owner.split('/').collect::<Vec<&str>>()[..] else {
            return None;
        };
        if plan == self.plan
            && self
                .bundles
                .iter()
                .any(|bundle| bundle.inventory.namespace == namespace)
        {
            return Some(inventory::address(namespace, plan, component));
        }
        None
    }

    /// Whether another component fills this object, or signs with it. A webhook only takes a bundle.
    pub(super) fn is_needed_by_an_issuer(&self, object: &Address) -> bool {
        let holds_data = object.kind.is(SECRET) || object.kind.is(CONFIG_MAP);
        holds_data && self.issued.contains_key(object)
            || self.secrets.iter().any(|(secret, _)| secret == object)
    }

    pub(super) fn has_inventory(&self, inventory: &Address) -> bool {
        self.bundles
            .iter()
            .any(|bundle| bundle.inventory == *inventory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::kind::VALIDATING_WEBHOOK;
    use crate::plan::tests::plan;

    fn claims() -> PlanClaims {
        let components = "
- {name: base, bundle: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: listed}}]}}
- {name: passwords, secrets: {deletionPolicy: Delete, items: [{secretName: login, data: {a: {random: {}}}}]}}
- name: certs
  pki:
    authority: {secretName: ca, external: true}
    certificates: [{secretName: leaf, profile: client, commonName: a}]
    trust: [{object: configmap/roots}, {object: validatingwebhookconfiguration/hook}]";
        PlanClaims::of(&plan(components).unwrap(), &["base".to_owned()].into())
    }

    #[test]
    fn only_this_plans_bundles_give_an_object_up() {
        let claims = claims();
        for (case, owner, name, expected) in [
            ("still listed", "ns/p/base", "listed", None),
            (
                "listed no more",
                "ns/p/base",
                "dropped",
                Some("keystrap.p.base"),
            ),
            (
                "its bundle has left the plan",
                "ns/p/gone",
                "listed",
                Some("keystrap.p.gone"),
            ),
            ("another plan's", "ns/other/base", "dropped", None),
            (
                "a plan of this name elsewhere",
                "elsewhere/p/base",
                "dropped",
                None,
            ),
            ("no mark", "", "dropped", None),
        ] {
            let former = claims.former_inventory(owner, &Address::new(CONFIG_MAP, "ns", name));
            let expected = expected.map(|name| Address::new(CONFIG_MAP, "ns", name));
            assert_eq!(former, expected, "{case}");
        }
    }

    #[test]
    fn an_issuer_needs_what_it_fills_or_signs_with() {
        let claims = claims();
        for (kind, namespace, name, expected) in [
            (SECRET, "ns", "ca", true),
            (SECRET, "ns", "leaf", true),
            (SECRET, "ns", "login", true),
            (CONFIG_MAP, "ns", "roots", true),
            (VALIDATING_WEBHOOK, "", "hook", false),
            (CONFIG_MAP, "ns", "leaf", false),
            (SECRET, "elsewhere", "leaf", false),
        ] {
            let object = Address::new(kind, namespace, name);
            assert_eq!(
                claims.is_needed_by_an_issuer(&object),
                expected,
                "{}",
                object.located()
            );
        }
    }

    #[test]
    fn a_secret_is_retained_by_its_components_deletion_policy() {
        let expected = [
            ("login", false),
            ("keystrap.p", false),
            ("leaf", true),
            ("ca", true),
        ]
        .map(|(name, is_retained)| (Address::new(SECRET, "ns", name), is_retained));
        assert_eq!(claims().secrets, expected);
    }
}
