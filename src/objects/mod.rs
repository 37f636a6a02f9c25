//! Kubernetes objects as plain data: kinds, addresses, names, workloads and readiness. Pure.

mod address;
pub(crate) mod kind;
pub(crate) mod names;
mod patch;
mod pod;
pub(crate) mod readiness;
mod typed;
mod workload;

pub(crate) use address::{Address, ObjectRef};
pub(crate) use patch::PatchType;
pub(crate) use pod::PodFacts;
pub(crate) use typed::{Malformed, typed};
pub(crate) use workload::{Body as WorkloadBody, Workload};
