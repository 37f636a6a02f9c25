//! Where certificates and bundles live: in the cluster, or in a folder. Every write is a compare-and-swap.

mod cluster;
mod error;
mod folder;
pub(crate) mod injection;
mod ownership;
mod races;

use std::path::PathBuf;

use crate::cluster::Cluster;
use crate::error::Result;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::{Address, Edit, MAX_DATA_BYTES, Record};

use error::StoreError;
pub(crate) use races::LostRaces;

#[derive(Clone)]
pub(crate) enum Store {
    Cluster(Cluster),
    Folder(PathBuf),
}

impl Store {
    /// A folder has room only for Secrets and ConfigMaps.
    pub(crate) fn can_hold(&self, address: &Address) -> bool {
        matches!(self, Self::Cluster(_)) || address.kind.is(SECRET) || address.kind.is(CONFIG_MAP)
    }

    pub(crate) async fn read(&self, address: &Address) -> Result<Option<Record>> {
        match self {
            Self::Cluster(api) => cluster::read(api, address).await,
            Self::Folder(root) => folder::read(root, address),
        }
    }

    /// Edits the object if it is still `current`, or creates it if that is None. None if someone else wrote first.
    pub(crate) async fn write(
        &self,
        address: &Address,
        current: Option<&Record>,
        edit: &Edit,
    ) -> Result<Option<Record>> {
        let edited = edit.applied_to(current);
        let size = edited.size();
        if size > MAX_DATA_BYTES && edited.object.is_none() {
            return Err(StoreError::TooLarge {
                object: address.clone(),
                bytes: size,
            }
            .into());
        }
        match self {
            Self::Cluster(api) => {
                api.check_clock()?;
                cluster::write(api, address, current, edit).await
            }
            Self::Folder(root) => {
                // Files are written without awaiting anything, and a signal must get its turn in between.
                let written = folder::write(root, address, current, edit);
                tokio::task::yield_now().await;
                written
            }
        }
    }

    /// Removes what a killed run has left in this namespace's folder, which may be a key.
    pub(crate) fn sweep(&self, namespace: &str) -> Result<()> {
        match self {
            Self::Cluster(_) => Ok(()),
            Self::Folder(root) => folder::sweep(root, namespace),
        }
    }

    /// Deletes the object if it is still `current`. Tells whether it is gone.
    pub(crate) async fn delete(&self, address: &Address, current: &Record) -> Result<bool> {
        match self {
            Self::Cluster(api) => Ok(api.delete_version(address, &current.version).await?),
            Self::Folder(root) => folder::delete(root, address, current),
        }
    }
}
