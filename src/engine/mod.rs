//! The engine of the `pki` and `secrets` components: what to do next, and how things stand.
//!
//! It is pure. It is given the time, and leaves requests, randomness and signing to whoever
//! carries out its actions. Start reading at `schedule`.

mod action;
mod assess;
mod ca;
mod ca_keys;
mod calls;
mod command;
mod component;
mod destroy;
mod diff;
mod digests;
mod error;
mod history;
mod input;
mod keep;
mod leaves;
mod material;
mod objects;
mod orphans;
mod overwrite;
mod ownership;
mod parsed;
mod phases;
pub(crate) mod readers;
mod removals;
mod request;
mod round;
mod save;
mod schedule;
pub(crate) mod status;
mod stored;
mod values;
mod whole_plan;
mod world;
mod writes;

pub(crate) use action::{Action, Batch, ListPods, Preflight, Restart, Target};
pub(crate) use ca::authority::{Chain, Signer};
pub(crate) use ca::step::CaOrder;
pub(crate) use calls::{Account, Answer, Call, CallRequest, Reply, Statement, Verb};
pub(crate) use command::{Command, HelmRelease, Rotate, RotateTarget};
pub(crate) use component::{Component, Spec};
pub(crate) use destroy::{Removal, removals};
pub(crate) use diff::{Diff, LeafKey, NewLeaf, NewOriginal, NewValues};
pub(crate) use error::EngineError;
pub(crate) use history::Sending;
pub(crate) use objects::Objects;
pub(crate) use orphans::departed;
pub(crate) use ownership::former_homes;
pub(crate) use readers::outcome::Outcome;
pub(crate) use request::{Placement, Request};
pub(crate) use schedule::next;
pub(crate) use stored::marks::{MANAGED_BY, cert_manager_claim};
pub(crate) use stored::restarts::{Piece, RESTART_ANNOTATION, has_mark};
pub(crate) use stored::state::Phase;
pub(crate) use values::problem::{Problem, ValueProblem, ValueProblems};
pub(crate) use values::verified::{Check, Verification};
pub(crate) use whole_plan::WholePlan;
pub(crate) use world::World;

#[cfg(test)]
pub(crate) mod tests;
