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

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, set: &Value) -> Value {
        json!({"manager": manager, "operation": "Apply", "apiVersion": "apps/v1", "fieldsType": "FieldsV1", "fieldsV1": set})
    }

    fn ours(set: &Value) -> Value {
        entry(FIELD_MANAGER, set)
    }

    fn manifest(spec: Value) -> Value {
        json!({"apiVersion": "apps/v1", "spec": spec})
    }

    #[test]
    fn adoption_takes_the_fields_of_earlier_appliers_only() {
        let a = json!({"f:spec": {"f:a": {}}});
        let b = json!({"f:spec": {"f:b": {}}});
        let both = json!({"f:spec": {"f:a": {}, "f:b": {}}});
        let client_side = json!({"f:metadata": {"f:annotations": {LAST_APPLIED: {}}}});
        let mut of_status = entry("kubectl", &a);
        of_status["subresource"] = "status".into();
        for (case, entries, adopts, expected) in [
            ("without adopt", vec![entry("helm", &a)], false, None),
            (
                "Helm's",
                vec![entry("helm", &a)],
                true,
                Some(vec![ours(&a)]),
            ),
            (
                "beside ours",
                vec![ours(&a), entry("kubectl", &b)],
                true,
                Some(vec![ours(&both)]),
            ),
            (
                "a client-side apply's",
                vec![entry("any", &client_side)],
                true,
                Some(vec![ours(&client_side)]),
            ),
            (
                "a controller's",
                vec![entry("kube-controller-manager", &a)],
                true,
                None,
            ),
            ("a subresource's", vec![of_status], true, None),
            ("ours already", vec![ours(&client_side)], true, None),
            (
                "a creator gives up what we have stated",
                vec![ours(&a), entry("kubectl-create", &both)],
                true,
                Some(vec![ours(&a), entry("kubectl-create", &b)]),
            ),
        ] {
            let live = json!({"metadata": {"managedFields": entries}});
            assert_eq!(
                before_apply(&manifest(json!({})), &live, adopts),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn replicas_are_taken_only_if_the_manifest_states_them() {
        let with = json!({"f:spec": {"f:a": {}, "f:replicas": {}}});
        let without = json!({"f:spec": {"f:a": {}}});
        let live = json!({"metadata": {"managedFields": [entry("helm", &with)]}});
        for (spec, taken) in [(json!({"replicas": 3}), &with), (json!({}), &without)] {
            assert_eq!(
                before_apply(&manifest(spec), &live, true),
                Some(vec![ours(taken)])
            );
        }
    }

    #[test]
    fn a_default_rolling_update_is_taken_where_it_would_block_the_strategy() {
        for (field, stated, is_taken) in [
            ("strategy", json!({"type": "Recreate"}), true),
            ("updateStrategy", json!({"type": "OnDelete"}), true),
            ("strategy", json!({"type": "RollingUpdate"}), false),
            (
                "strategy",
                json!({"type": "Recreate", "rollingUpdate": {}}),
                false,
            ),
        ] {
            let under = |set: Value| json!({"f:spec": {format!("f:{field}"): set}});
            let theirs = entry(
                "other",
                &under(json!({"f:type": {}, "f:rollingUpdate": {}})),
            );
            let live = json!({"metadata": {"managedFields": [theirs]}, "spec": {field: {"rollingUpdate": {"maxSurge": 1}}}});
            let after = vec![
                entry("other", &under(json!({"f:type": {}}))),
                ours(&under(
                    json!({"f:rollingUpdate": {".": {}, "f:maxSurge": {}}}),
                )),
            ];
            let manifest = manifest(json!({field: stated}));
            assert_eq!(
                before_apply(&manifest, &live, false),
                is_taken.then_some(after),
                "{manifest}"
            );
        }
    }

    #[test]
    fn a_union_keeps_a_member_that_gains_members_of_its_own() {
        let member = json!({"f:a": {}});
        let parent = json!({"f:a": {"f:b": {}}});
        let both = json!({"f:a": {".": {}, "f:b": {}}});
        for (set, other, expected) in [
            (&member, &member, &member),
            (&parent, &parent, &parent),
            (&member, &parent, &both),
            (&parent, &member, &both),
        ] {
            let mut united = set.clone();
            unite(&mut united, other);
            assert_eq!(&united, expected, "{set} with {other}");
        }
    }

    #[test]
    fn only_keystraps_apply_counts_as_applied() {
        let set = json!({"f:a": {}});
        let mut update = ours(&set);
        update["operation"] = "Update".into();
        for (entry, expected) in [
            (ours(&set), Some(&set)),
            (update, None),
            (entry("helm", &set), None),
        ] {
            let live = json!({"metadata": {"managedFields": [entry]}});
            assert_eq!(applied(&live), expected, "{live}");
        }
    }
}
