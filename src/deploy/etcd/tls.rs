//! Mutual TLS towards etcd.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::error::{Result, with_causes};
use crate::lifecycle::{Attempt, Context};
use crate::objects::Address;
use crate::objects::Record;
use crate::plan::EtcdSpec;
use crate::x509::{Attribute, Certificate, Key};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How the cause starts when no TCP connection came about.
pub(super) const NO_CONNECTION: &str = "no connection";

pub(super) struct Credentials {
    pub(super) config: Arc<ClientConfig>,
    /// The certificate's common name, which etcd takes for the user.
    pub(super) user: String,
}

impl Credentials {
    /// What is wrong with the Secrets may yet be put right.
    pub(super) async fn load(spec: &EtcdSpec, context: &Context) -> Result<Attempt<Self>> {
        let client = context.store.read(&spec.client_secret).await?;
        let ca = if spec.ca_secret == spec.client_secret {
            client.clone()
        } else {
            context.store.read(&spec.ca_secret).await?
        };
        Ok(Self::from_records(spec, client.as_ref(), ca.as_ref())
            .map_or_else(Attempt::NotYet, Attempt::Done))
    }

    fn from_records(
        spec: &EtcdSpec,
        client: Option<&Record>,
        ca: Option<&Record>,
    ) -> Result<Self, String> {
        let chain = read(
            &spec.client_secret,
            client,
            &spec.cert_key,
            Certificate::parse_all,
        )?;
        let key = read(&spec.client_secret, client, &spec.key_key, |text| {
            Key::parse(text)?.for_tls()
        })?;
        // An authority's own Secret holds the bundle as its certificate.
        let is_authority = spec.ca_secret != spec.client_secret
            && ca.is_some_and(|record| {
                record.get(&spec.bundle_key).is_none() && record.get("tls.crt").is_some()
            });
        let bundle = read(
            &spec.ca_secret,
            ca,
            if is_authority {
                "tls.crt"
            } else {
                &spec.bundle_key
            },
            Certificate::parse_all,
        )?;
        Self::new(&chain, key, &bundle)
            .map_err(|error| format!("{} is unusable: {error}", spec.client_secret.located()))
    }

    /// From a Secret's files.
    pub(super) fn read(folder: &Path) -> Result<Self, String> {
        let load = || -> Result<Self, Box<dyn std::error::Error>> {
            // One version of the volume, however it changes meanwhile.
            let folder = folder.join("..data").canonicalize()?;
            let [chain, key, bundle] =
                ["tls.crt", "tls.key", "ca.crt"].map(|name| std::fs::read(folder.join(name)));
            Ok(Self::new(
                &Certificate::parse_all(&chain?)?,
                Key::parse(&key?)?.for_tls()?,
                &Certificate::parse_all(&bundle?)?,
            )?)
        };
        load().map_err(|error| {
            format!(
                "the root user's certificate in {} is unusable: {error}",
                folder.display()
            )
        })
    }

    fn new(
        chain: &[Certificate],
        key: PrivateKeyDer<'static>,
        bundle: &[Certificate],
    ) -> Result<Self, rustls::Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().map(|certificate| certificate.der.clone()));
        let config = ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(
            chain
                .iter()
                .map(|certificate| certificate.der.clone())
                .collect(),
            key,
        );
        let mut config = config?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self {
            config: Arc::new(config),
            user: chain[0].subject.values(Attribute::CommonName).concat(),
        })
    }
}

fn read<T>(
    secret: &Address,
    record: Option<&Record>,
    key: &str,
    parse: impl Fn(&[u8]) -> Result<T, crate::x509::Error>,
) -> Result<T, String> {
    let record = record.ok_or_else(|| format!("{} does not exist", secret.located()))?;
    let text = record.get(key).ok_or_else(|| {
        format!(
            "{} has no {key}; see the etcd component's `keys` and `caSecret`",
            secret.located()
        )
    })?;
    parse(text.expose()).map_err(|error| format!("{key} of {}: {error}", secret.located()))
}

pub(super) async fn connect(
    (host, port): &(String, u16),
    config: Arc<ClientConfig>,
) -> Result<TlsStream<TcpStream>, String> {
    let name = ServerName::try_from(host.clone()).map_err(|error| error.to_string())?;
    let socket = match timeout(CONNECT_TIMEOUT, TcpStream::connect((host.as_str(), *port))).await {
        Ok(connected) => connected.map_err(|error| format!("{NO_CONNECTION}: {error}"))?,
        Err(_) => {
            return Err(format!(
                "{NO_CONNECTION} within {}s",
                CONNECT_TIMEOUT.as_secs()
            ));
        }
    };
    socket
        .set_nodelay(true)
        .map_err(|error| error.to_string())?;
    match timeout(
        CONNECT_TIMEOUT,
        TlsConnector::from(config).connect(name, socket),
    )
    .await
    {
        Ok(stream) => stream.map_err(|error| with_causes(&error)),
        Err(_) => Err(format!(
            "no TLS handshake within {}s",
            CONNECT_TIMEOUT.as_secs()
        )),
    }
}
