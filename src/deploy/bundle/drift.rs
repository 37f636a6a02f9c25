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
