//! A TLS handshake that only looks. It offers no certificate, and sends no data.

use std::sync::{Arc, OnceLock};

use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::engine::readers::probe::{Greeting, ProbeFailure};
use crate::x509::Certificate;

pub(super) async fn greet(socket: TcpStream, name: String) -> Result<Greeting, ProbeFailure> {
    let failed = |error: &dyn std::error::Error| ProbeFailure::Handshake(error.to_string());
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let observer = Arc::new(Observer {
        algorithms: provider.signature_verification_algorithms,
        served: OnceLock::new(),
        accepts: OnceLock::new(),
        holds_key: OnceLock::new(),
    });
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| failed(&error))?
        .dangerous()
        .with_custom_certificate_verifier(observer.clone())
        .with_client_cert_resolver(observer.clone());
    let name = ServerName::try_from(name).map_err(|error| failed(&error))?;
    match TlsConnector::from(Arc::new(config))
        .connect(name, socket)
        .await
    {
        Ok(mut stream) => drop(stream.shutdown().await),
        // Under TLS 1.2, a server that wants a client certificate ends the handshake when it gets none.
        Err(_) if observer.holds_key.get().is_some() => {}
        Err(error) => return Err(error.into()),
    }
    let mut served = observer
        .served
        .get()
        .into_iter()
        .flatten()
        .map(|der| Certificate::from_der(der.clone()));
    let leaf = served
        .next()
        .ok_or(ProbeFailure::Closed)?
        .map_err(|error| failed(&error))?;
    Ok(Greeting {
        leaf,
        chain: served.flatten().collect(),
        accepts: observer.accepts.get().cloned(),
    })
}

/// Notes what the server shows. It checks that the server holds the key, and leaves the rest to the proof.
#[derive(Debug)]
struct Observer {
    algorithms: WebPkiSupportedAlgorithms,
    served: OnceLock<Vec<Vec<u8>>>,
    accepts: OnceLock<Vec<Vec<u8>>>,
    holds_key: OnceLock<()>,
}

impl ServerCertVerifier for Observer {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.served.get_or_init(|| {
            std::iter::once(leaf)
                .chain(chain)
                .map(|der| der.to_vec())
                .collect()
        });
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let valid = crypto::verify_tls12_signature(message, leaf, signed, &self.algorithms)?;
        self.holds_key.get_or_init(|| ());
        Ok(valid)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let valid = crypto::verify_tls13_signature(message, leaf, signed, &self.algorithms)?;
        self.holds_key.get_or_init(|| ());
        Ok(valid)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for Observer {
    fn resolve(
        &self,
        subjects: &[&[u8]],
        _: &[SignatureScheme],
    ) -> Option<Arc<rustls::sign::CertifiedKey>> {
        self.accepts
            .get_or_init(|| subjects.iter().map(|subject| subject.to_vec()).collect());
        None
    }

    fn has_certs(&self) -> bool {
        true
    }
}
