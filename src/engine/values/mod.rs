//! The values of `data` maps: whether each is kept, made or refused, and the writes that follow.

pub(super) mod assess;
pub(super) mod copies;
mod derived;
mod dialogue;
pub(super) mod fit;
pub(super) mod given;
mod login;
mod loss;
mod original;
pub(super) mod problem;
mod readers;
pub(super) mod tidy;
pub(super) mod verified;
pub(super) mod writes;
