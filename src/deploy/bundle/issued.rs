//! The fields of a manifest that a `pki` or `secrets` component writes. There a manifest holds only a placeholder. Pure.

use std::collections::BTreeSet;

use serde_json::Value;

use super::fields::applied;
use crate::json::{self, Fields};

/// So that an apply leaves them as they are.
pub(super) fn keep_live(manifest: &mut Value, live: &Value, keys: &BTreeSet<String>) {
    for (pointer, value) in fields(manifest, live, keys) {
        if let Some(field) = manifest.pointer_mut(&pointer) {
            *field = value;
        }
    }
    // One that an earlier manifest stated would go with this apply.
    let ours = applied(live);
    for key in keys {
        let is_owned = ours.is_some_and(|set| set["f:data"][format!("f:{key}")].is_object());
        if is_owned && live["data"][key].is_string() {
            json::set(manifest, &["data", key], live["data"][key].clone());
        }
    }
}

/// So that they don't count as drift.
pub(super) fn leave_out(manifest: &mut Value, live: &Value, keys: &BTreeSet<String>) {
    for (pointer, _) in fields(manifest, live, keys) {
        manifest.pointer_mut(&pointer).map(Value::take);
    }
}

/// Each place in the manifest, with what the live object has there.
fn fields(manifest: &Value, live: &Value, keys: &BTreeSet<String>) -> Vec<(String, Value)> {
    let mut pointers: Vec<String> = keys.iter().map(|key| format!("/data/{key}")).collect();
    let mut fields: Vec<(String, Value)> = Vec::new();
    if keys.contains("caBundle") {
        pointers.extend(
            [
                "/spec/caBundle",
                "/spec/conversion/webhook/clientConfig/caBundle",
            ]
            .map(str::to_owned),
        );
        for (index, webhook) in manifest.items("/webhooks").iter().enumerate() {
            let same = live
                .items("/webhooks")
                .iter()
                .find(|other| other["name"] == webhook["name"]);
            let bundle = same.map(|other| other.at("/clientConfig/caBundle").clone());
            fields.extend(
                bundle.map(|bundle| (format!("/webhooks/{index}/clientConfig/caBundle"), bundle)),
            );
        }
        // An APIService can't have both.
        if !live.text("/spec/caBundle").is_empty() {
            fields.push(("/spec/insecureSkipTLSVerify".to_owned(), false.into()));
        }
    }
    fields.extend(
        pointers
            .into_iter()
            .map(|pointer| (pointer.clone(), live.at(&pointer).clone())),
    );
    fields.retain(|(_, value)| !value.is_null());
    fields
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::FIELD_MANAGER;

    fn webhook(name: &str, bundle: &str) -> Value {
        json!({"name": name, "clientConfig": {"caBundle": bundle}})
    }

    fn conversion(bundle: &str) -> Value {
        json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}})
    }

    #[test]
    fn an_apply_repeats_the_live_value_of_each_issued_key() {
        let ours = json!({"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}}}});
        for (case, key, mut manifest, live, expected) in [
            (
                "a placeholder, and no other key",
                "a",
                json!({"data": {"a": "", "b": "stated"}}),
                json!({"data": {"a": "issued", "b": "edited"}}),
                json!({"data": {"a": "issued", "b": "stated"}}),
            ),
            (
                "not issued yet",
                "a",
                json!({"data": {"a": ""}}),
                json!({}),
                json!({"data": {"a": ""}}),
            ),
            (
                "never stated",
                "a",
                json!({}),
                json!({"data": {"a": "issued"}}),
                json!({}),
            ),
            (
                "stated by an earlier manifest",
                "a",
                json!({}),
                json!({"metadata": {"managedFields": [ours]}, "data": {"a": "issued"}}),
                json!({"data": {"a": "issued"}}),
            ),
            (
                "webhooks, by their names",
                "caBundle",
                json!({"webhooks": [webhook("new", ""), webhook("old", "")]}),
                json!({"webhooks": [webhook("old", "issued")]}),
                json!({"webhooks": [webhook("new", ""), webhook("old", "issued")]}),
            ),
            (
                "a CRD's conversion",
                "caBundle",
                conversion(""),
                conversion("issued"),
                conversion("issued"),
            ),
            (
                "a bundle that is not issued",
                "a",
                conversion(""),
                conversion("other"),
                conversion(""),
            ),
            (
                "an APIService with a bundle verifies",
                "caBundle",
                json!({"spec": {"caBundle": "", "insecureSkipTLSVerify": true}}),
                json!({"spec": {"caBundle": "issued"}}),
                json!({"spec": {"caBundle": "issued", "insecureSkipTLSVerify": false}}),
            ),
            (
                "an APIService with none yet",
                "caBundle",
                json!({"spec": {"insecureSkipTLSVerify": true}}),
                json!({}),
                json!({"spec": {"insecureSkipTLSVerify": true}}),
            ),
        ] {
            keep_live(&mut manifest, &live, &BTreeSet::from([key.to_owned()]));
            assert_eq!(manifest, expected, "{case}");
        }
    }

    #[test]
    fn a_placeholder_is_no_drift_once_its_key_is_issued() {
        for (live, expected) in [
            (
                json!({"data": {"a": "issued", "b": "edited"}}),
                json!({"a": null, "b": "stated"}),
            ),
            (json!({}), json!({"a": "", "b": "stated"})),
        ] {
            let mut manifest = json!({"data": {"a": "", "b": "stated"}});
            leave_out(&mut manifest, &live, &BTreeSet::from(["a".to_owned()]));
            assert_eq!(manifest["data"], expected, "{live}");
        }
    }
}
