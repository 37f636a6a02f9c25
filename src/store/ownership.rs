//! Giving up fields in `managedFields`, so that Helm's server-side apply may set them without a conflict.

use serde_json::{Value, json};

use crate::cluster::FIELD_MANAGER;

/// The object's `managedFields` with nothing but annotations left to keystrap. None if that is so already.
///
/// The entry itself stays: without any, the API server gives all fields to a stand-in, which conflicts as well.
pub(super) fn disowned(metadata: &Value) -> Option<Value> {
    let mut entries = metadata["managedFields"].clone();
    let mut has_changed = false;
    for entry in entries
        .as_array_mut()?
        .iter_mut()
        .filter(|entry| entry["manager"] == FIELD_MANAGER && entry["operation"] == "Update")
    {
        let annotations = entry["fieldsV1"]["f:metadata"].get("f:annotations");
        let kept = annotations.map_or(
            json!({}),
            |fields| json!({"f:metadata": {"f:annotations": fields}}),
        );
        has_changed |= entry["fieldsV1"] != kept;
        entry["fieldsV1"] = kept;
    }
    has_changed.then_some(entries)
}
