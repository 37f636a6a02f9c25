//! Keys and certificates: making, reading and verifying them. Pure, with the time passed in.

mod certificate;
mod der;
mod error;
mod issue;
mod key;
mod names;
mod usage;

pub(crate) use certificate::Certificate;
pub(crate) use error::Error;
pub(crate) use issue::{BACKDATE, Identity, Signer, renew_authority, self_sign};
pub(crate) use key::{Algorithm, Encoding, Key, KeyShape, KeySpec, KeyType};
pub(crate) use names::{AltName, Attribute, Subject};
pub(crate) use usage::{Usage, Usages};

#[cfg(test)]
pub(crate) mod fixtures;
