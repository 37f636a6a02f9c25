//! What must be written for a component's objects and its state to agree with the plan.

use std::collections::{BTreeMap, BTreeSet};

use super::action::Batch;
use super::ca::authority::{Authority, Signer};
use super::ca::step::Step;
use super::component::Spec;
use super::diff::{Diff, Diffs, Reason};
use super::error::EngineError;
use super::input::{Input, PkiInput};
use super::leaves::{bundles, issue};
use super::material;
use super::readers::{newcomers, revision};
use super::request::Goal;
use super::save::Save;
use super::stored::marks::Marks;
use super::stored::restarts::Piece;
use super::stored::state::State;
use super::stored::state_secret::Slot;
use super::stored::{slot, state};
use super::values::problem::{Problem, ValueProblem, ValueProblems};
use super::values::writes::{self as values, Unwritten};
use super::{keep, orphans, overwrite, ownership, removals};
use crate::objects::Address;
use crate::plan::KeyAddress;

/// A component after one batch of writes.
pub(super) struct Change {
    /// None for a `secrets` component.
    pub(super) authority: Option<Authority>,
    pub(super) state: State,
    /// Without the state.
    pub(super) diffs: Diffs,
    pub(super) unwritten: Unwritten,
    step: Step,
    before: Option<Authority>,
}

impl Change {
    pub(super) fn of_secrets(input: Input<'_>) -> Result<Self, EngineError> {
        let mut diffs = marks(input);
        let unwritten = values::add(input, &mut diffs)?;
        reduce(input, &mut diffs);
        let mut state = input.state.clone();
        newcomers::note(input, &diffs, &mut state.restarts);
        if !input.consumers().is_empty() {
            open_records(input, None, !diffs.is_empty(), &mut state)?;
        }
        Ok(Self {
            authority: None,
            step: Step::Keep,
            before: None,
            state,
            diffs,
            unwritten,
        })
    }

    /// `made` is what the step's order has brought.
    pub(super) fn of_pki(
        pki: PkiInput<'_>,
        step: Step,
        before: Option<&Authority>,
        made: Option<&Signer>,
    ) -> Result<Self, EngineError> {
        let input = pki.input;
        let spec = &pki.spec.authority;
        let mut state = input.state.clone();
        let authority = step.apply(spec, before, made, &mut state, input.now)?;

        if spec.max_age.is_some() && step == Step::Keep && pki.key_since().is_none() {
            state.adopted_at = Some(input.now);
        }
        state.kept = issue::kept_keys(pki);
        let mut diffs = marks(input);
        let lost_keys = issue::add(pki, &authority, &state, &mut diffs)?;
        bundles::add(pki, &authority, &state, &mut diffs);
        if step != Step::Keep {
            add_authority(
                pki,
                step,
                &authority,
                diffs.entry(spec.secret.clone()).or_default(),
            );
        }
        let mut unwritten = values::add(input, &mut diffs)?;
        unwritten.problems.extend(lost_keys);
        if step != Step::Keep
            && unwritten
                .held
                .get(&spec.secret)
                .is_some_and(|keys| !keys.is_empty())
        {
            return Err(ValueProblems(unwritten.problems).into());
        }
        reduce(input, &mut diffs);

        if matches!(step, Step::Create | Step::Replace) {
            state.replacing |= !pki.evidence.bundles.is_empty();
        } else if diffs.is_empty() && !holds_bundle(input, &unwritten) {
            state.replacing = false;
        }
        if step == Step::Keep && bundles::has_drifted(pki, &authority) {
            state
                .restarts
                .consumers
                .values_mut()
                .for_each(|loaded| loaded.outdate_trust());
        }
        note_in_rotation(pki, step, &diffs, &mut state);
        if !input.consumers().is_empty() {
            state.restarts.revision = Some(revision::of(pki, &authority, &state));
            open_records(
                input,
                before.or(Some(&authority)),
                !diffs.is_empty(),
                &mut state,
            )?;
        }
        Ok(Self {
            authority: Some(authority),
            step,
            before: before.cloned(),
            state,
            diffs,
            unwritten,
        })
    }

    /// What the state Secrets must hold before anything else is written.
    pub(super) fn take_save(&mut self, input: Input<'_>) -> Result<Option<Save>, EngineError> {
        let save =
            std::mem::take(&mut self.unwritten.save).with_restarts(input, &self.state.restarts);
        if !save.new.is_empty() {
            // A password is not replaced if it, or what follows from it, could never be written.
            refuse_immutable(input, self.unwritten.later.iter())?;
        }
        for new in save.new.iter().filter(|new| new.slot == Slot::Pending) {
            refuse_stuck_followers(input, &new.place)?;
        }
        Ok(save.unless_empty())
    }

