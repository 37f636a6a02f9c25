//! Kubernetes objects as plain data: kinds, addresses, names and readiness. Pure.

mod address;
pub(crate) mod kind;
pub(crate) mod names;
mod patch;
pub(crate) mod readiness;

pub(crate) use address::{Address, ObjectRef};
pub(crate) use patch::PatchType;
