//! A password that a server has stored: it is added there before it is published, and the old one is dropped after its readers have moved.
//!
//! Only the pending and the outgoing value are stored. How far the server is, a run finds out by logging in.

use std::sync::Arc;

use super::assess::{Assessor, ValueState};
use super::dialogue::{Dialogue, Step, kept};
use super::problem::Problem;
use super::readers;
use crate::clock::Time;
use crate::engine::calls::{Account, Reply, Verb};
use crate::engine::diff::{OverlapStep, Reason, ValueReason};
use crate::engine::input::Input;
use crate::engine::stored::state_secret::{Original, Overlap};
use crate::objects::readiness::State;
use crate::plan::{DataEntry, Dialect, KeyAddress, LoginSpec};
use crate::secret::SecretBytes;

fn role<'a>(login: &'a LoginSpec, original: &'a Original) -> &'a str {
    original.alternate.as_ref().unwrap_or(&login.user)
}

fn account(role: &str, password: &SecretBytes) -> Account {
    Account {
        role: role.to_owned(),
        password: password.clone(),
    }
}

/// The alternate role, if that is what the `userKey` names.
fn published_alternate(input: Input<'_>, place: &KeyAddress, login: &LoginSpec) -> Option<String> {
    let published = input
        .objects
        .value(&place.object, login.user_key.as_ref()?)?;
    login
        .alternate
        .clone()
        .filter(|name| name.as_bytes() == published.expose())
}

/// What stands in the way of taking in what is published: a replacement whose record is lost, or an edit that doesn't log in.
pub(super) fn objection(
    assessor: &mut Assessor<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
    login: &Arc<LoginSpec>,
) -> Option<ValueState> {
    let input = assessor.input;
    if assessor.is_requested(entry) {
        return None;
    }
    let published = assessor.stored(entry)?;
    let Some(stored) = input.original(place) else {
        return assessor
            .notes
            .overlapping
            .contains(&place.key)
            .then_some(ValueState::Refused(Problem::ReplacementLost));
    };
    let copy = stored
        .copy
        .as_ref()
        .filter(|copy| *copy != published && stored.pending.as_ref() != Some(published))?;
    let mut dialogue = Dialogue {
        assessor,
        place,
        login,
    };
    let theirs = account(
        &published_alternate(input, place, login).unwrap_or_else(|| login.user.clone()),
        published,
    );
    let reply = match dialogue.reply(&theirs) {
        Ok(Reply::Accepted | Reply::Open) => return None,
        Ok(Reply::Refused(_)) => dialogue.reply(&account(role(login, stored), copy)),
        other => other,
    };
    if reply != Ok(&Reply::Accepted) {
        return Some(ValueState::InDoubt {
            is_refused: reply.is_ok_and(Reply::is_refusal),
        });
    }
    if stored.before.as_ref() != Some(published) {
        let original = Original {
            before: Some(published.clone()),
            has_previous: false,
            ..stored.clone()
        };
        assessor
            .result
            .save
            .originals
            .insert(place.clone(), original);
    }
    Some(ValueState::Publish {
        reason: ValueReason::Rejected,
        value: copy.clone(),
        previous: None,
        role: Some(role(login, stored).to_owned()),
    })
}

/// Once the entry has followed a new published value: which role that is for, and which value is on its way out.
pub(super) fn follow(
    input: Input<'_>,
    place: &KeyAddress,
    login: &LoginSpec,
    original: &mut Original,
) {
    let Some((stored, old)) = input
        .original(place)
        .and_then(|stored| Some((stored, stored.copy.as_ref()?)))
    else {
        original.alternate = original
            .alternate
            .take()
            .or_else(|| published_alternate(input, place, login));
        return;
    };
    if original.copy.as_ref() == Some(old) {
        return;
    }
    let old_role = role(login, stored);
    let goes_back = stored
        .overlap
        .as_ref()
        .filter(|_| stored.outgoing == original.copy);
    original.alternate = if stored.pending == original.copy {
        Some(pending_role(login, stored).to_owned()).filter(|name| *name != login.user)
    } else {
        published_alternate(input, place, login)
    };
    original.is_aborted = goes_back.is_some();
    if let Some(overlap) = goes_back {
        original.since = overlap.since;
    }
    if stored.pending == original.copy || goes_back.is_some() {
        original.outgoing = Some(old.clone());
        original.overlap = Some(Overlap {
            role: old_role.to_owned(),
            since: stored.since,
            reached_at: None,
        });
    }
}

