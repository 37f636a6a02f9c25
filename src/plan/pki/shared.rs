//! The fields that an authority and a certificate have in common.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::clock::brief;
use crate::objects::names;
use crate::plan::field::{At, Checked, Text};
use crate::plan::pki_spec::{Lifetime, Template};
use crate::plan::{duration, format};
use crate::x509::{Algorithm, Attribute, Encoding, KeySpec, Subject};

/// The `privateKey` field below `at`.
pub(super) fn key(entry: Option<&format::PrivateKey>, at: &At) -> Checked<KeySpec> {
    let (Some(entry), at) = (entry, at.field("privateKey")) else {
        return Ok(KeySpec::default());
    };
    let algorithms = [
        ("ECDSA", Algorithm::Ecdsa),
        ("RSA", Algorithm::Rsa),
        ("Ed25519", Algorithm::Ed25519),
    ];
    let algorithm = at
        .field("algorithm")
        .choice(&entry.algorithm, &algorithms)?;
    let encoding = at.field("encoding").choice(
        &entry.encoding,
        &[("PKCS8", Encoding::Pkcs8), ("PKCS1", Encoding::Pkcs1)],
    )?;
    if algorithm == Some(Algorithm::Ed25519) && encoding == Some(Encoding::Pkcs1) {
        return Err(at
            .field("encoding")
            .problem("an Ed25519 key exists only in PKCS8"));
    }
    Ok(KeySpec {
        encoding,
        ..at.field("size")
            .check(KeySpec::sized(algorithm, entry.size))?
    })
}

/// The `keys` field below `at`: certificate, private key and bundle.
pub(in crate::plan) fn keys(
    entry: Option<&format::Keys>,
    at: &At,
) -> Checked<(String, String, Option<String>)> {
    let (defaults, at) = (format::Keys::default(), at.field("keys"));
    let entry = entry.unwrap_or(&defaults);
    let bundle = Text(entry.ca.clone().unwrap_or_else(|| "ca.crt".to_owned()));
    Ok((
        at.field("cert")
            .optional(&entry.cert, names::data_key)?
            .unwrap_or_else(|| "tls.crt".to_owned()),
        at.field("key")
            .optional(&entry.key, names::data_key)?
            .unwrap_or_else(|| "tls.key".to_owned()),
        at.field("ca").optional(&bundle, names::data_key)?,
    ))
}

/// The `commonName` and `subject` fields below `at`.
pub(super) fn subject(
    common_name: &Text,
    entry: Option<&format::Subject>,
    at: &At,
) -> Checked<Subject> {
    let mut subject = Subject::default();
    at.field("commonName")
        .optional(common_name, |name| subject.add(Attribute::CommonName, name))?;
    let (Some(entry), at) = (entry, at.field("subject")) else {
        return Ok(subject);
    };
    let format::Subject {
        organizations,
        organizational_units,
        countries,
        provinces,
        localities,
        street_addresses,
        postal_codes,
        serial_number,
    } = entry;
    at.field("serialNumber").optional(serial_number, |value| {
        subject.add(Attribute::SerialNumber, value)
    })?;
    for (field, attribute, values) in [
        ("organizations", Attribute::Organization, organizations),
        ("organizationalUnits", Attribute::Unit, organizational_units),
        ("countries", Attribute::Country, countries),
        ("provinces", Attribute::Province, provinces),
        ("localities", Attribute::Locality, localities),
        ("streetAddresses", Attribute::Street, street_addresses),
        ("postalCodes", Attribute::PostalCode, postal_codes),
    ] {
        for (at, value) in at.field(field).each(values) {
            at.optional(value, |value| subject.add(attribute, value))?;
        }
    }
    Ok(subject)
}

/// The `duration` field below `at`.
pub(super) fn stated_duration(text: &Text, at: &At) -> Checked<Option<Duration>> {
    at.field("duration").optional(text, |text| {
        Some(duration::parse(text)?)
            .filter(|span| span.as_secs() > 0)
            .ok_or_else(|| "must be at least 1s".to_owned())
    })
}

/// Adds the `renewBefore` field below `at`.
pub(super) fn lifetime(
    duration: Option<Duration>,
    default: Duration,
    renew_before: &Text,
    at: &At,
) -> Checked<Lifetime> {
    let whole = duration.unwrap_or(default);
    let renew_before = at.field("renewBefore").optional(renew_before, |text| {
        let span = Some(duration::positive(text)?).filter(|span| *span < whole);
        span.ok_or_else(|| {
            format!(
                "must be shorter than the duration ({}), or every run would reissue",
                brief(whole)
            )
        })
    })?;
    Ok(Lifetime {
        duration,
        renew_before,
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

/// A value that the plan and a cfssl file must not both state.
pub(super) fn once<T>(
    field: &str,
    planned: Option<T>,
    from_cfssl: Option<T>,
    at: &At,
) -> Checked<Option<T>> {
    match (planned, from_cfssl) {
        (Some(_), Some(_)) => Err(at
            .field(field)
            .problem("is also stated by the cfssl files; keep one of the two")),
        (planned, from_cfssl) => Ok(planned.or(from_cfssl)),
    }
}

/// The subject and key that the plan and a cfssl request state between them.
pub(super) fn with_request(
    subject: Subject,
    key: KeySpec,
    request: &crate::plan::cfssl::Request,
    at: &At,
) -> Checked<(Subject, KeySpec)> {
    let stated = |subject: &Subject| Some(subject.clone()).filter(|subject| !subject.is_empty());
    let field = if subject.values(Attribute::CommonName).is_empty() {
        "subject"
    } else {
        "commonName"
    };
    once("privateKey", key.algorithm, request.key.algorithm, at)?;
    Ok((
        once(field, stated(&subject), stated(&request.subject), at)?.unwrap_or_default(),
        key.or(request.key),
    ))
}
