//! Finding the key of a CA, whoever has stored it.

use super::objects::Objects;
use super::stored::state_secret::INDEX;
use crate::objects::Address;
use crate::secret::SecretBytes;
use crate::x509::{Certificate, Key, Usage};

pub(super) fn has_private_key(bytes: &SecretBytes) -> bool {
    bytes
        .expose()
        .windows(11)
        .any(|words| words == b"PRIVATE KEY")
}

/// Whether the key is that of a CA whose certificate lies beside it.
pub(super) fn is_ca_key(objects: &Objects, object: &Address, key: &str) -> bool {
    let (Some(record), Some(bytes)) = (
        objects.record(object),
        objects
            .value(object, key)
            .filter(|bytes| has_private_key(bytes)),
    ) else {
        return false;
    };
    let certificates = record
        .data
        .values()
        .flat_map(|text| Certificate::parse_all(text.expose()).unwrap_or_default());
    // A leaf of version 1 has no extension to say that it is none.
    let cas: Vec<Certificate> = certificates
        .filter(|one| one.may_sign() && (one.is_root() || one.usages.has(Usage::CertSign)))
        .collect();
    !cas.is_empty()
        && Key::parse(bytes.expose()).is_ok_and(|key| cas.iter().any(|ca| ca.key_id == key.id()))
}

/// Whether no value may be made from this key, which the plan doesn't make: it is a CA's, or lies in a state Secret.
pub(super) fn is_off_limits(objects: &Objects, object: &Address, key: &str) -> bool {
    objects.value(object, INDEX).is_some() || is_ca_key(objects, object, key)
}
