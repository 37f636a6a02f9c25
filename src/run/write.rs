//! Sending one batch: its sources are confirmed, and its objects go wave by wave.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use futures::StreamExt;
use tokio::task::spawn_blocking;

use super::error::RunError;
use super::keys::KeyPool;
use super::make::{self, ValueOrder};
use super::observe;
use crate::clock::Time;
use crate::cluster::CONCURRENCY;
use crate::engine::{Batch, Component, Diff, Outcome, Sending, Verification, World};
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::{Address, Edit, Record, Subject};

pub(super) struct Writer<'a> {
    pub(super) component: &'a Component,
    pub(super) world: &'a World,
    pub(super) keys: &'a KeyPool,
    pub(super) context: &'a Context,
    /// What has been stored, also where the batch as a whole fails.
    pub(super) written: RefCell<Vec<(Address, Record)>>,
    pub(super) verified: RefCell<Vec<Verification>>,
}

impl Writer<'_> {
    /// Each write is a compare-and-swap. The sources are read again after their dependents,
    /// so that a stale run never undoes a newer one.
    pub(super) async fn send(&self, batch: &Batch, sources: BTreeSet<&Address>) -> Result<Outcome> {
        let is_dry_run = self.context.options.dry_run;
        if !is_dry_run && !observe::are_current(sources, &self.world.objects, self.context).await? {
            return Ok(Outcome::Superseded);
        }
        for wave in batch.waves() {
            if self.send_side_by_side(wave).await? == Outcome::Superseded {
                return Ok(Outcome::Superseded);
            }
        }
        Ok(Outcome::Done)
    }

    /// Every write that has started is awaited, so that the report misses none.
    async fn send_side_by_side(&self, wave: Vec<(&Address, &Diff)>) -> Result<Outcome> {
        let is_dry_run = self.context.options.dry_run;
        let has_failed = Cell::new(false);
        let unsent =
            futures::stream::iter(wave).take_while(|_| std::future::ready(!has_failed.get()));
        let sending = unsent.map(async |(object, diff)| {
            let outcome = self.send_one(object, diff).await;
            has_failed.set(has_failed.get() || !matches!(outcome, Ok(Outcome::Done)));
            outcome
        });
        let outcomes: Vec<Result<Outcome>> = sending
            .buffer_unordered(if is_dry_run { 1 } else { CONCURRENCY })
            .collect()
            .await;
        outcomes
            .into_iter()
            .find(|outcome| !matches!(outcome, Ok(Outcome::Done)))
            .unwrap_or(Ok(Outcome::Done))
    }

    async fn send_one(&self, object: &Address, diff: &Diff) -> Result<Outcome> {
        let context = self.context;
        let mut edit = if diff.changes_data() {
            context
                .work(
                    &format!("the keys and values of {object} are not made yet"),
                    self.complete(object, diff),
                )
                .await??
        } else {
            diff.edit.clone()
        };
        let by = context.options.command().by();
        Sending {
            world: self.world,
            component: self.component,
            object,
            diff,
            by,
            now: Time::now(),
        }
        .note_in(&mut edit);
        let current = self.world.objects.record(object);
        let written = if context.options.dry_run {
            let record = edit.applied_to(current);
            context
                .rehearsed
                .borrow_mut()
                .insert(object.clone(), record.clone());
            Some(record)
        } else {
            context.store.write(object, current, &edit).await?
        };
        let Some(written) = written else {
            return Ok(Outcome::Superseded);
        };
        if let Some((reason, message)) = diff.describe() {
            context.changed(
                if current.is_none() {
                    "created"
                } else {
                    "updated"
                },
                object,
                reason,
                message,
            );
            if !object.namespace.is_empty() {
                context.announce_on(Subject::new(object, &written.uid));
            }
        }

        // An admission policy may have changed the write, and would change it again each time.
        edit.reduce(Some(&written));
        if !edit.data.is_empty() {
            return Err(RunError::Undone(object.clone()).into());
        }
        for name in edit.labels.keys().chain(edit.annotations.keys()) {
            let object = object.located();
            context.warn(format!("something, such as an admission policy, undoes the label or annotation {name} of {object}"));
        }
        self.written
            .borrow_mut()
            .push((object.clone(), edit.applied_to(Some(&written))));
        Ok(Outcome::Done)
    }

    /// Keys and values are dear, so they are made only once their write is about to be sent.
    async fn complete(&self, object: &Address, diff: &Diff) -> Result<Edit> {
        let mut keys = Vec::new();
        for shape in make::key_shapes(self.component, object, diff) {
            keys.push(if self.context.options.dry_run {
                self.keys.stand_in(shape).await?
            } else {
                self.keys.take(shape).await?
            });
        }
        let mut keys = keys.into_iter();
        let edit = make::leaves(object, diff, &self.world.objects, &mut keys, Time::now())?;
        if !diff.originals.is_empty() {
            let all = diff.originals.clone();
            let made = spawn_blocking(move || make::originals(&all, edit, keys, Time::now())).await;
            return Ok(made.map_err(RunError::from)??);
        }
        let Some(values) = &diff.values else {
            return Ok(edit);
        };
        let order = ValueOrder::new(self.component, object, values, &self.world.objects);
        let made = spawn_blocking(move || order.make(edit, keys, Time::now())).await;
        let (edit, verified) = made.map_err(RunError::from)??;
        self.verified.borrow_mut().extend(verified);
        Ok(edit)
    }
}
