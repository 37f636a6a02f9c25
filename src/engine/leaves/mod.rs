//! Leaves and the bundles beside them: why one must be written anew, and the write.

pub(super) mod bundles;
pub(super) mod issue;
pub(super) mod reissue;
