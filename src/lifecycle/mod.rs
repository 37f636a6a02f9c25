//! The lifecycle that every component shares, and what a component is given to work with.

mod component;
mod context;
mod gate;
mod options;
mod permissions;
mod report;
mod runner;

pub(crate) use component::{Component, Deployed};
pub(crate) use context::{Attempt, Context};
pub(crate) use gate::{Fault, Gate, GateStatus, StatusGate};
pub(crate) use options::{Options, Phase, Rotate, Rotation};
pub(crate) use permissions::{Needs, Permissions};
pub(crate) use report::{
    CertificateRow, Change, ComponentReport, Evidence, ObjectRow, Report, RotationRow, ServedRow,
    ValueRow,
};
pub(crate) use runner::{Entry, Runner, Verb};
