//! Telling without a write whether an object is as its manifest says. Pure.
//!
//! Comparing values would trip over all that the server normalises and defaults. But whoever changes
//! or removes a field takes it out of our entry in `managedFields`. So an object is current if it
//! was applied from this very manifest, and that entry still covers all of it.

use serde_json::Value;

use super::fields;
use crate::digest::fingerprint;
use crate::json::{self, Fields};
use crate::objects::kind::KindRef;
use crate::plan::manifest::Manifest;

const DIGEST: &str = "keystrap/manifest";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Drift {
    Missing,
    ManifestChanged,
    Edited,
}

impl Drift {
    pub(super) fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::Missing => ("Missing", "not created yet"),
            Self::ManifestChanged => ("SpecChanged", "its manifest has changed"),
            Self::Edited => ("Drifted", "someone else has changed it"),
        }
    }
}

pub(super) fn stamp(manifest: &mut Value) {
    let digest = fingerprint([manifest.to_string()]);
    json::set(
        manifest,
        &["metadata", "annotations", DIGEST],
        digest.into(),
    );
}

pub(super) fn of(desired: &Manifest, live: Option<&Value>) -> Option<Drift> {
    let stamped = &desired.body;
    let is_custom = !matches!(desired.object.kind, KindRef::BuiltIn(_));
    let Some(live) = live.filter(|live| !live.is_terminating()) else {
        return Some(Drift::Missing);
    };
    if live.annotation(DIGEST) != stamped.annotation(DIGEST) {
        return Some(Drift::ManifestChanged);
    }

    let mut tracked = stamped.clone();
    for untracked in ["/apiVersion", "/kind", "/status", "/metadata/name"] {
        tracked.pointer_mut(untracked).map(Value::take);
    }
    let is_whole =
        |set: &Value| covers(set, &tracked) && !(is_custom && has_lost_map(set, &tracked, live));
    if fields::applied(live).is_some_and(is_whole) {
        None
    } else {
        Some(Drift::Edited)
    }
}

/// A map with no schema that has lost all our fields looks like a leaf of the set, so there the values must tell.
fn has_lost_map(set: &Value, value: &Value, live: &Value) -> bool {
    let is_leaf = set.as_object().is_none_or(serde_json::Map::is_empty);
    value
        .as_object()
        .into_iter()
        .flatten()
        .any(|(name, inner)| match inner {
            Value::Object(_) => has_lost_map(&set[format!("f:{name}")], inner, &live[name]),
            other => {
                is_leaf
                    && !is_blank(other)
                    && !other.is_array()
                    && !crate::plan::values::same(other, &live[name])
            }
        })
}