fn pending_role<'a>(login: &'a LoginSpec, original: &'a Original) -> &'a str {
    match &original.overlap {
        Some(overlap) if original.pending == original.outgoing => &overlap.role,
        _ => login.role_after(role(login, original)),
    }
}

/// `--abort`: a value that was never published goes out at once. Otherwise the old one comes back as any new one would.
pub(super) fn abort(login: &LoginSpec, original: &mut Original) {
    if original.pending.is_some() && original.outgoing.is_none() {
        original.overlap = Some(Overlap {
            role: pending_role(login, original).to_owned(),
            since: None,
            reached_at: Some(Time(0)),
        });
        original.outgoing = original.pending.take();
        original.is_aborted = true;
    } else if original.outgoing.is_some() && !original.is_aborted {
        original.pending = original.outgoing.clone();
    }
}

/// `state` is what would happen without a server.
pub(super) fn carry(
    assessor: &mut Assessor<'_>,
    place: &KeyAddress,
    login: &Arc<LoginSpec>,
    original: &mut Original,
    state: ValueState,
) -> ValueState {
    let Some(copy) = original.copy.clone() else {
        return state;
    };
    let current = account(role(login, original), &copy);
    let mut replacement = Replacement {
        dialogue: Dialogue {
            assessor,
            place,
            login,
        },
        original,
        current,
    };
    replacement.next(state).unwrap_or_else(|state| state)
}

struct Replacement<'a, 'b> {
    dialogue: Dialogue<'a, 'b>,
    original: &'b mut Original,
    current: Account,
}

