//! Why a run fails, where neither the engine nor the cluster says so.

use crate::error::Cause;
use crate::objects::Address;
use crate::prose::first_few;
use crate::x509;

#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error("{summary}")]
    Unhealthy { summary: String },
    #[error("the plan is strict, and doesn't fit the cluster: {}", first_few(.0.clone()))]
    DoesNotFit(Vec<String>),
    #[error("something, such as an admission policy, changes the data that is written to {}", .0.located())]
    Undone(Address),
    #[error("{} would be written again and again. This is a fault in keystrap; please report it with the plan", .0.located())]
    Endless(Address),
    #[error("cannot generate a key: {0}")]
    KeyNotGenerated(x509::Error),
    #[error("a worker thread stopped: {0}")]
    WorkerStopped(#[from] tokio::task::JoinError),
}

impl Cause for RunError {}
