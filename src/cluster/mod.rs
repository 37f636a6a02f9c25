//! Talking to the Kubernetes API: requests with retries, discovery, watches and Leases.
//!
//! Objects arrive as JSON, and whoever reads a built-in kind turns that into its type. Writes are
//! patches, or the JSON as it came, so that fields this program has never heard of survive.

mod client;
mod connect;
mod credentials;
mod discovery;
mod error;
mod failure;
mod kubeconfig;
pub(crate) mod lease;
mod proxy;
mod request;
mod secret_values;
mod verbs;
mod verifier;
mod watch;

pub(crate) use client::Cluster;
pub(crate) use connect::{Access, basic_login};
pub(crate) use failure::Failure;
pub(crate) use request::{FIELD_MANAGER, Filter};
pub(crate) use watch::Watch;

/// How many independent requests run at once. A throttled one keeps its place while it waits, so
/// the API server can slow a run down.
pub(crate) const CONCURRENCY: usize = 50;

pub(crate) fn is_in_pod() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty())
}
