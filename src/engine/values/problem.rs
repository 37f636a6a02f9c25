//! Why values aren't written.

use std::fmt;

use crate::error::{Cause, Class};
use crate::objects::Address;
use crate::plan::KeyAddress;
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
    #[error(
        "is gone, though {0} is left from an earlier install. If its data may go, delete that claim"
    )]
    LostBehind(Address),
    #[error(
        "is missing, and a release's CronJob never makes a first value. Run the release's hooks, as `helm upgrade` does"
    )]
    NotMadeByHook,
    #[error("is gone or unreadable, though it was there and is to be kept")]
    KeptKeyLost,
    #[error("is new, while {} of {} leaves the plan. If that is its former name, put `formerly: {}/{}` beside its generator", .0.key, .0.object, .0.object.name, .0.key)]
    Renamed(KeyAddress),
    #[error(
        "is read by {server}, which has a claim and may have stored it, so a new value would be turned away. If no stored data depends on it, put `disposable: true` beside its generator. Otherwise tell the server yourself: after `keystrap rotate --key` with `--no-wait`, or with `confirmed` set to the raised `generation`"
    )]
    StoredByServer { server: Address },
    #[error("comes from `value`, so no other is generated. Change that `value`, or empty it first")]
    Given,
    #[error("comes from `value`, so it goes back when you put the earlier `value` back")]
    GivenGoesBack,
    #[error("is held: {0}")]
    Server(String),
    #[error("doesn't log in: {why}. Put the password that the server has into the Secret, and its role under any `userKey`; or {}run `keystrap rotate --key` on it, which gives the server a new one", if *has_admin { "" } else { "name an `admin` under `login`, and " })]
    LoginRefused { why: String, has_admin: bool },
    #[error("keeps its old value on the server, since dropping that would cut off: {0}")]
    WouldCutOff(String),
    #[error(
        "is marked as being replaced on its server, and the state Secret has lost the other value, which may still log in. Restore the state Secret"
    )]
    ReplacementLost,
    #[error(
        "has no replacement that could go back: that takes a `login`, and an old value that is yet to be dropped"
    )]
    NoWayBack,
    #[error("is not what the plan gives, and keystrap did not write it")]
    Foreign,
    #[error(
        "holds entries that keystrap did not write, and that a new one would lack. Move them to another key"
    )]
    Shared,
    #[error("holds a generated value, and the plan now puts something else there. Use another key")]
    WasOriginal,
    #[error(
        "is a CA's key, and a certificate's would take its place. Give the certificate another secretName or other `keys`"
    )]
    HoldsCa,
    #[error(
        "belongs to a valid certificate of another CA, which pods may rely on. If the authority was changed, name the earlier one again. Otherwise give the certificate another secretName, or delete the stored one"
    )]
    OtherIssuer,
    #[error(
        "would lose someone else's CAs, which {0} holds. Give the bundle another key, or delete that one"
    )]
    OtherCas(String),
    #[error(
        "would take the place of something that keystrap did not write. Use another key, or delete that one"
    )]
    Occupied,
    #[error("was made from {0}, which is empty or missing now. Put that back")]
    LostInput(String),
    #[error("reads {0}, which is empty or missing. Its owner must put it there")]
    LacksExternal(String),
    #[error("reads {0}, which is a CA's key or lies in a state Secret")]
    OffLimits(String),
    #[error("reads {0}, which is yet to be made")]
    Lacks(String),
    #[error("is not replaced, since `{component}` could not write what follows from it: {why}")]
    StuckFollower { component: String, why: String },
    #[error(
        "reads {input}, which {stray}, and its readers would not agree on that. Take it out of the stored value, or write `$({input} | trim)`"
    )]
    StrayEnding { input: String, stray: &'static str },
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
    /// The `state` of its row in the report.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Lost | Self::LostUnder(_) | Self::LostBeside(_) | Self::LostBehind(_) => "Lost",
            Self::NotMadeByHook | Self::KeptKeyLost | Self::Renamed(_) => "Lost",
            Self::StoredByServer { .. }
            | Self::Given
            | Self::GivenGoesBack
            | Self::NoWayBack
            | Self::ReplacementLost => "Refused",
            Self::Server(_) | Self::WouldCutOff(_) => "Held",
            Self::LoginRefused { .. } => "LoginRefused",
            Self::Foreign | Self::Shared | Self::WasOriginal | Self::HoldsCa => "Foreign",
            Self::OtherIssuer | Self::OtherCas(_) | Self::Occupied => "Foreign",
            Self::LostInput(_) | Self::LacksExternal(_) | Self::Lacks(_) => "Waiting",
            Self::StrayEnding { .. }
            | Self::OffLimits(_)
            | Self::StuckFollower { .. }
            | Self::Failed(_) => "Failed",
        }
    }

    /// Whether the stored value stays as it is, so that the others can be written.
    pub(in crate::engine) fn is_turned_down(&self) -> bool {
        self.name() == "Refused" || self.is_hold()
    }

    fn is_hold(&self) -> bool {
        matches!(
            self,
            Self::Server(_) | Self::WouldCutOff(_) | Self::LoginRefused { .. }
        )
    }

    fn is_loss(&self) -> bool {
        matches!(
            self,
            Self::Lost
                | Self::LostUnder(_)
                | Self::LostBeside(_)
                | Self::LostBehind(_)
                | Self::KeptKeyLost
        )
    }

    /// Whether `formerly: none` overrules it.
    fn may_be_new(&self) -> bool {
        self.is_loss() && *self != Self::KeptKeyLost || matches!(self, Self::Renamed(_))
    }

    /// Whether `rotate --key` is a way on. It would not be for a rename in a hook, where the stored plan is the old one.
    fn may_be_rotated(&self) -> bool {
        self.is_loss()
            || matches!(
                self,
                Self::Foreign
                    | Self::Shared
                    | Self::OtherIssuer
                    | Self::LostInput(_)
                    | Self::ReplacementLost
            )
    }
}

