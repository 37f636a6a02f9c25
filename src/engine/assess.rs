//! What one component needs before its stored material agrees with the plan.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::action::Batch;
use super::ca::authority::{Authority, Ca};
use super::ca::step::{CaOrder, Step};
use super::ca::{guards, rotation};
use super::calls::Call;
use super::diff::Diffs;
use super::error::{ConsumersFailed, EngineError};
use super::input::{Input, PkiInput};
use super::material;
use super::overwrite;
use super::readers::material::Material;
use super::readers::outcome::Outcome;
use super::readers::restarts::{RestartPlanner, Task, uids};
use super::save::Save;
use super::stored::state::State;
use super::values::problem::{Problem, ValueProblem, ValueProblems};
use super::values::verified::Check;
use super::values::{given, tidy};
use super::writes::{self, Change};
use crate::error::Result;
use crate::objects::Address;
use crate::plan::WrittenKeys;
use crate::prose::first_few;

pub(super) enum Todo<'a> {
    Verify(Vec<Check>),
    Call(Vec<Call>),
    MakeCa(CaOrder),
    Save(Save),
    Write(Batch),
    Settled(Box<Settled<'a>>),
}

/// A component whose material is all stored, as far as it can be. What remains is up to its consumers.
pub(super) struct Settled<'a> {
    pub(super) input: Input<'a>,
    /// None for a `secrets` component.
    pub(super) authority: Option<Authority>,
    pub(super) material: Rc<Material>,
    /// As it should be stored, with what is known of the pods.
    pub(super) state: State,
    /// The values that can't be written. A certificate that they follow from stays as it is.
    pub(super) problems: Vec<ValueProblem>,
    planner: RestartPlanner<'a>,
}

/// Refuses what is someone else's, a CA that is lost or swapped, and what running pods would suffer from.
pub(super) fn assess(input: Input<'_>) -> Result<Todo<'_>, EngineError> {
    let takes_unproven = input.request.force || input.state.replacing;
    input
        .stored
        .claims
        .refuse_conflicts(takes_unproven, &input.run.command)?;
    let Some(pki) = input.pki() else {
        return todo(input, Change::of_secrets(input)?);
    };
    let (step, before) = rotation::first_step(pki)?;
    guards::check(pki, step, before.as_ref())?;
    if step == Step::Trust && !rotation::takes_over(pki) {
        // The rotation away from a lost CA starts as any other does, after a preflight.
        return Ok(Todo::Settled(Settled::new(
            input,
            before,
            input.state.clone(),
            Vec::new(),
        )));
    }
    take(pki, step, before.as_ref())
}

pub(super) fn take<'a>(
    pki: PkiInput<'a>,
    step: Step,
    before: Option<&Authority>,
) -> Result<Todo<'a>, EngineError> {
    let made = match (
        step.order(&pki.spec.authority, before),
        &pki.input.observed.new_ca,
    ) {
        (None, _) => None,
        (Some(order), Some((met, signer))) if order == *met => Some(signer),
        (Some(order), _) => return Ok(Todo::MakeCa(order)),
    };
    todo(pki.input, Change::of_pki(pki, step, before, made)?)
}

