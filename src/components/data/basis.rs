//! All that the rules for values go by, besides the plan.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use k8s_openapi::api::core::v1::Pod;

use super::notes::Writer;
use crate::clock::Time;
use crate::consumers::Layout;
use crate::lifecycle::Options;
use crate::material::Snapshot;
use crate::objects::Address;
use crate::plan::{DataEntry, Input, Presence};
use crate::values::{Inputs, Recipe, Standing, ValueError};

#[derive(Clone, Copy)]
pub(crate) struct Basis<'a> {
    pub(crate) writer: Writer,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) running: &'a [Pod],
    pub(crate) layout: &'a Layout,
    pub(crate) requests: &'a Requests,
    pub(crate) checks: &'a Checks,
    /// A token that falls due during the run waits for the next, or a slow roll would never end.
    pub(crate) started_at: Time,
    pub(crate) now: Time,
}

impl Basis<'_> {
    /// None if it is yet to be made.
    pub(super) fn stored(&self, input: &Input) -> Option<&[u8]> {
        let record = self.snapshot.record(&input.object);
        let key = &input.reference.key;
        let raw = record
            .and_then(|record| record.data.get(key))
            .map(Vec::as_slice);
        match input.presence {
            Presence::Required => record?.get(key),
            Presence::MayBeEmpty => raw,
            Presence::MayBeAbsent => Some(raw.unwrap_or_default()),
        }
    }
}

/// The keys that `rotate --key` names, with what each held at the start. Whoever replaces that has met the request.
#[derive(Clone, Default)]
pub(crate) struct Requests(
    BTreeMap<(Address, String), Option<Vec<u8>>>,
    Rc<RefCell<std::collections::BTreeSet<(Address, String)>>>,
);

impl Requests {
    pub(crate) fn new(options: &Options, snapshot: &Snapshot) -> Self {
        let held =
            |(object, key): &(Address, String)| snapshot.bytes(object, key).map(<[u8]>::to_vec);
        Self(
            options
                .keys
                .iter()
                .map(|key| (key.clone(), held(key)))
                .collect(),
            Rc::default(),
        )
    }

    pub(crate) fn names(&self, object: &Address) -> bool {
        self.0.keys().any(|(other, _)| other == object)
    }

    pub(crate) fn stands(&self, object: &Address, key: &str, snapshot: &Snapshot) -> bool {
        let held = self.0.get(&(object.clone(), key.to_owned()));
        held.is_some_and(|held| held.as_deref() == snapshot.bytes(object, key))
            && !self.1.borrow().contains(&(object.clone(), key.to_owned()))
    }

    /// A value may come out the same, so its bytes don't always tell that the request is met.
    pub(super) fn note_made(&self, object: &Address, key: &str) {
        self.1.borrow_mut().insert((object.clone(), key.to_owned()));
    }
}

/// What has been verified in this run. A hash or a store takes a tenth of a second, and the planner is asked often.
#[derive(Clone, Default)]
pub(crate) struct Checks(Rc<RefCell<BTreeMap<(Address, String), Check>>>);

struct Check {
    stored: Vec<u8>,
    inputs: Inputs,
    standing: Standing,
}

impl Checks {
    pub(super) fn of(
        &self,
        object: &Address,
        entry: &DataEntry,
        stored: &[u8],
        inputs: &Inputs,
        now: Time,
    ) -> Result<Standing, ValueError> {
        if !matches!(entry.recipe, Recipe::Bcrypt(_) | Recipe::Store(_)) {
            return entry.recipe.check(stored, inputs, now);
        }
        let name = (object.clone(), entry.key.clone());
        if let Some(known) = self.0.borrow().get(&name)
            && known.stored == stored
            && known.inputs == *inputs
        {
            return Ok(known.standing);
        }
        let standing = entry.recipe.check(stored, inputs, now)?;
        let check = Check {
            stored: stored.to_vec(),
            inputs: inputs.clone(),
            standing,
        };
        self.0.borrow_mut().insert(name, check);
        Ok(standing)
    }
}
