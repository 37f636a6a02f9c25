//! The fields that `pki` and `secrets` have in common.

use std::collections::BTreeMap;

use super::field::{At, Checked, Text};
use super::format;
use crate::objects::names;
use crate::x509::{Algorithm, Encoding, KeySpec};

#[derive(Clone, Default)]
pub(crate) struct Template {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
}

/// The `deletionPolicy` field below `at`.
pub(super) fn deletes(policy: &Text, at: &At) -> Checked<bool> {
    let choices = [("Retain", false), ("Delete", true)];
    Ok(at
        .field("deletionPolicy")
        .choice(policy, &choices)?
        .unwrap_or(false))
}

/// The `privateKey` field at `at`, whose encoding has been read.
pub(super) fn key_of(
    entry: &format::PrivateKey,
    encoding: Option<Encoding>,
    at: &At,
) -> Checked<KeySpec> {
    let algorithms = [
        ("ECDSA", Algorithm::Ecdsa),
        ("RSA", Algorithm::Rsa),
        ("Ed25519", Algorithm::Ed25519),
    ];
    let algorithm = at
        .field("algorithm")
        .choice(&entry.algorithm, &algorithms)?;
    if algorithm == Some(Algorithm::Ed25519) && encoding == Some(Encoding::Pkcs1) {
        return Err(at
            .field("encoding")
            .problem("an Ed25519 key exists only in PKCS8"));
    }
    let policies = [("Always", false), ("Never", true)];
    Ok(KeySpec {
        encoding,
        is_kept: at
            .field("rotationPolicy")
            .choice(&entry.rotation_policy, &policies)?,
        ..at.field("size")
            .check(KeySpec::sized(algorithm, entry.size))?
    })
}

/// The `secretTemplate` field below `at`.
pub(super) fn template(entry: Option<&format::SecretTemplate>, at: &At) -> Checked<Template> {
    let (Some(entry), at) = (entry, at.field("secretTemplate")) else {
        return Ok(Template::default());
    };
    Ok(Template {
        labels: metadata(&entry.labels, names::label_value, &at.field("labels"))?,
        annotations: metadata(
            &entry.annotations,
            |value| Ok(value.to_owned()),
            &at.field("annotations"),
        )?,
    })
}

fn metadata(
    entries: &format::Texts,
    check: fn(&str) -> Result<String, String>,
    at: &At,
) -> Checked<BTreeMap<String, String>> {
    let entry = |key: &str, value: &Text| {
        if key.starts_with("keystrap/") {
            Err("the prefix keystrap/ is reserved".to_owned())
        } else {
            Ok((names::metadata_key(key)?, check(&value.0)?))
        }
    };
    entries
        .iter()
        .flatten()
        .map(|(key, value)| at.field(key).check(entry(key, value)))
        .collect()
}