fn todo(input: Input<'_>, mut change: Change) -> Result<Todo<'_>, EngineError> {
    if !change.unwritten.checks.is_empty() {
        return Ok(Todo::Verify(change.unwritten.checks));
    }
    // A `secrets` component writes all of its values or none. Certificates are renewed as far as they can be.
    let is_stuck = match input.pki() {
        None => change
            .unwritten
            .problems
            .iter()
            .any(|one| !one.problem.is_turned_down()),
        Some(_) => change.diffs.is_empty() && writes::holds_bundle(input, &change.unwritten),
    };
    if is_stuck {
        return Err(ValueProblems(change.unwritten.problems).into());
    }
    if !change.unwritten.calls.is_empty() {
        return Ok(Todo::Call(change.unwritten.calls));
    }
    if let Some(save) = change.take_save(input)? {
        return Ok(Todo::Save(save));
    }
    change.spare(input)?;
    if !change.diffs.is_empty() {
        return Ok(Todo::Write(change.into_batch(input)?));
    }
    Ok(Todo::Settled(Settled::new(
        input,
        change.authority,
        change.state,
        change.unwritten.problems,
    )))
}

impl<'a> Settled<'a> {
    fn new(
        input: Input<'a>,
        authority: Option<Authority>,
        state: State,
        problems: Vec<ValueProblem>,
    ) -> Box<Self> {
        let material = Rc::new(material::of(input, authority.as_ref(), &state));
        let planner = input.restart_planner(material.clone());
        let mut settled = Self {
            input,
            authority,
            material,
            state,
            problems,
            planner,
        };
        let is_force_over = settled.planner.forced_task(&input.world.deleted).is_none()
            && settled.planner.failures().is_empty();
        if settled.is_forced() && is_force_over {
            settled.planner.settle_all(&mut settled.state.restarts);
        } else if settled.restarts_in_order() {
            settled.planner.record(&mut settled.state.restarts);
        }
        Box::new(settled)
    }

    /// Whether `--force` restarts all pods at once.
    pub(super) fn is_forced(&self) -> bool {
        self.input.request.force && self.problems.is_empty()
    }

    fn has_lost_ca(&self) -> bool {
        self.authority
            .as_ref()
            .is_some_and(|authority| matches!(authority.ca, Ca::Lost(_)))
    }

    fn restarts_in_order(&self) -> bool {
        !self.is_forced() && !self.has_lost_ca()
    }

    /// The consumers whose pods must be listed before anything can be decided.
    pub(super) fn unlisted_consumers(&self) -> Vec<usize> {
        if self.restarts_in_order() {
            self.planner.unseen(&self.state.restarts)
        } else {
            Vec::new()
        }
    }

    /// The write that stores `state`, unless it is stored.
    pub(super) fn state_batch(&self, state: &State) -> Result<Option<Batch>, EngineError> {
        if self.has_lost_ca() {
            return Ok(None);
        }
        let batch = writes::batch(self.input, Diffs::new(), state)?;
        Ok(Some(batch).filter(|batch| !batch.diffs.is_empty()))
    }

    /// The same for a `secrets` component, whose record lies in the state Secret.
    pub(super) fn save(&self) -> Option<Save> {
        Save::of(self.input)
            .with_restarts(self.input, &self.state.restarts)
            .unless_empty()
    }

    /// Whether all its material is stored, and has reached its consumers.
    pub(super) fn is_finished(&self) -> bool {
        self.interruption()
            .map_or_else(|error| error.is_hold(), |outcome| outcome.is_none())
            && self.tasks().is_empty()
            && self.pending_restarts().is_none()
    }

    /// The write that ends its renames, and its replacements if they have `spread`.
    pub(super) fn tidy_batch(&self, has_spread: bool) -> Result<Option<Batch>, EngineError> {
        let input = self.input;
        let mut diffs = if has_spread {
            tidy::finish_replacements(input)
        } else {
            Diffs::new()
        };
        if diffs.is_empty() {
            diffs = given::remove_withdrawn(input);
        }
        if diffs.is_empty() && self.is_finished() {
            diffs = tidy::remove_renamed_keys(input);
        }
        let check = overwrite::Check {
            input,
            authorities: Vec::new(),
            derived: &WrittenKeys::new(),
        };
        if diffs.is_empty() || self.has_lost_ca() || !check.objections(&diffs).is_empty() {
            return Ok(None);
        }
        writes::batch(input, diffs, &self.state).map(Some)
    }

    pub(super) fn tasks(&self) -> Vec<Task> {
        if self.is_forced() {
            return Vec::from_iter(self.planner.forced_task(&self.input.world.deleted));
        }
        // A pod that restarted would give up a password that works for one that doesn't.
        let is_refused = |one: &ValueProblem| matches!(one.problem, Problem::LoginRefused { .. });
        if self.has_lost_ca() || self.problems.iter().any(is_refused) {
            Vec::new()
        } else {
            self.planner.tasks(&self.state.restarts)
        }
    }

    /// The consumer that this workload is, if it has a restart pending; the UIDs of the pods that are yet to go; and the restart's name.
    pub(super) fn pending_pods(
        &self,
        workload: &Address,
    ) -> Option<(usize, BTreeSet<String>, String)> {
        let mut records = self.planner.records(&self.state.restarts);
        let (consumer, entry, loaded) =
            records.find(|(_, entry, _)| entry.consumer.object() == workload)?;
        let pending = self.planner.pending_pods(entry, loaded);
        let is_concerned =
            (loaded.pending.is_some() || self.is_forced()) && !entry.consumer.is_left_alone();
        is_concerned.then(|| {
            (
                consumer,
                &uids(&pending.restarting) | &uids(&pending.reloading),
                loaded.mark(),
            )
        })
    }

    /// What keeps the component from going on: a consumer in trouble, or a value.
    pub(super) fn interruption(&self) -> Result<Option<Outcome>> {
        let failures = self.planner.failures();
        let may_yield = self.input.request.placement.may_yield && !self.is_forced();
        if may_yield && (self.planner.is_blocked() || !failures.is_empty()) {
            return Ok(Some(Outcome::Blocked));
        }
        if self.tasks().iter().any(|task| task.is_blocked) {
            return Ok(Some(Outcome::Blocked));
        }
        if !failures.is_empty() {
            return Err(ConsumersFailed(failures).into());
        }
        if !self.problems.is_empty() {
            return Err(ValueProblems(self.problems.clone()).into());
        }
        Ok(None)
    }

    /// The restarts that are left to a later run, in words.
    pub(super) fn pending_restarts(&self) -> Option<String> {
        let pending = self.planner.pending(&self.state.restarts);
        (!pending.is_empty()).then(|| first_few(pending))
    }
}
