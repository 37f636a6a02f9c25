//! The components that a plan can list, and the two that stand in for kube-webhook-certgen.

pub(crate) mod bundle;
pub(crate) mod certgen;
mod chore;
mod data;
pub(crate) mod etcd;
pub(crate) mod footprint;
mod keys;
mod leftovers;
pub(crate) mod pki;
pub(crate) mod release;
pub(crate) mod rollout;
pub(crate) mod secrets;
