//! What is wrong with a key or certificate.

/// No variant carries key bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("it holds no PEM certificate")]
    NoCertificate,
    #[error("it holds no PEM private key")]
    NoKey,
    #[error("its PEM encoding is damaged")]
    DamagedPem,
    #[error("it is not a valid X.509 certificate")]
    DamagedCertificate,
    #[error("the key is encrypted; store it decrypted, as `openssl pkey` writes it")]
    EncryptedKey,
    #[error(
        "the key is damaged or unsupported; supported are ECDSA P-256, P-384 and P-521, RSA of 2048 bits or more, and Ed25519"
    )]
    UnsupportedKey,
    #[error("the key is not the certificate's")]
    OtherKey,
    #[error("a CA of its chain is not valid before {0}")]
    NotYetValid(crate::clock::Time),
    #[error("an issuer in its chain is not marked as a CA that may sign certificates")]
    IssuerIsNoCa,
    #[error("signing failed: {0}")]
    Signing(String),
    #[error("a CA above it has the path length {limit}, and this chain needs {needed}")]
    PathTooLong { limit: u32, needed: u32 },
    #[error("it would not verify under its CA: {0}")]
    Unverifiable(String),
}

impl From<rcgen::Error> for Error {
    fn from(error: rcgen::Error) -> Self {
        Self::Signing(error.to_string())
    }
}
