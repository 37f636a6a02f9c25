//! Stored objects in memory, which the real planner's writes are applied to.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use crate::clock::Time;
use crate::components::chore::{Batch, Chore, Stop};
use crate::components::pki::authority::Authority;
use crate::components::pki::definition::Definition;
use crate::components::pki::error::PkiError;
use crate::components::pki::intent::Intent;
use crate::components::pki::leaf::Standard;
use crate::components::pki::observed::Observed;
use crate::components::pki::planner::{Action, next};
use crate::components::pki::situation::Situation;
use crate::components::pki::state::State;
use crate::components::pki::step::Step;
use crate::components::pki::writes::Change;
use crate::consumers::Consumer;
use crate::consumers::checkup::Verdict;
use crate::lifecycle::{Options, Rotate, Rotation};

use crate::objects::Address;
use crate::objects::kind::SECRET;
use crate::plan::PkiSpec;
use crate::plan::tests::pki;
use crate::store::Edit;
use crate::x509::Key;
use crate::x509::fixtures::{NOW, key};

pub(super) struct World {
    pub(super) pki: Rc<Definition>,
    pub(super) seen: Observed,
    pub(super) now: Time,
}

pub(super) fn deploy() -> Options {
    Options::default()
}

pub(super) fn rotate(what: Rotation, force: bool) -> Options {
    Options {
        rotate: Some(Rotate {
            what,
            until: None,
            overlap: Some(Duration::ZERO),
            force,
        }),
        ..deploy()
    }
}

pub(super) fn definition(spec: PkiSpec, followers: Vec<Rc<Definition>>) -> Rc<Definition> {
    let consumers = spec
        .consumers
        .iter()
        .map(|consumer| Consumer::new(consumer.clone(), None, None))
        .collect();
    Rc::new(Definition::new(
        "p",
        spec,
        consumers,
        followers,
        Default::default(),
    ))
}

/// Makes the first write, and of the rest those that `arrive`.
pub(super) fn write(
    mut batch: Batch<'_>,
    pki: &Definition,
    seen: &mut Observed,
    now: Time,
    mut arrives: impl FnMut() -> bool,
) {
    let changes_data = batch.changes_data();
    let first = batch.take_first();
    for (address, mut write) in first
        .into_iter()
        .chain(batch.writes.into_iter().filter(|_| arrives()))
    {
        for value in &write.generate {
            let keys = value
                .key_shapes()
                .into_iter()
                .map(|(kind, encoding)| Rc::new(Key::generate(kind, encoding).unwrap()));
            value
                .complete(keys.collect(), &mut write.edit, now)
                .unwrap();
        }
        let record = write.edit.applied_to(seen.snapshot.record(address));
        seen.snapshot.records.insert(address.clone(), record);
    }
    seen.spare_key = None;
    if changes_data {
        seen.note_new_material(&pki.spec);
    }
}

impl World {
    pub(super) fn issued(fields: &str) -> Self {
        let mut world = Self {
            pki: definition(pki(fields), Vec::new()),
            seen: Observed::default(),
            now: NOW,
        }
        .with_plan(fields);
        world.converge();
        world
    }

    pub(super) fn with_plan(mut self, fields: &str) -> Self {
        self.pki = definition(pki(fields), Vec::new());
        self.seen.note_new_material(&self.pki.spec);
        self
    }

    pub(super) fn state(&self) -> State {
        State::load(&self.pki.spec, &self.seen.snapshot).unwrap()
    }

    pub(super) fn authority(&self) -> Authority {
        self.seen
            .authority(&self.pki.spec, &self.state(), self.now)
            .usable()
            .unwrap()
            .clone()
    }

    pub(super) fn intent(&self, options: &Options) -> Intent {
        Intent::new(&self.pki.spec, &self.seen, options, self.now).unwrap()
    }

    pub(super) fn first_step(&self, options: &Options) -> Result<Step, PkiError> {
        Ok(Situation::assess(&self.pki, &self.seen, &self.intent(options), self.now)?.first_step)
    }

    /// Takes a step that the planner may not have chosen.
    pub(super) fn take(&mut self, step: Step) {
        self.seen.spare_key = Some(Rc::new(key()));
        let pki = self.pki.clone();
        let intent = self.intent(&deploy());
        let situation = Situation::assess(&pki, &self.seen, &intent, self.now).unwrap();
        let batch = Change::by(step, &situation)
            .unwrap()
            .into_batch(&situation)
            .unwrap();
        self.write(batch);
    }

    fn write(&mut self, batch: Batch<'_>) {
        write(batch, &self.pki, &mut self.seen, self.now, || true);
    }

    /// A whole run, with no cluster.
    pub(super) fn run(&mut self, options: &Options) -> Result<Stop, PkiError> {
        let pki = self.pki.clone();
        let intent = self.intent(options);
        loop {
            match next(&pki, &self.seen, &intent, self.now)? {
                Action::GenerateKey(_) => self.seen.spare_key = Some(Rc::new(key())),
                Action::Do(Chore::Write(batch)) => self.write(batch),
                Action::Checkup { .. } => self.seen.checkup = Some(Verdict::Passed),
                Action::Do(_) | Action::MeetFollowers => {
                    unreachable!("there are no consumers without a cluster")
                }
                Action::Stop(stop) => return Ok(stop),
            }
        }
    }

    pub(super) fn converge(&mut self) {
        assert_eq!(self.run(&deploy()).unwrap(), Stop::Done);
    }

    pub(super) fn put(&mut self, secret: &str, key: &str, bytes: &[u8]) {
        let mut edit = Edit::default();
        edit.put(key, bytes);
        self.edit(&Address::new(SECRET, "ns", secret), &edit);
        self.seen.note_new_material(&self.pki.spec);
    }

    /// Why the first leaf would be reissued.
    pub(super) fn reason(&self) -> Option<&'static str> {
        let authority = self.authority();
        let state = self.state();
        let standard = Standard {
            authority: &authority,
            earlier_ends: &state.earlier_ends,
            requested: &BTreeSet::new(),
            now: self.now,
        };
        self.seen.leaves[0]
            .reissue(&self.pki.spec.leaves[0], &standard)
            .map(|reason| reason.name())
    }

    fn edit(&mut self, address: &Address, edit: &Edit) {
        let record = edit.applied_to(self.seen.snapshot.record(address));
        self.seen.snapshot.records.insert(address.clone(), record);
    }
}
