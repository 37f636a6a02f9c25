//! What happens next. `deploy`, `rotate`, `--dry-run` and the model test all ask here.

use std::collections::BTreeSet;

use super::action::{Action, Batch, ListPods, Preflight, Restart, Target};
use super::assess::{Settled, Todo};
use super::diff::Diff;
use super::input::Input;
use super::phases::{self, Progress};
use super::readers::outcome::Outcome;
use super::readers::preflight::Demand;
use super::readers::restarts::Task;
use super::request::Request;
use super::round::{Round, Status};
use super::save::{self, Save};
use super::world::World;
use crate::clock::Time;
use crate::error::Result;
use crate::objects::Address;

/// The first rule that has something to do wins. So each relies on all above it being met.
pub(crate) fn next(world: &World, request: &Request, now: Time) -> Action {
    const RULES: [fn(&Round<'_>) -> Option<Action>; 14] = [
        refuse_what_would_harm,
        verify_stored_values,
        make_cas,
        reopen_an_unreached_phase,
        save_originals,
        write_material,
        call_servers,
        list_pods,
        record_restarts,
        restart_a_consumer,
        tidy_up,
        enter_the_next_phase,
        run_a_preflight,
        wait_for_what_is_blocked,
    ];
    let round = Round::assess(world, request, now);
    RULES
        .iter()
        .find_map(|rule| rule(&round))
        .unwrap_or_else(|| stop(&round))
}

fn refuse_what_would_harm(round: &Round<'_>) -> Option<Action> {
    round
        .components
        .iter()
        .enumerate()
        .find_map(|(place, status)| match status {
            Status::Refused(error) => Some(Action::Refuse(place, error.clone())),
            _ => None,
        })
}

fn verify_stored_values(round: &Round<'_>) -> Option<Action> {
    let mut all = Vec::new();
    for (_, todo) in round.todos() {
        if let Todo::Verify(checks) = todo {
            all.extend(checks.iter().cloned());
        }
    }
    (!all.is_empty()).then_some(Action::Verify(all))
}

fn make_cas(round: &Round<'_>) -> Option<Action> {
    let mut orders = Vec::new();
    for (place, todo) in round.todos() {
        if let Todo::MakeCa(order) = todo {
            orders.push((place, order.clone()));
        }
    }
    (!orders.is_empty()).then_some(Action::MakeCas(orders))
}

/// If a follower is only now getting what a phase brings, the root's `overlap` starts anew.
fn reopen_an_unreached_phase(round: &Round<'_>) -> Option<Action> {
    let late = round
        .batches()
        .filter(|batch| batch.diffs.values().any(Diff::brings_a_phase));
    let mut roots =
        late.filter_map(|batch| round.settled(round.world.components[batch.component].root?));
    roots.find_map(|root| {
        let mut state = root.state.clone();
        state.rotation.as_mut()?.reached_at.take()?;
        match root.state_batch(&state) {
            Ok(batch) => write(batch),
            Err(error) => Some(Action::Refuse(root.input.place, error.into())),
        }
    })
}

/// A value is in the state Secret before it is published.
fn save_originals(round: &Round<'_>) -> Option<Action> {
    let saves = round.todos().filter_map(|(_, todo)| match todo {
        Todo::Save(save) => Some(save.clone()),
        _ => None,
    });
    save(round, saves.collect())
}

fn write_material(round: &Round<'_>) -> Option<Action> {
    write(round.batches().cloned())
}

fn call_servers(round: &Round<'_>) -> Option<Action> {
    let mut all = Vec::new();
    for (_, todo) in round.todos() {
        if let Todo::Call(calls) = todo {
            all.extend(calls.iter().cloned());
        }
    }
    (!all.is_empty()).then_some(Action::Call(all))
}

fn list_pods(round: &Round<'_>) -> Option<Action> {
    let mut lists = Vec::new();
    for settled in round.all_settled() {
        let consumers = settled.unlisted_consumers();
        if !consumers.is_empty() {
            lists.push(ListPods {
                component: settled.input.place,
                consumers,
                material: settled.material.clone(),
            });
        }
    }
    (!lists.is_empty()).then_some(Action::ListPods(lists))
}

/// A pending restart is stored before any pod goes, and struck only afterwards.
fn record_restarts(round: &Round<'_>) -> Option<Action> {
    let mut batches = Vec::new();
    for settled in round.all_settled() {
        match settled.state_batch(&settled.state) {
            Ok(batch) => batches.extend(batch),
            Err(error) => return Some(Action::Refuse(settled.input.place, error.into())),
        }
    }
    write(batches).or_else(|| {
        save(
            round,
            round.all_settled().filter_map(Settled::save).collect(),
        )
    })
}

/// Every consumer gets a turn before any that is in trouble is waited for.
fn restart_a_consumer(round: &Round<'_>) -> Option<Action> {
    let tasks = round.tasks();
    let ready = tasks.iter().filter(|(_, task)| !task.is_blocked);
    let (settled, task) = ready.min_by_key(|(_, task)| task.priority)?;
    let has_other_work = tasks
        .iter()
        .any(|(other, other_task)| workload(other, other_task) != workload(settled, task))
        || round
            .preflights()
            .iter()
            .any(|(preflight, _)| !preflight.involves(settled.input.place));
    let others_wait =
        !settled.is_forced() && (settled.input.request.placement.may_yield || has_other_work);
    Some(restart(round, settled, task, others_wait))
}

fn tidy_up(round: &Round<'_>) -> Option<Action> {
    let mut batches = Vec::new();
    for settled in round.all_settled() {
        match settled.tidy_batch(round.has_spread(settled)) {
            Ok(batch) => batches.extend(batch),
            Err(error) => return Some(Action::Refuse(settled.input.place, error.into())),
        }
    }
    write(batches)
}

fn enter_the_next_phase(round: &Round<'_>) -> Option<Action> {
    round
        .all_settled()
        .find_map(|settled| match round.progress(settled) {
            Ok(Progress::Step(Todo::Verify(checks))) => Some(Action::Verify(checks)),
            Ok(Progress::Step(Todo::MakeCa(order))) => {
                Some(Action::MakeCas(vec![(settled.input.place, order)]))
            }
            Ok(Progress::Step(Todo::Save(one))) => save(round, vec![one]),
            Ok(Progress::Step(Todo::Write(batch))) => write([batch]),
            _ => None,
        })
}

fn run_a_preflight(round: &Round<'_>) -> Option<Action> {
    let preflights = round.preflights();
    let has_other_work = preflights.len() > 1;
    let (preflight, _) = preflights.into_iter().find(|(_, is_blocked)| !is_blocked)?;
    let may_yield = round.request.components[preflight.root].placement.may_yield;
    let others_wait = preflight.demand != Demand::Health && (may_yield || has_other_work);
    Some(Action::Preflight(Preflight {
        others_wait,
        ..preflight
    }))
}

fn wait_for_what_is_blocked(round: &Round<'_>) -> Option<Action> {
    if let Some((settled, task)) = round.tasks().iter().min_by_key(|(_, task)| task.priority) {
        return Some(restart(round, settled, task, false));
    }
    let (preflight, _) = round.preflights().into_iter().next()?;
    Some(Action::Preflight(preflight))
}

fn stop(round: &Round<'_>) -> Action {
    let outcome = |place: usize| -> Option<Result<Outcome>> {
        let outcome = match &round.components[place] {
            Status::Failed(error) => Err(error.clone()),
            _ => round
                .progress(round.settled(place)?)
                .map(|progress| match progress {
                    Progress::Ended(outcome) => outcome,
                    Progress::Step(_) | Progress::Preflight(_) => Outcome::Done,
                }),
        };
        Some(
            match Input::new(round.world, round.request, place, round.now) {
                Ok(input) => outcome.map_err(|error| phases::explain(error, input)),
                Err(_) => outcome,
            },
        )
    };
    Action::Stop((0..round.components.len()).map(outcome).collect())
}

fn save(round: &Round<'_>, saves: Vec<Save>) -> Option<Action> {
    Some(match save::batch(round.world, &saves)? {
        Ok(batch) => Action::Write(vec![batch]),
        Err((place, error)) => Action::Refuse(place, error.into()),
    })
}

/// As many of the batches as touch no object twice.
fn write(batches: impl IntoIterator<Item = Batch>) -> Option<Action> {
    let mut taken: BTreeSet<Address> = BTreeSet::new();
    let mut chosen = Vec::new();
    for batch in batches {
        if batch.diffs.keys().all(|object| !taken.contains(object)) {
            taken.extend(batch.diffs.keys().cloned());
            chosen.push(batch);
        }
    }
    (!chosen.is_empty()).then_some(Action::Write(chosen))
}

/// A pod that restarts loads the material of every component, so each that has a restart pending has its say.
fn restart(round: &Round<'_>, settled: &Settled<'_>, task: &Task, others_wait: bool) -> Action {
    let target = |settled: &Settled<'_>, consumer: usize| Target {
        component: settled.input.place,
        consumer,
        material: settled.material.clone(),
    };
    let object = workload(settled, task);
    let mut restart = Restart {
        target: target(settled, task.consumer),
        also: Vec::new(),
        excused: BTreeSet::new(),
        step: task.step.clone(),
        mark: task.mark.clone(),
        marks: BTreeSet::new(),
        others_wait,
    };
    for other in round.all_settled() {
        let Some((consumer, pods, mark)) = other.pending_pods(object) else {
            continue;
        };
        restart.excused.extend(pods);
        restart.marks.insert(mark);
        if other.input.place != settled.input.place {
            restart.also.push(target(other, consumer));
        }
    }
    Action::Restart(restart)
}

fn workload<'a>(settled: &Settled<'a>, task: &Task) -> &'a Address {
    settled.input.consumers()[task.consumer].object()
}
