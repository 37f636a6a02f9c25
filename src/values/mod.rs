//! The values of a `data` map: text with references, generators, and their formats. No I/O.

mod error;
mod filter;
mod given;
mod hash;
mod jwk;
mod jwt;
mod key_format;
mod kubeconfig;
mod open_store;
mod openssh;
mod random;
mod recipe;
mod shape;
mod standing;
mod stores;
mod text;

pub(crate) use error::ValueError;
pub(crate) use filter::stray_ending;
pub(crate) use given::given_value;
pub(crate) use hash::{Bcrypt, COSTS};
pub(crate) use jwt::{Claim, Jwt};
pub(crate) use key_format::KeyFormat;
pub(crate) use kubeconfig::Kubeconfig;
pub(crate) use random::{ALNUM, CharacterClass, Random, RandomEncoding, RandomSource, SYMBOLS};
pub(crate) use recipe::Recipe;
pub(crate) use standing::Standing;
pub(crate) use stores::{Store, StoreContent};
pub(crate) use text::{Inputs, Reference, Text};

#[cfg(test)]
mod tests;
