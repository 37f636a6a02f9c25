//! Whom a certificate is for: its subject and its alternative names.

use std::fmt;
use std::net::IpAddr;

use yasna::DERWriter;
use yasna::models::ObjectIdentifier;

/// A subject alternative name, in the one spelling by which names are compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AltName {
    Dns(String),
    Ip(IpAddr),
    Uri(String),
    Email(String),
}

impl AltName {
    pub(crate) fn dns(text: &str) -> Result<Self, String> {
        if Self::ip(text).is_ok() {
            return Err(format!(
                "`{text}` is an IP address, not a DNS name: list it under ipAddresses"
            ));
        }
        let name = Self::fold_dns(text.trim());
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if name.len() <= 253
            && name
                .strip_prefix("*.")
                .unwrap_or(&name)
                .split('.')
                .all(is_label)
        {
            return Ok(Self::Dns(name));
        }
        let hint = if name.is_ascii() {
            ""
        } else {
            "; write an international name in Punycode (xn--…)"
        };
        Err(format!(
            "`{text}` is not a DNS name: labels hold 1 to 63 letters, digits and hyphens, after an optional `*.`{hint}"
        ))
    }

    pub(super) fn fold_dns(name: &str) -> String {
        name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
    }

    pub(crate) fn ip(text: &str) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches('[').trim_end_matches(']');
        bare.parse()
            .map(|address: IpAddr| Self::Ip(address.to_canonical()))
            .map_err(|_| format!("`{text}` is not an IP address"))
    }

    pub(crate) fn uri(text: &str) -> Result<Self, String> {
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                && scheme
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
        };
        match text.split_once(':') {
            Some((scheme, rest)) if is_scheme(scheme) && is_word(rest) => {
                Ok(Self::Uri(text.to_owned()))
            }
            _ => Err(format!(
                "`{text}` is not an absolute URI, such as spiffe://example.org/api"
            )),
        }
    }

    pub(crate) fn email(text: &str) -> Result<Self, String> {
        match text
            .rsplit_once('@')
            .map(|(user, host)| (user, Self::dns(host)))
        {
            Some((user, Ok(host))) if is_word(user) => Ok(Self::Email(format!("{user}@{host}"))),
            _ => Err(format!("`{text}` is not an email address")),
        }
    }

    /// A name whose kind must be told from its looks, as in cfssl's `hosts`.
    pub(crate) fn host(text: &str) -> Result<Self, String> {
        match Self::ip(text) {
            Ok(address) => Ok(address),
            Err(_) if text.contains("://") => Self::uri(text),
            Err(_) if text.contains('@') => Self::email(text),
            Err(_) => Self::dns(text),
        }
    }

    /// Whether a client that asks for `wanted` accepts this name.
    pub(crate) fn covers(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Dns(pattern), Self::Dns(name)) if pattern.starts_with("*.") => name
                .find('.')
                .is_some_and(|dot| name[dot..] == pattern[1..]),
            _ => self == wanted,
        }
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

impl fmt::Display for AltName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(text) | Self::Uri(text) | Self::Email(text) => out.write_str(text),
            Self::Ip(address) => address.fmt(out),
        }
    }
}

/// A distinguished name. rcgen's holds one value per attribute, which loses Kubernetes groups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Subject {
    attributes: Vec<(Attribute, String)>,
    /// Puts the values of one attribute into one RDN (`O=a+O=b`), as Go and so cfssl do.
    pub(crate) grouped: bool,
}

impl Subject {
    /// Adds a value that comes from a user, within the bounds of RFC 5280 appendix A.1.
    pub(crate) fn add(&mut self, attribute: Attribute, value: &str) -> Result<(), String> {
        let (_, label, longest) = attribute.definition();
        if value.chars().count() > longest {
            return Err(format!(
                "`{value}` is too long: a certificate's {label} holds at most {longest} characters"
            ));
        }
        if value.chars().any(char::is_control) {
            return Err(format!(
                "a certificate's {label} can't hold control characters"
            ));
        }
        self.push(attribute, value);
        Ok(())
    }

    pub(super) fn push(&mut self, attribute: Attribute, value: &str) {
        if !value.is_empty() && !self.values(attribute).contains(&value) {
            self.attributes.push((attribute, value.to_owned()));
            self.attributes.sort_by_key(|(attribute, _)| *attribute);
        }
    }

