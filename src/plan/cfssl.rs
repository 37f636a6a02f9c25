//! cfssl's certificate requests and signing configurations, read as cfssl reads them.
//!
//! Go matches JSON keys whatever their case, and takes a zero value for an absent one.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::Value;

use super::field::{At, Checked, Problem};
use super::scope::Scope;
use super::untyped::Untyped;
use super::yaml::Source;
use super::{duration, format};
use crate::clock::HOUR;
use crate::x509::{Algorithm, AltName, Attribute, BACKDATE, KeySpec, Subject, Usage, Usages};

/// What `cfssl gencert -initca` gives a request with no `ca.expiry`: five years from the backdated start.
pub(super) const DEFAULT_CA_LIFETIME: Duration =
    HOUR.saturating_mul(43_800).saturating_sub(BACKDATE);

/// What a request and a signing profile state between them.
#[derive(Default)]
pub(super) struct Request {
    pub(super) subject: Subject,
    pub(super) names: BTreeSet<AltName>,
    pub(super) key: KeySpec,
    pub(super) usages: Option<Usages>,
    pub(super) duration: Option<Duration>,
    pub(super) max_path_len: Option<u8>,
}

pub(super) fn leaf(entry: Option<&format::Cfssl>, at: &At, scope: &Scope<'_>) -> Checked<Request> {
    let Some(entry) = entry else {
        return Ok(Request::default());
    };
    // cfssl ignores a request's `ca` section unless it makes a CA.
    let mut request = Request {
        duration: None,
        ..at.field("csr")
            .required(&entry.csr, |path| read(path, scope, request))?
    };
    let profile = at.field("config").optional(&entry.config, |path| {
        read(path, scope, |config| profile(config, entry.profile.get()))
    })?;
    match (profile, entry.profile.get()) {
        (Some((usages, duration)), _) => {
            (request.usages, request.duration) = (Some(usages), Some(duration))
        }
        (None, Some(_)) => {
            return Err(at
                .field("profile")
                .problem("needs `config`, the file that defines it"));
        }
        (None, None) => {}
    }
    Ok(request)
}

pub(super) fn authority(
    entry: Option<&format::Cfssl>,
    at: &At,
    scope: &Scope<'_>,
) -> Checked<Request> {
    let Some(entry) = entry else {
        return Ok(Request::default());
    };
    if entry.config.get().or(entry.profile.get()).is_some() {
        return Err(at
            .field("config")
            .problem("cfssl applies no signing profile to a CA; state its lifetime as ca.expiry in the request"));
    }
    // `cfssl gencert -initca` leaves a request's hosts out of the CA, and so does keystrap.
    at.field("csr")
        .required(&entry.csr, |path| read(path, scope, request))
}

/// What cfssl grants when it is given no configuration.
pub(super) fn default_usages() -> Usages {
    Usages::of(&[
        Usage::DigitalSignature,
        Usage::KeyEncipherment,
        Usage::ServerAuth,
        Usage::ClientAuth,
    ])
}

fn read<T>(
    path: &str,
    scope: &Scope<'_>,
    interpret: impl FnOnce(&Value) -> Checked<T>,
) -> Result<T, String> {
    let source = Source::read(&scope.path(path))?.last_key_wins();
    interpret(&source.one::<Untyped>()?.0)
        .map_err(|problem| source.describe(&problem.path, &problem.message))
}

pub(super) fn request(file: &Value) -> Checked<Request> {
    let mut request = Request::default();
    request.subject.grouped = true;
    for (name, at, value) in fields(file, &At::root())? {
        match name.as_str() {
            "cn" => at.check(
                request
                    .subject
                    .add(Attribute::CommonName, &text(value, &at)?),
            )?,
            "serialnumber" => at.check(
                request
                    .subject
                    .add(Attribute::SerialNumber, &text(value, &at)?),
            )?,
            "hosts" => {
                for (at, host) in items(value, &at)? {
                    request
                        .names
                        .insert(at.check(AltName::host(&text(host, &at)?))?);
                }
            }
            "names" => items(value, &at)?
                .iter()
                .try_for_each(|(at, entry)| names(entry, at, &mut request.subject))?,
            "key" => request.key = key(value, &at)?,
            "ca" => {
                for (name, at, value) in fields(value, &at)? {
                    match name.as_str() {
                        "expiry" => request.duration = Some(expiry(value, &at)?),
                        "pathlen" => request.max_path_len = Some(path_length(value, &at)?),
                        // Go can't tell a `pathlen` of 0 from none, so this says which is meant.
                        "pathlenzero" => request.max_path_len = request.max_path_len.or(Some(0)),
                        _ => return Err(unsupported(&at)),
                    }
                }
            }
            _ => return Err(unsupported(&at)),
        }
    }
    Ok(request)
}

fn names(entry: &Value, at: &At, subject: &mut Subject) -> Checked<()> {
    fields(entry, at)?
        .into_iter()
        .try_for_each(|(name, at, value)| {
            let attribute = match name.as_str() {
                "c" => Attribute::Country,
                "st" => Attribute::Province,
                "l" => Attribute::Locality,
                "o" => Attribute::Organization,
                "ou" => Attribute::Unit,
                "e" => Attribute::Email,
                _ => return Err(unsupported(&at)),
            };
            at.check(subject.add(attribute, &text(value, &at)?))
        })
}

