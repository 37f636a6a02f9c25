//! A trust store with no password: PKCS#12 (RFC 7292) with plain certificates and no MAC, as the JDK's own `cacerts`.

use p12_keystore::{KeyStore, KeyStoreEntry};
use yasna::models::ObjectIdentifier;
use yasna::{DERWriter, Tag};

const DATA: &[u64] = &[1, 2, 840, 113549, 1, 7, 1];
const CERTIFICATE_BAG: &[u64] = &[1, 2, 840, 113549, 1, 12, 10, 1, 3];
const X509_CERTIFICATE: &[u64] = &[1, 2, 840, 113549, 1, 9, 22, 1];
const FRIENDLY_NAME: &[u64] = &[1, 2, 840, 113549, 1, 9, 20];
/// Java trusts only a certificate that has this attribute.
const TRUSTED_FOR: &[u64] = &[2, 16, 840, 1, 113894, 746875, 1, 1];
const ANY_PURPOSE: &[u64] = &[2, 5, 29, 37, 0];

pub(super) fn write(store: &KeyStore) -> Vec<u8> {
    let bags = yasna::construct_der(|writer| {
        writer.write_sequence_of(|bags| {
            for (alias, entry) in store.entries() {
                if let KeyStoreEntry::Certificate(certificate) = entry {
                    bag(bags.next(), alias, certificate.as_der());
                }
            }
        })
    });
    let safes = yasna::construct_der(|writer| {
        writer.write_sequence_of(|safes| typed(safes.next(), DATA, &bags))
    });
    yasna::construct_der(|writer| {
        writer.write_sequence(|file| {
            file.next().write_u8(3);
            typed(file.next(), DATA, &safes);
        })
    })
}

/// A store without a MAC opens with any password.
pub(super) fn has_password(store: &[u8]) -> bool {
    let fields = yasna::parse_der(store, |reader| {
        reader.collect_sequence_of(|field| field.read_der())
    });
    fields.map_or(true, |fields| fields.len() > 2)
}

fn bag(writer: DERWriter<'_>, alias: &str, certificate: &[u8]) {
    writer.write_sequence(|bag| {
        oid(bag.next(), CERTIFICATE_BAG);
        bag.next().write_tagged(Tag::context(0), |value| {
            typed(value, X509_CERTIFICATE, certificate)
        });
        bag.next().write_set_of(|attributes| {
            attribute(attributes.next(), FRIENDLY_NAME, |value| {
                value.write_bmp_string(alias)
            });
            attribute(attributes.next(), TRUSTED_FOR, |value| {
                oid(value, ANY_PURPOSE)
            });
        });
    });
}

fn attribute(writer: DERWriter<'_>, name: &[u64], value: impl FnOnce(DERWriter<'_>)) {
    writer.write_sequence(|attribute| {
        oid(attribute.next(), name);
        attribute.next().write_set_of(|values| value(values.next()));
    });
}

fn typed(writer: DERWriter<'_>, kind: &[u64], bytes: &[u8]) {
    writer.write_sequence(|fields| {
        oid(fields.next(), kind);
        fields
            .next()
            .write_tagged(Tag::context(0), |content| content.write_bytes(bytes));
    });
}

fn oid(writer: DERWriter<'_>, arcs: &[u64]) {
    writer.write_oid(&ObjectIdentifier::from_slice(arcs));
}
