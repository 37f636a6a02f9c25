//! What `destroy` removes: a component's keys, and the objects that hold nothing else.

use std::collections::BTreeSet;

use super::component::Spec;
use super::error::EngineError;
use super::input::Input;
use super::orphans;
use super::ownership::{self, Claim};
use super::request::Request;
use super::stored::marks::MANAGED_BY;
use super::stored::state_secret::StateSecret;
use super::stored::{history, slot, state};
use super::values::copies;
use super::world::World;
use crate::clock::Time;
use crate::objects::{Address, Edit, Record};
use crate::plan::{Content, KeyAddress};
use crate::secret::SecretBytes;

#[derive(Debug, PartialEq)]
pub(crate) enum Removal {
    Delete(Address),
    /// The object holds keys of others too.
    Edit(Address, Edit),
}

/// What is left to remove, in the order in which it should go. A webhook keeps its bundle, since one without would fail every call.
pub(crate) fn removals(
    world: &World,
    request: &Request,
    place: usize,
    now: Time,
) -> Result<Vec<Removal>, EngineError> {
    let input = Input::new(world, request, place, now)?;
    let component = input.component;
    let mut conflicts = Vec::new();
    for key in component.keys.iter().filter(|key| !key.is_shared) {
        if let Claim::Taken(conflict) | Claim::Unproven(conflict) =
            input.stored.claims.on(&key.object, &key.key)
        {
            conflicts.push(conflict.clone());
        }
    }
    conflicts.dedup();
    if !conflicts.is_empty() {
        return Err(EngineError::NotOurs(conflicts));
    }

    // What others follow from goes last, so that no leaf is ever left without its CA.
    let mut planned = Vec::from_iter(&component.written);
    match &component.spec {
        Spec::Pki(pki) => planned.sort_by_key(|object| **object == pki.authority.secret),
        Spec::Secrets(secrets) => {
            planned = secrets.data.iter().rev().map(|item| &item.object).collect()
        }
    }
    let departed = input
        .stored
        .orphans
        .keys()
        .filter(|object| !component.written.contains(object));
    let mut removals = Vec::new();
    for object in departed.chain(planned) {
        if let Some(record) = input
            .objects
            .record(object)
            .filter(|record| record.object.is_none())
        {
            removals.extend(removal(input, object, record)?);
        }
    }
    removals.extend(
        component
            .state_secrets
            .iter()
            .filter_map(|secret| forget(input, secret)),
    );
    Ok(removals)
}

/// Takes the component's entries out of a state Secret, after the values themselves.
fn forget(input: Input<'_>, address: &Address) -> Option<Removal> {
    let component = input.component;
    let record = input.objects.record(address)?;
    let stored = input.objects.state_secret(address);
    let planned: BTreeSet<KeyAddress> = component.originals().map(|(place, _)| place).collect();
    // What another chart of the release has stored stays, also once this one's entries are gone.
    let of_planned = planned
        .iter()
        .filter_map(|place| stored.originals.get(place))
        .map(|original| original.chart.clone());
    let charts: Vec<Option<String>> = of_planned
        .chain([None, input.run.command.chart.clone()])
        .collect();
    let mut rest = stored.clone();
    rest.originals.retain(|place, original| {
        let is_ours = original.component == component.name
            || !component.plan.components.contains(&original.component);
        let is_orphan = is_ours
            && !component.plan.has_original(place)
            && copies::is_own(input, place, original)
            && charts.contains(&original.chart);
        !planned.contains(place) && !is_orphan
    });
    let own = slot::saved_restarts(component, input.objects).map(|(_, own)| own);
    rest.restarts.retain(|restarts| Some(restarts) != own);
    if rest == StateSecret::EMPTY {
        return Some(Removal::Delete(address.clone()));
    }
    let mut edit = rest.edit(stored);
    edit.reduce(Some(record));
    (rest != *stored).then(|| Removal::Edit(address.clone(), edit))
}

/// What was never adopted is not ours to remove.
fn removal(
    input: Input<'_>,
    object: &Address,
    record: &Record,
) -> Result<Option<Removal>, EngineError> {
    let component = input.component;
    let before = input.objects.marks(object).cloned().unwrap_or_default();
    let mut marks = before.clone();
    let mut edit = Edit::default();
    let mut keys = input
        .stored
        .orphans
        .get(object)
        .cloned()
        .unwrap_or_default();
    keys.iter()
        .for_each(|key| ownership::unmark(key, &mut marks));
    let mut has_ours = !keys.is_empty();
    for key in component.keys.iter().filter(|key| key.object == *object) {
        if let Some(mark) = key
            .marked_as
            .as_ref()
            .filter(|mark| input.stored.claims.is_ours(object, mark))
        {
            has_ours = true;
            ownership::unmark(mark, &mut marks);
            if !matches!(
                key.content,
                Content::Value | Content::Previous | Content::Placeholder
            ) {
                keys.insert(key.key.clone());
            }
        }
    }
    if has_ours {
        release_values(input, object, &mut keys, &mut edit)?;
    }
    if marks.owner.as_ref() == Some(&component.plan.name) {
        orphans::forget(component, &mut marks);
    }
    if has_ours {
        edit.annotations
            .insert(history::ANNOTATION.to_owned(), None);
    }
    marks.store(&before, &mut edit);
    for (holder, text) in slot::annotations(component, None, input.objects)? {
        if holder == object {
            edit.annotations.insert(state::ANNOTATION.to_owned(), text);
        }
    }
    for key in keys {
        let must_stay = record.requires(&key) && record.data.contains_key(&key);
        edit.data
            .entry(key)
            .or_insert(must_stay.then(SecretBytes::default));
    }
    edit.reduce(Some(record));
    if edit.is_empty() {
        return Ok(None);
    }

    let has_our_label = record
        .labels
        .get(MANAGED_BY.0)
        .is_some_and(|manager| manager == MANAGED_BY.1);
    let rest = edit.applied_to(Some(record));
    let is_spent = rest
        .data
        .keys()
        .all(|key| rest.requires(key) && rest.get(key).is_none());
    let deletes = is_spent && (before.owner.is_some() || has_our_label);
    Ok(Some(if deletes {
        Removal::Delete(object.clone())
    } else {
        Removal::Edit(object.clone(), edit)
    }))
}

/// Adds the values that keystrap has noted as its own, and the placeholders that nobody has filled.
fn release_values(
    input: Input<'_>,
    object: &Address,
    keys: &mut BTreeSet<String>,
    edit: &mut Edit,
) -> Result<(), EngineError> {
    let mut notes = input.objects.notes(object)?;
    keys.iter().for_each(|key| notes.forget(key));
    let data = input
        .component
        .spec
        .data()
        .iter()
        .filter(|data| data.object == *object);
    for entry in data.flat_map(|data| &data.entries) {
        let is_unfilled =
            entry.recipe.is_placeholder() && input.objects.value(object, &entry.key).is_none();
        if notes.has(&entry.key) || is_unfilled {
            keys.extend(entry.keys().cloned());
        }
        let inputs = entry
            .inputs
            .iter()
            .filter_map(|read| Some((read.reference.clone(), input.objects.input(read)?)));
        let stored = input
            .objects
            .value(object, &entry.key)
            .filter(|_| notes.has(&entry.key));
        if let Some(rest) =
            stored.and_then(|stored| entry.recipe.rest_of(stored.expose(), &inputs.collect()))
        {
            edit.put(&entry.key, rest);
        }
        notes.forget(&entry.key);
    }
    notes.store(edit);
    Ok(())
}
