//! What a user's `value` stores. It is taken literally, but a private key must be one that its reader can load.

use super::error::ValueError;
use super::key_format::KeyFormat;
use super::openssh;
use super::recipe::Recipe;
use crate::secret::SecretBytes;
use crate::x509::{Key, KeyType};

pub(crate) fn given_value(
    text: &str,
    beside: &Recipe,
    is_ssh_identity: bool,
) -> Result<SecretBytes, ValueError> {
    let bare = text.trim_start_matches('\u{feff}').trim();
    if bare.starts_with(&format!("-----BEGIN {}", openssh::LABEL)) {
        return Ok(openssh::rewrapped(bare)?.as_str().into());
    }
    let format = match beside {
        Recipe::PrivateKey { format, .. } => Some(*format),
        _ => None,
    };
    if (format.is_some() || is_ssh_identity) && !text.contains("PRIVATE KEY-----") {
        return Err(ValueError::NoGivenKey);
    }
    if (format == Some(KeyFormat::OpenSsh) || is_ssh_identity)
        && Key::parse(text.as_bytes()).is_ok_and(|key| key.kind == KeyType::Ed25519)
    {
        return Err(ValueError::NotForOpenSsh);
    }
    Ok(text.into())
}
