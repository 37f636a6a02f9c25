//! When a CA rotation starts, and when it moves on.
//!
//! A root and its followers, the components that sign below it, rotate as one: no phase ends before it has reached them all.

use std::time::Duration;

use super::action::Preflight;
use super::assess::{self, Settled, Todo};
use super::ca::authority::Authority;
use super::ca::guards;
use super::ca::rotation::{self, NextPhase};
use super::ca::step::Step;
use super::error::{EngineError, RotationStopped};
use super::input::{Input, PkiInput};
use super::leaves::issue;
use super::readers::outcome::Outcome;
use super::readers::preflight::Demand;
use super::request::Goal;
use super::stored::state::{Phase, Rotation};
use crate::error::{Class, Error, Result};

/// What a settled component does once its consumers have had their turn.
pub(super) enum Progress<'a> {
    Step(Todo<'a>),
    Preflight(Preflight),
    Ended(Outcome),
}

/// A root, and the followers that take part.
struct Family<'a, 'b> {
    root: &'b Settled<'a>,
    /// The root last.
    members: Vec<&'b Settled<'a>>,
}

/// Whether its followers take part in this run, wherever they stand in the plan.
pub(super) fn leads(input: Input<'_>) -> bool {
    let is_forced = input.request.force && matches!(input.request.goal, Goal::Rotate { .. });
    input.state.rotation.is_some() || input.wants_new_ca() || is_forced
}

/// A follower that has failed comes as its error.
pub(super) fn progress<'a>(
    root: &Settled<'a>,
    followers: Vec<Result<&Settled<'a>>>,
) -> Result<Progress<'a>> {
    if let Some(outcome) = root.interruption()? {
        return Ok(Progress::Ended(outcome));
    }
    let mut members = Vec::new();
    for follower in followers {
        let follower = follower?;
        if let Some(outcome) = follower.interruption()? {
            return Ok(Progress::Ended(outcome));
        }
        members.push(follower);
    }
    members.push(root);
    let family = Family { root, members };
    if root.is_forced() {
        return family.await_health();
    }
    let (Some(pki), Some(authority)) = (root.input.pki(), &root.authority) else {
        return Ok(Progress::Ended(
            root.pending_restarts()
                .map_or(Outcome::Done, Outcome::Waiting),
        ));
    };
    if pki.input.wants_new_ca() || must_start_over(pki, authority) {
        return family.start(pki, authority);
    }
    if let Some(why) = family
        .members
        .iter()
        .find_map(|member| member.pending_restarts())
    {
        return Ok(family.waiting(&why));
    }
    match &pki.input.state.rotation {
        Some(rotation) if pki.input.request.advances() => family.advance(pki, authority, rotation),
        _ => Ok(Progress::Ended(Outcome::Done)),
    }
}

/// A rotation that has lost the new CA's key needs another new CA.
fn must_start_over(pki: PkiInput<'_>, authority: &Authority) -> bool {
    pki.input.state.phase() == Some(Phase::Trust)
        && authority.incoming().is_none()
        && !matches!(pki.input.request.goal, Goal::Prepare)
}

