//! The components that deploy and wait, and the two that stand in for kube-webhook-certgen.

pub(crate) mod bundle;
pub(crate) mod certgen;
pub(crate) mod etcd;
pub(crate) mod release;
pub(crate) mod rollout;
