//! A root and the components that sign below it rotate as one: no phase ends before it has reached them all. No I/O.

use super::definition::Definition;
use super::error::PkiError;
use super::intent::{Goal, Intent, Lead};
use super::observed::Observed;
use super::planner::{self, Action};
use super::rotation::{self, Next};
use super::state::{Rotation, State};
use super::{places, writes};
use crate::clock::Time;
use crate::components::chore::{Chore, Stop};
use crate::objects::Address;
use crate::store::Record;

/// The root, or the follower at this place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Member {
    Root,
    Follower(usize),
}

/// In the order in which the family does them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Write,
    Tend,
    /// Some member can't go on, so no phase will.
    Halt,
    FollowerCheckup,
    Root,
    Done,
}

type Answer<'a> = Result<Action<'a>, PkiError>;

/// Asks the planner for each member, and tells who does what.
pub(super) fn next<'a>(
    pki: &'a Definition,
    seen: &Observed,
    intent: &Intent,
    now: Time,
) -> Result<(Member, Action<'a>), PkiError> {
    let own = planner::next(pki, seen, intent, now);
    let mut first = (stage(Member::Root, &own), Member::Root, own);
    let lead = match &first {
        (Stage::Write, ..) => None,
        _ if pki.followers.is_empty() => None,
        (.., own) => lead(
            own,
            State::load(&pki.spec, &seen.snapshot)?.rotation,
            intent,
            now,
        ),
    };
    let Some(lead) = lead else {
        return Ok((Member::Root, first.2?));
    };
    if seen.followers.is_empty() {
        return Ok((Member::Root, Action::MeetFollowers));
    }
    let goal = if matches!(intent.goal, Goal::Prepare) {
        Goal::Prepare
    } else {
        Goal::Follow(lead.clone())
    };
    let following = Intent {
        goal,
        ..intent.clone()
    };
    for (place, (follower, its_seen)) in pki.followers.iter().zip(&seen.followers).enumerate() {
        let member = Member::Follower(place);
        let answer = planner::next(follower, its_seen, &following, now);
        if let Ok(Action::Do(Chore::Write(batch))) = &answer {
            let is_reached = lead
                .rotation
                .as_ref()
                .is_some_and(|rotation| rotation.reached_at.is_some());
            if is_reached && writes::brings_a_phase(&batch.writes) {
                return Ok((Member::Root, planner::reopen_phase(pki, seen, intent, now)?));
            }
            return Ok((member, answer?));
        }
        if stage(member, &answer) < first.0 {
            first = (stage(member, &answer), member, answer);
        }
    }
    match (first.1, first.2?) {
        (Member::Follower(_), Action::Stop(Stop::Waiting(why))) => {
            let state = lead.rotation.as_ref().map_or(
                "the CA rotation has not started".to_owned(),
                rotation::standstill,
            );
            Ok((
                Member::Root,
                Action::Stop(Stop::Waiting(format!("{state}: {why}"))),
            ))
        }
        answer => Ok(answer),
    }
}

/// None outside a rotation, where each component looks after itself.
fn lead(own: &Answer<'_>, rotation: Option<Rotation>, intent: &Intent, now: Time) -> Option<Lead> {
    let demand = match own {
        Ok(Action::Checkup { demand, .. }) => Some(*demand),
        Err(error) if !matches!(error, PkiError::Consumers(_)) => return None,
        _ => None,
    };
    let is_asked_for = if intent.force {
        matches!(intent.goal, Goal::Rotate { .. })
    } else {
        demand.is_some()
    };
    if rotation.is_none() && !is_asked_for {
        return None;
    }
    let next = rotation
        .as_ref()
        .map(|rotation| rotation::next_phase(rotation, intent.overlap, now));
    Some(Lead {
        rotation,
        demand,
        is_advancing: matches!(next, Some(Next::Take(_))),
    })
}

fn stage(member: Member, answer: &Answer<'_>) -> Stage {
    match (member, answer) {
        (_, Ok(Action::GenerateKey(_) | Action::MeetFollowers | Action::Do(Chore::Write(_)))) => {
            Stage::Write
        }
        (_, Ok(Action::Do(_))) => Stage::Tend,
        (_, Err(_) | Ok(Action::Stop(Stop::Yield))) => Stage::Halt,
        (Member::Root, Ok(_)) => Stage::Root,
        (Member::Follower(_), Ok(Action::Checkup { .. })) => Stage::FollowerCheckup,
        (Member::Follower(_), Ok(Action::Stop(Stop::Waiting(_)))) => Stage::Halt,
        (Member::Follower(_), Ok(Action::Stop(Stop::Done))) => Stage::Done,
    }
}

impl Member {
    pub(super) fn of<'a, 'b>(
        self,
        pki: &'a Definition,
        seen: &'b mut Observed,
    ) -> (&'a Definition, &'b mut Observed) {
        match self {
            Self::Root => (pki, seen),
            Self::Follower(place) => (&pki.followers[place], &mut seen.followers[place]),
        }
    }

    /// Tells the other members what this one has just written to these objects.
    pub(super) fn share(
        self,
        written: &[Address],
        changes_data: bool,
        pki: &Definition,
        seen: &mut Observed,
    ) {
        if seen.followers.is_empty() {
            return;
        }
        let snapshot = &self.of(pki, seen).1.snapshot;
        let records: Vec<(&Address, Record)> = written
            .iter()
            .filter_map(|address| Some((address, snapshot.record(address)?.clone())))
            .collect();
        let members = (0..seen.followers.len())
            .map(Member::Follower)
            .chain([Member::Root]);
        for other in members.filter(|other| *other != self) {
            let (its, its_seen) = other.of(pki, seen);
            let read = places::read(&its.spec);
            for (address, record) in records.iter().filter(|(address, _)| read.contains(address)) {
                let old = its_seen
                    .snapshot
                    .records
                    .insert((*address).clone(), record.clone());
                if old.is_none_or(|old| old.data != record.data) {
                    its_seen.note_new_material(&its.spec);
                }
            }
            if changes_data {
                its_seen.checkup = None;
            }
        }
    }
}
