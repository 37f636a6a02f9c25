//! Asking a server within an assessment. What has no answer yet is noted as a call, and the value stays as it is meanwhile.

use std::sync::Arc;

use super::assess::{Assessor, ValueState};
use super::problem::Problem;
use crate::engine::ca_keys;
use crate::engine::calls::{Account, Answer, Call, CallRequest, Reply, Statement, Verb};
use crate::objects::readiness::State;
use crate::plan::{Admin, Endpoint, KeyAddress, LoginSpec};
use crate::values::Inputs;

/// The error is the state in which the value is left.
pub(super) type Step<T> = Result<T, ValueState>;

pub(super) struct Dialogue<'a, 'b> {
    pub(super) assessor: &'b mut Assessor<'a>,
    pub(super) place: &'b KeyAddress,
    pub(super) login: &'b Arc<LoginSpec>,
}

pub(super) fn kept(state: &'static str, health: State, message: impl Into<String>) -> ValueState {
    ValueState::Kept {
        state,
        health,
        message: message.into(),
    }
}

impl<'a> Dialogue<'a, '_> {
    fn call(&mut self, request: CallRequest) -> ValueState {
        let call = Call {
            component: self.assessor.input.place,
            place: self.place.clone(),
            login: self.login.clone(),
            request,
        };
        self.assessor.result.calls.push(call);
        kept("Unproven", State::Ready, "the server is yet to be asked")
    }

    fn answer(&mut self, account: &Account) -> Step<&'a Answer> {
        let known = self.assessor.input.world.logins.answer(self.place, account);
        known.ok_or_else(|| self.call(CallRequest::Try(account.clone())))
    }

    /// The primary's.
    pub(super) fn reply(&mut self, account: &Account) -> Step<&'a Reply> {
        Ok(&self.answer(account)?.primary)
    }

    fn replies(&mut self, account: &Account) -> Step<Vec<(&Endpoint, &'a Reply)>> {
        let answer = self.answer(account)?;
        Ok(self
            .login
            .endpoints()
            .zip(std::iter::once(&answer.primary).chain(&answer.replicas))
            .collect())
    }

    /// A server that is away fails no upgrade, since that may be what brings it back.
    fn held(&self, why: String, reply: &Reply) -> ValueState {
        let command = &self.assessor.input.run.command;
        if command.is_pre_hook || command.is_post_hook && matches!(reply, Reply::Unreachable(_)) {
            return kept(
                "Replacing",
                State::Progressing,
                format!("its replacement is held: {why}"),
            );
        }
        ValueState::Refused(Problem::Server(why))
    }

    /// Goes on only if every server accepts it, or every server refuses it.
    pub(super) fn expect(&mut self, account: &Account, accepts: bool, what: &str) -> Step<()> {
        let is_expected = |reply: &Reply| {
            if accepts {
                *reply == Reply::Accepted
            } else {
                reply.is_refusal()
            }
        };
        let other = self
            .replies(account)?
            .into_iter()
            .find(|(_, reply)| !is_expected(reply));
        match other.map(|(server, reply)| {
            (
                format!("tried with {what} of {}, {server} {reply}", account.role),
                reply,
            )
        }) {
            Some((why, reply)) => Err(self.held(why, reply)),
            None => Ok(()),
        }
    }

    /// For the published value. Out of reach, it is assumed to be good.
    pub(super) fn prove(&mut self, account: &Account) -> Step<()> {
        let has_admin = self.login.admin.is_some();
        let replies = self.replies(account)?;
        let fault = replies
            .iter()
            .find(|(_, reply)| matches!(reply, Reply::Refused(_) | Reply::Unusable(_)));
        let Some((server, reply)) =
            fault.or(replies.iter().find(|(_, reply)| **reply != Reply::Accepted))
        else {
            return Ok(());
        };
        let why = format!("tried as {}, {server} {reply}", account.role);
        Err(match reply {
            Reply::Refused(_) => ValueState::Refused(Problem::LoginRefused { why, has_admin }),
            Reply::Unusable(_) => ValueState::Refused(Problem::Server(why)),
            _ => kept(
                "Unproven",
                State::Ready,
                format!("it is only assumed to log in: {why}"),
            ),
        })
    }

    /// Who can change the password, once that login has been seen to work: the admin, or else the user itself.
    pub(super) fn changer(&mut self, own: &Account) -> Step<Account> {
        let (account, what) = match &self.login.admin {
            Some(admin) => (self.admin(admin)?, "the admin password"),
            None => (own.clone(), "the stored password"),
        };
        match self.reply(&account)? {
            Reply::Accepted | Reply::Open if self.login.admin.is_some() => Ok(account),
            Reply::Accepted => Ok(account),
            reply => Err(self.held(
                format!(
                    "tried with {what} of {}, {} {reply}",
                    account.role, self.login.primary
                ),
                reply,
            )),
        }
    }

    fn admin(&self, admin: &Admin) -> Step<Account> {
        let objects = self.assessor.input.objects;
        let mut inputs = Inputs::new();
        for (reference, secret) in &admin.reads {
            if ca_keys::is_off_limits(objects, secret, &reference.key) {
                return Err(ValueState::Refused(Problem::Server(format!(
                    "the admin's password reads {reference}, which is a CA's key or lies in a state Secret"
                ))));
            }
            let read = KeyAddress::new(secret, &reference.key);
            let original = self
                .assessor
                .input
                .original(&read)
                .filter(|_| read != *self.place);
            if original.is_some_and(|original| original.pending.is_some()) {
                return Err(kept(
                    "Replacing",
                    State::Progressing,
                    "the admin's password is being replaced first",
                ));
            }
            let Some(value) = objects.value(secret, &reference.key) else {
                let why =
                    format!("the admin's password reads {reference}, which is empty or missing");
                return Err(self.held(why, &Reply::Unreachable(String::new())));
            };
            inputs.insert(reference.clone(), value.clone());
        }
        let password = admin.password.fill(&inputs).map_err(|error| {
            ValueState::Refused(Problem::Server(format!(
                "the admin's password can't be made: {error}"
            )))
        })?;
        Ok(Account {
            role: admin.user.clone(),
            password: password.into(),
        })
    }

    /// A run sends each statement once.
    pub(super) fn tell(
        &mut self,
        verb: Verb,
        by: Account,
        new: &Account,
        old: &Account,
    ) -> Step<()> {
        let goes_back = self
            .assessor
            .input
            .original(self.place)
            .is_some_and(|stored| stored.is_aborted);
        let subject = if verb == Verb::Add { new } else { old };
        match self
            .assessor
            .input
            .world
            .logins
            .told(self.place, verb, subject)
        {
            None => Err(self.call(CallRequest::Tell(Statement {
                verb,
                by,
                new: new.clone(),
                old: old.clone(),
                goes_back,
            }))),
            Some(None) => Ok(()),
            Some(Some(reply)) => {
                let what = if verb == Verb::Add {
                    "add the new value"
                } else {
                    "drop the old value"
                };
                Err(self.held(
                    format!("asked to {what}, {} {reply}", self.login.primary),
                    reply,
                ))
            }
        }
    }
}
