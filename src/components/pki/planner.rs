//! What happens next, and why. `deploy`, `rotate`, `status`, `--dry-run` and the model test all ask here. No I/O.

use std::rc::Rc;
use std::time::Duration;

use super::authority::Authority;
use super::definition::Definition;
use super::error::PkiError;
use super::intent::{Goal, Intent};
use super::observed::Observed;
use super::rotation::{self, Next};
use super::situation::Situation;
use super::state::State;
use super::step::Step;
use super::writes::{self, Change, Issue};
use super::{guards, supply, takeover};
use crate::clock::Time;
use crate::consumers::checkup::{Demand, Verdict};
use crate::consumers::{Agenda, Consumer, Supply, Task};
use crate::lifecycle::Phase;
use crate::material::Batch;
use crate::prose::first_few;
use crate::x509::{Key, KeyShape};

pub(super) enum Action<'a> {
    /// For a new CA.
    GenerateKey(KeyShape),
    Write(Batch<'a, Issue<'a>>),
    /// List these consumers' pods, and probe them if this run may wait for what that shows.
    Look(Vec<&'a Consumer>, Rc<Supply>),
    /// Get one consumer's pods to the stored material.
    Tend(Task<'a>, Rc<Supply>),
    /// Wait until every consumer meets the demand.
    Checkup {
        demand: Demand,
        may_yield: bool,
        supply: Rc<Supply>,
    },
    Stop(Stop),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Done,
    /// Why the rest is left to a later run.
    Waiting(String),
    /// A consumer is in trouble, and the following components go first.
    Yield,
}

/// The first rule that has something to do wins. So each relies on all above it being met.
pub(super) fn next<'a>(
    pki: &'a Definition,
    seen: &Observed,
    intent: &Intent,
    now: Time,
) -> Result<Action<'a>, PkiError> {
    // Nothing is touched that is someone else's, or that running pods would suffer from.
    let situation = Situation::assess(pki, seen, intent, now)?;
    guards::check(&situation)?;

    // The CA is fit to sign.
    match (situation.first_step, &situation.authority) {
        (Step::Keep, _) => {}
        (Step::Trust, Some(lost)) if !situation.request.takeover => {
            return begin_rotation(&situation, lost);
        }
        (step, _) => return take(step, &situation),
    }

    // Every leaf and bundle agrees with it.
    let change = Change::by(Step::Keep, &situation)?;
    if change.changes_objects() {
        return Ok(Action::Write(change.into_batch(&situation)?));
    }

    // Every consumer has that material, as far as this run can see to it.
    let supply = Rc::new(supply::of(pki, seen, &change.authority, &change.state, now));
    let agenda = Agenda::new(
        seen.consumers(pki),
        &seen.fleet,
        &supply,
        intent.may_restart,
        now,
    );
    if intent.force {
        return restart_at_once(&situation, &agenda, change.state, &supply);
    }
    if let Some(action) = tend_consumers(&situation, &agenda, change.state, &supply)? {
        return Ok(action);
    }

    // Only then does a rotation start, or move on.
    if situation.request.rotation || has_lost_next_key(&situation, &change.authority) {
        return begin_rotation(&situation, &change.authority);
    }
    let unpaid = agenda.unpaid(&situation.state.ledger);
    if !unpaid.is_empty() {
        return Ok(wait(&situation, &first_few(unpaid)));
    }
    advance_rotation(&situation, &change.authority, &supply)
}

fn take<'a>(step: Step, situation: &Situation<'a, '_>) -> Result<Action<'a>, PkiError> {
    if step.needs_key() && situation.seen.spare_key.is_none() {
        let old_key = situation
            .authority
            .as_ref()
            .and_then(|authority| authority.key.as_deref());
        return Ok(Action::GenerateKey(
            situation
                .pki
                .spec
                .authority
                .key
                .resolve(old_key.map(Key::shape)),
        ));
    }
    Ok(Action::Write(
        Change::by(step, situation)?.into_batch(situation)?,
    ))
}

/// A debt is stored before any pod pays it, and struck only afterwards.
fn tend_consumers<'a>(
    situation: &Situation<'a, '_>,
    agenda: &Agenda<'a, '_>,
    mut state: State,
    supply: &Rc<Supply>,
) -> Result<Option<Action<'a>>, PkiError> {
    let unseen = agenda.unseen(&state.ledger);
    if !unseen.is_empty() {
        return Ok(Some(Action::Look(unseen, supply.clone())));
    }
    agenda.book(&mut state.ledger);
    if let Some(batch) = writes::of_state(&state, situation)? {
        return Ok(Some(Action::Write(batch)));
    }
    if let Some(task) = agenda.task(&state.ledger, situation.intent.may_yield) {
        return Ok(Some(Action::Tend(task, supply.clone())));
    }
    let failures = agenda.failures();
    if situation.intent.may_yield && (agenda.is_blocked() || !failures.is_empty()) {
        return Ok(Some(Action::Stop(Stop::Yield)));
    }
    if failures.is_empty() {
        Ok(None)
    } else {
        Err(PkiError::Consumers(failures))
    }
}

