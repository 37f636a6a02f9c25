//! A subject written as an RFC 4514 string, such as `CN=web,DC=example,DC=org`.

use yasna::models::ObjectIdentifier;
use yasna::tags::{TAG_IA5STRING, TAG_PRINTABLESTRING, TAG_UTF8STRING};

use super::subject::{Attribute, DOMAIN_COMPONENT, Entry, Subject};
use crate::digest::unhex;
use crate::prose::suggestion;

const MAX_BYTES: usize = 4096;

/// Spaces around names and values are dropped, as people type them.
pub(crate) fn parse(text: &str) -> Result<Subject, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("is longer than the limit of {MAX_BYTES} bytes"));
    }
    if text.starts_with('/') {
        return Err("is in OpenSSL's form; write /O=a/CN=b as CN=b,O=a".to_owned());
    }
    let mut parts = Vec::new();
    // The string starts with the part that comes last in the certificate.
    for part in split(text, ',').into_iter().rev() {
        let entries: Result<Vec<Entry>, String> = split(part, '+').into_iter().map(entry).collect();
        parts.push(entries?);
    }
    Ok(Subject::literal(parts))
}

/// At each separator that no backslash escapes.
fn split(text: &str, separator: char) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut is_escaped = false;
    for (place, letter) in text.char_indices() {
        if letter == separator && !is_escaped {
            pieces.push(&text[start..place]);
            start = place + 1;
        }
        is_escaped = letter == '\\' && !is_escaped;
    }
    pieces.push(&text[start..]);
    pieces
}

fn entry(text: &str) -> Result<Entry, String> {
    let Some((name, value)) = text.split_once('=') else {
        return Err(format!(
            "`{text}` is not NAME=value; write a comma or plus within a value as \\, or \\+"
        ));
    };
    let name = name.trim();
    let value = value.trim_start();
    let oid = oid_of(name)?;
    let (value, encoded) = match value.strip_prefix('#') {
        Some(digits) => encoded_value(digits.trim_end())?,
        None => (unescape(value)?, None),
    };
    if let Some(attribute) = Attribute::from_oid(&oid) {
        attribute.check(&value)?;
    }
    if value.is_empty() || value.chars().any(char::is_control) {
        return Err(format!("{name} needs a value, without control characters"));
    }
    if oid == DOMAIN_COMPONENT && !value.is_ascii() {
        return Err(format!("{name} holds only ASCII; write it in Punycode"));
    }
    let entry = Entry::new(&oid, &value);
    Ok(match encoded {
        Some(encoded) => entry.encoded_as(encoded),
        None => entry,
    })
}

fn oid_of(name: &str) -> Result<Vec<u8>, String> {
    let known: [(&str, &[u8]); 17] = [
        ("CN", Attribute::CommonName.oid()),
        ("O", Attribute::Organization.oid()),
        ("OU", Attribute::Unit.oid()),
        ("C", Attribute::Country.oid()),
        ("ST", Attribute::Province.oid()),
        ("L", Attribute::Locality.oid()),
        ("STREET", Attribute::Street.oid()),
        ("postalCode", Attribute::PostalCode.oid()),
        ("serialNumber", Attribute::SerialNumber.oid()),
        ("emailAddress", Attribute::Email.oid()),
        ("E", Attribute::Email.oid()),
        ("DC", DOMAIN_COMPONENT),
        ("UID", b"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x01"),
        ("SN", &[0x55, 4, 4]),
        ("GN", &[0x55, 4, 42]),
        ("givenName", &[0x55, 4, 42]),
        ("title", &[0x55, 4, 12]),
    ];
    if let Some((_, oid)) = known
        .iter()
        .find(|(other, _)| other.eq_ignore_ascii_case(name))
    {
        return Ok(oid.to_vec());
    }
    let arcs: Option<Vec<u32>> = name.split('.').map(|arc| arc.parse().ok()).collect();
    let Some(arcs @ ([0 | 1, 0..40, ..] | [2, _, ..])) = arcs.as_deref() else {
        let names = known.map(|(name, _)| name);
        return Err(format!(
            "unknown attribute `{name}`; {}",
            suggestion(name, &names)
        ));
    };
    let oid = ObjectIdentifier::new(arcs.iter().copied().map(u64::from).collect());
    let encoded = yasna::construct_der(|writer| writer.write_oid(&oid));
    yasna::parse_der(&encoded, |reader| reader.read_tagged_der())
        .map(|oid| oid.value().to_vec())
        .map_err(|_| format!("`{name}` is not an OID"))
}

/// The text, and the DER that it came in.
fn encoded_value(digits: &str) -> Result<(String, Option<Vec<u8>>), String> {
    let wrong =
        || format!("`#{digits}` is not a DER string in hexadecimal; write a plain # as \\#");
    let encoded = unhex(digits.as_bytes()).ok_or_else(wrong)?;
    let value =
        yasna::parse_der(&encoded, |reader| reader.read_tagged_der()).map_err(|_| wrong())?;
    if ![TAG_UTF8STRING, TAG_PRINTABLESTRING, TAG_IA5STRING].contains(&value.tag()) {
        return Err(wrong());
    }
    let text = String::from_utf8(value.value().to_vec()).map_err(|_| wrong())?;
    Ok((text, Some(encoded)))
}

fn unescape(value: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    let mut rest = value.as_bytes();
    while !rest.trim_ascii().is_empty() {
        let (byte, length) = match rest {
            [b'\\', special, ..] if b" \"#+,;<=>\\".contains(special) => (*special, 2),
            [b'\\', after @ ..] => match after.get(..2).and_then(unhex).as_deref() {
                Some([byte]) => (*byte, 3),
                _ => {
                    return Err(format!(
                        "`{value}` has a stray backslash; write one as \\\\"
                    ));
                }
            },
            [b'"', ..] => return Err(format!("`{value}` has a quote; write one as \\\"")),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(bytes).map_err(|_| format!("the escapes in `{value}` are not UTF-8"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_escaped_value_reads_back() {
        let mut random = fastrand::Rng::with_seed(3);
        let letters: Vec<char> = "aZ9 ,+=\\\"#;<é字".chars().collect();
        for _ in 0..300 {
            let value: String = (0..random.usize(1..12))
                .map(|_| *random.choice(&letters).unwrap())
                .collect();
            let escaped: String = value.bytes().map(|byte| format!("\\{byte:02X}")).collect();
            let by_backslash: String = value
                .chars()
                .map(|letter| match letter.is_alphanumeric() {
                    true => letter.to_string(),
                    false => format!("\\{letter}"),
                })
                .collect();
            let subject = parse(&format!("cn={escaped} , O = {by_backslash} +OU=x")).unwrap();
            assert_eq!(subject.values(Attribute::CommonName), [&value]);
            assert_eq!(subject.values(Attribute::Organization), [&value]);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("O=Acme, Inc.", "write a comma"),
            ("/O=a/CN=b", "OpenSSL's form"),
            ("CM=a", "unknown attribute `CM`"),
            ("3.1=a", "unknown attribute"),
            ("CN=", "needs a value"),
            ("CN=a,", "is not NAME=value"),
            ("CN=a\\", "stray backslash"),
            ("CN=a\\00", "control characters"),
            ("CN=\\ff", "not UTF-8"),
            ("CN=#0201", "not a DER string"),
            ("DC=bücher", "Punycode"),
        ] {
            let message = parse(text).unwrap_err();
            assert!(message.contains(cause), "{text}: {message}");
        }
        let by_oid = parse("2.5.4.3=#0c0161").unwrap();
        assert_eq!(by_oid.values(Attribute::CommonName), ["a"]);
    }
}
