//! The real planner against a model of pods, under random commands, kills, pauses, restarts and late volumes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::world::{self, deploy, rotate};
use crate::clock::{DAY, HOUR, MINUTE, SECOND, Time};
use crate::components::chore::{Batch, Chore, Stop};
use crate::components::pki::definition::Definition;
use crate::components::pki::error::PkiError;
use crate::components::pki::family::{self, Member};
use crate::components::pki::intent::Intent;
use crate::components::pki::observed::Observed;
use crate::components::pki::planner::Action;
use crate::consumers::checkup::{Demand, Verdict};
use crate::consumers::probe::{Greeting, Origin, Target};
use crate::consumers::proof::Finding;
use crate::consumers::{Consumer, Job, Supply, Survey, Task, jobs};
use crate::error::{Cause, Class};
use crate::lifecycle::{Options, Rotation};
use crate::objects::kind::SECRET;
use crate::objects::{Address, Workload};
use crate::plan::tests::plan;
use crate::plan::{Body, Protocol};
use crate::store::Record;
use crate::x509::Certificate;
use crate::x509::fixtures::{NOW, key};

/// Each workload has a leaf of its own name. `outside` is no consumer, and only the overlap protects it.
const WORKLOADS: [&str; 5] = ["any", "trust", "stale", "never", "outside"];
const CONSUMERS: [&str; 4] = [
    "{object: deploy/any}",
    "{object: sts/trust, restartOn: trust, probes: [{port: 1}]}",
    "{object: sts/stale, restartOn: stale, probes: [{port: 1}]}",
    "{object: sts/never, restartOn: never, probes: [{port: 1}]}",
];
const OVERLAP: std::time::Duration = HOUR;

/// What may be changed in the plan, and changed back.
#[derive(Clone, Copy, Default)]
struct Edits {
    has_other_authority: bool,
    has_spare_leaf: bool,
    has_trust_target: bool,
}

/// The root, with a follower that signs with `below` and has the workloads from that place on.
fn components(below: Option<(&str, usize)>, edits: Edits) -> Rc<Definition> {
    let leaves =
        WORKLOADS.map(|name| format!("{{secretName: {name}, profile: peer, dnsNames: [{name}]}}"));
    let (authority, split) = below.unwrap_or(("", WORKLOADS.len()));
    let intermediate = if authority == "middle" {
        "{secretName: middle, isCA: true},"
    } else {
        ""
    };
    let (own, theirs) = CONSUMERS.split_at(split.min(CONSUMERS.len()));
    let mut text = format!(
        "- {{name: root, pki: {{authority: {{secretName: ca, overlap: 1h, duration: 300d}}, certificates: [{intermediate} {}], consumers: [{}]}}}}",
        leaves[..split].join(", "),
        own.join(", ")
    );
    if below.is_some() {
        text += &format!(
            "\n- {{name: below, pki: {{authority: {{secretName: {authority}, external: true}}, certificates: [{}], consumers: [{}]}}}}",
            leaves[split..].join(", "),
            theirs.join(", ")
        );
    }
    for (is_made, from, to) in [
        (
            edits.has_other_authority,
            "secretName: ca,",
            "secretName: other,",
        ),
        (
            edits.has_spare_leaf,
            "certificates: [",
            "certificates: [{secretName: spare, profile: client, commonName: spare},",
        ),
        (
            edits.has_trust_target,
            "consumers:",
            "trust: [{object: configmap/roots}], consumers:",
        ),
    ] {
        if is_made {
            text = text.replace(from, to);
        }
    }
    let specs = plan(&text).unwrap().components.into_iter().rev();
    let mut built = Vec::new();
    for component in specs {
        let Body::Pki(spec) = component.body else {
            unreachable!()
        };
        built = vec![world::definition(*spec, built)];
    }
    built.remove(0)
}

struct Party {
    uid: String,
    workload: &'static str,
    /// Whether it rereads nothing, whatever its kind should.
    is_stuck: bool,
    read_at: Time,
    trusts: Vec<Certificate>,
    chain: Vec<Certificate>,
}

struct Model {
    root: Rc<Definition>,
    store: BTreeMap<Address, Record>,
    now: Time,
    parties: Vec<Party>,
    /// The component that is running, with what it has seen and wants.
    run: (Rc<Definition>, Observed, Intent),
    random: fastrand::Rng,
    /// None if the plan never changes.
    edits: Option<Edits>,
}

