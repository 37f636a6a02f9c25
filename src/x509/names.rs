//! A certificate's alternative names.

use std::fmt;
use std::net::IpAddr;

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