    /// This subject with `value` as the only one of its attribute.
    pub(crate) fn with(mut self, attribute: Attribute, value: &str) -> Self {
        self.attributes.retain(|(other, _)| *other != attribute);
        self.push(attribute, value);
        self
    }

    /// Sorted, so that two subjects compare by meaning.
    pub(crate) fn values(&self, attribute: Attribute) -> Vec<&str> {
        let mut values: Vec<&str> = self
            .attributes
            .iter()
            .filter(|(other, _)| *other == attribute)
            .map(|(_, value)| value.as_str())
            .collect();
        values.sort_unstable();
        values
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.attributes.is_empty()
    }

    pub(super) fn der(&self) -> Vec<u8> {
        yasna::construct_der(|writer| {
            writer.write_sequence(|name| {
                for group in self
                    .attributes
                    .chunk_by(|left, right| self.grouped && left.0 == right.0)
                {
                    name.next().write_set_of(|set| {
                        group
                            .iter()
                            .for_each(|(attribute, value)| attribute.write(set.next(), value))
                    });
                }
            });
        })
    }
}

/// In the order in which they stand in a subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Attribute {
    Country,
    Province,
    Locality,
    Street,
    PostalCode,
    Organization,
    Unit,
    CommonName,
    SerialNumber,
}

impl Attribute {
    pub(crate) const ALL: [Self; 9] = [
        Self::Country,
        Self::Province,
        Self::Locality,
        Self::Street,
        Self::PostalCode,
        Self::Organization,
        Self::Unit,
        Self::CommonName,
        Self::SerialNumber,
    ];

    /// The last arc of the OID below 2.5.4, the name for people, and the longest value.
    fn definition(self) -> (u8, &'static str, usize) {
        match self {
            Self::Country => (6, "country", 64),
            Self::Province => (8, "province", 128),
            Self::Locality => (7, "locality", 128),
            Self::Street => (9, "street address", 128),
            Self::PostalCode => (17, "postal code", 40),
            Self::Organization => (10, "organization", 64),
            Self::Unit => (11, "organizational unit", 64),
            Self::CommonName => (3, "common name", 64),
            Self::SerialNumber => (5, "serial number", 64),
        }
    }

    pub(crate) fn label(self) -> &'static str {
        self.definition().1
    }

    pub(super) fn from_oid(encoded: &[u8]) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|attribute| encoded == [0x55, 4, attribute.definition().0])
    }

    fn write(self, writer: DERWriter<'_>, value: &str) {
        writer.write_sequence(|pair| {
            pair.next().write_oid(&ObjectIdentifier::from_slice(&[
                2,
                5,
                4,
                self.definition().0.into(),
            ]));
            if value
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte))
            {
                pair.next().write_printable_string(value);
            } else {
                pair.next().write_utf8_string(value);
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_folded_to_one_spelling() {
        assert_eq!(
            AltName::dns("Etcd.Example."),
            Ok(AltName::Dns("etcd.example".into()))
        );
        assert_eq!(AltName::ip("[::ffff:10.0.0.1]"), AltName::ip("10.0.0.1"));
        assert_eq!(
            AltName::host("Ann@Example.org"),
            Ok(AltName::Email("Ann@example.org".into()))
        );
        assert_eq!(
            AltName::host("spiffe://a/b"),
            Ok(AltName::Uri("spiffe://a/b".into()))
        );
    }

    #[test]
    fn what_no_client_could_match_is_no_dns_name() {
        for name in [
            "",
            "bad name!",
            "a..b",
            "[::1]",
            "10.0.0.1",
            "-a",
            "a.*.b",
            "*",
            "bücher.example",
            &"a".repeat(64),
        ] {
            assert!(AltName::dns(name).is_err(), "{name}");
        }
    }

    #[test]
    fn a_wildcard_covers_exactly_one_label() {
        let covers = |name| {
            AltName::dns("*.a.b")
                .unwrap()
                .covers(&AltName::dns(name).unwrap())
        };
        assert_eq!(
            [covers("x.a.b"), covers("a.b"), covers("y.x.a.b")],
            [true, false, false]
        );
    }
}
