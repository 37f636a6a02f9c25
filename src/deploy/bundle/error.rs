//! What can go wrong with a bundle.

use crate::error::{Cause, Class};
use crate::objects::{Address, ObjectRef};
use crate::prose::first_few;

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
    #[error("{}", first_few(.0.iter().map(|(object, owner)| format!("{} exists already and {owner}", object.located())).collect()))]
    NotOurs(Vec<(Address, OtherOwner)>),
    #[error(
        "Kubernetes can't change {}. Put the manifest back, or delete the object with what it holds and run again. A workload's pods stay with `kubectl delete --cascade=orphan`, and a Job is replaced once it has finished",
        first_few(.0.iter().map(Unchangeable::to_string).collect())
    )]
    Unchangeable(Vec<Unchangeable>),
}

#[derive(Debug, thiserror::Error)]
#[error("{} of {}", fields.join(", "), object.located())]
pub(super) struct Unchangeable {
    pub(super) object: Address,
    pub(super) fields: Vec<String>,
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
    #[error("is listed by the bundle {0} too. Remove it from one of the two")]
    Sibling(String),
}

impl Cause for BundleError {
    fn class(&self) -> Class {
        match self {
            Self::UnknownKind { .. } => Class::Failed,
            Self::DamagedInventory { .. } | Self::NotOurs(_) | Self::Unchangeable(_) => {
                Class::Refused
            }
        }
    }
}
