//! The annotations that say whose an object's keys are, and what else its plan has written.
//!
//! A plan is known by its name together with its home: the namespace of its CA, or of its
//! `secrets` component.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::objects::{Edit, Record};

/// The label of an object that keystrap has created.
pub(crate) const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "keystrap");

pub(crate) const OWNER: &str = "keystrap/owner";
pub(crate) const PLANS: &str = "keystrap/bundles";
pub(crate) const HOMES: &str = "keystrap/owner-namespaces";
pub(crate) const INVENTORIES: &str = "keystrap/wrote";
pub(crate) const RETIRED: &str = "keystrap/retired";

const CERT_MANAGER_MARKS: [&str; 4] = [
    "cert-manager.io/certificate-name",
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
];

/// The labels and annotations of the other controllers that write a Secret again and again, and need not own it.
const CONTROLLER_MARKS: [&str; 7] = [
    "reconcile.external-secrets.io/data-hash",
    "sealedsecrets.bitnami.com/managed",
    "reflector.v1.k8s.emberstack.com/reflects",
    "replicator.v1.mittwald.de/replicate-from",
    "replicator.v1.mittwald.de/replicated-at",
    "service.beta.openshift.io/originating-service-name",
    "generate.kyverno.io/policy-name",
];

/// Among the homes: the object's own namespace when it was marked. A copy elsewhere is known by it.
pub(crate) const MARKED_IN: &str = ".";

/// The keys that a component has written, by each object's `KIND/NAMESPACE/NAME`.
pub(crate) type Inventory = BTreeMap<String, BTreeSet<String>>;

/// A damaged annotation reads as an absent one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    /// The plan that has the whole Secret.
    pub(crate) owner: Option<String>,
    /// The plan that has each key, in an object that several may share.
    pub(crate) plans: BTreeMap<String, String>,
    /// The home of each key's plan. A Secret at home needs none.
    pub(crate) homes: BTreeMap<String, String>,
    /// Each component's inventory, by the component's name.
    pub(crate) inventories: BTreeMap<String, Inventory>,
    /// The key ids of retired CAs, beside a leaf.
    pub(crate) retired: Vec<String>,
}

impl Marks {
    pub(crate) fn parse(record: &Record) -> Self {
        let retired = record.annotation(RETIRED).unwrap_or_default().split(',');
        let owner = record.annotation(OWNER).filter(|name| !name.is_empty());
        Self {
            owner: owner.map(str::to_owned),
            plans: parse_map(record, PLANS),
            homes: parse_map(record, HOMES),
            inventories: parse_map(record, INVENTORIES),
            retired: retired
                .filter(|id| !id.is_empty())
                .map(str::to_owned)
                .collect(),
        }
    }

    /// Adds to the edit what differs from `before`.
    pub(crate) fn store(&self, before: &Self, edit: &mut Edit) {
        if self.owner != before.owner {
            edit.annotations
                .insert(OWNER.to_owned(), self.owner.clone());
        }
        store_map(PLANS, &self.plans, &before.plans, edit);
        store_map(HOMES, &self.homes, &before.homes, edit);
        store_map(INVENTORIES, &self.inventories, &before.inventories, edit);
        if self.retired != before.retired {
            let text = (!self.retired.is_empty()).then(|| self.retired.join(","));
            edit.annotations.insert(RETIRED.to_owned(), text);
        }
    }

    /// The name of the plan that has marked this key.
    pub(crate) fn plan_of(&self, key: &str) -> Option<&String> {
        self.plans.get(key).or(self.owner.as_ref())
    }
}

/// The annotation by which cert-manager claims this object.
pub(crate) fn cert_manager_claim(record: &Record) -> Option<&'static str> {
    CERT_MANAGER_MARKS
        .into_iter()
        .find(|mark| record.annotation(mark).is_some())
}

pub(crate) fn controller_claim(record: &Record) -> Option<&'static str> {
    CONTROLLER_MARKS
        .into_iter()
        .find(|mark| record.annotations.contains_key(*mark) || record.labels.contains_key(*mark))
}

fn parse_map<T: DeserializeOwned>(record: &Record, annotation: &str) -> BTreeMap<String, T> {
    let text = record.annotation(annotation).unwrap_or("{}");
    serde_json::from_str(text).unwrap_or_default()
}

fn store_map<T: Serialize + PartialEq>(
    annotation: &str,
    map: &BTreeMap<String, T>,
    before: &BTreeMap<String, T>,
    edit: &mut Edit,
) {
    if map != before {
        let text = (!map.is_empty()).then(|| serde_json::json!(map).to_string());
        edit.annotations.insert(annotation.to_owned(), text);
    }
}
