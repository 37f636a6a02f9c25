//! The list of all that a bundle may have created, kept in a ConfigMap and written ahead of the objects.
//!
//! This is a stored format: fields may be added, with defaults, and never changed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::error::BundleError;
use crate::engine::MANAGED_BY;
use crate::error::Result;
use crate::json::Fields;
use crate::lifecycle::Context;
use crate::objects::kind::{CONFIG_MAP, KindRef};
use crate::objects::{Address, ObjectRef};
use crate::objects::{Edit, Record};
use crate::plan::manifest::Manifest;

const KEY: &str = "inventory.json";
const KEPT_KEY: &str = "kept.json";

/// Neither a plan's name nor a component's has a dot, so no two bundles share this name.
pub(super) fn address(namespace: &str, plan: &str, component: &str) -> Address {
    Address::new(
        CONFIG_MAP,
        namespace,
        &format!("keystrap.{plan}.{component}"),
    )
}

/// No version is stored, so that an object stays the same when its manifest moves to a newer one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) group: String,
    pub(super) kind: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Entry {
    pub(super) fn of(manifest: &Manifest) -> Self {
        let group = manifest
            .body
            .text("/apiVersion")
            .split_once('/')
            .map_or("", |(group, _)| group);
        let is_cluster_wide =
            matches!(manifest.object.kind, KindRef::BuiltIn(kind) if !kind.namespaced);
        let namespace = if is_cluster_wide {
            String::new()
        } else {
            manifest.object.namespace.clone()
        };
        Self {
            group: group.to_owned(),
            kind: manifest.body.text("/kind").to_owned(),
            namespace,
            name: manifest.object.name.clone(),
        }
    }

    /// An entry for a custom kind has a namespace even if the kind turns out to be cluster-wide.
    pub(super) fn names(&self, object: &Address) -> bool {
        self.name == object.name
            && self.group == object.kind.group
            && object.kind.is_called(&self.kind)
            && (!object.kind.namespaced || self.namespace == object.namespace)
    }

    pub(super) fn object(&self) -> ObjectRef {
        ObjectRef {
            kind: KindRef::unversioned(&self.group, &self.kind),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }
}

pub(super) struct Inventory<'a> {
    address: &'a Address,
    pub(super) record: Option<Record>,
    pub(super) entries: BTreeSet<Entry>,
    /// What has left the bundle and was spared. It still protects its namespace and its CRD.
    pub(super) kept: BTreeSet<Entry>,
}

impl<'a> Inventory<'a> {
    pub(super) async fn read(address: &'a Address, context: &Context) -> Result<Self> {
        let record = context.store.read(address).await?;
        let list = |key: &str| {
            let text = record
                .as_ref()
                .and_then(|record| record.get(key))
                .map_or(&b"[]"[..], |text| text.expose());
            serde_json::from_slice(text).map_err(|error| BundleError::DamagedInventory {
                inventory: address.clone(),
                error,
            })
        };
        Ok(Self {
            address,
            entries: list(KEY)?,
            kept: list(KEPT_KEY)?,
            record,
        })
    }

    /// False if someone else wrote first.
    pub(super) async fn write(
        &mut self,
        entries: BTreeSet<Entry>,
        spared: Vec<Entry>,
        context: &Context,
    ) -> Result<bool> {
        if entries == self.entries || context.options.dry_run {
            return Ok(true);
        }
        let mut edit = Edit::default();
        self.kept.extend(spared);
        self.kept.retain(|entry| !entries.contains(entry));
        for (key, list) in [(KEY, &entries), (KEPT_KEY, &self.kept)] {
            edit.put(
                key,
                serde_json::to_vec(list).expect("a list of texts can be written as JSON"),
            );
        }
        edit.labels
            .insert(MANAGED_BY.0.to_owned(), Some(MANAGED_BY.1.to_owned()));
        self.record = context
            .store
            .write(self.address, self.record.as_ref(), &edit)
            .await?;
        self.entries = entries;
        Ok(self.record.is_some())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::kind::{CLUSTER_ROLE, DEPLOYMENT, SECRET};

    #[test]
    fn an_entry_names_its_object_in_any_version() {
        let rbac = "rbac.authorization.k8s.io/v1";
        for (api_version, kind, object, expected) in [
            ("v1", "Secret", Address::new(SECRET, "ns", "a"), true),
            ("v1", "Secret", Address::new(SECRET, "ns", "b"), false),
            (
                "v1",
                "Secret",
                Address::new(SECRET, "elsewhere", "a"),
                false,
            ),
            ("v1", "Secret", Address::new(CONFIG_MAP, "ns", "a"), false),
            (
                "example.com/v1",
                "Secret",
                Address::new(SECRET, "ns", "a"),
                false,
            ),
            (
                "apps/v1beta2",
                "Deployment",
                Address::new(DEPLOYMENT, "ns", "a"),
                true,
            ),
            (
                rbac,
                "ClusterRole",
                Address::new(CLUSTER_ROLE, "", "a"),
                true,
            ),
        ] {
            let body = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
            let entry = Entry::of(&Manifest::from_document(body, "ns").unwrap()[0]);
            assert_eq!(
                entry.names(&object),
                expected,
                "{entry:?} and {}",
                object.located()
            );
        }
    }
}
