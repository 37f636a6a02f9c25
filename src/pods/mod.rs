//! Listing, probing and restarting pods. The rules for all that are in `engine::readers`.

pub(crate) mod budget;
mod consumer;
mod error;
pub(crate) mod list;
mod look;
pub(crate) mod mismatches;
pub(crate) mod outdated;
mod owners;
pub(crate) mod preflight;
pub(crate) mod probe;
pub(crate) mod restart;
mod roll;
mod selector;
mod steadiness;
mod template;
mod wait;
pub(crate) mod workloads;

pub(crate) use consumer::{GatedConsumer, Members};
pub(crate) use look::Reader;
pub(crate) use selector::GatedSelector;