impl<'a> Family<'a, '_> {
    /// The root's own pending restarts don't hold it up, since the trust phase restarts those pods anyway.
    fn start(&self, pki: PkiInput<'a>, authority: &Authority) -> Result<Progress<'a>> {
        let followers = &self.members[..self.members.len() - 1];
        if let Some(why) = followers
            .iter()
            .find_map(|follower| follower.pending_restarts())
        {
            return Ok(self.waiting(&why));
        }
        if let Some(progress) = self.preflight(Demand::Answers)? {
            return Ok(progress);
        }
        Ok(Progress::Step(assess::take(
            pki,
            Step::Trust,
            Some(authority),
        )?))
    }

    /// A phase ends once it is proven to have reached everyone, and `overlap` has passed since.
    fn advance(
        &self,
        pki: PkiInput<'a>,
        authority: &Authority,
        rotation: &Rotation,
    ) -> Result<Progress<'a>> {
        let input = pki.input;
        let mut absent = self
            .members
            .iter()
            .flat_map(|member| member.input.absent_objects());
        if let Some(object) = absent.next() {
            return Ok(self.waiting(&format!("{} does not exist yet", object.located())));
        }
        let next = next_phase(pki, authority, rotation);
        if rotation.reached_at.is_some() && !matches!(next, NextPhase::Take(_)) {
            let why = rotation::describe(rotation, input.request.overlap, input.now);
            return Ok(Progress::Ended(Outcome::Waiting(why)));
        }
        if let Some(progress) = self.preflight(Demand::Proof {
            stored_at: rotation.since,
        })? {
            return Ok(progress);
        }
        let NextPhase::Take(step) = next else {
            let mut state = self.root.state.clone();
            state.rotation = Some(Rotation {
                reached_at: Some(input.now),
                ..rotation.clone()
            });
            let batch = self.root.state_batch(&state)?;
            return Ok(batch.map_or(Progress::Ended(Outcome::Done), |batch| {
                Progress::Step(Todo::Write(batch))
            }));
        };
        for member in &self.members {
            let passes = guards::refuse_passing_over(member.input, authority, rotation);
            match passes.and_then(|()| guards::refuse_cutting_off(member.input, rotation)) {
                Ok(None) => {}
                Ok(Some(why)) => return Ok(self.waiting(&why)),
                // An upgrade that has nothing to do with it must still pass.
                Err(hold @ EngineError::WouldCutOff { .. }) if input.run.command.is_post_hook => {
                    return Ok(self.waiting(&hold.to_string()));
                }
                Err(_) if input.request.placement.may_yield => {
                    return Ok(Progress::Ended(Outcome::Blocked));
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Ok(Progress::Step(assess::take(pki, step, Some(authority))?))
    }

    /// After `--force` has deleted the pods.
    fn await_health(&self) -> Result<Progress<'a>> {
        match self.root.input.observed.preflight.clone() {
            None => Ok(Progress::Preflight(self.request(Demand::Health))),
            Some(found) => found.map(|_| Progress::Ended(Outcome::Done)),
        }
    }

    /// None once it has passed.
    fn preflight(&self, demand: Demand) -> Result<Option<Progress<'a>>> {
        let may_yield = self.root.input.request.placement.may_yield;
        Ok(match &self.root.input.observed.preflight {
            Some(Ok(Outcome::Done)) => None,
            Some(Ok(Outcome::Waiting(why))) => Some(self.waiting(why)),
            Some(Ok(Outcome::Blocked) | Err(_)) if may_yield => {
                Some(Progress::Ended(Outcome::Blocked))
            }
            Some(Err(error)) => return Err(error.clone()),
            None | Some(Ok(Outcome::Blocked | Outcome::Superseded)) => {
                Some(Progress::Preflight(self.request(demand)))
            }
        })
    }

    fn request(&self, demand: Demand) -> Preflight {
        let members = self.members.iter();
        Preflight {
            root: self.root.input.place,
            components: members
                .map(|member| (member.input.place, member.material.clone()))
                .collect(),
            demand,
            others_wait: false,
        }
    }

    fn waiting(&self, why: &str) -> Progress<'a> {
        let input = self.root.input;
        Progress::Ended(Outcome::Waiting(match &input.state.rotation {
            Some(rotation) => format!("{}: {why}", rotation::standstill(rotation)),
            None if input.wants_new_ca() => format!("the CA rotation has not started: {why}"),
            None => why.to_owned(),
        }))
    }
}

pub(super) fn next_phase(
    pki: PkiInput<'_>,
    authority: &Authority,
    rotation: &Rotation,
) -> NextPhase {
    let overlap = if issue::is_any_waiting(pki, authority) {
        Duration::ZERO
    } else {
        pki.input.request.overlap
    };
    rotation::next_phase(rotation, overlap, pki.input.now)
}

/// Adds what a failure means for the rotation that is under way, or was asked for.
pub(super) fn explain(cause: Error, input: Input<'_>) -> Error {
    match &input.state.rotation {
        Some(rotation) => RotationStopped::InPhase {
            cause,
            standstill: rotation::standstill(rotation),
        }
        .into(),
        None if !input.wants_new_ca() || cause.class == Class::Refused => cause,
        None if input.world.has_restarted => RotationStopped::BeforeStart(cause).into(),
        None => RotationStopped::BeforeAnyRestart(cause).into(),
    }
}