impl Model {
    fn new(seed: u64, root: Rc<Definition>) -> Self {
        let intent = Intent::new(&root.spec, &Observed::default(), &deploy(), NOW).unwrap();
        let mut model = Self {
            run: (root.clone(), Observed::default(), intent),
            root: root.clone(),
            store: BTreeMap::new(),
            now: NOW,
            parties: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
            edits: None,
        };
        for pki in std::iter::once(&root).chain(&root.followers) {
            model.begin(pki.clone(), &deploy());
            while model.act(false).is_none() {}
        }
        model.parties = WORKLOADS
            .iter()
            .chain(&WORKLOADS[..3])
            .map(|workload| model.start(workload))
            .collect();
        model
    }

    fn observe(&self, pki: &Definition) -> Observed {
        let mut seen = Observed {
            has_cluster: true,
            ..Observed::default()
        };
        seen.snapshot.records = self.store.clone();
        for consumer in &pki.spec.consumers {
            let volumes = json!([{"name": "tls", "secret": {"secretName": consumer.object.name}}]);
            let body = json!({"spec": {"template": {"spec": {"volumes": volumes}}}});
            let workload = Workload::parse(consumer.object.kind.kind, &body).unwrap();
            seen.fleet
                .workloads
                .insert(consumer.object.clone(), workload);
        }
        seen.note_new_material(&pki.spec);
        seen
    }

    fn certificates(&self, secret: &str, key: &str) -> Vec<Certificate> {
        Certificate::parse_all(&self.store[&Address::new(SECRET, "ns", secret)].data[key]).unwrap()
    }

    fn state(&self) -> serde_json::Value {
        let annotations = &self.store[&self.root.spec.authority.secret].annotations;
        serde_json::from_str::<serde_json::Value>(&annotations["keystrap/state"]).unwrap()["tls.key"].take()
    }

    fn start(&mut self, workload: &'static str) -> Party {
        Party {
            uid: self.random.u64(..).to_string(),
            workload,
            is_stuck: self.random.u8(..4) == 0,
            read_at: self.now,
            trusts: self.certificates(workload, "ca.crt"),
            chain: self.certificates(workload, "tls.crt"),
        }
    }

    fn replace(&mut self, index: usize) {
        self.parties[index] = self.start(self.parties[index].workload);
    }

    /// The pod is replaced; its container restarts; or its volume is refreshed, however late.
    fn disturb(&mut self) {
        let index = self.random.usize(..self.parties.len());
        let fresh = self.start(self.parties[index].workload);
        let party = &mut self.parties[index];
        match (self.random.u8(..8), party.workload) {
            (_, "outside") => {}
            (0, _) | (1..4, "never") => *party = fresh,
            (1, _) => {
                *party = Party {
                    uid: party.uid.clone(),
                    ..fresh
                }
            }
            _ if party.is_stuck => {}
            (_, "trust") => party.chain = fresh.chain,
            (_, "stale") => (party.chain, party.trusts) = (fresh.chain, fresh.trusts),
            _ => {}
        }
    }

    /// A run ends or is killed, and another starts with no memory.
    fn start_run(&mut self) {
        if let Some(edits) = &mut self.edits {
            edits.has_spare_leaf ^= self.random.u8(..8) == 0;
            edits.has_trust_target ^= self.random.u8(..8) == 0;
            self.root = components(None, *edits);
        }
        let options = match self.random.u8(..20) {
            0 if self.random.bool() => rotate(Rotation::Abort, false),
            1 => rotate(Rotation::Leaves, false),
            2..12 => rotate(Rotation::Authority, false),
            _ => deploy(),
        };
        match self.root.followers.first() {
            Some(follower) if self.random.u8(..5) == 0 => self.begin(follower.clone(), &deploy()),
            _ => self.begin(self.root.clone(), &options),
        }
    }

    fn begin(&mut self, pki: Rc<Definition>, options: &Options) {
        let seen = self.observe(&pki);
        let intent = Intent {
            overlap: OVERLAP,
            ..Intent::new(&pki.spec, &seen, options, self.now).unwrap()
        };
        self.run = (pki, seen, intent);
    }