    /// Leaves out each object in which something would be lost. Only renewals go on without it.
    pub(super) fn spare(&mut self, input: Input<'_>) -> Result<(), EngineError> {
        let authorities = self.before.iter().chain(&self.authority).collect();
        let check = overwrite::Check {
            input,
            authorities,
            derived: &self.unwritten.derived,
        };
        let problems = check.objections(&self.diffs);
        let is_renewal = input.pki().is_some()
            && !input.request.force
            && matches!(self.step, Step::Keep | Step::Renew { .. });
        let is_needed = |problem: &ValueProblem| {
            !is_renewal || Some(&problem.object) == input.component.state_holder()
        };
        if problems.iter().any(is_needed) {
            return Err(ValueProblems(problems).into());
        }
        self.diffs
            .retain(|object, _| problems.iter().all(|problem| problem.object != *object));
        self.unwritten.problems.extend(problems);
        Ok(())
    }

    pub(super) fn into_batch(self, input: Input<'_>) -> Result<Batch, EngineError> {
        let later = self.unwritten.later;
        if input.pki().is_none() {
            // A password is not replaced if what follows from it could never be.
            refuse_immutable(input, later.iter())?;
        }
        Ok(Batch {
            later,
            ..batch(input, self.diffs, &self.state)?
        })
    }
}

/// Whether an outdated bundle stays for a value's sake, so that a restart would load it.
pub(super) fn holds_bundle(input: Input<'_>, unwritten: &Unwritten) -> bool {
    unwritten.held.iter().any(|(object, keys)| {
        let is_bundle = |key: &String| {
            input
                .component
                .layout
                .holds(object, Some(key), Piece::Trust)
        };
        keys.iter()
            .any(|key| is_bundle(key) && input.objects.value(object, key).is_some())
    })
}

/// The diffs with the state added, and the order in which they go.
pub(super) fn batch(
    input: Input<'_>,
    mut diffs: Diffs,
    state: &State,
) -> Result<Batch, EngineError> {
    let component = input.component;
    for (holder, text) in slot::annotations(component, Some(state), input.objects)? {
        // A Secret that waits for a value is not created for the state alone.
        if input.objects.exists(holder) || diffs.contains_key(holder) {
            let edit = &mut diffs.entry(holder.clone()).or_default().edit;
            edit.annotations.insert(state::ANNOTATION.to_owned(), text);
            edit.reduce(input.objects.record(holder));
        }
    }
    diffs.retain(|_, diff| !diff.is_empty());
    refuse_immutable(
        input,
        diffs
            .iter()
            .filter(|(_, diff)| diff.changes_data())
            .map(|(object, _)| object),
    )?;

    let has_state = *state != State::default();
    let first = component
        .state_holder()
        .filter(|holder| has_state && diffs.contains_key(*holder));
    let mut sources = values::sources(input, &diffs);
    sources.extend(component.spec.pki().map(|pki| pki.authority.secret.clone()));
    // Its own compare-and-swap shows that the first is as it was read.
    sources.retain(|source| Some(source) != first);
    Ok(Batch {
        component: input.place,
        sources,
        first: first.cloned(),
        diffs,
        later: Default::default(),
    })
}

/// Refuses to replace an original if another component couldn't write what follows from it.
fn refuse_stuck_followers(input: Input<'_>, place: &KeyAddress) -> Result<(), EngineError> {
    let mut changing = BTreeSet::from([place.clone()]);
    for observed in &input.world.components[input.place..] {
        for data in observed.component.spec.data() {
            for entry in data
                .entries
                .iter()
                .filter(|entry| !entry.recipe.is_original())
            {
                if !entry
                    .inputs
                    .iter()
                    .any(|read| changing.contains(&read.place()))
                {
                    continue;
                }
                if let Some(failure) = &observed.failure {
                    let problem = Problem::StuckFollower {
                        component: observed.component.name.clone(),
                        why: failure.to_string(),
                    };
                    return Err(ValueProblems(vec![ValueProblem::new(
                        &place.object,
                        &place.key,
                        problem,
                    )])
                    .into());
                }
                refuse_immutable(input, std::iter::once(&data.object))?;
                changing.insert(KeyAddress::new(&data.object, &entry.key));
            }
        }
    }
    Ok(())
}

fn refuse_immutable<'a>(
    input: Input<'_>,
    objects: impl Iterator<Item = &'a Address>,
) -> Result<(), EngineError> {
    let is_immutable = |object: &&Address| {
        input
            .objects
            .record(object)
            .is_some_and(|record| record.immutable)
    };
    let immutable: Vec<Address> = objects.filter(is_immutable).cloned().collect();
    if immutable.is_empty() {
        Ok(())
    } else {
        Err(EngineError::Immutable(immutable))
    }
}

