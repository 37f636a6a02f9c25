//! The fields that an authority and a certificate have in common.

use std::time::Duration;

use crate::clock::brief;
use crate::objects::names;
use crate::plan::cfssl::Request;
use crate::plan::field::{At, Checked, Problem, Text};
use crate::plan::pki_spec::Lifetime;
use crate::plan::{duration, format, secret_fields};
use crate::x509::{self, Attribute, Encoding, KeySpec, Subject};

/// The `privateKey` field below `at`.
pub(super) fn key(entry: Option<&format::PrivateKey>, at: &At) -> Checked<KeySpec> {
    let (Some(entry), at) = (entry, at.field("privateKey")) else {
        return Ok(KeySpec::default());
    };
    let encoding = at.field("encoding").choice(
        &entry.encoding,
        &[("PKCS8", Encoding::Pkcs8), ("PKCS1", Encoding::Pkcs1)],
    )?;
    secret_fields::key_of(entry, encoding, &at)
}

/// The `keys` field below `at`: certificate, private key and bundle.
pub(in crate::plan) fn keys(
    entry: Option<&format::Keys>,
    at: &At,
) -> Checked<(String, String, Option<String>)> {
    let defaults = format::Keys::default();
    let at = at.field("keys");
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

/// The fields below `at` that a cfssl request may state as well.
pub(super) struct Stated<'a> {
    pub(super) common_name: &'a Text,
    pub(super) subject: Option<&'a format::Subject>,
    pub(super) literal_subject: &'a Text,
    pub(super) private_key: Option<&'a format::PrivateKey>,
    pub(super) duration: &'a Text,
    pub(super) max_path_len: Option<u8>,
}

impl Stated<'_> {
    /// What the plan and the request state between them.
    pub(super) fn with_request(&self, request: Request, at: &At) -> Checked<Request> {
        let (field, subject) = self.subject(at)?;
        let stated = |subject: Subject| {
            if subject.is_empty() {
                None
            } else {
                Some(subject)
            }
        };
        let key = key(self.private_key, at)?;
        once("privateKey", key.algorithm, request.key.algorithm, at)?;
        Ok(Request {
            subject: once(field, stated(subject), stated(request.subject), at)?.unwrap_or_default(),
            key: key.or(request.key),
            duration: once(
                "duration",
                stated_duration(self.duration, at)?,
                request.duration,
                at,
            )?,
            max_path_len: once("maxPathLen", self.max_path_len, request.max_path_len, at)?,
            ..request
        })
    }

    /// With the field that states it.
    fn subject(&self, at: &At) -> Checked<(&'static str, Subject)> {
        let by_fields = subject(self.common_name, self.subject, at)?;
        let literal_at = at.field("literalSubject");
        // Only the parser knows whether a space at the end is escaped.
        let literal = literal_at.optional(self.literal_subject, |_| {
            x509::parse_subject(self.literal_subject.0.trim_start())
        })?;
        match literal {
            Some(_) if !by_fields.is_empty() => Err(literal_at
                .problem("stands in place of commonName and subject; keep one or the other")),
            Some(literal) => Ok(("literalSubject", literal)),
            None if self.common_name.get().is_some() => Ok(("commonName", by_fields)),
            None => Ok(("subject", by_fields)),
        }
    }
}

/// The `commonName` and `subject` fields below `at`.
fn subject(common_name: &Text, entry: Option<&format::Subject>, at: &At) -> Checked<Subject> {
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
fn stated_duration(text: &Text, at: &At) -> Checked<Option<Duration>> {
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

/// X.509 wants two letters, and strict parsers refuse anything else.
pub(super) fn odd_country(subject: &Subject, at: &At) -> Option<Problem> {
    let is_code = |country: &&str| {
        country.len() == 2 && country.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    let countries = subject.values(Attribute::Country);
    let odd = countries.into_iter().find(|country| !is_code(country))?;
    Some(at.problem(format!(
        "has the country `{odd}`, where X.509 wants a code of two letters, such as AT"
    )))
}
