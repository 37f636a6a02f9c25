//! What the engine asks of a database, and what a run has heard from it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::plan::{KeyAddress, LoginSpec};
use crate::secret::SecretBytes;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Account {
    pub(crate) role: String,
    pub(crate) password: SecretBytes,
}

/// A call about the password under one key.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) component: usize,
    pub(crate) place: KeyAddress,
    pub(crate) login: Arc<LoginSpec>,
    pub(crate) request: CallRequest,
}

#[derive(Clone)]
pub(crate) enum CallRequest {
    Try(Account),
    Tell(Statement),
}

/// A change on the server, which is safe to repeat.
#[derive(Clone)]
pub(crate) struct Statement {
    pub(crate) verb: Verb,
    /// Who logs in to make it.
    pub(crate) by: Account,
    /// It logs in afterwards.
    pub(crate) new: Account,
    pub(crate) old: Account,
    /// Whether the new one is that from before an abort.
    pub(crate) goes_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verb {
    /// The old one stays, where the server can hold both.
    Add,
    Drop,
}

/// What one server says to a login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Accepted,
    /// It has not looked at the password.
    Open,
    Refused(String),
    /// It is down, or away. That is no refusal.
    Unreachable(String),
    /// It is there, and the plan doesn't fit it.
    Unusable(String),
}

#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) primary: Reply,
    /// In the plan's order. None for the admin.
    pub(crate) replicas: Vec<Reply>,
}

#[derive(Default)]
pub(crate) struct Logins {
    answers: BTreeMap<KeyAddress, Vec<(Account, Answer)>>,
    /// The statements that this run has sent, each with why it failed.
    told: BTreeMap<KeyAddress, Vec<(Statement, Option<Reply>)>>,
}

impl Logins {
    pub(crate) fn note_answer(&mut self, place: &KeyAddress, account: Account, answer: Answer) {
        self.answers
            .entry(place.clone())
            .or_default()
            .insert(0, (account, answer));
    }

    /// What the server has said before no longer holds.
    pub(crate) fn note_told(
        &mut self,
        place: &KeyAddress,
        statement: &Statement,
        failure: Option<Reply>,
    ) {
        self.answers.remove(place);
        self.told
            .entry(place.clone())
            .or_default()
            .push((statement.clone(), failure));
    }

    /// What a server says once it has carried out the statement, for a run that only rehearses.
    pub(crate) fn assume_told(&mut self, place: &KeyAddress, statement: &Statement) {
        self.note_told(place, statement, None);
        let old = if statement.verb == Verb::Add {
            Reply::Accepted
        } else {
            Reply::Refused(String::new())
        };
        for (account, primary) in [
            (&statement.old, old),
            (&statement.by, Reply::Accepted),
            (&statement.new, Reply::Accepted),
        ] {
            self.note_answer(
                place,
                account.clone(),
                Answer {
                    primary,
                    replicas: Vec::new(),
                },
            );
        }
    }

    /// Whether its replicas may be behind.
    pub(crate) fn has_changed(&self, place: &KeyAddress) -> bool {
        self.told
            .get(place)
            .is_some_and(|all| all.iter().any(|(_, failure)| failure.is_none()))
    }

    pub(super) fn answer(&self, place: &KeyAddress, account: &Account) -> Option<&Answer> {
        let (_, answer) = self
            .answers
            .get(place)?
            .iter()
            .find(|(known, _)| known == account)?;
        Some(answer)
    }

    /// How it went, if this run has sent the statement that adds or drops this account.
    pub(super) fn told(
        &self,
        place: &KeyAddress,
        verb: Verb,
        account: &Account,
    ) -> Option<&Option<Reply>> {
        let is_meant = |statement: &Statement| {
            statement.verb == verb
                && account
                    == if verb == Verb::Add {
                        &statement.new
                    } else {
                        &statement.old
                    }
        };
        let (_, failure) = self
            .told
            .get(place)?
            .iter()
            .find(|(statement, _)| is_meant(statement))?;
        Some(failure)
    }
}

impl Reply {
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Refused(_))
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accepted => out.write_str("accepts it"),
            Self::Open => out.write_str("lets any password in, so no login proves one"),
            Self::Refused(why) => write!(out, "refuses it ({why})"),
            Self::Unreachable(why) => write!(out, "can't be reached ({why})"),
            Self::Unusable(why) => write!(out, "can't be used ({why})"),
        }
    }
}
