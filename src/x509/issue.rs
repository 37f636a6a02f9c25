//! Signing certificates.
//!
//! rcgen drafts each certificate. Its distinguished names drop repeated attributes and re-encode
//! the rest, so the exact issuer and subject bytes are put into the draft before it is signed.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, IsCa, Issuer, KeyIdMethod,
    KeyUsagePurpose,
};
use rcgen::{PublicKeyData, SanType, SignatureAlgorithm, SigningKey};
use rustls::pki_types::{CertificateDer, UnixTime};
use time::OffsetDateTime;
use yasna::Tag;

use super::certificate::{Certificate, verification_algorithms};
use super::chain::{MOST_INTERMEDIATES, check_chain};
use super::der;
use super::error::Error;
use super::key::Key;
use super::names::AltName;
use super::subject::Subject;
use super::usage::{Usage, Usages};
use crate::clock::Time;
use crate::digest::random;

/// How long before now a certificate starts, for verifiers whose clocks run behind.
pub(crate) const BACKDATE: Duration = Duration::from_secs(300);

// Fields of a TBSCertificate, RFC 5280 section 4.1.
const SERIAL: usize = 1;
const ISSUER: usize = 3;
const SUBJECT: usize = 5;
const EXTENSIONS: usize = 7;

// The OIDs of two extensions, in DER.
const NAME_CONSTRAINTS: [u8; 5] = [0x06, 0x03, 0x55, 0x1d, 0x1e];
const AUTHORITY_KEY_IDENTIFIER: [u8; 5] = [0x06, 0x03, 0x55, 0x1d, 0x23];

/// Whom a leaf is for, and what for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) subject: Subject,
    pub(crate) names: BTreeSet<AltName>,
    pub(crate) usages: Usages,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    EndEntity,
    Intermediate {
        max_path_len: Option<u8>,
    },
}

/// A CA that can sign.
pub(crate) struct Signer<'a> {
    pub(crate) certificate: &'a Certificate,
    /// The CA's own issuers, upwards.
    pub(crate) issuers: &'a [Certificate],
    pub(crate) key: &'a Key,
}

impl Signer<'_> {
    /// A leaf that ends no later than any CA above it, and that has been verified under them.
    pub(crate) fn issue(
        &self,
        identity: &Identity,
        key: &Key,
        lifetime: Duration,
        now: Time,
    ) -> Result<Certificate, Error> {
        let end = self
            .chain()
            .map(|authority| authority.not_after)
            .fold(now + lifetime, Time::min);
        let mut params = params(key, now, end)?;
        self.check(identity, now)?;
        params.use_authority_key_identifier_extension =
            self.certificate.subject_key_identifier.is_some();
        (params.key_usages, params.extended_key_usages) = identity.usages.extensions(key.kind);
        params.is_ca = IsCa::ExplicitNoCa;
        params.subject_alt_names = identity.names.iter().map(san).collect::<Result<_, _>>()?;
        if identity.subject.is_empty() {
            // Makes rcgen mark the names critical, as RFC 5280 section 4.2.1.6 then demands.
            params.distinguished_name = DistinguishedName::new();
        }
        let leaf = self.sign_for(&params, identity, key)?;
        self.verify(&leaf, now)?;
        let Role::Intermediate { max_path_len } = identity.role else {
            return Ok(leaf);
        };
        // webpki verifies only end entities, so that twin has stood in for it and is dropped.
        params.is_ca = constraints(max_path_len);
        params.key_usages = vec![
            KeyUsagePurpose::DigitalSignature,
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::CrlSign,
        ];
        self.sign_for(&params, identity, key)
    }

    fn sign_for(
        &self,
        params: &CertificateParams,
        identity: &Identity,
        key: &Key,
    ) -> Result<Certificate, Error> {
        let issuer_identifier = self.certificate.subject_key_identifier.clone();
        let mut fields = draft(params, key, self.key, issuer_identifier)?;
        fields[ISSUER] = self.certificate.raw_subject.clone();
        fields[SUBJECT] = identity.subject.der();
        sign(&fields, self.key)
    }

    /// Whether the chain allows such a certificate, as far as that can be told before signing.
    pub(crate) fn check(&self, identity: &Identity, now: Time) -> Result<(), Error> {
        check_chain(self.chain(), identity.role != Role::EndEntity, now)?;
        if self.issuers.len() > MOST_INTERMEDIATES {
            return Err(Error::Unverifiable(format!(
                "its chain has more than {MOST_INTERMEDIATES} intermediates, and clients follow no such chain"
            )));
        }
        for purpose in [Usage::ServerAuth, Usage::ClientAuth] {
            if identity.usages.has(purpose) && !self.chain().all(|link| link.usages.allows(purpose))
            {
                return Err(Error::Unverifiable(RULED_OUT.to_owned()));
            }
        }
        Ok(())
    }

    fn chain(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(self.certificate).chain(self.issuers)
    }

    fn verify(&self, leaf: &Certificate, now: Time) -> Result<(), Error> {
        let unverifiable = |error: webpki::Error| {
            Error::Unverifiable(match error {
                webpki::Error::NameConstraintViolation => {
                    "the CA's name constraints forbid one of its names".to_owned()
                }
                other if other == PURPOSE_NOT_ALLOWED => RULED_OUT.to_owned(),
                other => other.to_string(),
            })
        };
        let anchor =
            webpki::anchor_from_trusted_cert(&self.issuers.last().unwrap_or(self.certificate).der)
                .map_err(unverifiable)?;
        let intermediates: Vec<CertificateDer<'_>> = self
            .chain()
            .take(self.issuers.len())
            .map(|link| link.der.clone())
            .collect();
        let moment = self
            .chain()
            .map(|link| link.not_before)
            .fold(now, Time::max);
        let moment = UnixTime::since_unix_epoch(moment.since(Time(0)));
        let parsed = webpki::EndEntityCert::try_from(&leaf.der).map_err(unverifiable)?;
        let purpose = Purpose(&leaf.usages);
        parsed
            .verify_for_usage(
                verification_algorithms(),
                &[anchor],
                &intermediates,
                moment,
                purpose,
                None,
                None,
            )
            .map_err(unverifiable)?;
        Ok(())
    }
}

