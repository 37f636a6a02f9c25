//! The keys of `data` maps, under `secrets` and `pki` alike: which to make, keep or refuse. No I/O.

mod assess;
mod basis;
mod error;
mod fill;
mod notes;
mod readers;
pub(super) mod report;
mod writes;

pub(super) use basis::{Basis, Checks, Requests};
pub(super) use error::{DataError, Obstacle};
pub(super) use notes::{Notes, Writer};
pub(super) use writes::{add_to, sources};
