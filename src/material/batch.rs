//! Writes that belong together: one object first, and then all that depends on it, side by side.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;

use super::error::MaterialError;
use super::keep;
use super::owner::{BUNDLES, NAMESPACES, OWNER, RETIRED, VALUES, WROTE};
use super::snapshot::Snapshot;
use crate::cluster::CONCURRENCY;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::Address;
use crate::plan::Template;
use crate::prose::first_few;
use crate::store::{Edit, Record};

pub(crate) const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "keystrap");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Done,
    /// Someone else wrote in between, so the decision must be made again.
    Superseded,
}

/// One write to one object. `G` is a value that is generated only once the write is about to be sent.
pub(crate) struct Write<G> {
    pub(crate) edit: Edit,
    pub(crate) generate: Vec<G>,
    /// Reason and message, the most telling first. Empty for mere bookkeeping.
    pub(crate) reasons: Vec<(&'static str, String)>,
}

impl<G> Default for Write<G> {
    fn default() -> Self {
        Self {
            edit: Edit::default(),
            generate: Vec::new(),
            reasons: Vec::new(),
        }
    }
}

impl<G> Write<G> {
    pub(crate) fn is_empty(&self) -> bool {
        self.edit.is_empty() && self.generate.is_empty()
    }

    pub(crate) fn changes_data(&self) -> bool {
        !self.edit.data.is_empty() || !self.generate.is_empty()
    }

    pub(crate) fn follow(&mut self, template: &Template) {
        let set = |(name, value): (&String, &String)| (name.clone(), Some(value.clone()));
        self.edit.labels.extend(template.labels.iter().map(set));
        self.edit
            .annotations
            .extend(template.annotations.iter().map(set));
    }

    /// Drops what the object has already, and names the reason for a change to its metadata.
    pub(crate) fn reduce(&mut self, record: Option<&Record>) {
        self.edit.reduce(record);
        let changes = |annotation: &str| self.edit.annotations.contains_key(annotation);
        if record.is_none() {
            self.edit
                .labels
                .entry(MANAGED_BY.0.to_owned())
                .or_insert_with(|| Some(MANAGED_BY.1.to_owned()));
        } else if changes(OWNER) || changes(BUNDLES) || changes(VALUES) {
            if self.reasons.is_empty() {
                self.reasons.push((
                    "Adopted",
                    "its data is valid, and stays as it is".to_owned(),
                ));
            }
        } else if keep::MARKS.into_iter().any(changes) {
            self.reasons.push((
                "Kept",
                "it is marked so that Helm and Argo CD don't delete it".to_owned(),
            ));
        } else if !self.edit.labels.is_empty()
            || self
                .edit
                .annotations
                .keys()
                .any(|name| ![NAMESPACES, RETIRED, WROTE].contains(&name.as_str()))
        {
            self.reasons.push((
                "TemplateChanged",
                "its labels or annotations differ from the secretTemplate".to_owned(),
            ));
        }
    }

    fn record_change(&self, address: &Address, is_new: bool, context: &Context) {
        if let Some((reason, _)) = self.reasons.first() {
            let message = first_few(
                self.reasons
                    .iter()
                    .map(|(_, message)| message.clone())
                    .collect(),
            );
            context.changed(
                if is_new { "created" } else { "updated" },
                address,
                reason,
                message,
            );
        }
    }
}

pub(crate) struct Batch<'a, G> {
    /// What the writes are derived from. None of them is sent unless these are still as they were read.
    pub(crate) sources: BTreeSet<&'a Address>,
    /// What the other writes wait for, if it is written at all.
    pub(crate) first: Option<&'a Address>,
    pub(crate) writes: BTreeMap<&'a Address, Write<G>>,
}

impl<'a, G> Batch<'a, G> {
    pub(crate) fn changes_data(&self) -> bool {
        self.writes.values().any(Write::changes_data)
    }

    pub(crate) fn unless_empty(self) -> Option<Self> {
        if self.writes.is_empty() {
            None
        } else {
            Some(self)
        }
    }