const RULED_OUT: &str = "the CA's extended key usage rules out one of its usages";

/// webpki's own error for this can't be built outside of it.
const PURPOSE_NOT_ALLOWED: webpki::Error = webpki::Error::EmptyEkuExtension;

/// Demands of every certificate in a chain that it allows the leaf's TLS purposes.
struct Purpose<'a>(&'a Usages);

impl webpki::ExtendedKeyUsageValidator for Purpose<'_> {
    fn validate(&self, purposes: webpki::KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        let listed: Vec<Vec<usize>> = purposes
            .map(|purpose| Ok(purpose?.to_decoded_oid()))
            .collect::<Result<_, webpki::Error>>()?;
        let allows = |oid: &[usize]| {
            listed.is_empty()
                || listed
                    .iter()
                    .any(|other| other == oid || other == &[2, 5, 29, 37, 0])
        };
        let needed = [
            (Usage::ServerAuth, webpki::KeyUsage::SERVER_AUTH_REPR),
            (Usage::ClientAuth, webpki::KeyUsage::CLIENT_AUTH_REPR),
        ];
        if needed
            .iter()
            .all(|(usage, oid)| !self.0.has(*usage) || allows(oid))
        {
            Ok(())
        } else {
            Err(PURPOSE_NOT_ALLOWED)
        }
    }
}

/// A new root CA, with the name constraints of `predecessor`.
pub(crate) fn self_sign(
    subject: &Subject,
    max_path_len: Option<u8>,
    predecessor: Option<&Certificate>,
    key: &Key,
    lifetime: Duration,
    now: Time,
) -> Result<Certificate, Error> {
    let mut fields = authority_draft(key, max_path_len, lifetime, now)?;
    fields[ISSUER] = subject.der();
    fields[SUBJECT] = subject.der();
    if let Some(predecessor) = predecessor {
        let mut all = split_extensions(&fields[EXTENSIONS]).ok_or(Error::DamagedCertificate)?;
        let inherited = extensions(predecessor).into_iter().flatten();
        all.extend(inherited.filter(|extension| has_oid(extension, NAME_CONSTRAINTS)));
        fields[EXTENSIONS] = join_extensions(&all);
    }
    sign(&fields, key)
}

