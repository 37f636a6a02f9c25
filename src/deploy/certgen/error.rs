//! What can go wrong with `create` and `patch`.

use crate::error::Cause;
use crate::objects::Address;
use crate::x509;

#[derive(Debug, thiserror::Error)]
pub(super) enum CertgenError {
    #[error("cannot issue the certificate: {0}")]
    Issuing(x509::Error),
    #[error("{}: {defect}. {remedy}", secret.located())]
    NotRepaired {
        secret: Address,
        defect: String,
        remedy: Remedy,
    },
    #[error("{} does not exist", object.located())]
    Missing { object: Address },
    #[error("{} has no CA under `{key}` or `ca.crt`; its keys are: {}", secret.located(), found.join(", "))]
    NoCa {
        secret: Address,
        key: String,
        found: Vec<String>,
    },
    #[error("{key} of {}: {error}", secret.located())]
    UnreadableCa {
        secret: Address,
        key: String,
        error: x509::Error,
    },
}

/// Why a Secret is left as it is, and what its user can do.
#[derive(Debug, thiserror::Error)]
pub(super) enum Remedy {
    #[error("It belongs to cert-manager: mend its Certificate, or use another --secret-name")]
    CertManager,
    #[error("It belongs to the plan `{0}`: mend that, or use another --secret-name")]
    Plan(String),
    #[error("It is immutable. {}", deletion(.0))]
    Immutable(Address),
    #[error("This account may not update it. {}", deletion(.0))]
    Forbidden(Address),
}

fn deletion(secret: &Address) -> String {
    format!(
        "Run `kubectl delete secret {} -n {}` and then this Job again",
        secret.name, secret.namespace
    )
}

impl Cause for CertgenError {}
