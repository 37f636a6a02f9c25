//! Keys and certificates: making, reading and verifying them. Pure, with the time passed in.

mod certificate;
mod chain;
mod der;
mod error;
mod issue;
mod key;
mod key_numbers;
mod literal_subject;
mod names;
mod subject;
mod usage;

pub(crate) use certificate::Certificate;
pub(crate) use chain::{MOST_INTERMEDIATES, best_paths, check_chain};
pub(crate) use error::Error;
pub(crate) use issue::{BACKDATE, Identity, Role, Signer, renew_authority, self_sign};
pub(crate) use key::{Algorithm, Encoding, Key, KeyShape, KeySpec, KeyType};
pub(crate) use key_numbers::KeyNumbers;
pub(crate) use literal_subject::parse as parse_subject;
pub(crate) use names::AltName;
pub(crate) use subject::{Attribute, Subject};
pub(crate) use usage::{Usage, Usages};

#[cfg(test)]
pub(crate) mod fixtures;
