//! An original whose generator has been edited. A key follows its `encoding`, and any other value stays.

use super::assess::ValueState;
use crate::engine::diff::ValueReason;
use crate::engine::stored::state_secret::Original;
use crate::plan::DataEntry;
use crate::values::Recipe;

/// Notes that the value fits, or gives the write that makes it. One that never fitted is someone's own, and stays byte for byte.
pub(super) fn follow(entry: &DataEntry, original: &mut Original) -> Option<ValueState> {
    let digest = Some(entry.recipe.digest());
    let value = original
        .copy
        .as_ref()
        .filter(|_| entry.value.is_none() && original.fitted != digest)?;
    if original.fitted.is_some()
        && let Some(encoded) = entry.recipe.reencoded(value.expose())
    {
        return Some(ValueState::Publish {
            reason: ValueReason::Encoded,
            value: encoded.into(),
            previous: None,
            role: None,
        });
    }
    if !is_edited_once(entry, original) && entry.recipe.difference(value.expose()).is_none() {
        original.fitted = digest;
    }
    None
}

fn is_edited_once(entry: &DataEntry, original: &Original) -> bool {
    matches!(entry.recipe, Recipe::Once { .. }) && original.fitted.is_some()
}

/// How the value differs from what the plan would make.
pub(in crate::engine) fn difference(entry: &DataEntry, original: &Original) -> Option<String> {
    if entry.value.is_some() || original.fitted == Some(entry.recipe.digest()) {
        return None;
    }
    if is_edited_once(entry, original) {
        return Some("its text or its parts have changed".to_owned());
    }
    let value = original
        .copy
        .as_ref()
        .filter(|_| original.fitted.is_some() || entry.recipe.states_shape())?;
    entry.recipe.difference(value.expose())
}