    /// One step of the run. Tells how it has ended, if it has.
    fn act(&mut self, may_be_killed: bool) -> Option<Stop> {
        let pki = self.run.0.clone();
        let (member, action) = match family::next(&pki, &self.run.1, &self.run.2, self.now) {
            Ok(answer) => answer,
            Err(PkiError::NoWayBack(_)) => return Some(Stop::Waiting(String::new())),
            Err(error) if self.edits.is_some() && error.class() == Class::Refused => {
                return Some(Stop::Waiting(String::new()));
            }
            Err(error) => panic!("{error}"),
        };
        match action {
            Action::GenerateKey(_) => self.run.1.spare_key = Some(Rc::new(key())),
            Action::MeetFollowers => {
                self.run.1.followers = pki
                    .followers
                    .iter()
                    .map(|follower| self.observe(follower))
                    .collect()
            }
            Action::Do(Chore::Write(batch)) => {
                let is_killed = may_be_killed && self.random.u8(..6) == 0;
                self.write(member, batch, is_killed);
            }
            Action::Do(Chore::Look(consumers, supply)) => consumers
                .into_iter()
                .for_each(|consumer| self.look(member, consumer, &supply)),
            Action::Do(Chore::Tend(task, supply)) => self.tend(member, &task, &supply),
            Action::Checkup { demand, supply, .. } => {
                let consumers = &member.of(&pki, &mut self.run.1).0.consumers;
                let has_passed = |consumer: &Consumer| {
                    self.findings(consumer, &supply)
                        .iter()
                        .all(Finding::has_passed)
                };
                let holds =
                    matches!(demand, Demand::Proof { .. }) && !consumers.iter().all(has_passed);
                self.seen(member).checkup = Some(if holds {
                    Verdict::Held(String::new())
                } else {
                    Verdict::Passed
                });
            }
            Action::Stop(stop) => return Some(stop),
        }
        None
    }

    fn seen(&mut self, member: Member) -> &mut Observed {
        member.of(&self.run.0, &mut self.run.1).1
    }

    fn write(&mut self, member: Member, batch: Batch<'_>, is_killed: bool) {
        let written: Vec<Address> = batch.writes.keys().copied().cloned().collect();
        let changes_data = batch.changes_data();
        let (pki, seen) = member.of(&self.run.0, &mut self.run.1);
        world::write(batch, pki, seen, self.now, || {
            !is_killed || self.random.bool()
        });
        for address in &written {
            self.store.extend(
                seen.snapshot
                    .record(address)
                    .map(|record| (address.clone(), record.clone())),
            );
        }
        member.share(&written, changes_data, &self.run.0, &mut self.run.1);
        if is_killed {
            self.start_run();
        }
    }

    fn rest(&mut self, stop: &Stop) {
        let is_settled = *stop == Stop::Done && self.state()["rotation"].is_null();
        let bundle = self.certificates("any", "ca.crt");
        if is_settled {
            let restarted = self
                .run
                .0
                .consumers
                .iter()
                .filter(|consumer| consumer.object().name != "never");
            let mut parties = restarted.flat_map(|consumer| self.parties_of(consumer));
            assert!(
                parties.all(|party| party.trusts == bundle),
                "a run ended with a consumer on another bundle"
            );
        }
        // Now and then the CA comes due for renewal.
        let is_young = self.edits.is_none() && self.now + 250 * DAY < bundle[0].not_after;
        self.now = self.now
            + if is_settled && is_young && self.random.u8(..3) == 0 {
                201 * DAY
            } else {
                HOUR / 2
            };
        if let Some(edits) = &mut self.edits {
            edits.has_other_authority ^= self.random.u8(..6) == 0;
        }
        self.start_run();
    }

    /// One pod restarts at a time, so that a kill or a hook's pause can fall between any two.
    fn tend(&mut self, member: Member, task: &Task<'_>, supply: &Supply) {
        match &task.job {
            Job::Restart { .. } if self.random.u8(..12) == 0 => {
                jobs::note_paused(task, &mut self.seen(member).fleet);
            }
            Job::Restart { pods, .. } => match self
                .parties
                .iter()
                .position(|party| pods.contains(&party.uid))
            {
                Some(owing) => self.replace(owing),
                None => jobs::note_done(task, &mut self.seen(member).fleet),
            },
            Job::AwaitReload { .. } => self.now = self.now + MINUTE,
            job => unreachable!("{job:?}"),
        }
        self.look(member, task.consumer, supply);
    }

    fn look(&mut self, member: Member, consumer: &Consumer, supply: &Supply) {
        let pod = |party: &Party| -> Pod {
            serde_json::from_value(json!({
                "metadata": {"name": party.uid, "uid": party.uid, "namespace": consumer.object().namespace},
                "spec": {"containers": [], "volumes": [{"name": "tls", "secret": {"secretName": party.workload}}]},
            }))
            .unwrap()
        };
        let survey = Survey {
            pods: self.parties_of(consumer).map(pod).collect(),
            findings: Some(self.findings(consumer, supply)),
            must_be_reachable: true,
        };
        let views = &mut self.seen(member).fleet.views;
        views.entry(consumer.object().clone()).or_default().survey = survey;
    }

