//! Finding the API server and building a client for it.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::{Body, ConfigExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::{Deserialize, Serialize};
use tower::{BoxError, Service, ServiceBuilder};

use super::error::ClusterError;
use crate::error::Result;

/// What the command line says about reaching the cluster.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) context: Option<String>,
}

impl Access {
    /// As kubectl does: a kubeconfig that is named or lies in its usual place, or else the pod's account.
    pub(crate) async fn config(&self) -> Result<kube::Config> {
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
        let file = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config =
            kube::Config::from_custom_kubeconfig(file.map_err(ClusterError::Kubeconfig)?, &options)
                .await;
        Ok(config.map_err(ClusterError::Kubeconfig)?)
    }
}

/// kube's own client has a retry layer that ours would multiply, and leaves Nagle's algorithm on,
/// which costs 40 ms on each new connection.
pub(super) fn client(config: &kube::Config) -> Result<kube::Client> {
    // Fails only if it is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let built = match &config.proxy_url {
        None => over(tcp, config),
        Some(proxy) if proxy.scheme_str().is_none_or(|scheme| scheme == "http") => {
            let tunnel = Tunnel::new(proxy.clone(), tcp);
            match basic_login(proxy) {
                Some(header) => over(tunnel.with_auth(header), config),
                None => over(tunnel, config),
            }
        }
        Some(_) => return Err(ClusterError::ProxyScheme.into()),
    };
    Ok(built.map_err(ClusterError::Connection)?)
}

/// The user and password in a URL, as the value of a header.
pub(crate) fn basic_login(url: &http::Uri) -> Option<http::HeaderValue> {
    let (login, _) = url.authority()?.as_str().rsplit_once('@')?;
    let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
    format!("Basic {}", BASE64_STANDARD.encode(login))
        .parse()
        .ok()
}

fn over<C>(connector: C, config: &kube::Config) -> Result<kube::Client, kube::Error>
where
    C: Service<http::Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: std::error::Error + Send + Sync + 'static,
{
    let https = config.rustls_https_connector_with_connector(connector)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .build::<_, Body>(https),
        );
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}
