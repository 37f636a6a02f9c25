//! Why stored keys can't be written.

use super::owner::Conflict;
use crate::error::{Cause, Class};
use crate::objects::Address;
use crate::prose::first_few;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MaterialError {
    #[error("{}", first_few(.0.iter().map(Conflict::to_string).collect()))]
    NotOurs(Vec<Conflict>),
    #[error(
        "{} must change, but is immutable. Create it again with the same data and without `immutable`",
        first_few(.0.iter().map(Address::located).collect())
    )]
    Immutable(Vec<Address>),
    #[error(
        "the annotation keystrap/state of {} is damaged ({error}). Restore it, or remove it to adopt what is stored afresh, which forgets any rotation under way and any restart that is owed",
        holder.located()
    )]
    DamagedState {
        holder: Address,
        error: serde_json::Error,
    },
    #[error(
        "the annotation keystrap/values of {} is damaged. Restore it, or remove it to adopt the values afresh",
        .0.located()
    )]
    DamagedNotes(Address),
    #[error(
        "the record of restarts in {} could grow to {} KiB, and Kubernetes allows 256 KiB of annotations. Spread the consumers over several components",
        holder.located(),
        bytes / 1024
    )]
    StateTooLarge { holder: Address, bytes: usize },
    #[error("something else keeps changing the Secrets")]
    Contested,
    #[error("something, such as an admission policy, changes the data that is written to {}", .0.located())]
    Undone(Address),
}

impl Cause for MaterialError {
    fn class(&self) -> Class {
        match self {
            Self::NotOurs(_)
            | Self::Immutable(_)
            | Self::DamagedState { .. }
            | Self::DamagedNotes(_)
            | Self::StateTooLarge { .. } => Class::Refused,
            Self::Contested | Self::Undone(_) => Class::Failed,
        }
    }
}
