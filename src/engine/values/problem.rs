//! Why values aren't written.

use std::fmt;

use crate::error::{Cause, Class};
use crate::objects::Address;
use crate::prose::first_few;
use crate::values::ValueError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ValueProblem {
    pub(crate) object: Address,
    pub(crate) key: String,
    pub(crate) problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("is gone, though the Secret's own record says that it was there")]
    Lost,
    #[error("is gone, though the running pod {0} must have read it")]
    LostUnder(String),
    #[error("is gone, though a value in {0} was made from it")]
    LostBeside(String),
    #[error("is gone or unreadable, though its certificate is there and the key is to be kept")]
    KeptKeyLost,
    #[error("is not what the plan gives, and keystrap did not write it")]
    Foreign,
    #[error("reads {0}, which is missing until its own component has made it")]
    Lacks(String),
    #[error("can't be made: {0}")]
    Failed(ValueError),
}

/// Never empty.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) struct ValueProblems(pub(crate) Vec<ValueProblem>);

impl ValueProblem {
    pub(crate) fn new(object: &Address, key: &str, problem: Problem) -> Self {
        Self {
            object: object.clone(),
            key: key.to_owned(),
            problem,
        }
    }
}

impl Problem {
    pub(crate) fn is_loss(&self) -> bool {
        matches!(
            self,
            Self::Lost | Self::LostUnder(_) | Self::LostBeside(_) | Self::KeptKeyLost
        )
    }

    fn needs_decision(&self) -> bool {
        self.is_loss() || *self == Self::Foreign
    }
}

impl fmt::Display for ValueProblems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe =
            |one: &ValueProblem| format!("{} of {} {}", one.key, one.object.located(), one.problem);
        out.write_str(&first_few(self.0.iter().map(describe).collect()))?;
        if self.0.iter().any(|one| one.problem.is_loss()) {
            out.write_str(". What was set up with a lost value, such as a database, would turn a new one away, so restore it if you can")?;
        }
        if self.0.iter().any(|one| one.problem == Problem::Foreign) {
            out.write_str(". A value that keystrap did not write may hold the only copy of a password, so put that under its own key, or make the plan give what is stored")?;
        }
        let undecided = self.0.iter().filter(|one| one.problem.needs_decision());
        let flags: String = undecided
            .map(|one| {
                format!(
                    " --key {}/{}/{}",
                    one.object.namespace, one.object.name, one.key
                )
            })
            .collect();
        if flags.is_empty() {
            return Ok(());
        }
        write!(out, "; or, to write it anew, run `keystrap rotate{flags}`")
    }
}

impl Cause for ValueProblems {
    fn class(&self) -> Class {
        if self.0.iter().any(|one| one.problem.needs_decision()) {
            Class::Refused
        } else {
            Class::Failed
        }
    }

    fn is_confined(&self) -> bool {
        true
    }
}
