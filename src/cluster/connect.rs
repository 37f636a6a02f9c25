//! Finding the API server and building a client for it.

use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use serde::{Deserialize, Serialize};
use tower::{BoxError, Service, ServiceBuilder};

use super::credentials::Credentials;
use super::error::ClusterError;
use super::kubeconfig;
use super::verifier::Verifier;
use crate::error::Result;

/// What the command line says about reaching the cluster.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
}

impl Access {
    /// As kubectl does: a kubeconfig that is named or lies in its usual place, or else the pod's account.
    pub(crate) fn config(&self) -> Result<kube::Config> {
        let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let has_default =
            || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        if self.kubeconfig.is_none()
            && self.context.is_none()
            && !is_set("KUBECONFIG")
            && !has_default()
        {
            if !is_set("KUBERNETES_SERVICE_HOST") {
                return Err(ClusterError::NoCluster.into());
            }
            return Ok(kube::Config::incluster_env().map_err(ClusterError::ServiceAccount)?);
        }
        Ok(kubeconfig::load(
            self.kubeconfig.as_deref(),
            self.context.as_deref(),
        )?)
    }
}

/// kube's own client has a retry layer that ours would multiply, and leaves Nagle's algorithm on,
/// which costs 40 ms on each new connection.
pub(super) fn client(config: &kube::Config) -> Result<kube::Client> {
    // Fails only if it is installed already.
    let _ = provider().install_default();
    let credentials = Credentials::of(&config.auth_info)?;
    let tls = tls_config(config, &credentials)?;
    let mut config = config.clone();
    config.auth_info = credentials.for_headers;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let Some(proxy) = &config.proxy_url else {
        return over(tcp, tls, &config);
    };
    match proxy.scheme_str().unwrap_or("http") {
        "http" | "https" => {
            let mut tunnel = Tunnel::new(proxy.clone(), HttpsConnector::from((tcp, tls.clone())));
            if let Some(header) = basic_login(proxy) {
                tunnel = tunnel.with_auth(header);
            }
            over(tunnel, tls, &config)
        }
        "socks5" | "socks5h" => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((user, password)) =
                String::from_utf8_lossy(&login(proxy).unwrap_or_default()).split_once(':')
            {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            over(socks, tls, &config)
        }
        _ => Err(ClusterError::ProxyScheme.into()),
    }
}

/// Each connection makes a key for the first two exchanges. rustls would put P-384 second,
/// whose key costs more than all the rest of the first message.
fn provider() -> CryptoProvider {
    CryptoProvider {
        kx_groups: vec![
            kx_group::X25519MLKEM768,
            kx_group::SECP256R1,
            kx_group::X25519,
            kx_group::SECP384R1,
        ],
        ..default_provider()
    }
}

/// kube's own verifier serves for the system's CAs, and in a pod, where it follows the mounted file.
fn tls_config(config: &kube::Config, credentials: &Credentials) -> Result<ClientConfig> {
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let listed = anonymous.root_cert.as_mut().map(std::mem::take);
    let mut tls = anonymous
        .rustls_client_config()
        .map_err(ClusterError::Connection)?;
    if let (Some(listed), None) = (listed, &config.root_cert_file) {
        tls.dangerous()
            .set_certificate_verifier(Arc::new(Verifier::new(&listed)));
    }
    if let Some(certificate) = &credentials.certificate {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate.clone()));
    }
    Ok(tls)
}

fn login(url: &http::Uri) -> Option<Vec<u8>> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    Some(percent_encoding::percent_decode_str(login).collect())
}

/// The user and password in a URL, as the value of a header.
pub(crate) fn basic_login(url: &http::Uri) -> Option<http::HeaderValue> {
    format!("Basic {}", BASE64_STANDARD.encode(login(url)?))
        .parse()
        .ok()
}

fn over<C>(connector: C, tls: ClientConfig, config: &kube::Config) -> Result<kube::Client>
where
    C: Service<http::Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let mut builder = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = ServerName::try_from(name)
            .map_err(|_| ClusterError::WrongField("its tls-server-name is not a name"))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let https = builder.enable_http1().wrap_connector(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(ClusterError::Connection)?)
        .layer(
            config
                .extra_headers_layer()
                .map_err(ClusterError::Connection)?,
        )
        .map_err(BoxError::from)
        .service(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .build::<_, Body>(https),
        );
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}
