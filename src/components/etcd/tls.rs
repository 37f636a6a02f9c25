//! TLS towards etcd: with the client's certificate to talk, and without one to see what a port serves.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme, WantsVerifier};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::error::{Result, with_causes};
use crate::lifecycle::{Context, Greeting};
use crate::objects::Address;
use crate::plan::EtcdSpec;
use crate::store::Record;
use crate::x509::{Attribute, Certificate, Key};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Credentials {
    pub(super) config: Arc<ClientConfig>,
    /// The certificate's common name, which etcd takes for the user.
    pub(super) user: String,
}

impl Credentials {
    /// The inner error says what is wrong with the Secrets, which may yet be put right.
    pub(super) async fn load(spec: &EtcdSpec, context: &Context) -> Result<Result<Self, String>> {
        let client = context.store.read(&spec.client_secret).await?;
        let ca = if spec.ca_secret == spec.client_secret {
            client.clone()
        } else {
            context.store.read(&spec.ca_secret).await?
        };
        Ok(Self::from_records(spec, client.as_ref(), ca.as_ref()))
    }

    fn from_records(spec: &EtcdSpec, client: Option<&Record>, ca: Option<&Record>) -> Result<Self, String> {
        let chain = read(&spec.client_secret, client, &spec.cert_key, Certificate::parse_all)?;
        let key = read(&spec.client_secret, client, &spec.key_key, |text| Key::parse(text)?.for_tls())?;
        // An authority's own Secret holds the bundle as its certificate.
        let is_authority = spec.ca_secret != spec.client_secret
            && ca.is_some_and(|record| record.get(&spec.bundle_key).is_none() && record.get("tls.crt").is_some());
        let bundle =
            read(&spec.ca_secret, ca, if is_authority { "tls.crt" } else { &spec.bundle_key }, Certificate::parse_all)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().map(|certificate| certificate.der.clone()));
        let config = builder()?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain.iter().map(|certificate| certificate.der.clone()).collect(), key);
        let mut config = config.map_err(|error| format!("{} is unusable: {error}", spec.client_secret.located()))?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self { config: Arc::new(config), user: chain[0].subject.values(Attribute::CommonName).concat() })
    }
}

fn read<T>(
    secret: &Address,
    record: Option<&Record>,
    key: &str,
    parse: impl Fn(&[u8]) -> Result<T, crate::x509::Error>,
) -> Result<T, String> {
    let record = record.ok_or_else(|| format!("{} does not exist", secret.located()))?;
    let text = record
        .get(key)
        .ok_or_else(|| format!("{} has no {key}; see the etcd component's `keys` and `caSecret`", secret.located()))?;
    parse(text).map_err(|error| format!("{key} of {}: {error}", secret.located()))
}

pub(super) async fn connect(
    (host, port): &(String, u16),
    config: Arc<ClientConfig>,
) -> Result<TlsStream<TcpStream>, String> {
    let name = ServerName::try_from(host.clone()).map_err(|error| error.to_string())?;
    let connecting = async {
        let socket = TcpStream::connect((host.as_str(), *port)).await?;
        socket.set_nodelay(true)?;
        TlsConnector::from(config).connect(name, socket).await
    };
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting)
        .await
        .map_err(|_| format!("no connection within {}s", CONNECT_TIMEOUT.as_secs()))?;
    connected.map_err(|error| with_causes(&error))
}

/// Sees the certificate that a port serves, and the CAs that its request for ours lists. Nothing is sent.
pub(super) async fn greet(endpoint: &(String, u16)) -> Result<Greeting, String> {
    let witness = Arc::new(Witness {
        provider: crypto::aws_lc_rs::default_provider(),
        served: OnceLock::new(),
        accepts: OnceLock::new(),
    });
    let config = builder()?
        .dangerous()
        .with_custom_certificate_verifier(witness.clone())
        .with_client_cert_resolver(witness.clone());
    let outcome = connect(endpoint, Arc::new(config)).await;
    // Under TLS 1.2, a server that wants a client certificate ends the handshake when it gets none.
    let accepts = witness.accepts.get().cloned().map_or_else(|| outcome.map(|_| Vec::new()), Ok)?;
    let served = witness.served.get().ok_or("it served no certificate")?;
    Ok(Greeting { served: Certificate::from_der(served.clone()).map_err(|error| error.to_string())?, accepts })
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, String> {
    ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())
}

/// Notes what the server shows. It checks that the server holds the key, and leaves the issuer to the caller.
#[derive(Debug)]
struct Witness {
    provider: CryptoProvider,
    served: OnceLock<Vec<u8>>,
    accepts: OnceLock<Vec<Vec<u8>>>,
}

impl ServerCertVerifier for Witness {
    fn verify_server_cert(
        &self,
        served: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.served.get_or_init(|| served.to_vec());
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        served: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, served, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        served: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, served, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for Witness {
    fn resolve(&self, subjects: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<rustls::sign::CertifiedKey>> {
        self.accepts.get_or_init(|| subjects.iter().map(|subject| subject.to_vec()).collect());
        None
    }

    fn has_certs(&self) -> bool {
        true
    }
}
