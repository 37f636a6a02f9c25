//! What happens next, and why. `deploy`, `rotate --key`, `status` and `--dry-run` all ask here. No I/O.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::definition::{self, Definition};
use super::ledger;
use super::observed::Observed;
use crate::clock::Time;
use crate::components::chore::{self, Batch, Chore, Stop, Tending, Writes};
use crate::components::data::{self, DataError, Requests};
use crate::consumers::Agenda;
use crate::consumers::ledger::Ledger;
use crate::error::Result;
use crate::material::{MaterialError, keep};
use crate::objects::Address;
use crate::prose::first_few;

/// What the command line asks of a run. It is fixed at the start.
#[derive(Clone)]
pub(super) struct Intent {
    pub(super) requests: Requests,
    pub(super) may_restart: bool,
    /// Whether the following components may go before the restarts.
    pub(super) may_yield: bool,
    pub(super) started_at: Time,
}

pub(super) enum Action<'a> {
    Do(Chore<'a>),
    Stop(Stop),
}

/// The first rule that has something to do wins. So each relies on all above it being met.
pub(super) fn next<'a>(
    secrets: &'a Definition,
    seen: &Observed,
    intent: &Intent,
    now: Time,
) -> Result<Action<'a>> {
    // Nothing is written while a Secret is someone else's, or a value needs a person's word.
    secrets.check_ownership(&seen.snapshot)?;
    let writes = gather(secrets, seen, intent, now)?;

    // Every value is there and agrees with its inputs. Accounts are opened first, so that this very change is owed.
    let supply = Rc::new(ledger::supply(secrets, seen, |object: &Address| {
        intent.requests.names(object)
    }));
    let agenda = Agenda::new(
        seen.consumers(secrets),
        &seen.fleet,
        &supply,
        intent.may_restart,
        now,
    );
    let mut ledger = ledger::load(secrets, &seen.snapshot)?;
    if !seen.consumers(secrets).is_empty() {
        agenda.open_accounts(&mut ledger, !writes.is_empty());
        ledger::slot(secrets.holder()).check_room(&agenda.largest(&ledger), &seen.snapshot)?;
    }
    if !writes.is_empty() {
        return Ok(Action::Do(Chore::Write(batch(
            writes, &ledger, secrets, seen,
        )?)));
    }

    // Every consumer has those values, once what follows from them in later components has been written too.
    let unpaid = agenda.unpaid(&ledger);
    let store = |ledger: &Ledger| Ok(batch(Writes::new(), ledger, secrets, seen)?.unless_empty());
    Ok(
        match chore::for_consumers(&agenda, ledger, &supply, intent.may_yield, store)? {
            Tending::Do(Chore::Tend(..)) if intent.may_yield && secrets.has_readers => {
                Action::Stop(Stop::Yield)
            }
            Tending::Do(chore) => Action::Do(chore),
            Tending::Yield => Action::Stop(Stop::Yield),
            Tending::Failed(failures) => return Err(failures.into()),
            Tending::Done if unpaid.is_empty() => Action::Stop(Stop::Done),
            Tending::Done => Action::Stop(Stop::Waiting(first_few(unpaid))),
        },
    )
}

/// The writes for the owner's marks and the values.
fn gather<'a>(
    secrets: &'a Definition,
    seen: &Observed,
    intent: &Intent,
    now: Time,
) -> Result<Writes<'a>> {
    let spec = &secrets.spec;
    let snapshot = &seen.snapshot;
    let mut writes = Writes::new();
    for (data, item) in spec.data.iter().zip(&spec.items) {
        let write = writes.entry(&data.object).or_default();
        let record = snapshot.record(&data.object);
        for slot in definition::slots(data) {
            secrets.owner().mark(slot, record, &mut write.edit);
        }
        write.follow(&item.template);
        write.edit.secret_type = item.secret_type.clone();
        keep::mark(record, &mut write.edit);
    }
    secrets
        .footprint
        .store(&seen.leftovers, snapshot, &mut writes);
    let basis = seen.basis(secrets, &intent.requests, intent.started_at, now);
    let mut hindrance = data::add_to(&mut writes, &spec.data, BTreeSet::new(), basis)?;
    if !hindrance.obstacles.is_empty() {
        return Err(DataError(hindrance.obstacles).into());
    }
    // A password is not replaced if what follows from it could never be.
    hindrance.waiting.retain(|object| {
        snapshot
            .record(object)
            .is_some_and(|record| record.immutable)
    });
    if !hindrance.waiting.is_empty() {
        return Err(
            MaterialError::Immutable(hindrance.waiting.into_iter().cloned().collect()).into(),
        );
    }
    writes.retain(|address, write| {
        write.reduce(snapshot.record(address));
        !write.is_empty()
    });
    Ok(writes)
}

fn batch<'a>(
    mut writes: Writes<'a>,
    ledger: &Ledger,
    secrets: &'a Definition,
    seen: &Observed,
) -> Result<Batch<'a>, MaterialError> {
    ledger::store(ledger, secrets, &seen.snapshot, &mut writes)?;
    let batch = Batch {
        sources: data::sources(&secrets.spec.data, &writes),
        first: if *ledger == Ledger::default() {
            None
        } else {
            Some(secrets.holder())
        },
        writes,
    };
    batch.refuse_immutable(&seen.snapshot)?;
    Ok(batch)
}
