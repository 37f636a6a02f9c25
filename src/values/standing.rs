//! The result of checking a stored value.

use crate::clock::Time;

/// What a stored value is worth, by today's inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Standing {
    pub(crate) agrees: bool,
    /// Whether all that a new one would drop of it came from these inputs.
    pub(crate) is_from_inputs: bool,
    /// Whether it holds entries of others that a new one would drop.
    pub(crate) is_shared: bool,
    pub(crate) expires_at: Option<Time>,
    pub(crate) renew_at: Option<Time>,
}
