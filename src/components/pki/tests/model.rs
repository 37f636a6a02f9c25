//! The real planner against a model of pods, under random commands, kills, restarts and late volumes.

use std::collections::BTreeSet;
use std::rc::Rc;

use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::world::{World, deploy, rotate};
use crate::clock::{DAY, HOUR, MINUTE, SECOND, Time};
use crate::components::pki::error::PkiError;
use crate::components::pki::intent::Intent;
use crate::components::pki::planner::{Action, Stop, next};
use crate::consumers::checkup::{Demand, Verdict};
use crate::consumers::probe::{Greeting, Origin, Target};
use crate::consumers::proof::Finding;
use crate::consumers::{Consumer, Job, Supply, Survey, Task, jobs};
use crate::lifecycle::Rotation;
use crate::objects::Workload;
use crate::plan::Protocol;
use crate::x509::Certificate;
use crate::x509::fixtures::key;

/// Each workload has a leaf of its own name. `outside` is no consumer, and only the overlap protects it.
const WORKLOADS: [&str; 5] = ["any", "trust", "stale", "never", "outside"];
const PLAN: &str = "authority: {secretName: ca, overlap: 1h, duration: 300d}, consumers: [
    {object: deploy/any},
    {object: sts/trust, restartOn: trust, probes: [{port: 1}]},
    {object: sts/stale, restartOn: stale, probes: [{port: 1}]},
    {object: sts/never, restartOn: never, probes: [{port: 1}]}]";

struct Party {
    uid: String,
    workload: &'static str,
    /// Whether it rereads nothing, whatever its kind should.
    is_stuck: bool,
    read_at: Time,
    trusts: Vec<Certificate>,
    leaf: Certificate,
}

struct Model {
    world: World,
    parties: Vec<Party>,
    intent: Intent,
    random: fastrand::Rng,
}

impl Model {
    fn new(seed: u64) -> Self {
        let leaves = WORKLOADS
            .map(|name| format!("{{secretName: {name}, profile: peer, dnsNames: [{name}]}}"));
        let mut world = World::issued(
            &format!("{PLAN}, certificates: [{}]", leaves.join(", ")).replace('\n', " "),
        );
        world.seen.has_cluster = true;
        for consumer in &world.pki.spec.consumers {
            let volumes = json!([{"name": "tls", "secret": {"secretName": consumer.object.name}}]);
            let workload = Workload::parse(
                consumer.object.kind.kind,
                &json!({"spec": {"template": {"spec": {"volumes": volumes}}}}),
            );
            world
                .seen
                .fleet
                .workloads
                .insert(consumer.object.clone(), workload.unwrap());
        }
        let mut model = Self {
            intent: world.intent(&deploy()),
            world,
            parties: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        };
        model.parties = WORKLOADS
            .iter()
            .chain(&WORKLOADS[..3])
            .map(|workload| model.start(workload))
            .collect();
        model
    }

    fn start(&mut self, workload: &'static str) -> Party {
        let secret = &self
            .world
            .pki
            .spec
            .leaves
            .iter()
            .find(|leaf| leaf.name == workload)
            .unwrap()
            .secret;
        let read = |key: &str| {
            Certificate::parse_all(self.world.seen.snapshot.bytes(secret, key).unwrap()).unwrap()
        };
        let (uid, is_stuck) = (self.random.u64(..).to_string(), self.random.u8(..4) == 0);
        Party {
            uid,
            workload,
            is_stuck,
            read_at: self.world.now,
            trusts: read("ca.crt"),
            leaf: read("tls.crt").remove(0),
        }
    }

    fn replace(&mut self, index: usize) {
        self.parties[index] = self.start(self.parties[index].workload);
    }

