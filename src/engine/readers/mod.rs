//! The pods that read the material: which must restart, in what order, and what their ports prove.

pub(crate) mod consumer;
pub(crate) mod eviction;
pub(crate) mod gate;
pub(crate) mod layout;
pub(crate) mod material;
pub(crate) mod need;
pub(super) mod newcomers;
pub(crate) mod outcome;
pub(crate) mod pod_list;
pub(crate) mod preflight;
pub(crate) mod probe;
pub(crate) mod proof;
pub(crate) mod restarts;
pub(super) mod revision;
pub(super) mod stale;
pub(super) mod unlisted;
pub(crate) mod workloads;
