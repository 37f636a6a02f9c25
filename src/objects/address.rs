//! Pointing at one Kubernetes object.

use std::fmt;

use super::kind::{Kind, KindRef};
use super::names::{path_segment, subdomain};

/// An object whose kind is known. The namespace is empty for a cluster-wide kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) kind: &'static Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Address {
    pub(crate) fn new(kind: &'static Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: if kind.namespaced {
                namespace.to_owned()
            } else {
                String::new()
            },
            name: name.to_owned(),
        }
    }

    /// With its namespace, for messages.
    pub(crate) fn located(&self) -> String {
        if self.namespace.is_empty() {
            self.to_string()
        } else {
            format!("{self} in namespace {}", self.namespace)
        }
    }

    /// Unique in a cluster, for annotations.
    pub(crate) fn id(&self) -> String {
        format!("{}/{self}", self.namespace)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}

/// An object as a user named it, whose kind may need discovery.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ObjectRef {
    pub(crate) kind: KindRef,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl ObjectRef {
    pub(crate) fn parse(text: &str, namespace: &str) -> Result<Self, String> {
        let (kind, name) = text
            .split_once('/')
            .ok_or_else(|| format!("`{text}` is not KIND/NAME, such as statefulset/etcd"))?;
        Self::new(KindRef::parse(kind)?, namespace, name.trim())
    }

    pub(crate) fn new(kind: KindRef, namespace: &str, name: &str) -> Result<Self, String> {
        // Only these groups are known to demand DNS names; roles, for one, may have capitals and colons.
        let is_strict =
            matches!(kind, KindRef::BuiltIn(known) if ["", "apps", "batch"].contains(&known.group));
        let name = if is_strict {
            subdomain(name)?
        } else {
            path_segment(name)?
        };
        Ok(Self {
            kind,
            namespace: namespace.to_owned(),
            name,
        })
    }

    /// The address, if the kind is one of these.
    pub(crate) fn among(&self, kinds: &[&'static Kind]) -> Option<Address> {
        kinds
            .iter()
            .find(|kind| self.kind.is(kind))
            .map(|kind| Address::new(kind, &self.namespace, &self.name))
    }
}

impl From<Address> for ObjectRef {
    fn from(address: Address) -> Self {
        Self {
            kind: KindRef::BuiltIn(address.kind),
            namespace: address.namespace,
            name: address.name,
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_named_as_in_kubectl() {
        for (text, shown) in [
            ("sts/etcd", "statefulset/etcd"),
            ("StatefulSets.apps/Etcd", "statefulset/etcd"),
            ("deployments.v1.apps/a", "deployment/a"),
            ("clusterrole/system:Mine", "clusterrole/system:Mine"),
            ("widgets.v1beta1.example.com/a", "widgets.example.com/a"),
            (
                "services.serving.knative.dev/a",
                "services.serving.knative.dev/a",
            ),
        ] {
            assert_eq!(ObjectRef::parse(text, "ns").unwrap().to_string(), shown);
        }
        for text in [
            "etcd",
            "/etcd",
            "sts/",
            "sts/a/b",
            "sts/..",
            "widgets.example.com/../a",
            "a b/c",
        ] {
            assert!(ObjectRef::parse(text, "ns").is_err(), "{text}");
        }
    }
}
