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
    #[error(
        "etcd can't change to {size} members now: {why}. Nothing was changed. Mend that first, with `replicas` as it was"
    )]
    NotResized { size: u32, why: String },
    #[error(
        "the claims are those of a cluster of {had}, whose size can change only while it runs. Install it with `replicas: {had}` first, by `helm upgrade --install`. Or delete the claims that a shrink has left behind, or all of them if its data may go"
    )]
    ResizedWhileStopped { had: u32 },
    #[error(
        "etcd's members know each other by names in {stored}, and would lose each other under other names. Set `clusterDomain` back"
    )]
    DomainChanged { stored: String },
    #[error(
        "`newCluster` was raised, but a member of the old cluster still answers, and its data would be left behind. Set `newCluster` back and restore from that member; or, if its data may go, delete its claim and its pod"
    )]
    StillAnswers,
    #[error("cannot use the member's volume: {0}")]
    Volume(std::io::Error),
    #[error("cannot start etcd: {0}")]
    NotStarted(std::io::Error),
}

impl Cause for EtcdError {
    fn class(&self) -> Class {
        match self {
            Self::WouldLockOut { .. }
            | Self::NotResized { .. }
            | Self::ResizedWhileStopped { .. }
            | Self::DomainChanged { .. }
            | Self::StillAnswers => Class::Refused,
            Self::NotRoot(_) | Self::LeaderNotMoved(_) | Self::Volume(_) | Self::NotStarted(_) => {
                Class::Failed
            }
        }
    }
}
