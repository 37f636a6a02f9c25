//! Keys in Secrets and ConfigMaps: whose they are, the state beside them, and ordered writes.
//! Nothing here knows what the keys hold.

mod batch;
mod error;
pub(crate) mod keep;
pub(crate) mod owner;
mod races;
pub(crate) mod removal;
mod snapshot;
mod state;

pub(crate) use batch::{Batch, MANAGED_BY, Outcome, Write};
pub(crate) use error::MaterialError;
pub(crate) use races::LostRaces;
pub(crate) use snapshot::Snapshot;
pub(crate) use state::{ANNOTATION as STATE_ANNOTATION, StateSlot};