    pub(crate) fn refuse_immutable(&self, snapshot: &Snapshot) -> Result<(), MaterialError> {
        let mut immutable = Vec::new();
        for (address, write) in &self.writes {
            if write.changes_data()
                && snapshot
                    .record(address)
                    .is_some_and(|record| record.immutable)
            {
                immutable.push((*address).clone());
            }
        }
        if immutable.is_empty() {
            Ok(())
        } else {
            Err(MaterialError::Immutable(immutable))
        }
    }

    pub(crate) fn take_first(&mut self) -> Option<(&'a Address, Write<G>)> {
        self.writes.remove_entry(self.first?)
    }

    /// Sends each write as a compare-and-swap, and keeps the snapshot up with them.
    pub(crate) async fn store(
        mut self,
        snapshot: &mut Snapshot,
        context: &Context,
        generate: impl AsyncFn(&G, &mut Edit) -> Result<()>,
    ) -> Result<Outcome> {
        // The sources are read again after their dependents, so that a stale run never undoes a newer one.
        // Writing one first, by compare-and-swap, proves as much.
        if let Some(first) = self.first
            && self.writes.contains_key(first)
        {
            self.sources.remove(first);
        }
        let unconfirmed = std::mem::take(&mut snapshot.unconfirmed);
        let sources: BTreeSet<&Address> =
            self.sources.iter().copied().chain(&unconfirmed).collect();
        let fresh = Snapshot::read(context, sources.clone()).await?;
        if sources
            .iter()
            .any(|source| fresh.version(source) != snapshot.version(source))
        {
            return Ok(Outcome::Superseded);
        }
        if let Some((address, write)) = self.take_first() {
            match send(address, write, snapshot.record(address), context, &generate).await? {
                Some(written) => snapshot.records.insert(address.clone(), written),
                None => return Ok(Outcome::Superseded),
            };
        }
        // Every write that has started is awaited, so that the report misses none.
        let has_failed = Cell::new(false);
        let unsent = futures::stream::iter(self.writes)
            .take_while(|_| std::future::ready(!has_failed.get()));
        let sending = unsent.map(async |(address, write)| {
            let written = send(address, write, snapshot.record(address), context, &generate).await;
            has_failed.set(has_failed.get() || !matches!(written, Ok(Some(_))));
            (address, written)
        });
        let results: Vec<(&Address, Result<Option<Record>>)> =
            sending.buffer_unordered(CONCURRENCY).collect().await;
        for (address, written) in results {
            match written? {
                Some(written) => snapshot.records.insert(address.clone(), written),
                None => return Ok(Outcome::Superseded),
            };
        }
        Ok(Outcome::Done)
    }

    /// Changes only the snapshot, and reports as `store` would.
    pub(crate) fn simulate(
        mut self,
        snapshot: &mut Snapshot,
        context: &Context,
        generate: impl Fn(&G, &mut Edit) -> Result<()>,
    ) -> Result<()> {
        for (address, mut write) in self.take_first().into_iter().chain(self.writes) {
            for value in &write.generate {
                generate(value, &mut write.edit)?;
            }
            let current = snapshot.record(address);
            write.record_change(address, current.is_none(), context);
            let written = write.edit.applied_to(current);
            context
                .rehearsed
                .borrow_mut()
                .insert(address.clone(), written.clone());
            snapshot.records.insert(address.clone(), written);
        }
        Ok(())
    }
}

/// None if someone else wrote first.
async fn send<G>(
    address: &Address,
    mut write: Write<G>,
    current: Option<&Record>,
    context: &Context,
    generate: &impl AsyncFn(&G, &mut Edit) -> Result<()>,
) -> Result<Option<Record>> {
    for value in &write.generate {
        generate(value, &mut write.edit).await?;
    }
    let Some(written) = context.store.write(address, current, &write.edit).await? else {
        return Ok(None);
    };
    write.record_change(address, current.is_none(), context);

    // An admission policy may have changed the write, and would change it again each time.
    let mut undone = write.edit;
    undone.reduce(Some(&written));
    if !undone.data.is_empty() {
        return Err(MaterialError::Undone(address.clone()).into());
    }
    for name in undone.labels.keys().chain(undone.annotations.keys()) {
        context.warn(format!(
            "something, such as an admission policy, undoes the label or annotation {name} of {}",
            address.located()
        ));
    }
    Ok(Some(undone.applied_to(Some(&written))))
}
