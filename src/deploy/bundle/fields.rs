//! Making fields the bundle's own before an apply, so that the apply removes those that its manifest lacks. Pure.

use serde_json::{Value, json};

use crate::cluster::FIELD_MANAGER;
use crate::json::{self, Fields};

const LAST_APPLIED: &str = "f:kubectl.kubernetes.io/last-applied-configuration";
/// Controllers apply too, and `kubectl rollout` and `kubectl scale` own what no manifest should take.
const APPLIERS: [&str; 5] = [
    "kubectl",
    "kubectl-last-applied",
    "helm",
    "kustomize-controller",
    "argocd-controller",
];

/// These had no manifest that ours succeeds, so they give up only what ours has stated too.
const CREATORS: [&str; 2] = ["kubectl-create", "kubectl-replace"];

/// The field set of keystrap's own apply.
pub(super) fn applied(live: &Value) -> Option<&Value> {
    let ours = live
        .items("/metadata/managedFields")
        .iter()
        .find(|entry| is_ours(entry));
    ours.map(|entry| &entry["fieldsV1"])
}

fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["operation"] == "Apply"
}

/// The object's `managedFields` as they must be before this manifest is applied. None if they are so already.
pub(super) fn before_apply(manifest: &Value, live: &Value, adopts: bool) -> Option<Vec<Value>> {
    let mut entries = live.items("/metadata/managedFields").to_vec();
    let mut taken = json!({});
    if adopts {
        for entry in entries.extract_if(.., |entry| is_earlier_applier(entry)) {
            unite(&mut taken, &entry["fieldsV1"]);
        }
        let stated = applied(live).unwrap_or(&Value::Null);
        for entry in entries
            .iter_mut()
            .filter(|entry| CREATORS.contains(&entry.text("/manager")))
        {
            subtract(&mut entry["fieldsV1"], stated);
        }
        // Client-side apply owns the defaults too, and this one would scale the workload to a single pod.
        if manifest.at("/spec/replicas").is_null() {
            remove(&mut taken, "/f:spec", "f:replicas");
        }
    }
    for strategy in ["strategy", "updateStrategy"] {
        let stated = &manifest.at("/spec")[strategy];
        let stored = &live.at("/spec")[strategy]["rollingUpdate"];
        let is_blocking = ["Recreate", "OnDelete"].contains(&stated.text("/type"))
            && stated["rollingUpdate"].is_null();
        if let (true, Some(defaults)) = (
            is_blocking && manifest["apiVersion"] == "apps/v1",
            stored.as_object(),
        ) {
            let field = format!("f:{strategy}");
            for entry in &mut entries {
                remove(
                    entry,
                    &format!("/fieldsV1/f:spec/{field}"),
                    "f:rollingUpdate",
                );
            }
            for name in defaults
                .keys()
                .map(|name| format!("f:{name}"))
                .chain([".".to_owned()])
            {
                json::set(
                    &mut taken,
                    &["f:spec", &field, "f:rollingUpdate", &name],
                    json!({}),
                );
            }
        }
    }
    if taken == json!({}) {
        return Some(entries).filter(|entries| entries != live.items("/metadata/managedFields"));
    }
    match entries.iter_mut().find(|entry| is_ours(entry)) {
        Some(ours) => unite(&mut ours["fieldsV1"], &taken),
        None => entries.push(json!({
            "manager": FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": manifest["apiVersion"],
            "fieldsType": "FieldsV1",
            "fieldsV1": taken,
        })),
    }
    Some(entries)
}

fn is_earlier_applier(entry: &Value) -> bool {
    let applied_client_side =
        entry.at("/fieldsV1/f:metadata/f:annotations")[LAST_APPLIED].is_object();
    let manager = entry.text("/manager");
    entry.text("/subresource").is_empty()
        && manager != FIELD_MANAGER
        && (applied_client_side || APPLIERS.contains(&manager))
}

/// In a field set `{}` is a member, and so is a map that has the key `.`.
fn unite(set: &mut Value, other: &Value) {
    for (name, theirs) in other.as_object().into_iter().flatten() {
        let Some(ours) = set.get_mut(name) else {
            json::set(set, &[name], theirs.clone());
            continue;
        };
        if (*ours == json!({})) != (*theirs == json!({})) {
            json::set(ours, &["."], json!({}));
        }
        unite(ours, theirs);
    }
}

fn subtract(set: &mut Value, other: &Value) {
    let Value::Object(members) = set else { return };
    members.retain(|name, inner| {
        let Some(theirs) = other.get(name) else {
            return true;
        };
        subtract(inner, theirs);
        *inner != json!({})
    });
}

fn remove(set: &mut Value, parent: &str, name: &str) {
    if let Some(Value::Object(fields)) = set.pointer_mut(parent) {
        fields.remove(name);
    }
}
