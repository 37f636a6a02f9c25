//! What can go wrong with an etcd cluster, other than its health.

use super::connection::CallError;
use crate::error::{Cause, Class};
use crate::objects::Address;

#[derive(Debug, thiserror::Error)]
pub(super) enum EtcdError {
    #[error("etcd's authentication is on, and the clientSecret's user lacks the root role: {0}")]
    NotRoot(CallError),
    #[error(
        "enabling authentication would lock this plan out: the common name in {} is `{user}`. Make it `root`, or give that user the role root under auth.users",
        secret.located()
    )]
    WouldLockOut { secret: Address, user: String },
    #[error("cannot move etcd's leadership: {0}")]
    LeaderNotMoved(CallError),
}

impl Cause for EtcdError {
    fn class(&self) -> Class {
        match self {
            Self::WouldLockOut { .. } => Class::Refused,
            Self::NotRoot(_) | Self::LeaderNotMoved(_) => Class::Failed,
        }
    }
}
