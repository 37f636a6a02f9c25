//! Every format that the engine stores, as a type. docs/stored-formats.md describes them.
//!
//! A format may gain fields, with defaults, and never changes or loses one.

pub(super) mod history;
pub(super) mod marks;
pub(super) mod migrate;
pub(super) mod restarts;
pub(super) mod slot;
pub(super) mod state;
pub(super) mod state_secret;
pub(super) mod stated;
pub(super) mod values;
