//! A distinguished name. rcgen's holds one value per attribute, which loses Kubernetes groups.

use x509_parser::der_parser::asn1_rs::{Tag, ToDer};
use x509_parser::prelude::{AttributeTypeAndValue, X509Name};
use yasna::tags::{TAG_OID, TAG_PRINTABLESTRING};

use super::der;

/// The content bytes of 0.9.2342.19200300.100.1.25.
pub(super) const DOMAIN_COMPONENT: &[u8] = b"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x19";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Subject {
    /// The relative distinguished names, as they stand in the certificate.
    parts: Vec<Vec<Entry>>,
    /// Puts the values of one attribute into one part (`O=a+O=b`), as Go and so cfssl do.
    pub(crate) grouped: bool,
    /// It is stated whole, in this order.
    pub(crate) is_literal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    /// The content bytes of the attribute's OID.
    oid: Vec<u8>,
    text: String,
    /// The value, with its string type.
    encoded: Vec<u8>,
}

impl Subject {
    pub(super) fn literal(parts: Vec<Vec<Entry>>) -> Self {
        Self {
            parts,
            grouped: false,
            is_literal: true,
        }
    }

    /// For a CA that the plan gives no subject.
    pub(crate) fn named_after(secret: &str) -> Self {
        let name: String = secret.chars().take(64).collect();
        Self::default().with(Attribute::CommonName, &name)
    }

    pub(super) fn read(name: &X509Name<'_>) -> Self {
        let entry = |entry: &AttributeTypeAndValue<'_>| Entry {
            oid: entry.attr_type().as_bytes().to_vec(),
            text: text_of(entry),
            encoded: entry.attr_value().to_der_vec().unwrap_or_default(),
        };
        Self {
            parts: name
                .iter()
                .map(|part| part.iter().map(entry).collect())
                .collect(),
            ..Self::default()
        }
    }

    /// Adds a value that comes from a user.
    pub(crate) fn add(&mut self, attribute: Attribute, value: &str) -> Result<(), String> {
        attribute.check(value)?;
        self.push(attribute, value);
        Ok(())
    }

    /// Puts it before the first part that should follow it.
    fn push(&mut self, attribute: Attribute, value: &str) {
        if value.is_empty() || self.values(attribute).contains(&value) {
            return;
        }
        let entry = Entry::new(attribute.oid(), value);
        let attribute_of = |part: &[Entry]| Attribute::from_oid(&part.first()?.oid);
        if self.grouped
            && let Some(part) = self
                .parts
                .iter_mut()
                .find(|part| attribute_of(part) == Some(attribute))
        {
            return part.push(entry);
        }
        let later = self
            .parts
            .iter()
            .position(|part| attribute_of(part) > Some(attribute));
        self.parts
            .insert(later.unwrap_or(self.parts.len()), vec![entry]);
    }

    fn remove(&mut self, attribute: Attribute) {
        for part in &mut self.parts {
            part.retain(|entry| entry.oid != attribute.oid());
        }
        self.parts.retain(|part| !part.is_empty());
    }

    /// This subject with `value` as the only one of its attribute.
    pub(crate) fn with(mut self, attribute: Attribute, value: &str) -> Self {
        self.remove(attribute);
        self.push(attribute, value);
        self
    }

    /// Sorted, so that two subjects compare by meaning.
    pub(crate) fn values(&self, attribute: Attribute) -> Vec<&str> {
        let mut values: Vec<&str> = self
            .parts
            .iter()
            .flatten()
            .filter(|entry| entry.oid == attribute.oid() && !entry.text.is_empty())
            .map(|entry| entry.text.as_str())
            .collect();
        values.sort_unstable();
        values.dedup();
        values
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// How `stored` fails this stated subject. Only the attributes that are stated or that `always` count are compared.
    pub(crate) fn difference(&self, stored: &Self, always: &[Attribute]) -> Option<String> {
        if self.is_literal {
            if self.meaning() == stored.meaning() {
                return None;
            }
            return Some("its subject is not the literalSubject".to_owned());
        }
        let attribute = self.differing(stored, always).next()?;
        Some(format!(
            "its {} is [{}], not [{}]",
            attribute.label(),
            stored.values(attribute).join(", "),
            self.values(attribute).join(", ")
        ))
    }

    /// `stored`, changed no further than this stated subject asks. Other attributes, their order and their string types stay.
    pub(crate) fn applied_to(&self, stored: &Self, always: &[Attribute]) -> Self {
        if self.is_literal && self.difference(stored, always).is_some() {
            return self.clone();
        }
        let mut merged = Self {
            grouped: self.grouped,
            ..stored.clone()
        };
        for attribute in self.differing(stored, always) {
            merged.remove(attribute);
            for entry in self.parts.iter().flatten() {
                if entry.oid == attribute.oid() {
                    merged.push(attribute, &entry.text);
                }
            }
        }
        merged
    }

    fn differing(&self, stored: &Self, always: &[Attribute]) -> impl Iterator<Item = Attribute> {
        Attribute::ALL.into_iter().filter(|attribute| {
            let wanted = self.values(*attribute);
            let counts = always.contains(attribute) || !wanted.is_empty();
            counts && wanted != stored.values(*attribute)
        })
    }

    /// Each part's attributes and texts, whatever their string types.
    fn meaning(&self) -> Vec<Vec<(&[u8], &str)>> {
        let mut parts = Vec::new();
        for part in &self.parts {
            let mut entries: Vec<(&[u8], &str)> = part
                .iter()
                .map(|entry| (entry.oid.as_slice(), entry.text.as_str()))
                .collect();
            entries.sort_unstable();
            parts.push(entries);
        }
        parts
    }

    pub(super) fn der(&self) -> Vec<u8> {
        let encode = |part: &Vec<Entry>| {
            yasna::construct_der(|writer| {
                writer.write_set_of(|set| {
                    for entry in part {
                        set.next().write_der(&entry.der());
                    }
                })
            })
        };
        der::join(&Vec::from_iter(self.parts.iter().map(encode)))
    }
}

