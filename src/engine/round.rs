//! One assessment of all components: which of them take part, and what each needs.

use std::collections::BTreeSet;

use super::action::{Batch, Preflight};
use super::assess::{Settled, Todo, assess};
use super::input::Input;
use super::phases::{self, Progress};
use super::readers::outcome::Outcome;
use super::readers::restarts::Task;
use super::request::Request;
use super::values::tidy;
use super::world::World;
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::objects::Address;

pub(super) struct Round<'a> {
    pub(super) world: &'a World,
    pub(super) request: &'a Request,
    pub(super) now: Time,
    /// In the plan's order.
    pub(super) components: Vec<Status<'a>>,
}

pub(super) enum Status<'a> {
    /// An earlier component has failed; or it is a guest, and its root isn't rotating.
    NotReached,
    /// The run has given up on it.
    Failed(Error),
    /// The run is about to.
    Refused(Error),
    /// It reads what an earlier component is about to write.
    Deferred,
    Active(Todo<'a>),
}

impl<'a> Round<'a> {
    pub(super) fn assess(world: &'a World, request: &'a Request, now: Time) -> Self {
        let mut round = Self {
            world,
            request,
            now,
            components: world
                .components
                .iter()
                .map(|_| Status::NotReached)
                .collect(),
        };
        let mut has_failure = false;
        let mut changing: BTreeSet<Address> = BTreeSet::new();
        for place in world.order.iter().copied() {
            let observed = &world.components[place];
            let status = round.status(place, has_failure, &changing);
            match &status {
                Status::Failed(error) => {
                    has_failure |= !error.is_confined() && !round.is_guest(place)
                }
                Status::NotReached | Status::Active(Todo::Settled(_)) => {}
                Status::Active(Todo::Write(batch)) => changing.extend(batch.changing().cloned()),
                _ => changing.extend(observed.component.written.iter().cloned()),
            }
            round.components[place] = status;
        }
        round
    }

