//! A component's CA: what is stored of it, which step it takes next, and what forbids that step.

pub(super) mod authority;
pub(super) mod evidence;
pub(super) mod guards;
pub(super) mod load;
pub(super) mod retired;
pub(super) mod rotation;
pub(super) mod step;