impl Entry {
    pub(super) fn new(oid: &[u8], text: &str) -> Self {
        let is_ia5 = oid == DOMAIN_COMPONENT || oid == Attribute::Email.oid();
        let is_printable =
            |byte: u8| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte);
        let encoded = yasna::construct_der(|writer| {
            if is_ia5 && text.is_ascii() {
                writer.write_ia5_string(text);
            } else if text.bytes().all(is_printable) {
                // yasna's own writer of this type panics at `?`, which X.680 allows.
                writer.write_tagged_implicit(TAG_PRINTABLESTRING, |inner| {
                    inner.write_bytes(text.as_bytes())
                });
            } else {
                writer.write_utf8_string(text);
            }
        });
        Self {
            oid: oid.to_vec(),
            text: text.to_owned(),
            encoded,
        }
    }

    /// With the string type that the value came in.
    pub(super) fn encoded_as(self, encoded: Vec<u8>) -> Self {
        Self { encoded, ..self }
    }

    fn der(&self) -> Vec<u8> {
        let oid = yasna::models::TaggedDerValue::from_tag_and_bytes(TAG_OID, self.oid.clone());
        let oid = yasna::construct_der(|writer| writer.write_tagged_der(&oid));
        der::join(&[&oid, &self.encoded])
    }
}

fn text_of(entry: &AttributeTypeAndValue<'_>) -> String {
    let bytes = entry.as_slice();
    if entry.attr_value().tag() == Tag::BmpString {
        let units: Vec<u16> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|pair| u16::from_be_bytes(*pair))
            .collect();
        return String::from_utf16_lossy(&units);
    }
    // A TeletexString is Latin-1 in practice.
    String::from_utf8(bytes.to_vec())
        .unwrap_or_else(|_| bytes.iter().map(|byte| char::from(*byte)).collect())
}

/// In the order in which they stand in a new subject.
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
    Email,
}

impl Attribute {
    /// These two are an identity to etcd and to Kubernetes, so they count also when the plan states none.
    pub(crate) const IDENTIFYING: [Self; 2] = [Self::CommonName, Self::Organization];

    pub(crate) const ALL: [Self; 10] = [
        Self::Country,
        Self::Province,
        Self::Locality,
        Self::Street,
        Self::PostalCode,
        Self::Organization,
        Self::Unit,
        Self::CommonName,
        Self::SerialNumber,
        Self::Email,
    ];

    /// The content bytes of the OID, the name for people, and the longest value.
    fn definition(self) -> (&'static [u8], &'static str, usize) {
        match self {
            Self::Country => (&[0x55, 4, 6], "country", 64),
            Self::Province => (&[0x55, 4, 8], "province", 128),
            Self::Locality => (&[0x55, 4, 7], "locality", 128),
            Self::Street => (&[0x55, 4, 9], "street address", 128),
            Self::PostalCode => (&[0x55, 4, 17], "postal code", 40),
            Self::Organization => (&[0x55, 4, 10], "organization", 64),
            Self::Unit => (&[0x55, 4, 11], "organizational unit", 64),
            Self::CommonName => (&[0x55, 4, 3], "common name", 64),
            Self::SerialNumber => (&[0x55, 4, 5], "serial number", 64),
            Self::Email => (
                b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01",
                "email address",
                255,
            ),
        }
    }

    pub(super) fn oid(self) -> &'static [u8] {
        self.definition().0
    }

    pub(crate) fn label(self) -> &'static str {
        self.definition().1
    }

    pub(super) fn from_oid(oid: &[u8]) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|attribute| attribute.oid() == oid)
    }

    /// The bounds of RFC 5280 appendix A.1.
    pub(super) fn check(self, value: &str) -> Result<(), String> {
        let (_, label, longest) = self.definition();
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
        if self == Self::Email && !value.is_ascii() {
            return Err(format!("a certificate's {label} holds only ASCII"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ascii_character_gets_a_string_type_that_holds_it() {
        for byte in b' '..=b'~' {
            let text = char::from(byte).to_string();
            let tag = match br##"!"#$%&*;<>@[\]^_`{|}~"##.contains(&byte) {
                true => 0x0c,
                false => 0x13,
            };
            let name = Entry::new(Attribute::CommonName.oid(), &text);
            assert_eq!(name.encoded, [tag, 1, byte], "{text}");
            assert_eq!(Entry::new(DOMAIN_COMPONENT, &text).encoded, [0x16, 1, byte]);
        }
    }
}
