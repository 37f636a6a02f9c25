//! What the planners of `pki` and `secrets` both ask for: writing material, and getting it to the consumers.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::keys::{Deferred, KeyPool};
use crate::clock::Time;
use crate::consumers::ledger::Ledger;
use crate::consumers::{Agenda, Consumer, Fleet, Supply, Task, jobs};
use crate::error::{Cause, Class, Error, Result};
use crate::lifecycle::{Context, Needs, Permissions};
use crate::material::{self, MaterialError, Outcome, Snapshot};
use crate::objects::Address;
use crate::objects::kind::POD;
use crate::prose::first_few;
use crate::store::Edit;

pub(super) type Write<'a> = material::Write<Box<dyn Deferred + 'a>>;
pub(super) type Writes<'a> = BTreeMap<&'a Address, Write<'a>>;
pub(super) type Batch<'a> = material::Batch<'a, Box<dyn Deferred + 'a>>;

pub(super) enum Chore<'a> {
    Write(Batch<'a>),
    /// List these consumers' pods, and probe them if this run may wait for what that shows.
    Look(Vec<&'a Consumer>, Rc<Supply>),
    /// Get one consumer's pods to the stored material.
    Tend(Task<'a>, Rc<Supply>),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Done,
    /// Why the rest is left to a later run.
    Waiting(String),
    /// The following components go first.
    Yield,
}

pub(super) enum Tending<'a> {
    Do(Chore<'a>),
    /// A consumer is in trouble, and may be left for later.
    Yield,
    Failed(ConsumersFailed),
    /// This run can do no more.
    Done,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", first_few(.0.iter().map(Error::to_string).collect()))]
pub(super) struct ConsumersFailed(pub(super) Vec<Error>);

impl Cause for ConsumersFailed {
    fn class(&self) -> Class {
        self.0.first().map_or(Class::Failed, |cause| cause.class)
    }
}

/// For a Secret or ConfigMap that a component fills.
pub(super) fn permissions(
    object: &Address,
    may_delete: bool,
    needs: Needs,
    permissions: &mut Permissions,
) {
    permissions.over(object.kind, &object.namespace, &["create"]);
    permissions.on(object, &["get", "patch"]);
    if needs.destroy && may_delete {
        permissions.on(object, &["delete"]);
    }
    // To see who reads the material, and to refuse to make anew what pods still run on.
    permissions.over(POD, &object.namespace, &["list"]);
}

/// A debt is stored before any pod pays it, and struck only afterwards. `store` gives the write for a ledger that isn't stored yet.
pub(super) fn for_consumers<'a>(
    agenda: &Agenda<'a, '_>,
    mut ledger: Ledger,
    supply: &Rc<Supply>,
    may_yield: bool,
    store: impl FnOnce(&Ledger) -> Result<Option<Batch<'a>>, MaterialError>,
) -> Result<Tending<'a>, MaterialError> {
    let unseen = agenda.unseen(&ledger);
    if !unseen.is_empty() {
        return Ok(Tending::Do(Chore::Look(unseen, supply.clone())));
    }
    agenda.book(&mut ledger);
    if let Some(batch) = store(&ledger)? {
        return Ok(Tending::Do(Chore::Write(batch)));
    }
    if let Some(task) = agenda.task(&ledger, may_yield) {
        return Ok(Tending::Do(Chore::Tend(task, supply.clone())));
    }
    let failures = agenda.failures();
    Ok(
        if may_yield && (agenda.is_blocked() || !failures.is_empty()) {
            Tending::Yield
        } else if failures.is_empty() {
            Tending::Done
        } else {
            Tending::Failed(ConsumersFailed(failures))
        },
    )
}

impl Chore<'_> {
    pub(super) fn changes_data(&self) -> bool {
        matches!(self, Self::Write(batch) if batch.changes_data())
    }

    /// Under `--dry-run` it changes only what was observed.
    pub(super) async fn perform(
        self,
        snapshot: &mut Snapshot,
        fleet: &mut Fleet,
        keys: &KeyPool,
        context: &Context,
    ) -> Result<Outcome> {
        match (self, context.options.dry_run) {
            (Self::Write(batch), false) => return store(batch, snapshot, keys, context).await,
            (Self::Write(batch), true) => batch.simulate(snapshot, context, |value, edit| {
                let stand_ins = value
                    .key_shapes()
                    .into_iter()
                    .map(|shape| keys.stand_in(shape));
                value.complete(stand_ins.collect::<Result<_>>()?, edit, Time::now())
            })?,
            (Self::Look(consumers, supply), _) => {
                fleet
                    .look(&consumers, &supply, context.options.may_restart(), context)
                    .await?;
            }
            (Self::Tend(task, supply), false) => {
                return Ok(jobs::perform(&task, &supply, fleet, context).await);
            }
            (Self::Tend(task, _), true) => jobs::simulate(&task, fleet, context).await?,
        }
        Ok(Outcome::Done)
    }
}

async fn store<'a>(
    batch: Batch<'a>,
    snapshot: &mut Snapshot,
    keys: &KeyPool,
    context: &Context,
) -> Result<Outcome> {
    let values = batch.writes.values().flat_map(|write| &write.generate);
    keys.order(values.flat_map(|value| value.key_shapes()));
    #[expect(clippy::borrowed_box, reason = "the batch lends what it holds")]
    let complete = async |value: &Box<dyn Deferred + 'a>, edit: &mut Edit| {
        let mut fresh = Vec::new();
        for shape in value.key_shapes() {
            fresh.push(Rc::new(keys.take(shape).await?));
        }
        value.complete(fresh, edit, Time::now())
    };
    batch.store(snapshot, context, complete).await
}
