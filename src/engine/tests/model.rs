//! The engine against a model of pods, under random commands, kills, pauses, restarts, late volumes and a second run.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cluster::{Cluster, Party};
use super::run::{Outcomes, Run, deploy, force, rotate, rotate_key};
use crate::clock::{DAY, HOUR, SECOND};
use crate::engine::{Command, Outcome, Placement, Rotate, RotateTarget, status};
use crate::error::Class;
use crate::secret::SecretBytes;
use crate::x509::Certificate;

/// Each workload has a leaf of its own name. `outside` is no consumer, and never reloads.
const WORKLOADS: [&str; 5] = ["any", "trust", "stale", "never", "outside"];
const CONSUMERS: [&str; 4] = [
    "{object: deploy/any}",
    "{object: sts/trust, restartOn: trust, probes: [{port: 1}]}",
    "{object: sts/stale, restartOn: stale, probes: [{port: 1}]}",
    "{object: sts/never, restartOn: never, probes: [{port: 1}]}",
];
const VALUES: &str = "
- {name: password, secrets: {items: [{secretName: db, data: {password: {random: {}}}}]}}
- {name: dsn, secrets: {items: [{secretName: dsn, data: {uri: $(db/password)}}], consumers: [{object: deploy/any}]}}";
const OVERLAP: Duration = HOUR;
/// A run that nobody kills ends within this many of its own steps.
const MOST_STEPS: usize = 400;

#[derive(Clone, Copy, Default)]
struct Scenario {
    /// The CA that a second component signs with, and the first workload that it has.
    below: Option<(&'static str, usize)>,
    has_values: bool,
    has_second_run: bool,
    has_force: bool,
    /// None if the plan never changes.
    edits: Option<Edits>,
}

/// What may be changed in the plan, and changed back.
#[derive(Clone, Copy, Default)]
struct Edits {
    has_other_authority: bool,
    has_spare_leaf: bool,
    has_trust_target: bool,
}

impl Scenario {
    fn plan(&self) -> String {
        let leaves = WORKLOADS
            .map(|name| format!("{{secretName: {name}, profile: peer, dnsNames: [{name}]}}"));
        let (authority, split) = self.below.unwrap_or(("", WORKLOADS.len()));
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
        if self.below.is_some() {
            text += &format!(
                "\n- {{name: below, pki: {{authority: {{secretName: {authority}, external: true}}, certificates: [{}], consumers: [{}]}}}}",
                leaves[split..].join(", "),
                theirs.join(", ")
            );
        }
        let edits = self.edits.unwrap_or_default();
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
        text + if self.has_values { VALUES } else { "" }
    }
}

struct Model {
    scenario: Scenario,
    cluster: Cluster,
    runs: Vec<Run>,
    random: fastrand::Rng,
    /// From a `--force` until a run has ended with everything in place.
    is_down: bool,
    /// For each run, whether it has taken a step in such a time.
    has_seen_outage: [bool; 2],
    /// The passwords that a run has been asked to replace.
    given_up: Vec<Option<SecretBytes>>,
    signers: BTreeSet<String>,
    recoveries: usize,
}

impl Model {
    fn new(seed: u64, scenario: Scenario) -> Self {
        let mut cluster = Cluster::deployed(&scenario.plan());
        WORKLOADS
            .iter()
            .chain(&WORKLOADS[..3])
            .for_each(|workload| cluster.start(workload));
        Self {
            runs: (0..=usize::from(scenario.has_second_run))
                .map(|_| cluster.begin(&deploy()))
                .collect(),
            scenario,
            cluster,
            random: fastrand::Rng::with_seed(seed),
            is_down: false,
            has_seen_outage: [false; 2],
            given_up: Vec::new(),
            signers: BTreeSet::new(),
            recoveries: 0,
        }
    }

    fn chance(&mut self, one_in: u8) -> bool {
        self.random.u8(..one_in) == 0
    }

    /// The pod is replaced; its container restarts; or its volume is refreshed, however late.
    fn disturb(&mut self) {
        let index = self.random.usize(..self.cluster.parties.len());
        let fresh = Party {
            is_stuck: self.chance(4),
            ..self.cluster.party(self.cluster.parties[index].workload)
        };
        let party = &mut self.cluster.parties[index];
        match (self.random.u8(..8), party.workload) {
            (0, _) | (1..4, "never" | "outside") => *party = fresh,
            (1, _) => {
                *party = Party {
                    uid: party.uid.clone(),
                    ..fresh
                }
            }
            _ if party.is_stuck => {}
            (_, "trust") => party.chain = fresh.chain,
            (_, "stale") => {
                *party = Party {
                    chain: fresh.chain,
                    trusts: fresh.trusts,
                    ..party.clone()
                }
            }
            _ => {}
        }
    }

