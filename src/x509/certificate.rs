//! Reading a certificate, and telling who signed it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate};

use super::der;
use super::error::Error;
use super::names::AltName;
use super::subject::Subject;
use super::usage::{Usage, Usages};
use crate::clock::Time;
use crate::digest::{fingerprint, hex};

/// A parsed certificate, cheap to clone. Two are equal if their bytes are.
#[derive(Clone, Debug)]
pub(crate) struct Certificate(Arc<Contents>);

#[derive(Debug)]
pub(crate) struct Contents {
    pub(crate) der: CertificateDer<'static>,
    pub(crate) serial: String,
    pub(crate) subject: Subject,
    pub(crate) raw_subject: Vec<u8>,
    pub(crate) names: BTreeSet<AltName>,
    pub(crate) usages: Usages,
    pub(crate) not_before: Time,
    pub(crate) not_after: Time,
    /// Names the public key, so it outlasts a renewal.
    pub(crate) key_id: String,
    /// OpenSSL then accepts only a CA certificate with that very serial as its issuer.
    pub(crate) names_issuer_serial: bool,
    /// How many CAs may stand below this one.
    pub(crate) max_path_len: Option<u32>,
    pub(super) subject_key_identifier: Option<Vec<u8>>,
    authority_key_identifier: Option<Vec<u8>>,
    pub(super) raw_issuer: Vec<u8>,
    public_key: Vec<u8>,
    signature: Vec<u8>,
    pub(crate) is_ca: bool,
    pub(crate) has_name_constraints: bool,
}

impl Certificate {
    /// Every certificate in a PEM text: at least one.
    pub(crate) fn parse_all(text: &[u8]) -> Result<Vec<Self>, Error> {
        let blocks = der::blocks(text)?
            .into_iter()
            .filter(|block| block.tag() == "CERTIFICATE");
        let found: Vec<Self> = blocks
            .map(|block| Self::from_der(block.into_contents()))
            .collect::<Result<_, _>>()?;
        if found.is_empty() {
            Err(Error::NoCertificate)
        } else {
            Ok(found)
        }
    }

    pub(crate) fn from_der(der: Vec<u8>) -> Result<Self, Error> {
        let (_, parsed) = X509Certificate::from_der(&der).map_err(|_| Error::DamagedCertificate)?;
        let public_key = parsed.public_key().subject_public_key.data.to_vec();
        let serial = parsed.raw_serial();
        let mut contents = Contents {
            der: CertificateDer::from(Vec::new()),
            serial: hex(serial
                .strip_prefix(&[0])
                .filter(|rest| !rest.is_empty())
                .unwrap_or(serial)),
            subject: Subject::read(parsed.subject()),
            max_path_len: None,
            raw_subject: parsed.subject().as_raw().to_vec(),
            names: BTreeSet::new(),
            usages: Usages::default(),
            not_before: Time(parsed.validity().not_before.timestamp()),
            not_after: Time(parsed.validity().not_after.timestamp()),
            key_id: fingerprint([&public_key]),
            names_issuer_serial: false,
            has_name_constraints: false,
            subject_key_identifier: None,
            authority_key_identifier: None,
            raw_issuer: parsed.issuer().as_raw().to_vec(),
            public_key,
            signature: parsed.signature_value.data.to_vec(),
            // Version 1 has no extensions, and verifiers accept such a certificate as a root.
            is_ca: parsed.version().0 == 0,
        };
        parsed
            .extensions()
            .iter()
            .for_each(|extension| contents.note(extension.parsed_extension()));
        contents.der = der.into();
        Ok(Self(Arc::new(contents)))
    }