/// `root` with new dates. Its subject, key identifier and constraints stay byte for byte,
/// so all that it signed verifies under the result.
pub(crate) fn renew_authority(
    root: &Certificate,
    key: &Key,
    lifetime: Duration,
    keeps_serial: bool,
    now: Time,
) -> Result<Certificate, Error> {
    let mut fields = authority_draft(key, None, lifetime, now)?;
    if keeps_serial {
        // The first integer, since version 1 has no field before it.
        let old = der::split(&root.der)
            .and_then(|parts| der::split(parts.first()?))
            .unwrap_or_default();
        fields[SERIAL] = old
            .into_iter()
            .find(|field| field.starts_with(&[0x02]))
            .ok_or(Error::DamagedCertificate)?;
    }
    fields[ISSUER] = root.raw_subject.clone();
    fields[SUBJECT] = root.raw_subject.clone();
    if let Some(extensions) = lasting_extensions(root) {
        fields[EXTENSIONS] = extensions;
    }
    sign(&fields, key)
}

/// All extensions but the authority key identifier, which may name the old serial.
fn lasting_extensions(root: &Certificate) -> Option<Vec<u8>> {
    let mut all = extensions(root)?;
    all.retain(|extension| !has_oid(extension, AUTHORITY_KEY_IDENTIFIER));
    Some(join_extensions(&all))
}

fn extensions(certificate: &Certificate) -> Option<Vec<Vec<u8>>> {
    let fields = der::split(der::split(&certificate.der)?.first()?)?;
    split_extensions(fields.last()?)
}

fn split_extensions(field: &[u8]) -> Option<Vec<Vec<u8>>> {
    let list = yasna::parse_der(field, |reader| {
        reader.read_tagged(Tag::context(3), |inner| inner.read_der())
    });
    der::split(&list.ok()?)
}

fn join_extensions(all: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_tagged(Tag::context(3), |inner| inner.write_der(&der::join(all)))
    })
}

fn has_oid(extension: &[u8], oid: [u8; 5]) -> bool {
    der::split(extension).is_some_and(|parts| parts.first().is_some_and(|first| *first == oid))
}

fn constraints(max_path_len: Option<u8>) -> IsCa {
    IsCa::Ca(max_path_len.map_or(
        BasicConstraints::Unconstrained,
        BasicConstraints::Constrained,
    ))
}

fn authority_draft(
    key: &Key,
    max_path_len: Option<u8>,
    lifetime: Duration,
    now: Time,
) -> Result<Draft, Error> {
    let mut params = params(key, now, now + lifetime)?;
    params.is_ca = constraints(max_path_len);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    draft(&params, key, key, None)
}

fn params(key: &Key, now: Time, end: Time) -> Result<CertificateParams, Error> {
    let date = |time: Time| {
        OffsetDateTime::from_unix_timestamp(time.0)
            .map_err(|error| Error::Signing(error.to_string()))
    };
    if end <= now {
        return Err(Error::Signing(format!("the CA expired on {end}")));
    }
    let mut serial: [u8; 16] = random();
    // Positive, and always of full length.
    serial[0] = serial[0] & 0x7f | 0x40;
    let mut params = CertificateParams::default();
    params.serial_number = Some(serial.to_vec().into());
    // RFC 7093 section 2, method 1, which linters can check. rcgen's own method is none of the RFC's.
    params.key_identifier_method =
        KeyIdMethod::PreSpecified(digest(&SHA256, key.pair.der_bytes()).as_ref()[..20].to_vec());
    params.not_before = date(now - BACKDATE)?;
    params.not_after = date(end)?;
    Ok(params)
}

fn san(name: &AltName) -> Result<SanType, rcgen::Error> {
    Ok(match name {
        AltName::Dns(name) => SanType::DnsName(name.as_str().try_into()?),
        AltName::Ip(address) => SanType::IpAddress(*address),
        AltName::Uri(uri) => SanType::URI(uri.as_str().try_into()?),
        AltName::Email(address) => SanType::Rfc822Name(address.as_str().try_into()?),
    })
}

type Draft = [Vec<u8>; 8];

fn draft(
    params: &CertificateParams,
    key: &Key,
    issuer_key: &Key,
    issuer_identifier: Option<Vec<u8>>,
) -> Result<Draft, Error> {
    let mut issuer = CertificateParams::default();
    if let Some(identifier) = issuer_identifier {
        issuer.key_identifier_method = KeyIdMethod::PreSpecified(identifier);
    }
    let unsigned = params.signed_by(&key.pair, &Issuer::new(issuer, Unsigned(issuer_key)))?;
    let fields = der::split(unsigned.der()).and_then(|parts| der::split(parts.first()?));
    fields
        .and_then(|fields| fields.try_into().ok())
        .ok_or(Error::DamagedCertificate)
}

