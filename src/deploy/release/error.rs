//! What can go wrong with a release.

use std::io;

use super::identity::Identity;
use crate::error::{Cause, Class, Error};
use crate::objects::{Address, ObjectRef};
use crate::plan::Version;

#[derive(Debug, thiserror::Error)]
pub(super) enum ReleaseError {
    #[error("{0}")]
    UnreadableChart(String),
    #[error("{chart} holds {found}, where {expected} is needed")]
    OtherChart {
        chart: String,
        found: Identity,
        expected: Identity,
    },
    #[error("{0}")]
    WrongOverride(String),
    #[error(
        "the upgrade must pass through version {0}, and a local chart has only one version: give that hook a `chart` of its own"
    )]
    NoChartForHook(Version),
    #[error("the upgrade must pass through version {version}, which can't be had: {cause}")]
    UnobtainableStop { version: Version, cause: Error },
    #[error("`post-render` is for Helm to call, on behalf of `keystrap deploy`")]
    NotCalledByHelm,

    #[error(
        "the release {release} is at version {installed}, and {wanted} would be a downgrade. Raise the version, or set allowDowngrade: true"
    )]
    Downgrade {
        release: String,
        installed: Version,
        wanted: Version,
    },
    #[error(
        "the release {release} in namespace {namespace} is of the chart `{found}`, not `{wanted}`. Give this release another name, or uninstall that one"
    )]
    Collision {
        release: String,
        namespace: String,
        found: String,
        wanted: String,
    },
    #[error("the release record {} can't be read ({why}), and Helm can't upgrade past it. Restore it or delete it", record.located())]
    UnreadableRecord { record: Address, why: String },

    #[error("cannot rewrite {}: {error}", record.located())]
    UnwritableRecord {
        record: Address,
        error: tower::BoxError,
    },
    #[error("{0}")]
    UnreadableManifest(String),
    #[error("{revision}")]
    FailedRevision { revision: String },
    #[error("the release's {role}, {object} in namespace {}, does not exist", object.namespace)]
    MissingObject {
        role: &'static str,
        object: ObjectRef,
    },
    #[error("the release's owner, {}, is being deleted", .0.located())]
    OwnerDeleted(Address),
}

impl Cause for ReleaseError {
    fn class(&self) -> Class {
        match self {
            Self::UnreadableChart(_)
            | Self::OtherChart { .. }
            | Self::WrongOverride(_)
            | Self::NoChartForHook(_)
            | Self::NotCalledByHelm => Class::Invalid,
            Self::UnobtainableStop { cause, .. } => cause.class,
            Self::Downgrade { .. } | Self::Collision { .. } | Self::UnreadableRecord { .. } => {
                Class::Refused
            }
            Self::UnwritableRecord { .. }
            | Self::UnreadableManifest(_)
            | Self::FailedRevision { .. }
            | Self::MissingObject { .. }
            | Self::OwnerDeleted(_) => Class::Failed,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum HelmError {
    #[error("cannot run `{program}` ({error}): a release needs Helm on PATH or in KEYSTRAP_HELM")]
    NotStarted { program: String, error: io::Error },
    #[error("Helm 3 or 4 is needed, and this is `{0}`")]
    OtherVersion(String),
    #[error("helm {verb} failed: {cause}")]
    Failed { verb: String, cause: String },
    #[error("helm pull left no archive of {0}")]
    NoArchive(String),
    #[error("cannot find this program, to run it as Helm's post-renderer: {0}")]
    NoPostRenderer(io::Error),
    #[error("cannot write to the temporary folder {}: {}", std::env::temp_dir().display(), .0)]
    NoScratch(io::Error),
}

impl Cause for HelmError {}
