//! Running a plan. `runner` takes its components in order, and `executor` carries out what the engine asks for.

mod alone;
mod calls;
mod destroy;
mod entry;
mod error;
mod executor;
mod group;
mod issuer;
mod keys;
pub(crate) mod make;
mod observe;
mod report;
mod runner;
mod write;

pub(crate) use entry::{Entry, Verb};
pub(crate) use issuer::Issuer;
pub(crate) use runner::Runner;
