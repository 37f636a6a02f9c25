//! The forms in which a private key is stored.

use super::openssh;
use crate::x509::{Encoding, Error, Key};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyFormat {
    Pem(Encoding),
    OpenSsh,
}

impl KeyFormat {
    pub(super) fn of(text: &[u8]) -> Option<Self> {
        let blocks = pem::parse_many(text).ok()?;
        blocks.iter().find_map(|block| match block.tag() {
            "PRIVATE KEY" => Some(Self::Pem(Encoding::Pkcs8)),
            "RSA PRIVATE KEY" | "EC PRIVATE KEY" => Some(Self::Pem(Encoding::Pkcs1)),
            openssh::LABEL => Some(Self::OpenSsh),
            _ => None,
        })
    }

    pub(super) fn encode(self, key: &Key) -> Result<Vec<u8>, Error> {
        match self {
            Self::Pem(encoding) => key.encoded(encoding),
            Self::OpenSsh => openssh::private_pem(key),
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pem(Encoding::Pkcs8) => "PKCS8",
            Self::Pem(Encoding::Pkcs1) => "PKCS1",
            Self::OpenSsh => "OpenSSH",
        }
    }
}
