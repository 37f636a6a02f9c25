//! rustls configurations from PEM.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, NamedGroup, RootCertStore, ServerConfig, ServerConnection,
};

/// A certificate chain and its key.
pub type Pair<'a> = (&'a str, &'a str);

pub fn client(bundle: &str, pair: Option<Pair<'_>>) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots(bundle));
    match pair {
        Some((chain, key)) => builder
            .with_client_auth_cert(
                certificates(chain),
                PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
            )
            .unwrap(),
        None => builder.with_no_client_auth(),
    }
}

/// With a bundle, it demands a client certificate.
pub fn server((chain, key): Pair<'_>, bundle: Option<&str>) -> ServerConfig {
    let verifier = bundle.map_or_else(WebPkiClientVerifier::no_client_auth, |bundle| {
        WebPkiClientVerifier::builder_with_provider(roots(bundle).into(), provider())
            .build()
            .unwrap()
    });
    let builder = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier);
    builder
        .with_single_cert(
            certificates(chain),
            PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap(),
        )
        .unwrap()
}

/// A mutual handshake in memory.
pub fn handshake(
    bundle: &str,
    server_pair: Pair<'_>,
    name: &str,
    client_pair: Pair<'_>,
) -> Result<(), rustls::Error> {
    let mut ends: [rustls::Connection; 2] = [
        ClientConnection::new(
            client(bundle, Some(client_pair)).into(),
            name.to_owned().try_into().unwrap(),
        )?
        .into(),
        ServerConnection::new(server(server_pair, Some(bundle)).into())?.into(),
    ];
    while ends.iter().any(|end| end.is_handshaking()) {
        let mut wire = Vec::new();
        while ends[0].wants_write() {
            ends[0].write_tls(&mut wire).unwrap();
        }
        let mut unread = wire.as_slice();
        while !unread.is_empty() {
            ends[1].read_tls(&mut unread).unwrap();
            ends[1].process_new_packets()?;
        }
        ends.reverse();
    }
    Ok(())
}

pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .map(Result::unwrap)
        .collect()
}

fn roots(bundle: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(bundle));
    roots
}

/// With keystrap's first two key exchanges, so that a bare request's handshake costs the same.
fn provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.kx_groups.sort_by_key(|group| match group.name() {
        NamedGroup::X25519MLKEM768 => 0,
        NamedGroup::secp256r1 => 1,
        _ => 2,
    });
    Arc::new(provider)
}