impl<'a> Replacement<'a, '_> {
    fn input(&self) -> Input<'a> {
        self.dialogue.assessor.input
    }

    fn next(&mut self, state: ValueState) -> Step<ValueState> {
        let input = self.input();
        let place = self.dialogue.place;
        let login = self.dialogue.login;
        let published = |key: &str| {
            input
                .objects
                .value(&place.object, key)
                .map(SecretBytes::expose)
        };
        let lacks_role = login
            .user_key
            .as_ref()
            .is_some_and(|key| published(key) != Some(self.current.role.as_bytes()));
        if published(&place.key).is_none() || lacks_role {
            let (reason, previous) = match state {
                ValueState::Publish {
                    reason, previous, ..
                } if self.original.pending.is_none() => (reason, previous),
                _ if published(&place.key).is_none() => (ValueReason::Restored, None),
                _ => (ValueReason::Missing, None),
            };
            return Ok(ValueState::Publish {
                reason,
                value: self.current.password.clone(),
                previous,
                role: Some(self.current.role.clone()),
            });
        }
        let is_free =
            self.original.outgoing.is_none() || self.original.pending == self.original.outgoing;
        match state {
            ValueState::Refused(_) | ValueState::Stuck(_) => Ok(state),
            ValueState::Generate(_) if is_free && self.may_tell() => self.start(state),
            ValueState::Publish {
                reason,
                value,
                previous,
                ..
            } if is_free && !input.run.is_at_rest => {
                let role = self.add(&value)?;
                Ok(ValueState::Publish {
                    reason,
                    value,
                    previous,
                    role: Some(role),
                })
            }
            _ => self.rest(&state),
        }
    }

    fn may_tell(&self) -> bool {
        let run = self.input().run;
        !run.is_at_rest && !run.command.is_pre_hook
    }

    /// Nothing is stored for a replacement that could not be carried out.
    fn start(&mut self, state: ValueState) -> Step<ValueState> {
        self.refuse_leaving_a_role_behind()?;
        self.dialogue.changer(&self.current)?;
        self.original.is_aborted = false;
        Ok(state)
    }

    /// A former `userKey` would go on naming the old role beside the new password.
    fn refuse_leaving_a_role_behind(&self) -> Step<()> {
        let input = self.input();
        let object = &self.dialogue.place.object;
        let role = &self.current.role;
        let names_role = |key: &&String| {
            input
                .objects
                .value(object, key)
                .is_some_and(|value| value.expose() == role.as_bytes())
        };
        let mut orphans = input.stored.orphans.get(object).into_iter().flatten();
        match orphans
            .find(names_role)
            .filter(|_| pending_role(self.dialogue.login, self.original) != role)
        {
            Some(key) => Err(ValueState::Refused(Problem::Server(format!(
                "its key {key} has left the plan, and would go on naming the role {role}. Put `userKey: {key}` back for this replacement, or delete that key once no client reads it"
            )))),
            None => Ok(()),
        }
    }

    /// Gives the pending value's role, once every server lets that in.
    fn add(&mut self, pending: &SecretBytes) -> Step<String> {
        let input = self.input();
        let place = self.dialogue.place;
        let new = account(pending_role(self.dialogue.login, self.original), pending);
        if input
            .original(place)
            .is_none_or(|stored| stored.pending.as_ref() != Some(pending))
        {
            return Err(kept(
                "Replacing",
                State::Progressing,
                "the new value is being stored",
            ));
        }
        self.refuse_leaving_a_role_behind()?;
        let is_unknown = input.run.has_generated(place)
            && input.world.logins.told(place, Verb::Add, &new).is_none();
        // Another run may be dropping the old value just now. Only a statement waits for that under the server's lock.
        let goes_back = self.original.outgoing.is_some();
        if is_unknown || goes_back || self.dialogue.reply(&new)?.is_refusal() {
            if !self.may_tell() {
                return Err(kept(
                    "Replacing",
                    State::Progressing,
                    "the post hook gives the server the new value",
                ));
            }
            let by = self.dialogue.changer(&self.current)?;
            if self.mark() {
                return Err(kept(
                    "Replacing",
                    State::Progressing,
                    "the server is about to get the new value",
                ));
            }
            self.dialogue.tell(Verb::Add, by, &new, &self.current)?;
        }
        self.dialogue.expect(&new, true, "the new value")?;
        self.mark();
        self.dialogue
            .assessor
            .result
            .notes
            .dropping
            .remove(&place.key);
        Ok(new.role)
    }

    /// Tells whether the mark is new.
    fn mark(&mut self) -> bool {
        let key = &self.dialogue.place.key;
        let result = &mut self.dialogue.assessor.result;
        let is_new = result.notes.overlapping.insert(key.clone());
        result
            .reasons
            .extend(is_new.then(|| Reason::Overlap(key.clone(), OverlapStep::Adding)));
        is_new
    }

    /// Proves the published value, and then sees to the outgoing one.
    fn rest(&mut self, state: &ValueState) -> Step<ValueState> {
        let input = self.input();
        let command = &input.run.command;
        let place = self.dialogue.place;

        let mut waiting = state.reason().map(|reason| {
            kept(
                "Replacing",
                State::Progressing,
                format!("{}, and the server is yet to get it", reason.message()),
            )
        });
        if command.is_pre_hook
            || command.no_wait && command.keys.is_empty() && self.original.outgoing.is_none()
        {
            return Ok(waiting.unwrap_or_else(|| state.clone()));
        }
        let outgoing = self
            .original
            .overlap
            .as_ref()
            .zip(self.original.outgoing.as_ref())
            .map(|(overlap, old)| account(&overlap.role, old));
        let may_mend = self.original.is_aborted && outgoing.is_some()
            || input.is_named(&place.object, &place.key);
        if may_mend && self.may_tell() && self.dialogue.reply(&self.current)?.is_refusal() {
            let old = outgoing.as_ref().unwrap_or(&self.current);
            let by = self.dialogue.changer(old)?;
            self.dialogue.tell(Verb::Add, by, &self.current, old)?;
        }
        self.dialogue.prove(&self.current)?;
        if let Some(outgoing) = outgoing {
            waiting = self.drop(&outgoing)?.or(waiting);
        } else if self.original.pending.is_none() {
            self.dialogue
                .assessor
                .result
                .notes
                .overlapping
                .remove(&place.key);
        }
        Ok(waiting.unwrap_or_else(|| state.clone()))
    }

    /// None once the servers refuse the old value.
    fn drop(&mut self, outgoing: &Account) -> Step<Option<ValueState>> {
        let input = self.input();
        let place = self.dialogue.place;
        let holds_both =
            self.dialogue.login.dialect == Dialect::Mysql || outgoing.role != self.current.role;
        if let Some(why) = self.wait(holds_both)? {
            return Ok(Some(kept("Replacing", State::Progressing, why)));
        }
        let is_marked = self
            .dialogue
            .assessor
            .notes
            .overlapping
            .contains(&place.key);
        // The mark has gone with a Secret that was deleted or renamed.
        if holds_both && !is_marked && *self.dialogue.reply(outgoing)? == Reply::Accepted {
            self.mark();
            return Ok(None);
        }
        if holds_both && is_marked {
            let by = self.dialogue.changer(&self.current)?;
            let result = &mut self.dialogue.assessor.result;
            if result.notes.dropping.insert(place.key.clone()) {
                result
                    .reasons
                    .push(Reason::Overlap(place.key.clone(), OverlapStep::Dropping));
                return Ok(None);
            }
            let told = self.dialogue.tell(Verb::Drop, by, &self.current, outgoing);
            // Whoever may not drop it could not add it either.
            let was_never_added = matches!(told, Err(ValueState::Refused(_)))
                && self.original.is_aborted
                && self.dialogue.reply(outgoing)?.is_refusal();
            if !was_never_added {
                told?;
            }
        }
        self.dialogue.expect(outgoing, false, "the old value")?;
        // The mark goes first, so that one without a record always means a loss.
        let result = &mut self.dialogue.assessor.result;
        result.notes.dropping.remove(&place.key);
        if result.notes.overlapping.remove(&place.key) {
            result
                .reasons
                .push(Reason::Overlap(place.key.clone(), OverlapStep::Ended));
        } else if input
            .original(place)
            .is_some_and(|stored| stored.outgoing.is_some())
        {
            self.original.outgoing = None;
            self.original.overlap = None;
        }
        Ok(None)
    }

    /// What the drop waits for.
    fn wait(&mut self, holds_both: bool) -> Step<Option<String>> {
        let input = self.input();
        let place = self.dialogue.place;
        let command = &input.run.command;
        let Some(overlap) = self
            .original
            .overlap
            .as_mut()
            .filter(|_| !input.objects.is_replacing(&place.object, &place.key))
        else {
            let old = if holds_both {
                "the old value still logs in"
            } else {
                "new logins with the old value fail"
            };
            return Ok(Some(format!(
                "its readers are yet to restart, and until then {old}"
            )));
        };
        let length = command
            .rotate
            .and_then(|rotate| rotate.overlap)
            .unwrap_or(self.dialogue.login.overlap);
        let end = *overlap.reached_at.get_or_insert(input.now) + length;
        if holds_both && input.now < end {
            return Ok(Some(format!(
                "the old value still logs in; the first `keystrap deploy` from {end} drops it"
            )));
        }
        let is_published = overlap.reached_at != Some(Time(0));
        if holds_both
            && is_published
            && let Some(why) = readers::hold(input, place).map_err(ValueState::Refused)?
        {
            return Ok(Some(format!("the old value still logs in, since {why}")));
        }
        Ok(input
            .run
            .is_at_rest
            .then(|| "the next `keystrap deploy` drops the old value".to_owned()))
    }
}