    /// The pod is replaced; its container restarts; or its volume is refreshed, however late.
    fn disturb(&mut self) {
        let index = self.random.usize(..self.parties.len());
        let (fresh, party) = (
            self.start(self.parties[index].workload),
            &mut self.parties[index],
        );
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
            (_, "trust") => party.leaf = fresh.leaf,
            (_, "stale") => (party.leaf, party.trusts) = (fresh.leaf, fresh.trusts),
            _ => {}
        }
    }

    /// A run ends or is killed, and another starts with no memory.
    fn start_run(&mut self) {
        self.world.seen.note_new_material(&self.world.pki.spec);
        self.world.seen.spare_key = None;
        let options = match self.random.u8(..20) {
            0 if self.random.bool() => rotate(Rotation::Abort, false),
            1 => rotate(Rotation::Leaves, false),
            2..12 => rotate(Rotation::Authority, false),
            _ => deploy(),
        };
        self.intent = Intent {
            overlap: self.world.pki.spec.authority.overlap,
            ..self.world.intent(&options)
        };
    }

    fn act(&mut self) {
        let pki = self.world.pki.clone();
        match next(&pki, &self.world.seen, &self.intent, self.world.now) {
            Ok(Action::GenerateKey(_)) => self.world.seen.spare_key = Some(Rc::new(key())),
            Ok(Action::Write(batch)) if self.random.u8(..6) == 0 => {
                self.world.write(batch, || self.random.bool());
                self.start_run();
            }
            Ok(Action::Write(batch)) => self.world.write(batch, || true),
            Ok(Action::Look(consumers, supply)) => consumers
                .into_iter()
                .for_each(|consumer| self.look(consumer, &supply)),
            Ok(Action::Tend(task, supply)) => self.tend(&task, &supply),
            Ok(Action::Checkup { demand, supply, .. }) => {
                let has_passed = |consumer: &Consumer| {
                    self.findings(consumer, &supply)
                        .iter()
                        .all(Finding::has_passed)
                };
                let holds =
                    matches!(demand, Demand::Proof { .. }) && !pki.consumers.iter().all(has_passed);
                self.world.seen.checkup = Some(if holds {
                    Verdict::Held(String::new())
                } else {
                    Verdict::Passed
                });
            }
            Ok(Action::Stop(stop)) => self.rest(&stop),
            Err(PkiError::NoWayBack(_)) => self.start_run(),
            Err(error) => panic!("{error}"),
        }
    }

    fn rest(&mut self, stop: &Stop) {
        let is_settled = *stop == Stop::Done && self.world.state().rotation.is_none();
        if is_settled {
            let bundle = self.world.authority().bundle;
            let mut restarted = self
                .parties
                .iter()
                .filter(|party| WORKLOADS[..3].contains(&party.workload));
            assert!(
                restarted.all(|party| party.trusts == bundle),
                "a run ended with a consumer on another bundle"
            );
        }
        // Now and then the CA comes due for renewal.
        let is_young = self.world.now + 250 * DAY < self.world.authority().end();
        self.world.now = self.world.now
            + if is_settled && is_young && self.random.u8(..3) == 0 {
                201 * DAY
            } else {
                HOUR / 2
            };
        self.start_run();
    }

    /// One pod restarts at a time, so that a kill can fall between any two.
    fn tend(&mut self, task: &Task<'_>, supply: &Supply) {
        match &task.job {
            Job::Restart { pods, .. } => match self
                .parties
                .iter()
                .position(|party| pods.contains(&party.uid))
            {
                Some(owing) => self.replace(owing),
                None => jobs::note_done(task, &mut self.world.seen.fleet),
            },
            Job::AwaitReload { .. } => self.world.now = self.world.now + MINUTE,
            job => unreachable!("{job:?}"),
        }
        self.look(task.consumer, supply);
    }

    fn look(&mut self, consumer: &Consumer, supply: &Supply) {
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
        self.world
            .seen
            .fleet
            .views
            .entry(consumer.object().clone())
            .or_default()
            .survey = survey;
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
                leaf: party.leaf.clone(),
                chain: Vec::new(),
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
                    .judge(&target, Ok(greeting.clone()), self.world.now)
            }));
        }
        findings
    }

    fn parties_of<'a>(&'a self, consumer: &'a Consumer) -> impl Iterator<Item = &'a Party> {
        self.parties
            .iter()
            .filter(|party| party.workload == consumer.object().name)
    }

    fn pass_moment(&mut self) {
        self.world.now = self.world.now + SECOND;
        let outside = self
            .parties
            .iter()
            .position(|party| party.workload == "outside")
            .unwrap();
        if self.world.now.since(self.parties[outside].read_at)
            >= self.world.pki.spec.authority.overlap
        {
            self.replace(outside);
        }
        match self.random.u8(..40) {
            0 => self.start_run(),
            1..10 => self.disturb(),
            _ => self.act(),
        }
    }
}

#[test]
fn every_pair_of_live_parties_trusts_each_other_at_every_moment() {
    let mut aborts = 0;
    let seeds = testbed::sample(0..12, 3);
    for &seed in &seeds {
        let (mut model, mut signers) = (Model::new(seed), BTreeSet::new());
        for moment in 0..1000 {
            model.pass_moment();
            let trusts = |verifier: &Party, other: &Party| {
                verifier.trusts.iter().any(|ca| other.leaf.names_issuer(ca))
            };
            let parties = &model.parties;
            assert!(
                parties
                    .iter()
                    .all(|verifier| parties.iter().all(|other| trusts(verifier, other))),
                "seed {seed}, moment {moment}"
            );
            signers.insert(model.world.state().signer);
        }
        assert!(
            signers.len() > 2,
            "seed {seed} rotated only {} times",
            signers.len() - 1
        );
        aborts += model.world.state().aborts.unwrap_or(0);
    }
    assert!(aborts as usize >= seeds.len() / 2, "only {aborts} aborts");
}