    pub(crate) fn pem<'a>(certificates: impl IntoIterator<Item = &'a Self>) -> Vec<u8> {
        certificates
            .into_iter()
            .flat_map(|certificate| der::armour("CERTIFICATE", &certificate.der))
            .collect()
    }

    /// For its successor. A limit too high to be stated is as good as none.
    pub(crate) fn path_length(&self) -> Option<u8> {
        self.max_path_len?.try_into().ok()
    }

    pub(crate) fn may_sign(&self) -> bool {
        self.is_ca && (!self.usages.has_basic() || self.usages.has(Usage::CertSign))
    }

    /// By its names alone: nobody checks a root's own signature, which may use a retired hash.
    pub(crate) fn is_root(&self) -> bool {
        self.raw_issuer == self.raw_subject
            && (self.authority_key_identifier.is_none()
                || self.authority_key_identifier == self.subject_key_identifier)
    }

    /// By name and key identifier alone, which is far quicker than the signature.
    #[cfg(test)]
    pub(crate) fn names_issuer(&self, issuer: &Self) -> bool {
        self.raw_issuer == issuer.raw_subject
            && self.authority_key_identifier == issuer.subject_key_identifier
    }

    /// Whether `issuer`'s name and key signed this, whatever the dates.
    pub(crate) fn is_issued_by(&self, issuer: &Self) -> bool {
        self.raw_issuer == issuer.raw_subject && self.is_signed_with(&issuer.public_key)
    }

    fn is_signed_with(&self, public_key: &[u8]) -> bool {
        let Some([signed, algorithm, _]) =
            der::split(&self.der).and_then(|parts| <[Vec<u8>; 3]>::try_from(parts).ok())
        else {
            return false;
        };
        verification_algorithms().iter().any(|candidate| {
            algorithm.get(2..) == Some(candidate.signature_alg_id().as_ref())
                && candidate
                    .verify_signature(public_key, &signed, &self.signature)
                    .is_ok()
        })
    }

    /// This certificate and its issuers among `pool`, upwards.
    pub(crate) fn chain_in(&self, pool: &[Self]) -> Vec<Self> {
        let mut chain = vec![self.clone()];
        while let Some(last) = chain.last().filter(|last| !last.is_root())
            && let Some(issuer) = pool
                .iter()
                .find(|other| !chain.contains(other) && last.is_issued_by(other))
        {
            chain.push(issuer.clone());
        }
        chain
    }
}

impl Contents {
    fn note(&mut self, extension: &ParsedExtension<'_>) {
        let mut allow = |usages: &[(bool, Usage)]| {
            self.usages.0.extend(
                usages
                    .iter()
                    .filter(|(set, _)| *set)
                    .map(|(_, usage)| *usage),
            )
        };
        match extension {
            ParsedExtension::KeyUsage(bits) => allow(&[
                (bits.digital_signature(), Usage::DigitalSignature),
                (bits.non_repudiation(), Usage::ContentCommitment),
                (bits.key_encipherment(), Usage::KeyEncipherment),
                (bits.data_encipherment(), Usage::DataEncipherment),
                (bits.key_agreement(), Usage::KeyAgreement),
                (bits.key_cert_sign(), Usage::CertSign),
                (bits.crl_sign(), Usage::CrlSign),
            ]),
            ParsedExtension::ExtendedKeyUsage(purposes) => {
                let named = [
                    (purposes.any, Usage::Any),
                    (purposes.server_auth, Usage::ServerAuth),
                    (purposes.client_auth, Usage::ClientAuth),
                    (purposes.code_signing, Usage::CodeSigning),
                    (purposes.email_protection, Usage::EmailProtection),
                    (purposes.time_stamping, Usage::TimeStamping),
                    (purposes.ocsp_signing, Usage::OcspSigning),
                ];
                allow(&named);
                allow(&[(named.iter().all(|(is_set, _)| !is_set), Usage::Other)]);
            }
            ParsedExtension::NameConstraints(_) => self.has_name_constraints = true,
            ParsedExtension::SubjectAlternativeName(list) => self
                .names
                .extend(list.general_names.iter().filter_map(alt_name)),
            ParsedExtension::BasicConstraints(constraints) => {
                self.is_ca = constraints.ca;
                self.max_path_len = constraints.path_len_constraint;
            }
            ParsedExtension::SubjectKeyIdentifier(identifier) => {
                self.subject_key_identifier = Some(identifier.0.to_vec())
            }
            ParsedExtension::AuthorityKeyIdentifier(authority) => {
                self.names_issuer_serial = authority.authority_cert_serial.is_some();
                self.authority_key_identifier = authority
                    .key_identifier
                    .as_ref()
                    .map(|identifier| identifier.0.to_vec());
            }
            _ => {}
        }
    }
}

fn alt_name(name: &GeneralName<'_>) -> Option<AltName> {
    match name {
        GeneralName::DNSName("") => None,
        // Older tools put URIs and addresses among the DNS names; those must not pass for the real thing.
        GeneralName::DNSName(name) => Some(AltName::Dns(AltName::fold_dns(name))),
        GeneralName::URI(uri) => Some(AltName::Uri((*uri).to_owned())),
        GeneralName::RFC822Name(address) => {
            Some(AltName::email(address).unwrap_or_else(|_| AltName::Email((*address).to_owned())))
        }
        GeneralName::IPAddress(octets) => {
            let address = <[u8; 4]>::try_from(*octets)
                .map(IpAddr::from)
                .or_else(|_| <[u8; 16]>::try_from(*octets).map(IpAddr::from));
            address
                .ok()
                .map(|address| AltName::Ip(address.to_canonical()))
        }
        _ => None,
    }
}

pub(super) fn verification_algorithms()
-> &'static [&'static dyn rustls::pki_types::SignatureVerificationAlgorithm] {
    rustls::crypto::aws_lc_rs::default_provider()
        .signature_verification_algorithms
        .all
}

impl Deref for Certificate {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.0
    }
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.der == other.der
    }
}