fn sign(fields: &Draft, key: &Key) -> Result<Certificate, Error> {
    let signed = der::join(fields);
    let signature = key.pair.sign(&signed)?;
    let signature =
        yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, signature.len() * 8));
    Certificate::from_der(der::join(&[&signed, &fields[2], &signature]))
}

/// Stands in for the CA's key while drafting, so that only the final bytes are ever signed.
struct Unsigned<'a>(&'a Key);

impl PublicKeyData for Unsigned<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.pair.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.pair.algorithm()
    }
}

impl SigningKey for Unsigned<'_> {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::DAY;
    use crate::x509::Attribute;
    use crate::x509::fixtures::{NOW, TestCa, key, server};

    #[test]
    fn a_leaf_reads_back_as_it_was_asked_for() {
        let mut random = fastrand::Rng::with_seed(1);
        let ca = TestCa::new("ca", 100 * DAY);
        for _ in 0..50 {
            let mut identity = server("a.example");
            identity.subject.grouped = random.bool();
            for _ in 0..random.usize(0..6) {
                let value: String = (0..random.usize(1..20))
                    .map(|_| {
                        random
                            .choice("aZ9 :+=,*é字".chars().collect::<Vec<_>>())
                            .unwrap()
                    })
                    .collect();
                identity
                    .subject
                    .add(*random.choice(&Attribute::ALL[..9]).unwrap(), &value)
                    .unwrap();
                identity
                    .names
                    .insert(AltName::Ip(random.u128(..).to_be_bytes().into()));
            }

            let lifetime = random.u32(1..200) * DAY;
            let key = key();
            let leaf = ca.signer().issue(&identity, &key, lifetime, NOW).unwrap();
            assert!(
                Attribute::ALL
                    .iter()
                    .all(|attribute| leaf.subject.values(*attribute)
                        == identity.subject.values(*attribute))
            );
            assert_eq!(leaf.names, identity.names);
            let hash = digest(&SHA256, key.pair.public_key_raw());
            assert_eq!(
                leaf.subject_key_identifier.as_deref(),
                Some(&hash.as_ref()[..20])
            );
            assert_eq!(
                (leaf.not_before, leaf.not_after),
                (NOW - BACKDATE, NOW + lifetime.min(100 * DAY))
            );
            assert!(leaf.is_issued_by(&ca.certificate) && !leaf.may_sign());
        }
    }

    #[test]
    fn a_key_that_is_not_the_cas_signs_nothing() {
        let ca = TestCa::new("ca", DAY);
        let signer = Signer {
            key: &key(),
            ..ca.signer()
        };
        assert!(matches!(
            signer.issue(&server("a"), &key(), DAY, NOW),
            Err(Error::Unverifiable(_))
        ));
    }

    #[test]
    fn an_expired_ca_signs_nothing() {
        let error = TestCa::new("ca", DAY)
            .signer()
            .issue(&server("a"), &key(), DAY, NOW + 2 * DAY)
            .unwrap_err();
        assert!(error.to_string().contains("the CA expired on"), "{error}");
    }

    #[test]
    fn a_signature_that_proved_right_vouches_for_no_other_bytes() {
        let ca = TestCa::new("ca", DAY);
        let leaf = ca.signer().issue(&server("a"), &key(), DAY, NOW).unwrap();
        let mut bytes = leaf.der.to_vec();
        *bytes.last_mut().unwrap() ^= 1;
        let altered = Certificate::from_der(bytes).unwrap();
        for _ in 0..2 {
            assert!(leaf.is_issued_by(&ca.certificate));
            assert!(!altered.is_issued_by(&ca.certificate));
        }
    }

    #[test]
    fn a_renewed_ca_vouches_for_its_old_leaves() {
        let ca = TestCa::new("ca", DAY);
        let leaf = ca.signer().issue(&server("a"), &key(), DAY, NOW).unwrap();
        let renewed = renew_authority(&ca.certificate, &ca.key, 9 * DAY, false, NOW).unwrap();
        assert!(leaf.is_issued_by(&renewed) && renewed.is_root() && renewed.may_sign());
        assert_eq!(
            renewed.subject_key_identifier,
            ca.certificate.subject_key_identifier
        );
        assert_ne!(renewed.serial, ca.certificate.serial);
        assert!(!leaf.is_issued_by(&TestCa::new("ca", DAY).certificate));
    }
}