    /// A run ends or is killed, and another starts with no memory.
    fn start_run(&mut self, index: usize) {
        if let Some(mut edits) = self.scenario.edits {
            edits.has_spare_leaf ^= self.chance(8);
            edits.has_trust_target ^= self.chance(8);
            self.scenario.edits = Some(edits);
            self.cluster.set_plan(&self.scenario.plan());
        }
        let mut command = match self.random.u8(..20) {
            0 if self.random.bool() => rotate(RotateTarget::Abort),
            1 => rotate(RotateTarget::Leaves),
            2 if self.scenario.has_force => force(RotateTarget::Authority),
            3..6 if self.scenario.has_values => rotate_key("db", "password"),
            2..12 => rotate(RotateTarget::Authority),
            _ => deploy(),
        };
        command.rotate = command.rotate.map(|rotate| Rotate {
            overlap: Some(OVERLAP),
            ..rotate
        });
        self.is_down |= is_forced(&command);
        if !command.keys.is_empty() {
            self.given_up.push(self.cluster.value("db", "password"));
        }

        // A follower may run alone, beside its root, or as its guest.
        let mut components = self.cluster.components.clone();
        let mut placements = vec![Placement::default(); components.len()];
        match (self.scenario.below, self.random.u8(..5)) {
            (Some(_), 0) => {
                components.remove(0);
                command = deploy();
            }
            (Some(_), 1 | 2) => placements[1].is_guest = true,
            _ => {}
        }
        self.has_seen_outage[index] = self.is_down;
        self.runs[index] = Run::new(&self.cluster, &components, &command, &placements);
    }

    fn step(&mut self, index: usize) -> bool {
        let password = self.cluster.value("db", "password");
        self.has_seen_outage[index] |= self.is_down;
        self.runs[index].must_pause = self.chance(12);
        let outcomes = self.runs[index].step(&mut self.cluster);
        let is_kept = self.cluster.value("db", "password") == password;
        assert!(
            is_kept || self.given_up.contains(&password),
            "a password was replaced unasked"
        );
        outcomes
            .map(|outcomes| self.rest(index, &outcomes))
            .is_some()
    }

    fn rest(&mut self, index: usize, outcomes: &Outcomes) {
        for error in outcomes
            .iter()
            .flatten()
            .filter_map(|outcome| outcome.as_ref().err())
        {
            let may_be_refused = self.scenario.edits.is_some()
                || self.has_seen_outage[index]
                || ["can't go back", "started before"]
                    .iter()
                    .any(|words| error.to_string().contains(words));
            assert!(error.class == Class::Refused && may_be_refused, "{error}");
        }
        let run = &self.runs[index];
        let is_settled = outcomes.len() == self.cluster.components.len()
            && outcomes
                .iter()
                .all(|outcome| matches!(outcome, Some(Ok(Outcome::Done))))
            && run.is_current(&self.cluster)
            && self
                .cluster
                .state(
                    &run.world.components[0]
                        .component
                        .state_holder()
                        .unwrap()
                        .name,
                )
                .rotation
                .is_none();
        if is_settled {
            self.assert_all_in_place();
        }
        let is_force_running = self
            .runs
            .iter()
            .enumerate()
            .any(|(other, run)| other != index && is_forced(&run.command));
        if is_settled && self.is_down && !is_force_running {
            // The user restarts what keystrap leaves alone.
            for party in 0..self.cluster.parties.len() {
                if !is_restarted(&self.cluster.parties[party]) {
                    self.cluster.replace(party);
                }
            }
            self.is_down = false;
            self.recoveries += 1;
        }

        // Now and then the CA comes due for renewal.
        let end = self.cluster.certificates("any", "ca.crt")[0].not_after;
        let may_age =
            is_settled && self.scenario.edits.is_none() && self.cluster.now + 250 * DAY < end;
        if may_age && self.chance(3) {
            self.cluster.now = self.cluster.now + 201 * DAY;
            (0..self.runs.len()).for_each(|index| self.start_run(index));
            return;
        }
        // The user restarts the pod that a refusal names.
        if outcomes.iter().flatten().any(|outcome| {
            outcome
                .as_ref()
                .is_err_and(|error| error.to_string().contains("deployment/outside"))
        }) {
            let outside = self
                .cluster
                .parties
                .iter()
                .position(|party| party.workload == "outside");
            self.cluster.replace(outside.unwrap());
        }
        self.cluster.now = self.cluster.now + HOUR / 2;
        if let Some(mut edits) = self.scenario.edits {
            edits.has_other_authority ^= self.chance(6);
            self.scenario.edits = Some(edits);
        }
        self.start_run(index);
    }