/// In a field set, `f:` names a field, `k:` a list item by its keys and `v:` one by its value. `{}` is a leaf.
fn covers(set: &Value, value: &Value) -> bool {
    let Some(members) = set.as_object() else {
        return is_blank(value);
    };
    let covers_item = |item: &Value| {
        members.iter().any(|(name, inner)| {
            match name
                .split_once(':')
                .and_then(|(form, text)| Some((form, serde_json::from_str::<Value>(text).ok()?)))
            {
                // A key that the item leaves out, such as a port's protocol, has its default.
                Some(("k", Value::Object(keys))) => {
                    keys.iter()
                        .all(|(key, wanted)| item[key].is_null() || item[key] == *wanted)
                        && covers(inner, item)
                }
                Some(("v", wanted)) => wanted == *item,
                _ => false,
            }
        })
    };
    match value {
        _ if members.is_empty() => true,
        Value::Object(fields) => fields
            .iter()
            .all(|(name, inner)| covers(&set[format!("f:{name}")], inner)),
        Value::Array(items) => items.iter().all(covers_item),
        _ => true,
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::FIELD_MANAGER;

    fn stamped(api_version: &str, kind: &str, spec: Value) -> Manifest {
        let body = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        let mut manifest = Manifest::from_document(body, "ns").unwrap().remove(0);
        stamp(&mut manifest.body);
        manifest
    }

    /// The object as applied, where keystrap owns these fields of its spec.
    fn owning(manifest: &Manifest, spec_fields: Value) -> Value {
        let set = json!({"f:metadata": {}, "f:spec": spec_fields});
        let mut live = manifest.body.clone();
        live["metadata"]["managedFields"] =
            json!([{"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": set}]);
        live
    }

    #[test]
    fn an_object_is_current_if_it_exists_and_was_applied_from_this_manifest() {
        let manifest = stamped("apps/v1", "Deployment", json!({"replicas": 1}));
        let earlier = stamped("apps/v1", "Deployment", json!({"replicas": 2}));
        let current = owning(&manifest, json!({"f:replicas": {}}));
        let mut terminating = current.clone();
        terminating["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
        let outdated = owning(&earlier, json!({"f:replicas": {}}));
        for (case, live, expected) in [
            ("as applied", Some(&current), None),
            ("absent", None, Some(Drift::Missing)),
            ("being deleted", Some(&terminating), Some(Drift::Missing)),
            (
                "applied from another manifest",
                Some(&outdated),
                Some(Drift::ManifestChanged),
            ),
            (
                "no field is ours",
                Some(&manifest.body),
                Some(Drift::Edited),
            ),
        ] {
            assert_eq!(of(&manifest, live), expected, "{case}");
        }
    }

    #[test]
    fn a_stated_field_that_is_no_longer_ours_was_edited() {
        let port = json!({r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}});
        let words = json!({r#"v:"x""#: {}});
        for (case, spec, ours, is_current) in [
            (
                "each field",
                json!({"a": 1, "b": 2}),
                json!({"f:a": {}, "f:b": {}}),
                true,
            ),
            (
                "a lost field",
                json!({"a": 1, "b": 2}),
                json!({"f:a": {}}),
                false,
            ),
            (
                "a lost inner field",
                json!({"a": {"b": 1, "c": 2}}),
                json!({"f:a": {"f:b": {}}}),
                false,
            ),
            (
                "blanks",
                json!({"a": 1, "b": null, "c": [], "d": {"e": {}}}),
                json!({"f:a": {}}),
                true,
            ),
            (
                "an atomic list",
                json!({"a": [1, 2]}),
                json!({"f:a": {}}),
                true,
            ),
            (
                "an item with a default key",
                json!({"a": [{"port": 80}]}),
                json!({"f:a": port}),
                true,
            ),
            (
                "an item with another key",
                json!({"a": [{"port": 81}]}),
                json!({"f:a": port}),
                false,
            ),
            (
                "an item's lost field",
                json!({"a": [{"port": 80, "name": "web"}]}),
                json!({"f:a": port}),
                false,
            ),
            (
                "an item by value",
                json!({"a": ["x"]}),
                json!({"f:a": words}),
                true,
            ),
            (
                "a lost item by value",
                json!({"a": ["x", "y"]}),
                json!({"f:a": words}),
                false,
            ),
        ] {
            let manifest = stamped("apps/v1", "Deployment", spec);
            let expected = (!is_current).then_some(Drift::Edited);
            assert_eq!(
                of(&manifest, Some(&owning(&manifest, ours))),
                expected,
                "{case}"
            );
        }
    }

    #[test]
    fn values_count_only_in_a_custom_map_that_has_no_field_of_ours() {
        for (api_version, kind, ours, size, expected) in [
            ("example.com/v1", "Widget", json!({}), 1, None),
            (
                "example.com/v1",
                "Widget",
                json!({}),
                2,
                Some(Drift::Edited),
            ),
            ("example.com/v1", "Widget", json!({"f:size": {}}), 2, None),
            ("apps/v1", "Deployment", json!({}), 2, None),
        ] {
            let manifest = stamped(api_version, kind, json!({"size": 1}));
            let mut live = owning(&manifest, ours);
            live["spec"]["size"] = size.into();
            assert_eq!(of(&manifest, Some(&live)), expected, "{live}");
        }
    }
}
