//! What can go wrong with a stored object.

use std::path::PathBuf;

use crate::error::Cause;
use crate::objects::Address;

#[derive(Debug, thiserror::Error)]
pub(super) enum StoreError {
    #[error(
        "{} would hold {bytes} bytes, past the limit of 1 MiB; spread its keys over more Secrets",
        object.located()
    )]
    TooLarge { object: Address, bytes: usize },
    #[error("something else keeps changing the Secrets")]
    Contested,
    #[error("cannot {verb} {}: {error}", folder.display())]
    Folder {
        verb: &'static str,
        folder: PathBuf,
        error: std::io::Error,
    },
}

impl Cause for StoreError {}