    fn assert_all_in_place(&self) {
        let cluster = &self.cluster;
        let bundle = cluster.certificates("any", "ca.crt");
        assert_eq!(cluster.value("dsn", "uri"), cluster.value("db", "password"));
        for party in cluster.parties.iter().filter(|party| is_restarted(party)) {
            // A probe can't tell the CA of an authority that the plan has given up from a stranger's.
            let stored = ["ca", "other"]
                .map(|name| cluster.certificates(name, "tls.crt"))
                .concat();
            let keeps_given_up = party.workload == "stale"
                && bundle.iter().all(|ca| party.trusts.contains(ca))
                && party.trusts.iter().all(|ca| stored.contains(ca));
            assert!(
                party.trusts == bundle || keeps_given_up && self.scenario.edits.is_some(),
                "a run ended with {} on another bundle",
                party.uid
            );
            assert!(
                party.workload != "any" || party.uri == cluster.value("dsn", "uri"),
                "a run ended with {} on another password",
                party.uid
            );
        }
    }

    fn has_mutual_trust(&self) -> bool {
        let parties = &self.cluster.parties;
        let trusts = |verifier: &Party, other: &Party| {
            verifier
                .trusts
                .iter()
                .any(|ca| other.chain.last().unwrap().names_issuer(ca))
        };
        parties
            .iter()
            .all(|verifier| parties.iter().all(|other| trusts(verifier, other)))
    }

    /// Someone else changes the password, or takes a leaf's key away, which a pre hook then mends.
    fn tamper(&mut self) {
        let name = WORKLOADS[self.random.usize(..WORKLOADS.len())];
        if self.scenario.has_values {
            self.given_up.push(self.cluster.value("db", "password"));
            self.cluster
                .put("db", "password", format!("typed at {}", self.cluster.now));
        } else if self.scenario.edits.is_none() && !self.is_down {
            self.cluster.put(name, "tls.key", "");
            let _ = self.cluster.run(&Command {
                is_pre_hook: true,
                ..deploy()
            });
        }
    }

    /// Whatever `status` says has the current material, has it.
    fn assert_true_status(&self) {
        let cluster = &self.cluster;
        let mut run = cluster.begin(&deploy());
        let places = Vec::from_iter(0..cluster.components.len());
        run.list_all(
            status::pods_to_list(&run.world, &run.request, &places, cluster.now),
            cluster,
        );
        for place in places {
            let Ok((status, None)) = status::of(
                &run.world,
                &run.request.at_rest(cluster.now),
                place,
                cluster.now,
            ) else {
                continue;
            };
            let is_pki = cluster.components[place].spec.pki().is_some();
            for row in status
                .objects
                .iter()
                .filter(|row| row.message.starts_with("has the current material"))
            {
                for party in cluster
                    .parties
                    .iter()
                    .filter(|party| row.object.ends_with(party.workload))
                {
                    let is_trusted = |stored: Vec<Certificate>| {
                        stored.len() == party.trusts.len()
                            && stored.iter().all(|ca| party.trusts.contains(ca))
                    };
                    // In the midst of a write, the CA's Secret is ahead of the leaves'.
                    let has_bundle = is_trusted(cluster.certificates(party.workload, "ca.crt"))
                        || is_trusted(cluster.certificates("ca", "tls.crt"));
                    let has_all = if is_pki {
                        has_bundle && party.chain == cluster.certificates(party.workload, "tls.crt")
                    } else {
                        party.uri == cluster.value("dsn", "uri")
                    };
                    assert!(
                        has_all || self.is_down,
                        "{} lacks what it is said to have: {} (bundle: {has_bundle})",
                        party.uid,
                        row.message
                    );
                }
            }
        }
    }

