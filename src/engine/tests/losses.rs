//! The engine under random edits, renames and reverts of a plan, deletions, hand edits, restores, copies and kills.

use std::collections::BTreeMap;

use super::cluster::Cluster;
use super::run::{deploy, rotate};
use crate::engine::{Command, Outcome, RotateTarget};
use crate::error::Class;
use crate::objects::kind::SECRET;
use crate::objects::{Address, Edit, Record};
use crate::secret::SecretBytes;

/// Where the plan has one original.
#[derive(Clone)]
struct Place {
    secret: String,
    key: String,
    formerly: Option<String>,
    generation: u64,
}

struct Model {
    cluster: Cluster,
    random: fastrand::Rng,
    namespace: String,
    /// One place for each original. The last is today's.
    plans: Vec<[Place; 2]>,
    backups: Vec<(Address, Record)>,
    /// The plan of the last run that ended well.
    deployed: [Place; 2],
    /// What each original's server has.
    working: [SecretBytes; 2],
    /// Whether someone has asked for each to change.
    may_change: [bool; 2],
    /// Whether the state Secret may be lost, and with it all that tells a loss from a first install.
    loses_state: bool,
    /// Whether a Secret was restored while the plan lacked it. A revert adopts what it holds.
    has_unseen_restore: bool,
    names: usize,
}

impl Model {
    fn new(seed: u64) -> Self {
        let place = |key: &str| Place {
            secret: "db".to_owned(),
            key: key.to_owned(),
            formerly: None,
            generation: 0,
        };
        let mut model = Self {
            cluster: Cluster::new(&text("ns", &[place("a"), place("b")])),
            random: fastrand::Rng::with_seed(seed),
            namespace: "ns".to_owned(),
            plans: vec![[place("a"), place("b")]],
            backups: Vec::new(),
            deployed: [place("a"), place("b")],
            working: Default::default(),
            may_change: [true; 2],
            loses_state: seed.is_multiple_of(3),
            has_unseen_restore: false,
            names: 0,
        };
        model.run(&deploy(), usize::MAX);
        model
    }

    fn plan(&self) -> &[Place; 2] {
        self.plans.last().unwrap()
    }

    fn address(&self, name: &str) -> Address {
        Address::new(SECRET, &self.namespace, name)
    }

    fn published(&self, place: &Place) -> Option<SecretBytes> {
        self.cluster
            .store
            .get(&self.address(&place.secret))?
            .get(&place.key)
            .cloned()
    }

    fn is_stored(&self, value: &SecretBytes) -> bool {
        let mut own = self
            .cluster
            .store
            .iter()
            .filter(|(address, _)| address.namespace == self.namespace);
        own.any(|(_, record)| record.data.values().any(|other| other == value))
    }

    fn new_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// A run that is killed after so many steps.
    fn run(&mut self, command: &Command, steps: usize) {
        self.cluster.set_plan(&text(&self.namespace, self.plan()));
        let elsewhere = |model: &Self| {
            let others = model
                .cluster
                .store
                .iter()
                .filter(|(address, _)| address.namespace != model.namespace);
            Vec::from_iter(others.map(|(_, record)| record.version.clone()))
        };
        let untouched = elsewhere(self);
        let mut run = self.cluster.begin(command);
        for step in 0..steps {
            assert!(step < 100, "the run doesn't end: {:?}", run.trace);
            let was_stored = self.working.clone().map(|value| self.is_stored(&value));
            let outcomes = run.step(&mut self.cluster);
            for (original, value) in self.working.iter().enumerate() {
                assert!(
                    !was_stored[original] || self.may_change[original] || self.is_stored(value),
                    "a working value is lost: {:?}",
                    run.trace
                );
            }
            assert_eq!(
                elsewhere(self),
                untouched,
                "a run wrote to another namespace"
            );
            match outcomes.map(|mut all| all.remove(0).unwrap()) {
                None => continue,
                Some(Ok(outcome)) => self.settle(&outcome),
                Some(Err(error)) => {
                    assert_eq!(error.class, Class::Refused, "{error}");
                    // The user takes back the edit that was refused.
                    self.plans.truncate(1.max(self.plans.len() - 1));
                }
            }
            return;
        }
    }

    fn settle(&mut self, outcome: &Outcome) {
        assert_eq!(*outcome, Outcome::Done);
        for (original, place) in self.plan().clone().iter().enumerate() {
            let value = self.published(place).unwrap();
            let before = std::mem::replace(&mut self.deployed[original], place.clone());
            // Nothing tells this from one original that leaves and another that comes.
            let looks_new = place.formerly.is_none()
                && before.secret != place.secret
                && before.key != place.key;
            let is_kept = value == self.working[original]
                || looks_new && self.is_stored(&self.working[original]);
            assert!(
                is_kept || self.may_change[original] || self.loses_state || self.has_unseen_restore,
                "{} changed unasked",
                place.key
            );
            let record = &self.cluster.store[&self.address(&place.secret)];
            assert_eq!(
                record.data[&format!("uri{original}")].expose()[2..],
                *value.expose()
            );
            self.working[original] = value;
        }
        self.may_change = [false; 2];
        assert_eq!(self.cluster.trace(&deploy()).last().unwrap(), "stop");
    }

