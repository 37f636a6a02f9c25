//! TCP and TLS towards a database.

use std::io;
use std::sync::Arc;

use bytes::BytesMut;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::engine::Reply;
use crate::plan::Endpoint;
use crate::x509::Certificate;

/// No answer to what keystrap asks comes near it.
const LONGEST_MESSAGE: usize = 1 << 20;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

pub(super) type Stream = Box<dyn Duplex>;

pub(crate) struct Trust {
    config: Arc<ClientConfig>,
    pub(super) verifies: bool,
}

impl Trust {
    /// With None, a server may be anyone, and TLS is used if it is offered.
    pub(crate) fn new(cas: Option<&[Certificate]>) -> Result<Self, Reply> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let anyone = Arc::new(Anyone(provider.signature_verification_algorithms));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?;
        let config = match cas {
            Some(cas) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(cas.iter().map(|ca| ca.der.clone()));
                builder.with_root_certificates(roots).with_no_client_auth()
            }
            None => builder
                .dangerous()
                .with_custom_certificate_verifier(anyone)
                .with_no_client_auth(),
        };
        Ok(Self {
            config: Arc::new(config),
            verifies: cas.is_some(),
        })
    }

    pub(super) fn allow_plain_text(&self) -> Result<(), Reply> {
        if self.verifies {
            return Err(unusable(
                "it offers no TLS. Switch that on, or state `insecure: true` in place of `caSecret`",
            ));
        }
        Ok(())
    }

    pub(super) async fn secure(&self, stream: Stream, host: &str) -> Result<Stream, Reply> {
        let name = ServerName::try_from(host.to_owned()).map_err(unusable)?;
        match TlsConnector::from(self.config.clone())
            .connect(name, stream)
            .await
        {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(unusable(format!(
                "TLS fails: {error}. The ca.crt of `caSecret` must verify its certificate, for the name {host}"
            ))),
            Err(error) => Err(broken(error)),
        }
    }
}

pub(super) async fn connect(endpoint: &Endpoint) -> Result<Stream, Reply> {
    let socket = TcpStream::connect((endpoint.host.as_str(), endpoint.port))
        .await
        .map_err(broken)?;
    socket.set_nodelay(true).map_err(broken)?;
    Ok(Box::new(socket))
}

/// Adds what has arrived to a buffer that holds no whole message yet.
pub(super) async fn read_more(stream: &mut Stream, buffer: &mut BytesMut) -> Result<(), Reply> {
    if buffer.len() > LONGEST_MESSAGE {
        return Err(unusable("its answer has no end"));
    }
    match stream.read_buf(buffer).await.map_err(broken)? {
        0 => Err(Reply::Unreachable(
            "it has closed the connection".to_owned(),
        )),
        _ => Ok(()),
    }
}

pub(super) fn broken(error: io::Error) -> Reply {
    Reply::Unreachable(error.to_string())
}

pub(super) fn unusable(why: impl ToString) -> Reply {
    Reply::Unusable(why.to_string())
}

#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    // A certificate of version 1, as many guides make for a database, has no key that rustls could check these with.
    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