fn key(entry: &Value, at: &At) -> Checked<KeySpec> {
    let mut algorithm = None;
    let mut size = None;
    for (name, at, value) in fields(entry, at)? {
        let word = text(value, &at).unwrap_or_else(|_| value.to_string());
        match (name.as_str(), word.to_lowercase().as_str()) {
            ("algo", "rsa") => algorithm = Some(Algorithm::Rsa),
            ("algo", "ecdsa") => algorithm = Some(Algorithm::Ecdsa),
            ("algo", "ed25519") => algorithm = Some(Algorithm::Ed25519),
            ("algo", other) => {
                return Err(at.problem(format!("`{other}` is not rsa, ecdsa or ed25519")));
            }
            ("size", bits) => {
                size = Some(
                    bits.parse()
                        .map_err(|_| at.problem("must be a whole number of bits"))?,
                )
            }
            _ => return Err(unsupported(&at)),
        }
    }
    at.field("size").check(KeySpec::sized(algorithm, size))
}

pub(super) fn profile(config: &Value, wanted: Option<&str>) -> Checked<(Usages, Duration)> {
    let (at, signing) = field(config, "signing", &At::root())?;
    let (default_at, default) = field(signing, "default", &at)?;
    let (at, chosen) = match wanted {
        None => (default_at.clone(), default),
        Some(name) => {
            // cfssl falls back to the default profile here, which hides a typing mistake.
            let (at, profiles) = field(signing, "profiles", &at)?;
            let known: Vec<&str> = profiles
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, _)| name.as_str())
                .collect();
            (
                at.field(name),
                profiles.get(name).ok_or_else(|| {
                    at.problem(format!(
                        "has no profile `{name}`, only: {}",
                        known.join(", ")
                    ))
                })?,
            )
        }
    };
    if chosen.is_null() && wanted.is_none() {
        return Ok((default_usages(), 8760 * HOUR - BACKDATE));
    }
    let mut usages = Usages::default();
    let mut lifetime = None;
    for (name, at, value) in fields(chosen, &at)? {
        match name.as_str() {
            "expiry" => lifetime = Some(expiry(value, &at)?),
            "usages" => {
                for (at, usage) in items(value, &at)? {
                    usages.0.insert(at.check(Usage::parse(&text(usage, &at)?))?);
                }
            }
            _ => return Err(unsupported(&at)),
        }
    }
    if usages.0.is_empty() {
        return Err(at.problem("lists no usages"));
    }
    let inherited =
        || field(default, "expiry", &default_at).and_then(|(at, value)| expiry(value, &at));
    Ok((
        usages,
        lifetime.map_or_else(|| inherited().map_err(|_| at.problem("has no expiry")), Ok)?,
    ))
}

/// cfssl counts a lifetime from the backdated start, and keystrap from now.
fn expiry(value: &Value, at: &At) -> Checked<Duration> {
    let whole = at.check(duration::parse(&text(value, at)?))?;
    whole
        .checked_sub(BACKDATE)
        .filter(|rest| rest.as_secs() > 0)
        .ok_or_else(|| at.problem("must be longer than the 5m by which a certificate is backdated"))
}

fn path_length(value: &Value, at: &At) -> Checked<u8> {
    text(value, at)?
        .parse()
        .map_err(|_| at.problem("must be a whole number up to 255"))
}

fn unsupported(at: &At) -> Problem {
    at.problem("keystrap can't honour this field; remove it if the certificate can do without")
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.values().all(is_zero),
        scalar => scalar.is_null() || scalar == "" || *scalar == 0 || *scalar == false,
    }
}

/// The fields that are set, with their names in small letters.
fn fields<'a>(value: &'a Value, at: &At) -> Checked<Vec<(String, At, &'a Value)>> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Object(entries) => Ok(entries
            .iter()
            .filter(|(_, value)| !is_zero(value))
            .map(|(name, value)| (name.to_lowercase(), at.field(name), value))
            .collect()),
        _ => Err(at.problem("must be a JSON object")),
    }
}

fn field<'a>(value: &'a Value, wanted: &str, at: &At) -> Checked<(At, &'a Value)> {
    let found = fields(value, at)?
        .into_iter()
        .find(|(name, ..)| name == wanted);
    Ok(found.map_or_else(
        || (at.field(wanted), &Value::Null),
        |(_, at, value)| (at, value),
    ))
}

fn items<'a>(value: &'a Value, at: &At) -> Checked<Vec<(At, &'a Value)>> {
    let list = value
        .as_array()
        .ok_or_else(|| at.problem("must be a list"))?;
    Ok(list
        .iter()
        .enumerate()
        .filter(|(_, item)| !is_zero(item))
        .map(|(index, item)| (at.index(index), item))
        .collect())
}

fn text(value: &Value, at: &At) -> Checked<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(whole) if whole.is_u64() => Ok(whole.to_string()),
        _ => Err(at.problem("must be text in quotes")),
    }
}