    fn edit_plan(&mut self, original: usize) {
        let mut plan = self.plan().clone();
        let before = plan[original].clone();
        let place = &mut plan[original];
        match self.random.u8(..5) {
            0 => place.key = self.new_name("key"),
            1 => place.secret = self.new_name("secret"),
            2 => {
                place.generation = self
                    .plans
                    .iter()
                    .map(|plan| plan[original].generation)
                    .max()
                    .unwrap()
                    + 1;
                self.may_change[original] = true;
            }
            _ => return self.plans.truncate(1.max(self.plans.len() - 1)),
        }
        if place.generation == before.generation {
            place.formerly =
                (self.random.u8(..4) > 0).then(|| format!("{}/{}", before.secret, before.key));
        }
        self.plans.push(plan);
        // An upgrade runs its hook.
        self.run(&deploy(), usize::MAX);
    }

    fn copy_namespace(&mut self) {
        let own = self
            .cluster
            .store
            .iter()
            .filter(|(address, _)| address.namespace == self.namespace);
        let records: BTreeMap<String, Record> = own
            .map(|(address, record)| (address.name.clone(), record.clone()))
            .collect();
        self.namespace = self.new_name("ns");
        for (name, record) in records {
            self.cluster.store.insert(self.address(&name), record);
        }
        self.backups.clear();
    }

    fn disturb(&mut self) {
        let original = self.random.usize(..2);
        let place = self.plan()[original].clone();
        let secret = self.address(&place.secret);
        let mut edit = Edit::default();
        match self.random.u8(..12) {
            0..4 => self.edit_plan(original),
            4 => drop(self.cluster.store.remove(&secret)),
            5 if self.loses_state => drop(self.cluster.store.remove(&self.address("keystrap.p"))),
            6 => {
                edit.data.insert(place.key, None);
                self.cluster.edit(&secret, &edit);
            }
            7 => {
                edit.put(&place.key, self.new_name("typed"));
                self.cluster.edit(&secret, &edit);
                self.may_change[original] = true;
            }
            8 => self.backups.extend(
                self.cluster
                    .store
                    .get(&secret)
                    .map(|record| (secret.clone(), record.clone())),
            ),
            9 if let Some((address, record)) = self.backups.pop() => {
                self.cluster.store.insert(address.clone(), record);
                self.cluster.edit(&address, &edit);
                self.has_unseen_restore |=
                    self.plan().iter().all(|place| place.secret != address.name);
                self.may_change = [true; 2];
            }
            10 if self.random.u8(..4) == 0 => self.copy_namespace(),
            11 => {
                self.may_change[original] = true;
                let steps = self.random.usize(1..8);
                self.run(
                    &Command {
                        keys: vec![(secret, place.key)],
                        ..rotate(RotateTarget::Keys)
                    },
                    steps,
                );
            }
            _ => {}
        }
    }
}

/// The first original is a password and the second a UUID, each with a URI beside it.
fn text(namespace: &str, plan: &[Place; 2]) -> String {
    let mut items: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (
        original,
        Place {
            secret,
            key,
            formerly,
            generation,
        },
    ) in plan.iter().enumerate()
    {
        let generator = ["random", "uuid"][original];
        let formerly = formerly
            .as_ref()
            .map_or(String::new(), |former| format!(", formerly: {former}"));
        let data = format!(
            "{key}: {{{generator}: {{}}, generation: {generation}{formerly}}}, uri{original}: 'x:$({key})'"
        );
        items.entry(secret).or_default().push(data);
    }
    let items = items
        .iter()
        .map(|(secret, data)| format!("{{secretName: {secret}, data: {{{}}}}}", data.join(", ")));
    format!(
        "- {{name: s, namespace: {namespace}, secrets: {{items: [{}]}}}}",
        Vec::from_iter(items).join(", ")
    )
}

#[test]
fn a_working_value_stays_stored_unless_it_is_given_up_and_no_run_leaves_its_namespace() {
    for seed in testbed::sample(0..300, 24) {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        for _ in 0..60 {
            model.disturb();
            if model.random.bool() {
                let steps = if model.random.u8(..3) == 0 {
                    model.random.usize(1..6)
                } else {
                    usize::MAX
                };
                model.run(&deploy(), steps);
            }
        }
    }
}
