//! What may follow a `|` in a reference.

use std::fmt::Write;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::error::ValueError;
use super::{jwk, openssh};
use crate::digest::{hex, unhex};
use crate::prose::suggestion;
use crate::x509::{Certificate, KeyNumbers};

/// All but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const MAX_INDENT: usize = 64;
/// About the most that a filter makes of a key.
const KEY_BYTES: usize = 3400;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Filter {
    Trim,
    Url,
    Json,
    Properties,
    Base64,
    Base64Url,
    Unbase64,
    Pad,
    Unpad,
    Hex,
    Unhex,
    Sha256,
    Indent(usize),
    First(usize),
    Prefix(String),
    Suffix(String),
    Without(String),
    Signer,
    PublicKey,
    Ssh,
    Der,
    Jwk,
    PublicJwk,
    Scalar,
    Point,
}

const WITHOUT_ARGUMENT: [(&str, Filter); 20] = [
    ("trim", Filter::Trim),
    ("unbase64", Filter::Unbase64),
    ("signer", Filter::Signer),
    ("url", Filter::Url),
    ("json", Filter::Json),
    ("properties", Filter::Properties),
    ("base64", Filter::Base64),
    ("base64url", Filter::Base64Url),
    ("pad", Filter::Pad),
    ("unpad", Filter::Unpad),
    ("hex", Filter::Hex),
    ("unhex", Filter::Unhex),
    ("sha256", Filter::Sha256),
    ("publicKey", Filter::PublicKey),
    ("ssh", Filter::Ssh),
    ("der", Filter::Der),
    ("jwk", Filter::Jwk),
    ("publicJwk", Filter::PublicJwk),
    ("scalar", Filter::Scalar),
    ("point", Filter::Point),
];
const WITH_ARGUMENT: [&str; 5] = ["indent", "first", "prefix", "suffix", "without"];

impl Filter {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (name, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let argument = argument.trim();
        let simple = WITHOUT_ARGUMENT
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        if let Some((name, filter)) = simple {
            if !argument.is_empty() {
                return Err(format!("the filter `{name}` takes no argument"));
            }
            return Ok(filter);
        }
        match (name.to_ascii_lowercase().as_str(), argument.parse()) {
            ("indent", Ok(width @ ..=MAX_INDENT)) => Ok(Self::Indent(width)),
            ("indent", _) => Err(format!("`indent` needs a width from 0 to {MAX_INDENT}")),
            ("first", Ok(count)) => Ok(Self::First(count)),
            ("first", _) => Err("`first` needs a number of bytes".to_owned()),
            ("prefix" | "suffix" | "without", _) if argument.is_empty() => {
                Err(format!("`{name}` needs some characters after it"))
            }
            ("prefix", _) => Ok(Self::Prefix(argument.to_owned())),
            ("suffix", _) => Ok(Self::Suffix(argument.to_owned())),
            ("without", _) => Ok(Self::Without(argument.to_owned())),
            _ => {
                let mut names = WITHOUT_ARGUMENT.map(|(name, _)| name).to_vec();
                names.extend(WITH_ARGUMENT);
                Err(format!(
                    "unknown filter `{name}`; {}",
                    suggestion(name, &names)
                ))
            }
        }
    }

    /// For an input of letters and digits.
    pub(super) fn length_after(&self, length: usize) -> usize {
        match self {
            Self::Url | Self::Properties | Self::Unpad | Self::Without(_) | Self::Der => length,
            Self::Trim | Self::Signer | Self::Unbase64 => length,
            Self::Json | Self::Pad => length.saturating_add(2),
            Self::Base64 | Self::Base64Url => length.div_ceil(3).saturating_mul(4),
            Self::Hex => length.saturating_mul(2),
            Self::Unhex => length / 2,
            Self::Sha256 => 64,
            Self::Indent(width) => length.saturating_add(*width),
            Self::First(count) => length.min(*count),
            Self::Prefix(text) | Self::Suffix(text) => length.saturating_add(text.len()),
            Self::PublicKey | Self::Ssh | Self::Jwk | Self::PublicJwk => KEY_BYTES,
            Self::Scalar | Self::Point => 65,
        }
    }

