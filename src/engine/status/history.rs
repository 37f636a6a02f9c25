//! What has happened to a component's objects and consumers, and how old each key is.

use super::rows::HistoryRow;
use crate::clock::Time;
use crate::engine::input::Input;
use crate::engine::stored::history::Change;
use crate::objects::Address;

pub(super) fn rows(input: Input<'_>) -> Vec<HistoryRow> {
    let row = |object: &Address, change: &Change| HistoryRow {
        time: change.time,
        action: change.action.clone(),
        object: object.to_string(),
        namespace: object.namespace.clone(),
        reason: change.reason.clone(),
        by: change.by.clone(),
    };
    let mut rows = Vec::new();
    for object in &input.component.written {
        rows.extend(
            input
                .objects
                .history(object)
                .changes
                .iter()
                .map(|change| row(object, change)),
        );
    }
    for (place, _) in input.component.originals() {
        if let Some(time) = input
            .original(&place)
            .and_then(|original| original.edited_at)
        {
            let edit = Change {
                time,
                action: "updated".to_owned(),
                reason: "Edited".to_owned(),
                by: "someone else".to_owned(),
            };
            rows.push(row(&place.object, &edit));
        }
    }
    for consumer in input.consumers() {
        let loaded = input.state.restarts.consumers.get(&consumer.object().id());
        rows.extend(
            loaded
                .and_then(|loaded| loaded.restarted.as_ref())
                .map(|restart| row(consumer.object(), restart)),
        );
    }
    rows
}

/// When the key got its bytes. One that is older than the history counts from its object's creation.
pub(super) fn since(input: Input<'_>, object: &Address, key: &str) -> Option<Time> {
    input.objects.value(object, key)?;
    let last = input.objects.history(object).writes_of(key, false).last();
    last.map(|write| write.time)
        .or(input.objects.record(object)?.created_at)
}
