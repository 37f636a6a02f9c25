//! What components need from RBAC, gathered into the fewest rules.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::objects::kind::{Kind, KindRef, plural};
use crate::objects::{Address, ObjectRef};

/// The commands to allow besides `deploy`, `wait` and `status`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    pub(crate) rotate: bool,
    pub(crate) destroy: bool,
}

#[derive(Default)]
pub(crate) struct Permissions {
    /// By namespace (empty for the cluster), group, resource and verb: the names, or None for all.
    grants: BTreeMap<(String, String, String, &'static str), Names>,
    /// Namespaces that the plan itself creates. What it needs in them is granted cluster-wide.
    pub(crate) created_namespaces: BTreeSet<String>,
    /// What can't be known from the plan.
    pub(crate) notes: BTreeSet<String>,
}

type Names = Option<BTreeSet<String>>;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rule {
    api_groups: [String; 1],
    resources: [String; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_names: Names,
    verbs: Vec<&'static str>,
}

impl Permissions {
    /// Allows the verbs on one object.
    pub(crate) fn on(&mut self, address: &Address, verbs: &[&'static str]) {
        self.allow(
            &address.namespace,
            address.kind.group,
            address.kind.plural,
            Some(&address.name),
            verbs,
        );
    }

    /// Allows the verbs on all objects of a kind. RBAC can't limit a POST or a plain list by name.
    pub(crate) fn over(&mut self, kind: &Kind, namespace: &str, verbs: &[&'static str]) {
        self.allow(
            if kind.namespaced { namespace } else { "" },
            kind.group,
            kind.plural,
            None,
            verbs,
        );
    }

    pub(crate) fn lease(&mut self, lease: &Address) {
        self.over(lease.kind, &lease.namespace, &["create"]);
        self.on(lease, &["get", "update"]);
    }

    pub(crate) fn on_named(&mut self, object: &ObjectRef, verbs: &[&'static str]) {
        self.allow_named(&object.kind, &object.namespace, Some(&object.name), verbs);
    }

    /// For a kind that may not be built in, whose plural and scope then have to be guessed.
    pub(crate) fn allow_named(
        &mut self,
        kind: &KindRef,
        namespace: &str,
        name: Option<&str>,
        verbs: &[&'static str],
    ) {
        match kind {
            KindRef::BuiltIn(kind) => self.allow(
                if kind.namespaced { namespace } else { "" },
                kind.group,
                kind.plural,
                name,
                verbs,
            ),
            KindRef::Other { word, group, .. } => {
                let resource = plural(word);
                let group = group.as_deref().unwrap_or_default();
                self.notes.insert(format!("`{kind}` is not built in, so it is taken for the namespaced resource `{resource}` of the group `{group}`. Check that with `kubectl api-resources`."));
                self.allow(namespace, group, &resource, name, verbs);
            }
        }
    }

    pub(crate) fn allow(
        &mut self,
        namespace: &str,
        group: &str,
        resource: &str,
        name: Option<&str>,
        verbs: &[&'static str],
    ) {
        for verb in verbs {
            let names = self
                .grants
                .entry((
                    namespace.to_owned(),
                    group.to_owned(),
                    resource.to_owned(),
                    verb,
                ))
                .or_insert_with(|| Some(BTreeSet::new()));
            match (names.as_mut(), name) {
                (Some(names), Some(name)) => drop(names.insert(name.to_owned())),
                _ => *names = None,
            }
        }
    }

    /// The rules by namespace. Those for the cluster are under the empty one. `home` is the account's namespace.
    pub(crate) fn rules(&self, home: &str) -> BTreeMap<&str, Vec<Rule>> {
        let mut all: BTreeMap<&str, Vec<Rule>> = BTreeMap::new();
        for ((namespace, group, resource, verb), names) in &self.grants {
            let is_to_come = self.created_namespaces.contains(namespace) && namespace != home;
            let rules = all
                .entry(if is_to_come { "" } else { namespace })
                .or_default();
            match rules.iter_mut().find(|rule| {
                (
                    &rule.api_groups[0],
                    &rule.resources[0],
                    &rule.resource_names,
                ) == (group, resource, names)
            }) {
                Some(rule) if rule.verbs.contains(verb) => {}
                Some(rule) => rule.verbs.push(verb),
                None => rules.push(Rule {
                    api_groups: [group.clone()],
                    resources: [resource.clone()],
                    resource_names: names.clone(),
                    verbs: vec![verb],
                }),
            }
        }
        all
    }
}
