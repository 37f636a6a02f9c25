//! Bytes that must not be printed.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretSlice};

/// A key or a value, cheap to clone. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct SecretBytes(Arc<SecretSlice<u8>>);

impl SecretBytes {
    pub(crate) fn expose(&self) -> &[u8] {
        self.0.expose_secret()
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.expose().trim_ascii().is_empty()
    }
}

impl PartialEq for SecretBytes {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl From<Vec<u8>> for SecretBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(bytes.into()))
    }
}

impl From<&[u8]> for SecretBytes {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl From<&str> for SecretBytes {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for SecretBytes {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}
