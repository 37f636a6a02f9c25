//! Where a component's state lies, and reading and writing it there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::migrate;
use super::state::{ANNOTATION, State};
use super::state_secret::ComponentRestarts;
use crate::engine::component::{Component, Spec};
use crate::engine::error::EngineError;
use crate::engine::objects::Objects;
use crate::objects::Address;
use crate::plan::PkiSpec;
use crate::x509::Certificate;

/// In format version 2, the entry of a `secrets` component. No key has brackets, so no `pki` component has this one.
const SECRETS_ENTRY: &str = "(secrets)";

/// The API server's limit on all of an object's annotations, less room for keystrap's small ones.
const ROOM: usize = (256 << 10) - 2048;

/// `secrets` and `cas` are for the migration. At first issue and adoption there is no state, and the plan's generation counts as met.
pub(crate) fn load(
    component: &Component,
    objects: &Objects,
    secrets: &BTreeMap<String, String>,
    cas: &[Certificate],
) -> Result<State, EngineError> {
    let read = |holder: &Address, entry: &str| -> Result<Option<State>, EngineError> {
        let Some(mut stored) = objects.states(holder)?.remove(entry) else {
            return Ok(None);
        };
        migrate::state(&mut stored, secrets, cas);
        serde_json::from_value(stored).map_err(|error| EngineError::damaged_state(holder, &error))
    };
    if let Some((_, saved)) = saved_restarts(component, objects) {
        return Ok(State {
            restarts: saved.restarts.clone(),
            ..State::default()
        });
    }
    for holder in holders(component) {
        if let Some(mut state) = read(holder, &entry(component))? {
            if let Spec::Secrets(spec) = &component.spec {
                migrate::follow_keys(&mut state.restarts, &spec.data, secrets);
            }
            return Ok(state);
        }
    }
    let Some(spec) = component.spec.pki() else {
        return Ok(State::default());
    };
    // With an external CA, a leaf that joins the plan may have become the holder in place of another.
    let authority = &spec.authority;
    let mut leaves = spec.leaves.iter();
    let former = match leaves.find_map(|leaf| read(&leaf.secret, &authority.secret.id()).ok()?) {
        Some(state) if authority.external => return Ok(state),
        None if authority.external && has_been_own(spec, objects) => {
            let own = read(&authority.secret, &authority.key_key).unwrap_or_default();
            if own.as_ref().is_some_and(|state| state.rotation.is_some()) {
                return Err(EngineError::ExternalInRotation {
                    secret: authority.secret.clone(),
                });
            }
            own
        }
        other => other,
    };
    Ok(State {
        // When `external` changes, the pending restarts move along.
        restarts: former.map(|state| state.restarts).unwrap_or_default(),
        generation: authority.generation,
        ..State::default()
    })
}

/// A `secrets` component's record in one of its state Secrets. Another chart of the release may have
/// a component of the same name, and this one may have had another name.
pub(crate) fn saved_restarts<'a>(
    component: &'a Component,
    objects: &'a Objects,
) -> Option<(&'a Address, &'a ComponentRestarts)> {
    let secrets = component
        .state_secrets
        .iter()
        .filter(|_| component.spec.pki().is_none());
    let records = secrets.flat_map(|secret| {
        objects
            .state_secret(secret)
            .restarts
            .iter()
            .map(move |record| (secret, record))
    });
    let follows_a_secret = |record: &ComponentRestarts| {
        component
            .written
            .iter()
            .map(|object| format!("{}/", object.id()))
            .any(|prefix| {
                let next = record.restarts.secrets.range(prefix.clone()..).next();
                next.is_some_and(|(id, _)| id.starts_with(&prefix))
            })
    };
    let has_a_consumer = |record: &ComponentRestarts| {
        component.consumers.iter().any(|consumer| {
            record
                .restarts
                .consumers
                .contains_key(&consumer.object().id())
        })
    };
    let mut named = records
        .clone()
        .filter(|(_, record)| record.component == component.name);
    let mut renamed =
        records.filter(|(_, record)| !component.plan.components.contains(&record.component));
    let own = named.clone().find(|(_, record)| follows_a_secret(record));
    own.or_else(|| named.find(|(_, record)| has_a_consumer(record)))
        .or_else(|| renamed.find(|(_, record)| follows_a_secret(record)))
}

/// The annotation's new text for each Secret that may hold the entry. With no state, the entry goes.
pub(crate) fn annotations<'a>(
    component: &'a Component,
    state: Option<&State>,
    objects: &Objects,
) -> Result<Vec<(&'a Address, Option<String>)>, EngineError> {
    let stored = state
        .filter(|_| component.spec.pki().is_some())
        .map(|state| json!(state));
    let mut annotations = Vec::new();
    for holder in holders(component) {
        let mut entries = objects.states(holder)?;
        match &stored {
            Some(stored) if Some(holder) == component.state_holder() => {
                entries.insert(entry(component), stored.clone())
            }
            _ => entries.remove(&entry(component)),
        };
        let text = (!entries.is_empty()).then(|| Value::Object(entries).to_string());
        annotations.push((holder, text));
    }
    Ok(annotations)
}

/// Refuses a state that would not fit beside the holder's other annotations.
pub(crate) fn check_room(
    component: &Component,
    largest: &State,
    objects: &Objects,
) -> Result<(), EngineError> {
    let annotations = annotations(component, Some(largest), objects)?;
    let Some((holder, Some(text))) = annotations.first() else {
        return Ok(());
    };
    let stored = objects
        .record(holder)
        .into_iter()
        .flat_map(|record| &record.annotations);
    let others = stored.filter(|(name, _)| *name != ANNOTATION);
    let bytes = text.len()
        + others
            .map(|(name, value)| name.len() + value.len())
            .sum::<usize>();
    if bytes > ROOM {
        let holder = (*holder).clone();
        return Err(EngineError::StateTooLarge { holder, bytes });
    }
    Ok(())
}

/// A `secrets` component's entry of format version 2 may lie in any item, and is only ever removed.
fn holders(component: &Component) -> Vec<&Address> {
    match &component.spec {
        Spec::Pki(_) => Vec::from_iter(component.state_holder()),
        Spec::Secrets(secrets) => secrets.data.iter().map(|item| &item.object).collect(),
    }
}

fn entry(component: &Component) -> String {
    match &component.spec {
        Spec::Pki(pki) if pki.authority.external => pki.authority.secret.id(),
        Spec::Pki(pki) => pki.authority.key_key.clone(),
        Spec::Secrets(_) => SECRETS_ENTRY.to_owned(),
    }
}

/// Whether one plan has written both the CA and the leaves, though no component of it makes that CA now.
fn has_been_own(spec: &PkiSpec, objects: &Objects) -> bool {
    let owner = |secret: &Address| objects.marks(secret)?.owner.as_ref();
    let of_authority = owner(&spec.authority.secret);
    spec.lineage.is_none()
        && of_authority.is_some()
        && spec
            .leaves
            .iter()
            .any(|leaf| owner(&leaf.secret) == of_authority)
}