    fn findings(&self, consumer: &Consumer, supply: &Supply) -> Vec<Finding> {
        let mut findings = Vec::new();
        for party in self.parties_of(consumer) {
            let accepts = Some(
                party
                    .trusts
                    .iter()
                    .map(|ca| ca.raw_subject.clone())
                    .collect(),
            );
            let greeting = Greeting {
                leaf: party.chain[0].clone(),
                chain: party.chain[1..].to_vec(),
                accepts,
            };
            let target = Target {
                pod: party.uid.clone(),
                host: String::new(),
                port: 1,
                protocol: Protocol::Tls,
                server_name: None,
                origin: Origin::Stated,
            };
            findings.extend(consumer.spec.probes.iter().map(|_| {
                supply
                    .expected
                    .as_ref()
                    .unwrap()
                    .judge(&target, Ok(greeting.clone()), self.now)
            }));
        }
        findings
    }

    fn parties_of<'a>(&'a self, consumer: &'a Consumer) -> impl Iterator<Item = &'a Party> {
        self.parties
            .iter()
            .filter(|party| party.workload == consumer.object().name)
    }

    fn has_mutual_trust(&self) -> bool {
        let trusts = |verifier: &Party, other: &Party| {
            verifier
                .trusts
                .iter()
                .any(|ca| other.chain.last().unwrap().names_issuer(ca))
        };
        self.parties
            .iter()
            .all(|verifier| self.parties.iter().all(|other| trusts(verifier, other)))
    }

    fn pass_moment(&mut self) {
        self.now = self.now + SECOND;
        let outside = self
            .parties
            .iter()
            .position(|party| party.workload == "outside")
            .unwrap();
        if self.now.since(self.parties[outside].read_at) >= OVERLAP {
            self.replace(outside);
        }
        match self.random.u8(..40) {
            0 => self.start_run(),
            1..10 => self.disturb(),
            _ => {
                if let Some(stop) = self.act(true) {
                    self.rest(&stop);
                }
            }
        }
    }
}

#[test]
fn every_pair_of_live_parties_trusts_each_other_at_every_moment() {
    assert_mutual_trust(|_| None);
}

#[test]
fn also_where_some_have_their_leaves_from_a_component_below() {
    assert_mutual_trust(|seed| {
        Some((
            ["middle", "middle", "ca"][seed as usize % 3],
            1 + seed as usize % 4,
        ))
    });
}

#[test]
fn also_while_the_plan_is_edited_and_reverted_and_no_retired_ca_returns() {
    let mut retirements = 0;
    for seed in testbed::sample(0..8, 2) {
        let mut model = Model::new(seed, components(None, Edits::default()));
        model.edits = Some(Edits::default());
        let mut signers = BTreeSet::new();
        let mut retired = BTreeSet::new();
        for moment in 0..1000 {
            model.pass_moment();
            assert!(model.has_mutual_trust(), "seed {seed}, moment {moment}");
            let bundles = WORKLOADS
                .map(|name| model.certificates(name, "ca.crt"))
                .concat();
            let trusted: BTreeSet<String> = bundles.iter().map(|ca| ca.key_id.clone()).collect();
            assert!(
                trusted.is_disjoint(&retired),
                "seed {seed}, moment {moment}: a retired CA is back"
            );
            signers.insert(bundles[0].key_id.clone());
            retired.extend(signers.difference(&trusted).cloned());
        }
        retirements += retired.len();
    }
    assert!(retirements > 0, "only {retirements} CAs were retired");
}

fn assert_mutual_trust(below: fn(u64) -> Option<(&'static str, usize)>) {
    let mut aborts = 0;
    let seeds = testbed::sample(0..12, 3);
    for &seed in &seeds {
        let mut model = Model::new(seed, components(below(seed), Edits::default()));
        let mut signers = BTreeSet::new();
        for moment in 0..1300 + 1000 * model.root.followers.len() {
            model.pass_moment();
            assert!(model.has_mutual_trust(), "seed {seed}, moment {moment}");
            signers.insert(model.state()["signer"].to_string());
        }
        assert!(
            signers.len() > 2,
            "seed {seed} rotated only {} times",
            signers.len() - 1
        );
        aborts += model.state()["aborts"].as_u64().unwrap_or(0);
    }
    assert!(aborts as usize >= seeds.len() / 2, "only {aborts} aborts");
}
