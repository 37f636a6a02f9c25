//! Kubernetes objects as plain data: kinds, addresses, names, stored keys, pods, workloads and readiness. Pure.

mod address;
mod claim;
pub(crate) mod kind;
pub(crate) mod names;
mod owner;
mod patch;
mod pod;
pub(crate) mod readiness;
mod reads;
mod record;
mod subject;
mod typed;
mod workload;

pub(crate) use address::{Address, ObjectRef};
pub(crate) use claim::Claim;
pub(crate) use owner::controller;
pub(crate) use patch::PatchType;
pub(crate) use pod::Pod;
pub(crate) use reads::Read;
pub(crate) use record::{Edit, MAX_DATA_BYTES, Owner, Record, TLS_TYPE};
pub(crate) use subject::Subject;
pub(crate) use typed::{Malformed, typed};
pub(crate) use workload::{Body as WorkloadBody, Workload};
