//! How a component stands, judged by the same rules that `deploy` acts on.

mod certificates;
mod consumers;
mod history;
mod readers;
mod rows;
mod values;
mod warnings;

pub(crate) use rows::{
    CertificateRow, Depth, Evidence, Finding, HistoryRow, ObjectRow, RotationRow, ServedRow,
    StaleRow, Status, ValueRow,
};
pub(crate) use warnings::{
    of_destroy as warnings_of_destroy, of_request as warnings_of_request,
    of_schedule as schedule_mismatches,
};

use super::action::ListPods;
use super::assess::{Todo, assess};
use super::ca::authority::Authority;
use super::ca::rotation::NextPhase;
use super::ca::{guards, rotation};
use super::calls::Call;
use super::diff::Diffs;
use super::error::EngineError;
use super::input::Input;
use super::material;
use super::phases;
use super::readers::consumer::Consumer;
use super::readers::newcomers;
use super::readers::restarts::RestartPlanner;
use super::request::Request;
use super::stored::restarts::Restarts;
use super::values::problem::ValueProblems;
use super::values::verified::Check;
use super::world::World;
use crate::clock::Time;
use crate::objects::Address;
use crate::plan::WrittenKeys;

/// Reports as much as can be seen, for a request that is at rest. The second part says why the CA can't be used as it is.
pub(crate) fn of(
    world: &World,
    request: &Request,
    place: usize,
    now: Time,
) -> Result<(Status, Option<EngineError>), EngineError> {
    let input = Input::new(world, request, place, now)?;
    let found = authority(input);
    let authority = found.as_ref().ok().and_then(Option::as_ref);
    let mut status = match input.pki() {
        Some(pki) => certificates::status(pki, authority, found.is_ok()),
        None => values::status(input),
    };
    values::add(input, &mut status)?;
    status.warnings.extend(warnings::of_plan(input));
    if input.pki().is_none() || authority.is_some() {
        let (planner, restarts) = planner(input, authority);
        consumers::add(input, &planner, &restarts, &mut status);
        readers::add(input, authority, &mut status);
    }
    status.history = history::rows(input);
    Ok((status, found.err()))
}

/// What `deploy` would refuse, once the consumers had passed their preflight.
pub(crate) fn refusal(
    world: &World,
    request: &Request,
    place: usize,
    now: Time,
) -> Result<(), EngineError> {
    let input = Input::new(world, request, place, now)?;
    let Todo::Settled(settled) = assess(input)? else {
        return Ok(());
    };
    if !settled.problems.is_empty() {
        return Err(ValueProblems(settled.problems).into());
    }
    let (Some(pki), Some(authority), Some(rotation)) =
        (input.pki(), &settled.authority, &input.state.rotation)
    else {
        return Ok(());
    };
    let is_due = matches!(
        phases::next_phase(pki, authority, rotation),
        NextPhase::Take(_)
    );
    if is_due && settled.pending_restarts().is_none() && input.absent_objects().is_empty() {
        guards::refuse_passing_over(input, authority, rotation)?;
        guards::refuse_cutting_off(input, rotation)?;
    }
    Ok(())
}

/// The checks that `of` and `refusal` need answers to. An answer may call for further checks.
pub(crate) fn checks(world: &World, request: &Request, places: &[usize], now: Time) -> Vec<Check> {
    let request = request.at_rest(now);
    let mut checks = Vec::new();
    for input in places
        .iter()
        .flat_map(|place| Input::new(world, &request, *place, now))
    {
        let before = checks.len();
        for spec in input.component.spec.data() {
            let assessment = super::values::writes::assess(input, spec, &WrittenKeys::new());
            checks.extend(
                assessment
                    .into_iter()
                    .flat_map(|assessment| assessment.checks),
            );
        }
        let has_data = !input.component.spec.data().is_empty();
        if has_data
            && checks.len() == before
            && let Ok(Todo::Verify(more)) = assess(input)
        {
            checks.extend(more);
        }
    }
    checks
}

/// The same for the logins.
pub(crate) fn calls(world: &World, request: &Request, places: &[usize], now: Time) -> Vec<Call> {
    let request = request.at_rest(now);
    let mut calls = Vec::new();
    for input in places
        .iter()
        .flat_map(|place| Input::new(world, &request, *place, now))
    {
        for spec in input
            .component
            .spec
            .data()
            .iter()
            .filter(|spec| spec.entries.iter().any(|entry| entry.login.is_some()))
        {
            let assessment = super::values::writes::assess(input, spec, &WrittenKeys::new());
            calls.extend(
                assessment
                    .into_iter()
                    .flat_map(|assessment| assessment.calls),
            );
        }
    }
    calls
}

/// The pods that the status has something to say about.
pub(crate) fn pods_to_list(
    world: &World,
    request: &Request,
    places: &[usize],
    now: Time,
) -> Vec<ListPods> {
    let mut request = request.at_rest(now);
    request.command.no_wait = false;
    let mut lists = Vec::new();
    for input in places
        .iter()
        .flat_map(|place| Input::new(world, &request, *place, now))
    {
        let authority = input.pki().and_then(|pki| pki.ca.usable());
        if input.pki().is_none() || authority.is_some() {
            let (planner, restarts) = planner(input, authority);
            let consumers = planner.unseen(&restarts);
            lists.push(ListPods {
                component: input.place,
                consumers,
                material: planner.material,
            });
        }
    }
    lists
}

/// The workloads of a component that are owed evictions.
pub(crate) fn awaiting_evictions(
    world: &World,
    request: &Request,
    place: usize,
    now: Time,
) -> Vec<Address> {
    let Ok(input) = Input::new(world, request, place, now) else {
        return Vec::new();
    };
    let is_awaiting = |consumer: &&Consumer| {
        let loaded = input.state.restarts.consumers.get(&consumer.object().id());
        let is_evicted = world
            .workload(consumer.object())
            .is_some_and(|workload| consumer.is_evicted(workload));
        is_evicted && loaded.is_some_and(|loaded| loaded.pending.is_some())
    };
    input
        .consumers()
        .iter()
        .filter(is_awaiting)
        .map(|consumer| consumer.object().clone())
        .collect()
}

/// The CA as it is stored, or what is known of a lost one that is being replaced.
fn authority(input: Input<'_>) -> Result<Option<Authority>, EngineError> {
    let Some(pki) = input.pki() else {
        return Ok(None);
    };
    input
        .stored
        .claims
        .refuse_conflicts(input.state.replacing, &input.run.command)?;
    let (_, authority) = rotation::first_step(pki)?;
    Ok(authority)
}

/// With the record of restarts as the next write would store it.
fn planner<'a>(input: Input<'a>, authority: Option<&Authority>) -> (RestartPlanner<'a>, Restarts) {
    let planner = input.restart_planner(material::of(input, authority, input.state).into());
    let mut restarts = input.state.restarts.clone();
    newcomers::note(input, &Diffs::new(), &mut restarts);
    planner.open_records(&mut restarts, false);
    (planner, restarts)
}
