//! The workloads that read a component's material: who owes a restart, which pod may go, and what each serves.
//!
//! `fleet` and `survey` observe. `agenda`, `need`, `eviction`, `proof`, `bystanders` and `witness`
//! decide, without I/O. `jobs`, `roll`, `template` and `checkup` act.

mod agenda;
pub(crate) mod bystanders;
pub(crate) mod checkup;
mod consumer;
mod error;
mod eviction;
pub(crate) mod fit;
mod fleet;
pub(crate) mod jobs;
mod layout;
pub(crate) mod ledger;
mod need;
pub(crate) mod outdated;
mod pace;
pub(crate) mod pods;
pub(crate) mod probe;
pub(crate) mod proof;
mod reads;
pub(crate) mod report;
mod roll;
mod scene;
mod steadiness;
mod supply;
mod survey;
mod template;
pub(crate) mod witness;

pub(crate) use agenda::{Agenda, Task};
pub(crate) use consumer::{Consumer, Members};
pub(crate) use fleet::Fleet;
pub(crate) use layout::{Layout, Piece};
pub(crate) use supply::Supply;
#[cfg(test)]
pub(crate) use {agenda::Job, survey::Survey};
