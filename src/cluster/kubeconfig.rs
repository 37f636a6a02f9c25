//! Reading a kubeconfig as kubectl does. kube parses it, and is stricter about what kubectl itself writes.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig, KubeconfigError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::error::ClusterError;
use super::proxy;

pub(super) fn load(
    path: Option<&Path>,
    context: Option<&str>,
) -> Result<kube::Config, ClusterError> {
    let file = match path {
        Some(path) => Kubeconfig::read_from(path)?,
        None => merged()?,
    };
    let name = context
        .or(file.current_context.as_deref())
        .ok_or(KubeconfigError::CurrentContextNotSet)?;
    let named = file.contexts.iter().find(|one| one.name == name);
    let context = named
        .and_then(|one| one.context.as_ref())
        .ok_or_else(|| KubeconfigError::LoadContext(name.to_owned()))?;
    let named = file.clusters.iter().find(|one| one.name == context.cluster);
    let cluster = named
        .and_then(|one| one.cluster.as_ref())
        .ok_or_else(|| KubeconfigError::LoadClusterOfContext(context.cluster.clone()))?;
    let user = file
        .auth_infos
        .iter()
        .find(|one| Some(&one.name) == context.user.as_ref());
    let user: AuthInfo = user
        .and_then(|one| one.auth_info.clone())
        .unwrap_or_default();

    let mut config = config(without_blanks(cluster)?, without_blanks(&user)?)?;
    if let Some(namespace) = context.namespace.clone().filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    Ok(config)
}

/// A file of `KUBECONFIG` may be missing, as long as another is there.
fn merged() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let paths: Vec<PathBuf> = std::env::split_paths(&listed)
        .filter(|path| path.exists())
        .collect();
    if paths.is_empty() {
        return Kubeconfig::read();
    }
    let mut merged = Kubeconfig::default();
    for path in paths {
        let mut file = Kubeconfig::read_from(path)?;
        file.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(file)?;
    }
    Ok(merged)
}

/// To kubectl an empty field is an absent one, and base64 may have line breaks.
fn without_blanks<T: Serialize + DeserializeOwned>(entry: &T) -> Result<T, ClusterError> {
    const FILES: [&str; 4] = [
        "certificate-authority",
        "client-certificate",
        "client-key",
        "tokenFile",
    ];
    let mut fields: serde_json::Map<String, Value> =
        json!(entry).as_object().cloned().unwrap_or_default();
    fields.retain(|name, value| match value.as_str() {
        // kube has made an empty path that of the kubeconfig's folder.
        Some(text) => !(text.is_empty() || FILES.contains(&name.as_str()) && text.ends_with('/')),
        None => true,
    });
    for (name, value) in &mut fields {
        if let (true, Value::String(text)) = (name.ends_with("-data"), value) {
            text.retain(|letter| !letter.is_ascii_whitespace());
        }
    }
    serde_json::from_value(fields.into())
        .map_err(|_| ClusterError::WrongField("a field has the wrong type"))
}

fn config(cluster: Cluster, mut user: AuthInfo) -> Result<kube::Config, ClusterError> {
    let server = cluster
        .server
        .as_deref()
        .ok_or(KubeconfigError::MissingClusterUrl)?;
    let authority = bytes_of(&json!(cluster), "certificate-authority")?;
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    if is_insecure && authority.is_some() {
        return Err(ClusterError::WrongField(
            "it has both a certificate-authority and insecure-skip-tls-verify; remove one",
        ));
    }
    let scheme = if server.contains("://") {
        ""
    } else {
        "http://"
    };
    let mut config = kube::Config::new(
        format!("{scheme}{server}")
            .parse()
            .map_err(KubeconfigError::ParseClusterUrl)?,
    );
    config.proxy_url = match &cluster.proxy_url {
        Some(url) => Some(url.parse().map_err(KubeconfigError::ParseProxyUrl)?),
        None => {
            proxy::from_environment(&config.cluster_url).map_err(KubeconfigError::ParseProxyUrl)?
        }
    };
    if let Some(text) = authority {
        let blocks = pem::parse_many(text)
            .map_err(|_| ClusterError::WrongField("its certificate-authority is not PEM"))?;
        config.root_cert = Some(blocks.into_iter().map(pem::Pem::into_contents).collect());
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(ExecAuthCluster::try_from(&cluster)?);
    }
    config.accept_invalid_certs = is_insecure;
    config.tls_server_name = cluster.tls_server_name;
    // No credential is ever sent in the clear.
    if config.cluster_url.scheme_str() == Some("https") {
        config.auth_info = user;
    }
    Ok(config)
}

/// What an entry has under `FIELD-data`, or else in the file that `FIELD` names.
pub(super) fn bytes_of(
    entry: &Value,
    field: &'static str,
) -> Result<Option<Vec<u8>>, ClusterError> {
    let unreadable = |cause: String| ClusterError::UnreadableField { field, cause };
    if let Some(data) = entry[format!("{field}-data")].as_str() {
        return BASE64_STANDARD
            .decode(data)
            .map(Some)
            .map_err(|_| unreadable("it is not base64".to_owned()));
    }
    let read =
        |path: &str| std::fs::read(path).map_err(|error| unreadable(format!("{path}: {error}")));
    entry[field].as_str().map(read).transpose()
}