/// The owner's marks, the inventory, and the labels and annotations of the plan.
fn marks(input: Input<'_>) -> Diffs {
    let component = input.component;
    let stored = |object: &Address| input.objects.marks(object).cloned().unwrap_or_default();
    let mut diffs = Diffs::new();
    let mut marks: BTreeMap<&Address, Marks> = BTreeMap::new();
    for key in component.keys.iter().filter(|key| key.carries_mark()) {
        let object = &key.object;
        let record = input.objects.record(object);
        if key.is_webhook() && record.is_none_or(|record| record.data.is_empty()) {
            continue;
        }
        ownership::mark(
            component,
            key,
            marks.entry(object).or_insert_with(|| stored(object)),
        );
        let edit = &mut diffs.entry(object.clone()).or_default().edit;
        if let Some(template) = component
            .plan
            .templates
            .get(object)
            .filter(|_| !key.is_shared)
        {
            let set = |(name, value): (&String, &String)| (name.clone(), Some(value.clone()));
            edit.labels.extend(template.labels.iter().map(set));
            edit.annotations
                .extend(template.annotations.iter().map(set));
        }
        let is_only_key =
            !key.is_webhook() && record.is_some_and(|record| record.data.keys().eq([&key.key]));
        if !key.is_shared || is_only_key {
            keep::mark(record, edit);
        }
        if let Some(release) = input
            .run
            .command
            .release
            .as_ref()
            .filter(|_| !key.is_shared)
        {
            keep::mark_as_helms(record, release, &component.plan.name, edit);
        }
        edit.disowns = record.is_some_and(keep::is_helms);
    }
    if let Spec::Secrets(secrets) = &component.spec {
        for (data, item) in secrets.data.iter().zip(&secrets.items) {
            diffs
                .entry(data.object.clone())
                .or_default()
                .edit
                .secret_type = item.secret_type.clone();
        }
    }
    let (inventory, holders) = orphans::inventory(component, input.objects, &input.stored.orphans);
    for (object, mut marks) in marks {
        if marks
            .owner
            .as_ref()
            .is_none_or(|owner| *owner == component.plan.name)
        {
            orphans::forget(component, &mut marks);
        }
        if holders.contains(&object) {
            marks
                .inventories
                .insert(component.name.clone(), inventory.clone());
        }
        marks.store(
            &stored(object),
            &mut diffs.entry(object.clone()).or_default().edit,
        );
    }
    diffs
}

fn add_authority(pki: PkiInput<'_>, step: Step, authority: &Authority, diff: &mut Diff) {
    let spec = &pki.spec.authority;
    let record = pki.input.objects.record(&spec.secret);
    authority.store(spec, record, &mut diff.edit);
    diff.edit.reduce(record);
    let state = pki.input.state;
    let is_aborted = state
        .rotation
        .as_ref()
        .is_some_and(|rotation| rotation.aborted);
    diff.reasons.insert(
        0,
        Reason::Ca {
            step,
            phase: state.phase(),
            is_aborted,
        },
    );
}

/// Drops all that is stored already. A step of the CA stays, though it may change only the state.
fn reduce(input: Input<'_>, diffs: &mut Diffs) {
    removals::drop_metadata(input, diffs);
    diffs.retain(|object, diff| {
        diff.reduce(input.objects.record(object));
        !diff.is_empty()
            || diff
                .reasons
                .iter()
                .any(|reason| matches!(reason, Reason::Ca { .. }))
    });
    removals::note(input, diffs);
}

/// A phase has to reach every consumer anew if it is still being written, or has gained a consumer.
fn note_in_rotation(pki: PkiInput<'_>, step: Step, diffs: &Diffs, state: &mut State) {
    let input = pki.input;
    let has_newcomer = newcomers::note(input, diffs, &mut state.restarts);
    let Some(rotation) = &mut state.rotation else {
        // A generation that was aborted before its rotation began is not asked for again either.
        if matches!(input.request.goal, Goal::Abort) {
            state.generation = state.generation.max(pki.spec.authority.generation);
        }
        return;
    };
    if let Goal::Rotate {
        until, found_until, ..
    } = input.request.goal
        && !rotation.aborted
        && (step == Step::Trust || rotation.until == found_until)
    {
        rotation.until = until;
    }
    if has_newcomer || diffs.values().any(Diff::brings_a_phase) {
        rotation.reached_at = None;
    }
}

/// Gives each consumer a record of the material as it was `before`, so that this very change makes a restart pending.
fn open_records(
    input: Input<'_>,
    before: Option<&Authority>,
    is_writing: bool,
    state: &mut State,
) -> Result<(), EngineError> {
    let planner = input.restart_planner(material::of(input, before, state).into());
    planner.open_records(&mut state.restarts, is_writing);
    if input.pki().is_none() {
        return Ok(());
    }
    let largest = State {
        restarts: planner.largest(&state.restarts),
        ..state.clone()
    };
    slot::check_room(input.component, &largest, input.objects)
}
