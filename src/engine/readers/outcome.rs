//! How a wait, a step or a component's whole run has ended, if not in an error.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// Why the rest is left to a later run.
    Waiting(String),
    /// A consumer is in trouble, and other work goes first.
    Blocked,
    /// Another run has changed the state, so the decision must be made again.
    Superseded,
}
