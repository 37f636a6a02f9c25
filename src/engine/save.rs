//! Writing the state Secrets. It comes before any write that uses what they hold, and serves many components at once.

use std::collections::{BTreeMap, BTreeSet};

use super::action::Batch;
use super::diff::{Diff, Diffs, NewOriginal, Reason};
use super::error::EngineError;
use super::input::Input;
use super::stored::marks::{MANAGED_BY, OWNER};
use super::stored::restarts::Restarts;
use super::stored::slot;
use super::stored::state_secret::{ComponentRestarts, Original, StateSecret};
use super::world::World;
use crate::objects::{Address, MAX_DATA_BYTES};
use crate::plan::KeyAddress;
use crate::values::Recipe;

/// What one component has to change in the state Secrets.
#[derive(Clone, Default)]
pub(super) struct Save {
    pub(super) component: usize,
    pub(super) originals: BTreeMap<KeyAddress, Original>,
    pub(super) new: Vec<NewOriginal>,
    /// The originals that someone else has changed.
    pub(super) adopted: Vec<KeyAddress>,
    /// The entries that go.
    pub(super) forgotten: Vec<KeyAddress>,
    restarts: Option<Restarts>,
}

impl Save {
    pub(super) fn of(input: Input<'_>) -> Self {
        Self {
            component: input.place,
            ..Self::default()
        }
    }

    /// Adds a `secrets` component's record of restarts, unless it is stored as it is.
    pub(super) fn with_restarts(mut self, input: Input<'_>, restarts: &Restarts) -> Self {
        let stored = slot::saved_restarts(input.component, input.objects).map(|(_, stored)| stored);
        let is_stored = match stored {
            Some(stored) => {
                stored.component == input.component.name && stored.restarts == *restarts
            }
            None => *restarts == Restarts::default(),
        };
        if input.pki().is_none() && !is_stored {
            self.restarts = Some(restarts.clone());
        }
        self
    }

    pub(super) fn unless_empty(self) -> Option<Self> {
        (!self.originals.is_empty()
            || !self.new.is_empty()
            || !self.forgotten.is_empty()
            || self.restarts.is_some())
        .then_some(self)
    }

    /// Whether it has nothing to report and can't fail by itself, and so may share a write.
    fn is_plain(&self) -> bool {
        self.adopted.is_empty()
            && !self
                .new
                .iter()
                .any(|new| matches!(new.recipe, Recipe::Once { .. }))
    }
}

/// One batch for the first of the saves, and for all that can go with it.
pub(super) fn batch(world: &World, saves: &[Save]) -> Option<Result<Batch, (usize, EngineError)>> {
    let first = saves.first()?;
    let mut merged = Merged {
        world,
        secrets: BTreeMap::new(),
        diffs: Diffs::new(),
        sources: BTreeSet::new(),
    };
    merged.add(first);
    for save in saves[1..]
        .iter()
        .filter(|save| first.is_plain() && save.is_plain())
    {
        merged.add(save);
    }
    Some(
        merged
            .into_batch(first.component)
            .map_err(|error| (first.component, error)),
    )
}

struct Merged<'a> {
    world: &'a World,
    secrets: BTreeMap<Address, StateSecret>,
    diffs: Diffs,
    sources: BTreeSet<Address>,
}

impl Merged<'_> {
    fn secret(&mut self, address: &Address) -> &mut StateSecret {
        let stored = self.world.objects.state_secret(address);
        self.secrets
            .entry(address.clone())
            .or_insert_with(|| stored.clone())
    }

    fn add(&mut self, save: &Save) {
        let objects = &self.world.objects;
        let component = &self.world.components[save.component].component;
        for (place, original) in &save.originals {
            self.secret(&component.plan.state_secret(&place.object))
                .originals
                .insert(place.clone(), original.clone());
            // A value that was read before another run replaced it would pass for an edit.
            self.sources
                .extend(objects.exists(&place.object).then(|| place.object.clone()));
        }
        for place in &save.forgotten {
            self.secret(&component.plan.state_secret(&place.object))
                .originals
                .remove(place);
        }
        for new in &save.new {
            let diff = self
                .diffs
                .entry(component.plan.state_secret(&new.place.object))
                .or_default();
            diff.originals.push(new.clone());
        }
        for place in &save.adopted {
            let diff = self
                .diffs
                .entry(component.plan.state_secret(&place.object))
                .or_default();
            diff.reasons.push(Reason::Edited(place.clone()));
        }

        let (Some(restarts), Some(holder)) = (&save.restarts, component.state_holder()) else {
            return;
        };
        // The same goes for a value that is older than the record of restarts.
        self.sources.extend(
            component
                .written
                .iter()
                .filter(|object| objects.exists(object))
                .cloned(),
        );
        if let Some((address, stored)) = slot::saved_restarts(component, objects) {
            self.secret(address)
                .restarts
                .retain(|other| other != stored);
        }
        if *restarts != Restarts::default() {
            let record = ComponentRestarts {
                component: component.name.clone(),
                restarts: restarts.clone(),
            };
            self.secret(holder).restarts.push(record);
        }
    }

    fn into_batch(mut self, component: usize) -> Result<Batch, EngineError> {
        let objects = &self.world.objects;
        for (address, secret) in &self.secrets {
            let record = objects.record(address);
            let diff: &mut Diff = self.diffs.entry(address.clone()).or_default();
            diff.edit = secret.edit(objects.state_secret(address));
            if record.is_none() {
                diff.edit
                    .labels
                    .insert(MANAGED_BY.0.to_owned(), Some(MANAGED_BY.1.to_owned()));
                let plan = &self.world.components[component].component.plan.name;
                diff.edit
                    .annotations
                    .insert(OWNER.to_owned(), Some(plan.clone()));
            }
            diff.edit.reduce(record);

            let bytes = diff.edit.applied_to(record).size();
            if bytes > MAX_DATA_BYTES {
                return Err(EngineError::StateSecretTooLarge {
                    secret: address.clone(),
                    bytes,
                });
            }
            if record.is_some_and(|record| record.immutable) {
                return Err(EngineError::Immutable(vec![address.clone()]));
            }
        }
        Ok(Batch {
            component,
            sources: self.sources,
            first: None,
            diffs: self.diffs,
            later: BTreeSet::new(),
        })
    }
}
