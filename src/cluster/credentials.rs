//! Who keystrap is to the API server. They are read anew, and a plugin is run again, after each 401.

use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::sync::Arc;

use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};

use super::error::ClusterError;
use super::kubeconfig::bytes_of;
use crate::json::Fields;
use crate::x509::{self, Certificate, Key};

pub(super) struct Credentials {
    /// For kube to make headers of. It names no plugin.
    pub(super) for_headers: AuthInfo,
    pub(super) certificate: Option<Arc<CertifiedKey>>,
}

impl Credentials {
    pub(super) fn of(user: &AuthInfo) -> Result<Self, ClusterError> {
        let fields = json!(user);
        let mut pair = match bytes_of(&fields, "client-certificate")? {
            Some(chain) => Some((chain, bytes_of(&fields, "client-key")?.unwrap_or_default())),
            None => None,
        };
        let in_file = user
            .token_file
            .as_ref()
            .and_then(|path| std::fs::read_to_string(path).ok());
        let mut token: Option<String> = in_file
            .clone()
            .or(fields["token"].as_str().map(str::to_owned));
        if let (Some(plugin), None, None, None) = (&user.exec, &token, &pair, &user.username) {
            let status = run(plugin)?["status"].take();
            let field = |pointer: &str| {
                Some(status.text(pointer).to_owned()).filter(|text| !text.is_empty())
            };
            token = field("/token");
            pair = field("/clientCertificateData")
                .map(|chain| (chain.into(), status.text("/clientKeyData").into()));
        }
        let mut token = token.map(|text| text.trim().to_owned());
        if token
            .as_ref()
            .is_some_and(|text| text.contains(char::is_control))
        {
            return Err(ClusterError::WrongField("its token has a line break in it"));
        }
        // kube reads such a file again every minute, before a pod's token runs out.
        if token == in_file {
            token = None;
        }
        let certificate = pair.map(|(chain, key)| certified(&chain, &key)).transpose();
        Ok(Self {
            for_headers: AuthInfo {
                token: token.map(Into::into),
                exec: None,
                ..user.clone()
            },
            certificate: certificate.map_err(ClusterError::ClientCertificate)?,
        })
    }
}

/// rustls would check the pair with a parser that refuses version 1, which MicroK8s issues.
fn certified(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, x509::Error> {
    let chain = Certificate::parse_all(chain)?;
    let key = Key::parse(key)?;
    if chain[0].key_id != key.id() {
        return Err(x509::Error::OtherKey);
    }
    let signer = any_supported_type(&key.for_tls()?).map_err(|_| x509::Error::UnsupportedKey)?;
    let chain = chain.iter().map(|link| link.der.clone()).collect();
    Ok(Arc::new(CertifiedKey::new(chain, signer)))
}

/// kube would run it twice, and drop the token of one that also gives a certificate.
fn run(plugin: &ExecConfig) -> Result<Value, ClusterError> {
    let name = plugin.command.clone().unwrap_or_default();
    let failed = |cause: String| ClusterError::Plugin {
        name: name.clone(),
        cause,
    };
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten();
    let output = Command::new(&name)
        .args(plugin.args.iter().flatten())
        .envs(variables.filter_map(|entry| entry.get("name").zip(entry.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(output.status.to_string()));
    }
    let answer: Option<Value> = serde_json::from_slice(&output.stdout).ok();
    answer
        .filter(|answer| answer["status"].is_object())
        .ok_or_else(|| failed("it printed no ExecCredential".to_owned()))
}