impl fmt::Display for ValueProblems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe =
            |one: &ValueProblem| format!("{} of {} {}", one.key, one.object.located(), one.problem);
        let any = |holds: fn(&Problem) -> bool| self.0.iter().any(|one| holds(&one.problem));
        out.write_str(&first_few(self.0.iter().map(describe).collect()))?;
        if any(Problem::is_loss) {
            out.write_str(". What was set up with a lost value, such as a database, would turn a new one away, so restore it if you can")?;
        }
        if any(|problem| *problem == Problem::Foreign) {
            out.write_str(". A value that keystrap did not write may hold the only copy of a password, so put that under its own key, or make the plan give what is stored")?;
        }
        let named = self.0.iter().filter(|one| one.problem.may_be_rotated());
        let flags: String = named
            .map(|one| {
                format!(
                    " --key {}/{}/{}",
                    one.object.namespace, one.object.name, one.key
                )
            })
            .collect();
        if !flags.is_empty() {
            write!(out, "; or, to write it anew, run `keystrap rotate{flags}`")?;
        }
        if any(Problem::may_be_new) {
            out.write_str(
                ". In the plan, `formerly: none` beside the generator asks for a new value",
            )?;
        }
        Ok(())
    }
}

impl Cause for ValueProblems {
    fn class(&self) -> Class {
        let may_pass = |one: &ValueProblem| {
            matches!(
                one.problem,
                Problem::Server(_)
                    | Problem::LoginRefused { .. }
                    | Problem::Lacks(_)
                    | Problem::StuckFollower { .. }
                    | Problem::Failed(_)
            )
        };
        if self.0.iter().all(may_pass) {
            Class::Failed
        } else {
            Class::Refused
        }
    }

    fn is_confined(&self) -> bool {
        true
    }

    fn is_hold(&self) -> bool {
        self.0.iter().all(|one| one.problem.is_hold())
    }
}
