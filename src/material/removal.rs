//! Taking a component's keys out of its objects, and deleting those that hold nothing else.

use super::batch::MANAGED_BY;
use super::owner::OWNER;
use super::races::LostRaces;
use crate::error::Result;
use crate::lifecycle::{Attempt, Context};
use crate::objects::Address;
use crate::store::{Edit, Record};

pub(crate) struct Removal {
    address: Address,
    record: Record,
    edit: Edit,
}

impl Removal {
    /// `edit` has the changes to the marks. None if nothing is left to remove.
    pub(crate) fn new(
        address: &Address,
        record: &Record,
        keys: Vec<String>,
        mut edit: Edit,
    ) -> Option<Self> {
        for key in keys {
            let left = if record.requires(&key) && record.data.contains_key(&key) {
                Some(Vec::new())
            } else {
                None
            };
            edit.data.insert(key, left);
        }
        edit.reduce(Some(record));
        if edit.is_empty() {
            return None;
        }
        Some(Self {
            address: address.clone(),
            record: record.clone(),
            edit,
        })
    }

    /// False if someone else wrote first.
    async fn perform(&self, context: &Context) -> Result<bool> {
        let Self {
            address,
            record,
            edit,
        } = self;
        let is_ours_alone = record.annotation(OWNER).is_some()
            || record
                .labels
                .get(MANAGED_BY.0)
                .is_some_and(|manager| manager == MANAGED_BY.1);
        let rest = edit.applied_to(Some(record));
        let is_spent = |key: &String| rest.requires(key) && rest.get(key).is_none();
        let deletes = is_ours_alone && rest.data.keys().all(is_spent);
        let is_done = if context.options.dry_run {
            true
        } else if deletes {
            context.store.delete(address, record).await?
        } else {
            context
                .store
                .write(address, Some(record), edit)
                .await?
                .is_some()
        };
        if is_done && deletes {
            context.changed("deleted", address, "Destroyed", "deletionPolicy is Delete");
        } else if is_done {
            context.changed(
                "updated",
                address,
                "Destroyed",
                "this plan's keys are removed, and the rest stays",
            );
        }
        Ok(is_done)
    }
}

/// `find` reads what is left to remove, in the order in which it should go.
pub(crate) async fn destroy(
    deletes: bool,
    find: impl AsyncFn() -> Result<Vec<Removal>>,
    context: &Context,
) -> Result<()> {
    if !deletes {
        context.report().applied(
            true,
            "Retained",
            "the Secrets stay, as deletionPolicy is not Delete",
        );
        return Ok(());
    }
    let mut races = LostRaces::default();
    'again: loop {
        for removal in find().await? {
            if !removal.perform(context).await? {
                races.back_off().await?;
                continue 'again;
            }
        }
        return Ok(());
    }
}

pub(crate) async fn wait(
    deletes: bool,
    subject: &Address,
    find: impl AsyncFn() -> Result<Vec<Removal>>,
    context: &Context,
) -> Result<()> {
    if !deletes {
        return Ok(());
    }
    let look = async || {
        Ok(match find().await?.first() {
            None => Attempt::Done(()),
            Some(left) => Attempt::NotYet(format!(
                "{} is still there; see whether a finalizer holds it",
                left.address.located()
            )),
        })
    };
    context.poll(&subject.to_string(), look).await
}
