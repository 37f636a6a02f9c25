//! What can go wrong with the cluster, other than one request.

use crate::clock::Time;
use crate::error::{Cause, Class, with_causes};

#[derive(Debug, thiserror::Error)]
pub(super) enum ClusterError {
    #[error(
        "this machine's clock says {ours}, and the API server's {theirs}, so nothing is written. Set the one that is wrong"
    )]
    ClockSkew { ours: Time, theirs: Time },
    #[error(
        "found no cluster: pass --kubeconfig or set KUBECONFIG, or use --dir to work without one"
    )]
    NoCluster,
    #[error("cannot use the pod's service account: {}", with_causes(.0))]
    ServiceAccount(kube::config::InClusterError),
    /// A parser's further lines quote the file, tokens included.
    #[error("cannot use the kubeconfig: {}", with_causes(.0).lines().next().unwrap_or_default())]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("cannot use the kubeconfig: {0}")]
    WrongField(&'static str),
    #[error("cannot read the kubeconfig's {field}: {cause}")]
    UnreadableField { field: &'static str, cause: String },
    #[error("cannot use the kubeconfig's client certificate and key: {0}")]
    ClientCertificate(crate::x509::Error),
    #[error("the kubeconfig's credential plugin {name} failed: {cause}")]
    Plugin { name: String, cause: String },
    #[error(
        "a proxy must be http://, https:// or socks5://; list the API server in NO_PROXY to go past this one"
    )]
    ProxyScheme,
    #[error("cannot set up the connection to the API server: {}", with_causes(.0))]
    Connection(kube::Error),
    #[error(
        "the API server has no kind `{word}`; to wait for one that is yet to come, add its group, as in {word}.example.com"
    )]
    UnknownKind { word: String },
}

impl Cause for ClusterError {
    fn class(&self) -> Class {
        match self {
            Self::NoCluster
            | Self::Kubeconfig(_)
            | Self::WrongField(_)
            | Self::UnreadableField { .. }
            | Self::ProxyScheme => Class::Invalid,
            Self::ServiceAccount(_)
            | Self::Connection(_)
            | Self::ClientCertificate(_)
            | Self::ClockSkew { .. }
            | Self::Plugin { .. }
            | Self::UnknownKind { .. } => Class::Failed,
        }
    }
}
