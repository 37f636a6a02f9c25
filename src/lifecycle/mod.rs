//! The lifecycle that every component shares, and what a component is given to work with.

mod component;
mod context;
mod gate;
mod options;
mod permissions;
mod report;

pub(crate) use component::{Component, Deployed};
pub(crate) use context::{Attempt, Context};
pub(crate) use gate::{Gate, StatusGate};
pub(crate) use options::Options;
pub(crate) use permissions::{Needs, Permissions};
pub(crate) use report::{Change, ComponentReport, Renewal, Report};
