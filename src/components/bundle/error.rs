//! What can go wrong with a bundle.

use crate::error::{Cause, Class};
use crate::objects::{Address, ObjectRef};

#[derive(Debug, thiserror::Error)]
pub(super) enum BundleError {
    #[error("{object}: the API server has no kind `{kind}` in {api_version}")]
    UnknownKind {
        object: ObjectRef,
        kind: String,
        api_version: String,
    },
    #[error(
        "the inventory in {} is damaged ({error}). Restore it, or delete it, which forgets what is left to prune",
        inventory.located()
    )]
    DamagedInventory {
        inventory: Address,
        error: serde_json::Error,
    },
    #[error("{} exists already and {owner}", object.located())]
    NotOurs { object: Address, owner: OtherOwner },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum OtherOwner {
    #[error("was not created by this bundle. Set `adopt: true` to take it over")]
    Unknown,
    #[error("is controlled by the {kind} {name}")]
    Controller { kind: String, name: String },
    #[error("holds certificates of the plan `{0}`")]
    Plan(String),
    #[error("belongs to the Helm release `{0}`")]
    Release(String),
    #[error(
        "belongs to the bundle {0}. Remove its annotation keystrap/bundle and set `adopt: true` to take it over"
    )]
    Bundle(String),
}

impl Cause for BundleError {
    fn class(&self) -> Class {
        match self {
            Self::UnknownKind { .. } => Class::Failed,
            Self::DamagedInventory { .. } | Self::NotOurs { .. } => Class::Refused,
        }
    }
}