    fn status(&self, place: usize, has_failure: bool, changing: &BTreeSet<Address>) -> Status<'a> {
        let observed = &self.world.components[place];
        if let Some(error) = &observed.failure {
            return Status::Failed(error.clone());
        }
        let root = observed.root.filter(|root| {
            !matches!(
                self.components[*root],
                Status::NotReached | Status::Failed(_)
            )
        });
        let is_led = root.is_some_and(|root| self.leads(root));
        if !is_led && (has_failure || self.is_guest(place)) {
            return Status::NotReached;
        }
        if root.is_some_and(|root| self.settled(root).is_none())
            || !observed.component.inputs.is_disjoint(changing)
        {
            return Status::Deferred;
        }
        match Input::new(self.world, self.request, place, self.now).and_then(assess) {
            Ok(todo) => Status::Active(todo),
            Err(error) => Status::Refused(error.into()),
        }
    }

    fn is_guest(&self, place: usize) -> bool {
        self.request.components[place].placement.is_guest
    }

    fn leads(&self, place: usize) -> bool {
        Input::new(self.world, self.request, place, self.now).is_ok_and(phases::leads)
    }

    pub(super) fn todos(&self) -> impl Iterator<Item = (usize, &Todo<'a>)> {
        self.components
            .iter()
            .enumerate()
            .filter_map(|(place, status)| match status {
                Status::Active(todo) => Some((place, todo)),
                _ => None,
            })
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.todos().filter_map(|(_, todo)| match todo {
            Todo::Write(batch) => Some(batch),
            _ => None,
        })
    }

    pub(super) fn settled(&self, place: usize) -> Option<&Settled<'a>> {
        match &self.components[place] {
            Status::Active(Todo::Settled(settled)) => Some(settled),
            _ => None,
        }
    }

    pub(super) fn all_settled(&self) -> impl Iterator<Item = &Settled<'a>> {
        (0..self.components.len()).filter_map(|place| self.settled(place))
    }

    /// The steps for consumers that may be taken now.
    pub(super) fn tasks(&self) -> Vec<(&Settled<'a>, Task)> {
        let mut tasks = Vec::new();
        for settled in self
            .all_settled()
            .filter(|settled| self.held_restarts(settled).is_none())
        {
            for task in settled.tasks() {
                let workload = settled.input.consumers()[task.consumer].object();
                let is_left_for_later =
                    task.is_blocked && settled.input.request.placement.may_yield;
                if !is_left_for_later && !self.has_failed_elsewhere(workload) {
                    tasks.push((settled, task));
                }
            }
        }
        tasks
    }

    /// A roll that has stopped for one component must not go on for another: the pods would load the material of both.
    fn has_failed_elsewhere(&self, workload: &Address) -> bool {
        let mut statuses = self
            .world
            .components
            .iter()
            .filter_map(|observed| observed.consumers.get(workload));
        statuses.any(|status| matches!(status.interruption, Some(Err(_))))
    }

    /// A `secrets` component restarts nothing before all that follows from its values is written.
    fn held_restarts(&self, settled: &Settled<'_>) -> Option<Outcome> {
        let input = settled.input;
        let placement = input.request.placement;
        let has_tasks = input.pki().is_none() && !settled.tasks().is_empty();
        if placement.has_later_readers
            && placement.may_yield
            && (has_tasks || input.pki().is_none() && tidy::is_replacing(input))
        {
            return Some(Outcome::Blocked);
        }
        if !has_tasks {
            return None;
        }
        let is_behind = |place: &usize| {
            let reader = &self.world.components[*place].component;
            !self.is_guest(*place)
                && !reader.inputs.is_disjoint(&input.component.written)
                && self.settled(*place).is_none_or(|reader| {
                    reader
                        .problems
                        .iter()
                        .any(|one| !one.problem.is_turned_down())
                })
        };
        let reader = (input.place + 1..self.components.len()).find(is_behind)?;
        let name = &self.world.components[reader].component.name;
        Some(Outcome::Waiting(format!(
            "its consumers restart once `{name}` has written what follows from its values"
        )))
    }

    /// Whether its values have reached all that follows from them, and every consumer of that.
    pub(super) fn has_spread(&self, settled: &Settled<'_>) -> bool {
        let input = settled.input;
        if !tidy::is_replacing(input)
            || input.request.placement.has_later_readers
            || !settled.is_finished()
        {
            return false;
        }
        let mut changed = input.component.written.clone();
        for place in (input.place + 1..self.components.len()).filter(|place| !self.is_guest(*place))
        {
            let reader = &self.world.components[place].component;
            if reader.inputs.is_disjoint(&changed) {
                continue;
            }
            if !self.settled(place).is_some_and(Settled::is_finished) {
                return false;
            }
            changed.extend(reader.written.iter().cloned());
        }
        true
    }

    pub(super) fn progress(&self, settled: &Settled<'a>) -> Result<Progress<'a>> {
        if let Some(outcome) = self.held_restarts(settled) {
            return Ok(Progress::Ended(outcome));
        }
        let root = settled.input.place;
        let mut followers = Vec::new();
        for (place, observed) in self.world.components.iter().enumerate() {
            if observed.root == Some(root) && self.leads(root) {
                followers.extend(match &self.components[place] {
                    Status::Failed(error) => Some(Err(error.clone())),
                    _ => self.settled(place).map(Ok),
                });
            }
        }
        phases::progress(settled, followers)
    }

    /// The preflights that are asked for, each with whether it has been left for later once.
    pub(super) fn preflights(&self) -> Vec<(Preflight, bool)> {
        let mut preflights = Vec::new();
        for settled in self.all_settled() {
            if let Ok(Progress::Preflight(preflight)) = self.progress(settled) {
                let is_blocked =
                    matches!(settled.input.observed.preflight, Some(Ok(Outcome::Blocked)));
                preflights.push((preflight, is_blocked));
            }
        }
        preflights
    }
}