/// `rotate --force`.
fn restart_at_once<'a>(
    situation: &Situation<'a, '_>,
    agenda: &Agenda<'a, '_>,
    mut state: State,
    supply: &Rc<Supply>,
) -> Result<Action<'a>, PkiError> {
    if let Some(task) = agenda.forced_task() {
        return Ok(Action::Tend(task, supply.clone()));
    }
    let failures = agenda.failures();
    if !failures.is_empty() {
        return Err(PkiError::Consumers(failures));
    }
    agenda.settle_all(&mut state.ledger);
    if let Some(batch) = writes::of_state(&state, situation)? {
        return Ok(Action::Write(batch));
    }
    Ok(match situation.seen.checkup {
        None => Action::Checkup {
            demand: Demand::Health,
            may_yield: false,
            supply: supply.clone(),
        },
        Some(_) => Action::Stop(Stop::Done),
    })
}

/// Such a rotation starts over with another new CA.
fn has_lost_next_key(situation: &Situation<'_, '_>, authority: &Authority) -> bool {
    situation.state.phase() == Some(Phase::Trust)
        && authority.next_key.is_none()
        && !matches!(situation.intent.goal, Goal::Prepare)
}

fn begin_rotation<'a>(
    situation: &Situation<'a, '_>,
    authority: &Authority,
) -> Result<Action<'a>, PkiError> {
    let Situation {
        pki,
        seen,
        state,
        now,
        ..
    } = situation;
    match &seen.checkup {
        None => Ok(Action::Checkup {
            demand: Demand::Answers,
            may_yield: situation.intent.may_yield,
            supply: Rc::new(supply::of(pki, seen, authority, state, *now)),
        }),
        Some(Verdict::Blocked) => Ok(Action::Stop(Stop::Yield)),
        Some(Verdict::Held(why)) => Ok(Action::Stop(Stop::Waiting(format!(
            "the CA rotation has not started: {why}"
        )))),
        Some(Verdict::Passed) => take(Step::Trust, situation),
    }
}

/// A phase ends once it is proven to have reached everyone, and `overlap` has passed since.
fn advance_rotation<'a>(
    situation: &Situation<'a, '_>,
    authority: &Authority,
    supply: &Rc<Supply>,
) -> Result<Action<'a>, PkiError> {
    let Situation {
        pki,
        seen,
        intent,
        now,
        ..
    } = *situation;
    let (Some(rotation), true) = (&situation.state.rotation, intent.advances()) else {
        return Ok(Action::Stop(Stop::Done));
    };
    if let Some(pending) = seen.pending(&pki.spec).first() {
        return Ok(wait(
            situation,
            &format!("{} does not exist yet", pending.located()),
        ));
    }
    let is_hurried = takeover::is_under_way(&pki.spec.authority, authority)
        && writes::is_a_leaf_due(situation, authority);
    let overlap = if is_hurried {
        Duration::ZERO
    } else {
        intent.overlap
    };
    let next = rotation::next_phase(rotation, overlap, now);
    if rotation.reached_at.is_some() && !matches!(next, Next::Take(_)) {
        return Ok(Action::Stop(Stop::Waiting(rotation::describe(
            rotation,
            intent.overlap,
            now,
        ))));
    }
    match (&seen.checkup, next) {
        (None, _) => Ok(Action::Checkup {
            demand: Demand::Proof {
                stored_at: rotation.since.unwrap_or(Time(0)),
            },
            may_yield: intent.may_yield,
            supply: supply.clone(),
        }),
        (Some(Verdict::Blocked), _) => Ok(Action::Stop(Stop::Yield)),
        (Some(Verdict::Held(why)), _) => Ok(wait(situation, why)),
        (Some(Verdict::Passed), Next::Take(step)) => {
            match guards::refuse_cutting_off(situation, authority, rotation) {
                Ok(()) => take(step, situation),
                Err(_) if intent.may_yield => Ok(Action::Stop(Stop::Yield)),
                Err(refusal) => Err(refusal),
            }
        }
        (Some(Verdict::Passed), Next::Held | Next::NotBefore(_)) => {
            let mut change = Change::by(Step::Keep, situation)?;
            change
                .state
                .rotation
                .iter_mut()
                .for_each(|rotation| rotation.reached_at = Some(now));
            Ok(Action::Write(change.into_batch(situation)?))
        }
    }
}

fn wait<'a>(situation: &Situation<'_, '_>, why: &str) -> Action<'a> {
    Action::Stop(Stop::Waiting(match &situation.state.rotation {
        Some(rotation) => format!("{}: {why}", rotation::standstill(rotation)),
        None => why.to_owned(),
    }))
}