    pub(super) fn apply(&self, value: &[u8]) -> Result<Vec<u8>, ValueError> {
        let needs =
            |filter: &'static str, needs: &'static str| ValueError::WrongInput { filter, needs };
        let text =
            |filter: &'static str| str::from_utf8(value).map_err(|_| needs(filter, "UTF-8 text"));
        Ok(match self {
            Self::Trim => trimmed(value).to_vec(),
            Self::Unbase64 => unbase64(value).ok_or(needs("unbase64", "base64"))?,
            Self::Url => percent_encode(value, RESERVED).to_string().into(),
            Self::Json => json_string(text("json")?).into(),
            Self::Properties => property(text("properties")?).into(),
            Self::Base64 => BASE64_STANDARD.encode(value).into(),
            Self::Base64Url => BASE64_URL_SAFE_NO_PAD.encode(value).into(),
            Self::Pad => [value, &b"==="[..(4 - value.len() % 4) % 4]].concat(),
            Self::Unpad => text("unpad")?.trim_end_matches('=').into(),
            Self::Hex => hex(value).into(),
            Self::Unhex => unhex(text("unhex")?.replace('-', "").as_bytes())
                .ok_or(needs("unhex", "pairs of hexadecimal digits"))?,
            Self::Sha256 => hex(digest(&SHA256, value).as_ref()).into(),
            Self::Indent(width) => indented(value, *width),
            Self::First(count) => value[..value.len().min(*count)].to_vec(),
            Self::Without(characters) => {
                if text("without")?.contains(|letter: char| characters.contains(letter)) {
                    return Err(ValueError::HoldsSeparator);
                }
                value.to_vec()
            }
            // The rest make nothing of nothing, which is what a `previous` key is at first.
            _ if value.is_empty() => Vec::new(),
            Self::Prefix(text) => [text.as_bytes(), value].concat(),
            Self::Suffix(text) => [value, text.as_bytes()].concat(),
            Self::Der => pem::parse(value)
                .map_err(|_| needs("der", "a PEM block"))?
                .into_contents(),
            Self::Signer => Certificate::pem(Certificate::parse_all(value)?.first()),
            Self::PublicKey => openssh::any_key(value)?.public_pem(),
            Self::Ssh => openssh::public_line(value)?.into(),
            Self::Jwk => jwk::private(&openssh::any_key(value)?)?.into(),
            Self::PublicJwk => jwk::public(&openssh::any_key(value)?)?.into(),
            Self::Scalar => match KeyNumbers::of(&openssh::any_key(value)?)? {
                KeyNumbers::Curve { scalar, .. } => scalar,
                KeyNumbers::Rsa { .. } => return Err(needs("scalar", "an ECDSA or Ed25519 key")),
            },
            Self::Point => match KeyNumbers::of(&openssh::any_key(value)?)? {
                KeyNumbers::Curve { point, .. } => point,
                KeyNumbers::Rsa { .. } => return Err(needs("point", "an ECDSA or Ed25519 key")),
            },
        })
    }
}

pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

fn trimmed(value: &[u8]) -> &[u8] {
    value
        .strip_prefix(BYTE_ORDER_MARK)
        .unwrap_or(value)
        .trim_ascii()
}

/// What `echo` or an editor has left around one line of text. Readers differ in whether they drop it.
pub(crate) fn stray_ending(value: &[u8]) -> Option<&'static str> {
    let line = str::from_utf8(trimmed(value)).ok()?;
    if line.is_empty() || line.contains(char::is_control) {
        None
    } else if value.starts_with(BYTE_ORDER_MARK) {
        Some("starts with a byte-order mark")
    } else {
        matches!(value.last(), Some(b'\n' | b'\r')).then_some("ends in a newline")
    }
}

/// With or without padding and line breaks, and in either alphabet.
pub(super) fn unbase64(text: &[u8]) -> Option<Vec<u8>> {
    let digits = text
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace() && **byte != b'=');
    let digits = Vec::from_iter(digits.copied());
    BASE64_STANDARD_NO_PAD
        .decode(&digits)
        .or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(&digits))
        .ok()
}

/// Also escapes what JSON allows and YAML takes for a line break or refuses.
pub(super) fn json_string(text: &str) -> String {
    let mut quoted = String::new();
    for letter in serde_json::Value::from(text).to_string().chars() {
        if letter.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(letter) {
            let _ = write!(quoted, "\\u{:04x}", u32::from(letter));
        } else {
            quoted.push(letter);
        }
    }
    quoted
}

/// A value in a Java properties file.
fn property(text: &str) -> String {
    let mut escaped = String::new();
    for (place, unit) in text.encode_utf16().enumerate() {
        match u8::try_from(unit).map(char::from) {
            Ok('\\') => escaped.push_str("\\\\"),
            Ok(' ') if place > 0 => escaped.push(' '),
            Ok(letter) if letter.is_ascii_graphic() => escaped.push(letter),
            _ => drop(write!(escaped, "\\u{unit:04x}")),
        }
    }
    escaped
}

fn indented(value: &[u8], width: usize) -> Vec<u8> {
    let mut lines = Vec::new();
    for line in value.split_inclusive(|byte| *byte == b'\n') {
        lines.resize(lines.len() + width, b' ');
        lines.extend(line);
    }
    lines
}