    fn tick(&mut self) {
        self.cluster.now = self.cluster.now + SECOND;
        assert!(self.is_down || self.has_mutual_trust(), "trust is split");
        self.signers
            .insert(self.cluster.certificates("any", "ca.crt")[0].key_id.clone());
    }

    fn pass_moment(&mut self) {
        self.tick();
        let index = self.random.usize(..self.runs.len());
        match self.random.u8(..200) {
            0 => {
                let has_ended = (0..MOST_STEPS).any(|_| {
                    self.tick();
                    self.step(index)
                });
                assert!(
                    has_ended,
                    "the run doesn't end: {:?}",
                    self.runs[index].trace
                );
            }
            1..6 => self.start_run(index),
            6..50 => self.disturb(),
            50 => self.tamper(),
            51..70 => self.assert_true_status(),
            _ => drop(self.step(index)),
        }
    }
}

fn is_forced(command: &Command) -> bool {
    command.rotate.is_some_and(|rotate| rotate.force)
}

fn is_restarted(party: &Party) -> bool {
    WORKLOADS[..3].contains(&party.workload)
}

/// Plays some seeds. Each must have rotated its CA, or it has shown nothing.
fn play(moments: usize, scenario: impl Fn(u64) -> Scenario) -> Vec<Model> {
    let play_one = |seed: u64| {
        println!("seed {seed}");
        let mut model = Model::new(seed, scenario(seed));
        (0..moments).for_each(|_| model.pass_moment());
        assert!(
            model.signers.len() > 2,
            "only {} CAs have signed",
            model.signers.len()
        );
        model
    };
    testbed::sample(0..12, 1)
        .into_iter()
        .map(play_one)
        .collect()
}

fn below(seed: u64) -> Option<(&'static str, usize)> {
    Some((
        ["middle", "middle", "ca"][seed as usize % 3],
        1 + seed as usize % 4,
    ))
}

#[test]
fn every_pair_of_live_parties_trusts_each_other_at_every_moment() {
    let models = play(2000, |_| Scenario::default());
    let aborts: u32 = models
        .iter()
        .filter_map(|model| model.cluster.state("ca").aborts)
        .sum();
    assert!(aborts as usize >= models.len() / 2, "only {aborts} aborts");
}

#[test]
fn also_where_some_have_their_leaves_from_a_component_below() {
    play(2500, |seed| Scenario {
        below: below(seed),
        ..Scenario::default()
    });
}

#[test]
fn also_with_two_runs_at_once_and_a_password_that_changes_only_on_request() {
    let scenario = |seed: u64| Scenario {
        below: below(seed).filter(|_| seed % 2 == 1),
        has_values: true,
        has_second_run: true,
        ..Scenario::default()
    };
    assert!(
        play(3000, scenario)
            .iter()
            .all(|model| model.given_up.len() > 2)
    );
}

#[test]
fn after_force_the_first_run_that_ends_well_leaves_all_on_one_ca() {
    let scenario = |seed: u64| Scenario {
        below: below(seed).filter(|_| seed % 2 == 1),
        has_force: true,
        has_second_run: seed.is_multiple_of(3),
        ..Scenario::default()
    };
    assert!(
        play(2000, scenario)
            .iter()
            .any(|model| model.recoveries > 0)
    );
}

#[test]
fn also_while_the_plan_is_edited_and_reverted_and_no_retired_ca_returns() {
    let mut retirements = 0;
    // In the first, a pod reloads a bundle that is then taken back.
    for seed in [0].into_iter().chain(testbed::sample(1..8, 1)) {
        let mut model = Model::new(
            seed,
            Scenario {
                edits: Some(Edits::default()),
                ..Scenario::default()
            },
        );
        let mut retired = BTreeSet::new();
        for moment in 0..1500 {
            model.pass_moment();
            let bundles = WORKLOADS
                .map(|name| model.cluster.certificates(name, "ca.crt"))
                .concat();
            let trusted: BTreeSet<String> = bundles.iter().map(|ca| ca.key_id.clone()).collect();
            assert!(
                trusted.is_disjoint(&retired),
                "seed {seed}, moment {moment}: a retired CA is back"
            );
            retired.extend(model.signers.difference(&trusted).cloned());
        }
        retirements += retired.len();
    }
    assert!(retirements > 0, "no CA was retired");
}
