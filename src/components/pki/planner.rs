//! What happens next, and why. `deploy`, `rotate`, `status`, `--dry-run` and the model test all ask here. No I/O.

use std::rc::Rc;
use std::time::Duration;

use super::authority::Authority;
use super::definition::Definition;
use super::error::PkiError;
use super::intent::{Goal, Intent, Lead};
use super::observed::Observed;
use super::rotation::{self, Next};
use super::situation::Situation;
use super::state::State;
use super::step::Step;
use super::writes::{self, Change};
use super::{guards, supply, takeover};
use crate::clock::Time;
use crate::components::chore::{self, Chore, ConsumersFailed, Stop, Tending};
use crate::components::data::DataError;
use crate::consumers::checkup::{Demand, Verdict};
use crate::consumers::ledger::Ledger;
use crate::consumers::{Agenda, Supply};
use crate::lifecycle::Phase;

use crate::prose::first_few;
use crate::x509::{Key, KeyShape};

pub(super) enum Action<'a> {
    /// For a new CA.
    GenerateKey(KeyShape),
    Do(Chore<'a>),
    /// Read what the followers have stored.
    MeetFollowers,
    /// Wait until every consumer meets the demand.
    Checkup {
        demand: Demand,
        may_yield: bool,
        supply: Rc<Supply>,
    },
    Stop(Stop),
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

    // Every leaf and bundle agrees with it, and every value with those.
    let change = Change::by(Step::Keep, &situation)?;
    if change.changes_objects() {
        return write(change, &situation);
    }
    if change.holds_bundle {
        return Err(DataError(change.obstacles).into());
    }

    // Every consumer has that material, as far as this run can see to it.
    let supply = Rc::new(supply::for_run(
        &situation,
        &change.authority,
        &change.state,
    ));
    let agenda = Agenda::new(
        seen.consumers(pki),
        &seen.fleet,
        &supply,
        intent.may_restart,
        now,
    );
    if intent.force && change.obstacles.is_empty() {
        return restart_at_once(&situation, &agenda, change.state, &supply);
    }
    if let Some(action) = tend_consumers(&situation, &agenda, change.state, &supply)? {
        return Ok(action);
    }

    // Only then does a rotation start, or move on.
    if !change.obstacles.is_empty() {
        return Err(DataError(change.obstacles).into());
    }
    if situation.request.rotation || has_lost_next_key(&situation, &change.authority) {
        return begin_rotation(&situation, &change.authority);
    }
    let unpaid = agenda.unpaid(&situation.state.ledger);
    if !unpaid.is_empty() {
        return Ok(wait(&situation, &first_few(unpaid)));
    }
    match &intent.goal {
        Goal::Follow(lead) => follow(&situation, lead, &change.authority, &supply),
        _ => advance_rotation(&situation, &change.authority, &supply),
    }
}

/// Starts `overlap` anew, since the phase turns out not to have reached everyone.
pub(super) fn reopen_phase<'a>(
    pki: &'a Definition,
    seen: &Observed,
    intent: &Intent,
    now: Time,
) -> Result<Action<'a>, PkiError> {
    note_reached(None, &Situation::assess(pki, seen, intent, now)?)
}

fn note_reached<'a>(
    reached_at: Option<Time>,
    situation: &Situation<'a, '_>,
) -> Result<Action<'a>, PkiError> {
    let mut change = Change::by(Step::Keep, situation)?;
    if let Some(rotation) = &mut change.state.rotation {
        rotation.reached_at = reached_at;
    }
    write(change, situation)
}

fn write<'a>(change: Change<'a>, situation: &Situation<'a, '_>) -> Result<Action<'a>, PkiError> {
    Ok(Action::Do(Chore::Write(change.into_batch(situation)?)))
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
    write(Change::by(step, situation)?, situation)
}

fn tend_consumers<'a>(
    situation: &Situation<'a, '_>,
    agenda: &Agenda<'a, '_>,
    state: State,
    supply: &Rc<Supply>,
) -> Result<Option<Action<'a>>, PkiError> {
    let ledger = state.ledger.clone();
    let store = |ledger: &Ledger| {
        writes::of_state(
            &State {
                ledger: ledger.clone(),
                ..state
            },
            situation,
        )
    };
    match chore::for_consumers(agenda, ledger, supply, situation.intent.may_yield, store)? {
        Tending::Do(chore) => Ok(Some(Action::Do(chore))),
        Tending::Yield => Ok(Some(Action::Stop(Stop::Yield))),
        Tending::Failed(failures) => Err(failures.into()),
        Tending::Done => Ok(None),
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
        return Ok(Action::Do(Chore::Tend(task, supply.clone())));
    }
    let failures = agenda.failures();
    if !failures.is_empty() {
        return Err(ConsumersFailed(failures).into());
    }
    agenda.settle_all(&mut state.ledger);
    if let Some(batch) = writes::of_state(&state, situation)? {
        return Ok(Action::Do(Chore::Write(batch)));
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
            note_reached(Some(now), situation)
        }
    }
}

/// Done once the consumers meet what the root demands.
fn follow<'a>(
    situation: &Situation<'a, '_>,
    lead: &Lead,
    authority: &Authority,
    supply: &Rc<Supply>,
) -> Result<Action<'a>, PkiError> {
    let (Some(demand), may_yield) = (lead.demand, situation.intent.may_yield) else {
        return Ok(Action::Stop(Stop::Done));
    };
    if let (Some(pending), Some(_)) = (
        situation.seen.pending(&situation.pki.spec).first(),
        &lead.rotation,
    ) {
        return Ok(wait(
            situation,
            &format!("{} does not exist yet", pending.located()),
        ));
    }
    match &situation.seen.checkup {
        None => {
            return Ok(Action::Checkup {
                demand,
                may_yield,
                supply: supply.clone(),
            });
        }
        Some(Verdict::Blocked) => return Ok(Action::Stop(Stop::Yield)),
        Some(Verdict::Held(why)) => return Ok(wait(situation, why)),
        Some(Verdict::Passed) => {}
    }
    if let (Some(rotation), true) = (&lead.rotation, lead.is_advancing) {
        guards::refuse_cutting_off(situation, authority, rotation)?;
    }
    Ok(Action::Stop(Stop::Done))
}

fn wait<'a>(situation: &Situation<'_, '_>, why: &str) -> Action<'a> {
    Action::Stop(Stop::Waiting(match &situation.state.rotation {
        Some(rotation) => format!("{}: {why}", rotation::standstill(rotation)),
        None => why.to_owned(),
    }))
}
