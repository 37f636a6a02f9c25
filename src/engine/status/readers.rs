//! The readers that lack material, and that nothing restarts.

use super::rows::{Finding, ObjectRow, StaleRow, Status};
use crate::engine::ca::authority::Authority;
use crate::engine::input::Input;

use crate::engine::readers::unlisted::{self, Cure, StaleReader};
use crate::objects::readiness::State;

/// Comes after the consumers' rows, and takes the place of that of one which is left alone.
pub(super) fn add(input: Input<'_>, authority: Option<&Authority>, status: &mut Status) {
    let rotation = input.state.rotation.as_ref().or(input.rotation_of_root());
    let mut harms = Vec::new();
    let readers = unlisted::lacking(input, |loading| {
        let harm = loading
            .is_stale()
            .then(|| loading.harm(authority))
            .flatten();
        harms.extend(harm.map(|harm| (loading.owner(), harm)));
        loading.is_stale() || rotation.is_some_and(|rotation| loading.lacks_phase(rotation))
    });
    for reader in readers {
        let harm = harms.iter().find(|(owner, _)| *owner == reader.object);
        let verdict = match harm {
            Some((_, harm)) => {
                State::Unready.because(format!("it may hold {harm}: it {}", reader.detail()))
            }
            None => State::Progressing.because(format!("it {}", reader.detail())),
        };
        let row = ObjectRow {
            state: "Stale",
            ..ObjectRow::new(&reader.object, &reader.object.namespace, verdict)
        };
        let finding = Finding::new(
            "StaleReader",
            format!("{}: {}", reader.object.located(), row.message),
        );
        if harm.is_some() {
            status.reader_fault.get_or_insert(finding);
        } else {
            status.progress.get_or_insert(finding);
        }
        // A `pki` component names its unlisted readers in any case.
        if input.pki().is_none() && matches!(reader.cure, Cure::List(_) | Cure::ByHand) {
            status.warnings.push(reader.to_string());
        }
        put_row(row, status);
        status.stale_readers.push(stale_row(reader));
    }
}

fn put_row(row: ObjectRow, status: &mut Status) {
    let is_same =
        |other: &&mut ObjectRow| other.object == row.object && other.namespace == row.namespace;
    match status.objects.iter_mut().find(is_same) {
        Some(known) if known.health > row.health => {}
        Some(known) => {
            *known = ObjectRow {
                evidence: known.evidence,
                ..row
            }
        }
        None => status.objects.push(row),
    }
}

fn stale_row(reader: StaleReader) -> StaleRow {
    StaleRow {
        object: reader.object.to_string(),
        namespace: reader.object.namespace,
        pods: reader.pods,
        lacks: Vec::from_iter(reader.lacks),
    }
}
