//! The object that an Event is about.

use serde::Serialize;
use serde_json::Value;

use super::address::Address;
use crate::json::Fields;

/// An Event's `involvedObject`. `kubectl describe` finds Events by the UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Subject {
    api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
}

impl Subject {
    pub(crate) fn new(address: &Address, uid: &str) -> Self {
        Self {
            api_version: address.kind.api_version(),
            kind: address.kind.kind.to_owned(),
            namespace: address.namespace.clone(),
            name: address.name.clone(),
            uid: uid.to_owned(),
        }
    }

    pub(super) fn of(object: &Value) -> Self {
        Self {
            api_version: object.text("/apiVersion").to_owned(),
            kind: object.text("/kind").to_owned(),
            namespace: object.text("/metadata/namespace").to_owned(),
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
        }
    }
}
