//! Reading JSON whose type can't be known: users' manifests, and live objects of any kind.

use std::collections::BTreeMap;

use serde_json::Value;

/// Lookups by JSON pointer that give the empty value for a missing field.
pub(crate) trait Fields {
    fn at(&self, pointer: &str) -> &Value;

    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn strings(&self, pointer: &str) -> BTreeMap<String, String> {
        let entries = self.at(pointer).as_object().into_iter().flatten();
        entries
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect()
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    fn annotation(&self, key: &str) -> &str {
        self.at("/metadata/annotations")[key]
            .as_str()
            .unwrap_or_default()
    }

    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }
}

impl Fields for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

/// Sets a field below `root`, making a map of whatever stands in the way.
pub(crate) fn set(root: &mut Value, path: &[&str], value: Value) {
    let mut place = root;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(serde_json::Map::new());
        }
        place = &mut place[*key];
    }
    *place = value;
}
