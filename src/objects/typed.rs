//! Reading an object, or a part of one, as its type from k8s-openapi.
//!
//! Typed objects are never written back, since they lack the fields of newer Kubernetes versions.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Cause;

/// The parser's own message is left out, since it quotes the value, which may be a Secret's.
#[derive(Debug, thiserror::Error)]
#[error("the API server sent a {type_name} that can't be read as one")]
pub(crate) struct Malformed {
    type_name: &'static str,
}

impl Cause for Malformed {}

/// What is absent reads as the type's default.
pub(crate) fn typed<T: DeserializeOwned + Default>(object: &Value) -> Result<T, Malformed> {
    if object.is_null() {
        return Ok(T::default());
    }
    let type_name = std::any::type_name::<T>()
        .rsplit("::")
        .next()
        .unwrap_or_default();
    T::deserialize(object).map_err(|_| Malformed { type_name })
}
