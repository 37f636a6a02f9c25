//! `keystrap rbac`: the Roles and bindings for a plan.

use serde_json::json;

use super::args::{Account, Output, Shared};
use super::assemble;
use crate::digest::fingerprint;
use crate::error::Result;
use crate::lifecycle::{Needs, Options, Permissions};
use crate::objects::kind::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, EVENT, ROLE, ROLE_BINDING};
use crate::plan::Draft;

/// `has_namesakes` says that other charts of the release have plans of the same name.
pub(super) fn print(
    shared: &Shared,
    draft: &Draft,
    account: &Account,
    has_namesakes: bool,
) -> Result<String> {
    let is_stated =
        shared.namespace.is_some() || draft.namespace().is_some() || shared.dir.is_some();
    let ambient = if is_stated {
        None
    } else {
        shared
            .access()
            .config()
            .ok()
            .map(|config| config.default_namespace)
    };
    let home = assemble::namespace(shared, Some(draft), ambient.as_deref());
    let plan = draft.resolve(&home)?;
    // Two plans may share an account, and two accounts a plan. Neither name before it can have a colon.
    let mut name = format!("keystrap:{}:{}", plan.name, account.service_account);
    if has_namesakes {
        name += &format!(":{}", fingerprint(&shared.chart));
    }

    let with = |command: &str| account.with.iter().any(|other| other == command);
    let needs = Needs {
        rotate: with("rotate"),
        destroy: with("destroy"),
    };
    let mut permissions = Permissions::default();
    let options = Options {
        with_dependents: true,
        ..Options::default()
    };
    let (entries, gates) = assemble::entries(plan, shared, &options)?;
    entries
        .iter()
        .map(|entry| &entry.component)
        .chain(&gates)
        .for_each(|component| component.permissions(needs, &mut permissions));
    permissions.over(EVENT, &home, &["create"]);
    for namespace in permissions
        .created_namespaces
        .iter()
        .filter(|namespace| **namespace != home)
    {
        permissions.notes.insert(format!(
            "The namespace {namespace} is yet to be created, so what the plan needs in it is granted cluster-wide."
        ));
    }

    let mut objects = Vec::new();
    for (namespace, rules) in permissions.rules(&home) {
        let (role, binding) = if namespace.is_empty() {
            (CLUSTER_ROLE, CLUSTER_ROLE_BINDING)
        } else {
            (ROLE, ROLE_BINDING)
        };
        let name = if namespace == home {
            name.clone()
        } else {
            format!("{name}:{home}")
        };
        let metadata = if namespace.is_empty() {
            json!({"name": name})
        } else {
            json!({"name": name, "namespace": namespace})
        };
        objects
            .push(json!({"apiVersion": role.api_version(), "kind": role.kind, "metadata": metadata, "rules": rules}));
        objects.push(json!({
            "apiVersion": binding.api_version(), "kind": binding.kind, "metadata": metadata,
            "roleRef": {"apiGroup": role.group, "kind": role.kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": account.service_account, "namespace": home}],
        }));
    }
    if shared.output == Output::Json {
        permissions
            .notes
            .iter()
            .for_each(|note| tracing::warn!("{note}"));
        return Ok(format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        ));
    }
    let notes: String = permissions
        .notes
        .iter()
        .map(|note| format!("# {}\n", crate::prose::one_line(note)))
        .collect();
    let documents =
        serde_saphyr::to_string_multiple(&objects).expect("YAML can hold all that JSON can");
    Ok(notes + &documents)
}
