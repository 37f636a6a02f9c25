//! Judging the API server's certificate as Go does.
//!
//! webpki takes whatever it is given for an anchor, expired or no CA at all. And it refuses a pinned
//! certificate, a server's that is marked as a CA, and one whose only purpose is `any`.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::clock::Time;
use crate::x509::{Certificate, Usage};

#[derive(Debug)]
pub(super) struct Verifier {
    listed: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(listed: &[Vec<u8>]) -> Self {
        Self {
            listed: listed
                .iter()
                .cloned()
                .flat_map(Certificate::from_der)
                .collect(),
            algorithms: rustls::crypto::aws_lc_rs::default_provider()
                .signature_verification_algorithms,
        }
    }

    fn authorities_for(
        &self,
        leaf: &Certificate,
        sent: &[CertificateDer<'_>],
        now: Time,
    ) -> Vec<&Certificate> {
        let has_room = |ca: &Certificate, limit: u32| {
            let sent = sent
                .iter()
                .flat_map(|link| Certificate::from_der(link.to_vec()));
            let pool: Vec<Certificate> = std::iter::once(ca.clone()).chain(sent).collect();
            let mut chain = leaf
                .chain_in(&pool)
                .into_iter()
                .take((limit as usize).saturating_add(2));
            leaf.is_issued_by(ca) || chain.any(|link| link == *ca)
        };
        let is_fit = |ca: &&Certificate| {
            ca.may_sign()
                && check(ca, now).is_ok()
                && ca.max_path_len.is_none_or(|limit| has_room(ca, limit))
        };
        self.listed.iter().filter(is_fit).collect()
    }
}

fn check(certificate: &Certificate, now: Time) -> Result<(), CertificateError> {
    if now < certificate.not_before {
        return Err(CertificateError::NotValidYet);
    }
    if now > certificate.not_after {
        return Err(CertificateError::Expired);
    }
    if !certificate.usages.allows(Usage::ServerAuth) {
        return Err(CertificateError::InvalidPurpose);
    }
    Ok(())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        moment: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(end_entity)?;
        let now = Time(moment.as_secs().cast_signed());
        let leaf = Certificate::from_der(end_entity.to_vec())
            .map_err(|_| CertificateError::BadEncoding)?;
        check(&leaf, now)?;
        if !self.listed.contains(&leaf) {
            let authorities = self.authorities_for(&leaf, intermediates, now);
            let is_past_webpki = leaf.is_ca || leaf.usages.has(Usage::Any);
            let vouches = |ca: &&Certificate| !ca.has_name_constraints && leaf.is_issued_by(ca);
            if !(is_past_webpki && authorities.iter().any(vouches)) {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(authorities.iter().map(|ca| ca.der.clone()));
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &roots,
                    intermediates,
                    moment,
                    self.algorithms.all,
                )?;
            }
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
