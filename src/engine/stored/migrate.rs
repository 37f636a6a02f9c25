//! The one step that brings earlier format versions up to date, as they are loaded. The next write stores the result.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::restarts::{Digest, Piece, Restarts, key_id};
use super::state::State;
use crate::plan::DataSpec;
use crate::x509::{BACKDATE, Certificate};

/// One entry of `keystrap/state`. `secrets` has today's digest of each Secret, and `cas` the authority's certificates.
pub(crate) fn state(entry: &mut Value, secrets: &BTreeMap<String, String>, cas: &[Certificate]) {
    let consumers = entry.get_mut("consumers").and_then(Value::as_object_mut);
    for consumer in consumers.into_iter().flat_map(|all| all.values_mut()) {
        fold_secrets(consumer.get_mut("has"), secrets);
        fold_secrets(consumer.pointer_mut("/owed/wants"), secrets);
    }
    if let Some(Value::Object(rotation)) = entry.get_mut("rotation")
        && !rotation.contains_key("since")
    {
        // No phase began before the new CA was made.
        let is_next = |ca: &&Certificate| rotation.get("next") == Some(&json!(ca.key_id));
        let next = cas.iter().find(is_next).or(cas.first());
        let since = next.map_or(crate::clock::Time(0), |ca| ca.not_before + BACKDATE);
        rotation.insert("since".to_owned(), json!(since));
    }
}

/// Version 1 kept a digest of each Secret for each consumer.
fn fold_secrets(digests: Option<&mut Value>, secrets: &BTreeMap<String, String>) {
    let Some(Value::Object(digests)) = digests else {
        return;
    };
    let mut is_outdated = false;
    digests.retain(|name, digest| {
        let is_secret = name.contains('/');
        is_outdated |= is_secret && secrets.get(name).map(String::as_str) != digest.as_str();
        !is_secret
    });
    if is_outdated {
        digests.insert(Piece::Leaves.name().to_owned(), json!(Digest::Outdated));
    }
}

/// Version 2 followed a `secrets` component's Secrets by their revisions, and not by their keys.
pub(crate) fn follow_keys(
    restarts: &mut Restarts,
    all: &[DataSpec],
    today: &BTreeMap<String, String>,
) {
    let noted = std::mem::take(&mut restarts.secrets);
    for data in all {
        let id = data.object.id();
        let Some(revision) = noted
            .get(&id)
            .filter(|revision| **revision != Digest::First)
        else {
            continue;
        };
        let is_current = Some(revision) == today.get(&id).cloned().map(Digest::Of).as_ref();
        for key in data
            .entries
            .iter()
            .map(|entry| key_id(&data.object, &entry.key))
        {
            let digest = if is_current {
                today.get(&key).cloned().map(Digest::Of)
            } else {
                Some(Digest::Outdated)
            };
            restarts.secrets.extend(digest.map(|digest| (key, digest)));
        }
    }
}

/// Version 1 marked a key with its plan's name alone. The key is this plan's if the certificates
/// `found` there are none, or have to do with a CA of its state or with one of the `known` certificates.
pub(crate) fn is_of_this_plan(
    found: &[Certificate],
    state: &State,
    known: &[&Certificate],
) -> bool {
    let is_in_state = |one: &Certificate| {
        let mut retiring = state
            .rotation
            .iter()
            .flat_map(|rotation| rotation.retiring.keys());
        one.key_id == state.signer || retiring.any(|id| *id == one.key_id)
    };
    let is_related = |one: &Certificate| {
        known.iter().any(|other| {
            one.key_id == other.key_id || one.is_issued_by(other) || other.is_issued_by(one)
        })
    };
    found.is_empty() || found.iter().any(is_in_state) || found.iter().any(is_related)
}
