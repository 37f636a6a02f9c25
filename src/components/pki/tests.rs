//! The decisions of the `pki` component, on a snapshot in memory.

use std::collections::BTreeSet;
use std::time::Duration;

use super::authority::{Authority, Stored, Survivors};
use super::leaf::{Standard, StoredLeaf};
use super::rotation::{self, Next, Request, Step};
use super::snapshot::Snapshot;
use super::state::{self, State};
use super::{material, work};
use crate::clock::{DAY, HOUR, MINUTE, Time};
use crate::error::{Error, Result};
use crate::lifecycle::Phase;
use crate::objects::Address;
use crate::plan::tests::pki;
use crate::plan::{DEFAULT_LEAF_LIFETIME, PkiSpec};
use crate::restart::ledger::{Account, Debt, Standing};
use crate::store::Edit;
use crate::x509::fixtures::{NOW, TestCa, key};
use crate::x509::{Certificate, Key};

/// Stored objects, with the writes of a run applied one at a time.
struct World {
    spec: PkiSpec,
    snapshot: Snapshot,
    now: Time,
}

impl World {
    fn issued(fields: &str) -> Self {
        let mut world = Self { spec: pki(fields), snapshot: Snapshot::default(), now: NOW };
        world.converge();
        world
    }

    fn state(&self) -> State {
        State::load(&self.spec, &self.snapshot).unwrap()
    }

    fn authority(&self) -> Authority {
        Stored::load(&self.spec.authority, &self.snapshot, &self.state()).usable().unwrap().clone()
    }

    fn first_step(&self, request: Request) -> Result<(Step, Option<Authority>)> {
        rotation::first_step(
            &self.spec.authority,
            &self.snapshot,
            &self.state(),
            &Survivors::find(&self.spec, "p", &self.snapshot),
            request,
            self.now,
        )
    }

    fn edit(&mut self, address: Address, edit: &Edit) {
        let record = edit.applied_to(self.snapshot.record(&address));
        self.snapshot.records.insert(address, record);
    }

    fn take(&mut self, step: Step, before: Option<&Authority>, mut state: State) {
        let after = step.apply(&self.spec.authority, before, Some(key()), &mut state, self.now).unwrap();
        let mut edit = Edit::default();
        after.store(&self.spec.authority, &self.snapshot, &mut edit);
        edit.annotations
            .insert(state::ANNOTATION.into(), State::annotation(Some(&state), &self.spec, &self.snapshot).unwrap());
        self.edit(self.spec.authority.secret.clone(), &edit);
    }

    /// Makes one of the writes that are due, chosen by `pick`. False if none is.
    fn write_one(&mut self, pick: usize) -> bool {
        let (authority, state) = (self.authority(), self.state());
        let standard = Standard {
            authority: &authority,
            earlier_ends: &state.earlier_ends,
            requested: &BTreeSet::new(),
            now: self.now,
        };
        let mut works: Vec<_> = work::gather(&self.spec, "p", &self.snapshot, &standard)
            .unwrap()
            .into_iter()
            .filter(|(_, work)| !work.is_empty())
            .collect();
        if works.is_empty() {
            return false;
        }
        let (address, mut work) = works.swap_remove(pick % works.len());
        for (leaf, kind, encoding) in work.issue {
            let key = Key::generate(kind, encoding).unwrap();
            let certificate = authority
                .signer()
                .unwrap()
                .issue(&leaf.identity, &key, leaf.lifetime.duration.unwrap_or(DEFAULT_LEAF_LIFETIME), self.now)
                .unwrap();
            work.edit.put(&leaf.cert_key, Certificate::pem([&certificate]));
            work.edit.put(&leaf.key_key, key.pem());
        }
        self.edit(address.clone(), &work.edit);
        true
    }

    fn converge(&mut self) {
        let (step, before) = self.first_step(Request::default()).unwrap();
        self.take(step, before.as_ref(), self.state());
        while self.write_one(0) {}
    }

    fn put(&mut self, secret: &str, key: &str, bytes: &[u8]) {
        let mut edit = Edit::default();
        edit.put(key, bytes);
        self.edit(Address::new(crate::objects::kind::SECRET, "ns", secret), &edit);
    }

    fn reason(&self) -> Option<&'static str> {
        let (authority, state, leaf) = (self.authority(), self.state(), &self.spec.leaves[0]);
        let standard = Standard {
            authority: &authority,
            earlier_ends: &state.earlier_ends,
            requested: &BTreeSet::new(),
            now: self.now,
        };
        StoredLeaf::load(leaf, &self.snapshot).reissue(leaf, &standard).map(|reason| reason.name())
    }
}

fn one_leaf(authority: &str, leaf: &str) -> String {
    format!("authority: {{secretName: ca, {authority}}}, certificates: [{{secretName: a, {leaf}}}]")
}

#[test]
fn a_leaf_is_reissued_only_if_its_spec_differs_in_meaning() {
    let issued = "profile: peer, commonName: x, dnsNames: [a, b], subject: {organizations: [o, p], countries: [DE]}, duration: 30d, privateKey: {size: 384}";
    let same = "profile: peer, commonName: x, dnsNames: [a, b], subject: {organizations: [o, p]}";
    for (leaf, expected) in [
        (same.to_owned(), None),
        (same.replace("[a, b]", "[B., a, a]").replace("[o, p]", "[p, o]"), None),
        (same.replace("profile: peer", "usages: [client auth, server auth, signing, key encipherment]"), None),
        (format!("{same}, duration: 720h, privateKey: {{algorithm: ECDSA}}"), None),
        (same.replace("[a, b]", "[a]"), Some("SpecChanged")),
        (same.replace("[a, b]", "[a, b, c]"), Some("SpecChanged")),
        (same.replace("peer", "server"), Some("SpecChanged")),
        (same.replace("[o, p]", "[]"), Some("SpecChanged")),
        (same.replace("commonName: x", "commonName: y"), Some("SpecChanged")),
        (format!("{same}, duration: 31d"), Some("SpecChanged")),
        (format!("{same}, privateKey: {{size: 256}}"), Some("SpecChanged")),
        (format!("{same}, privateKey: {{encoding: PKCS1}}"), Some("SpecChanged")),
    ] {
        let world = World { spec: pki(&one_leaf("", &leaf)), ..World::issued(&one_leaf("", issued)) };
        assert_eq!(world.reason(), expected, "{leaf}");
    }
}

#[test]
fn damage_and_age_have_their_reasons() {
    let fresh = || World::issued(&one_leaf("", "profile: client, commonName: x, duration: 30d"));
    for (key, bytes, expected) in [
        ("tls.crt", &b" \n"[..], "Missing"),
        ("tls.key", b"junk", "Unreadable"),
        ("tls.key", key().pem(), "KeyMismatch"),
    ] {
        let mut world = fresh();
        world.put("a", key, bytes);
        assert_eq!(world.reason(), Some(expected));
    }
    let mut world = fresh();
    for (now, expected) in [
        (NOW - 2 * MINUTE, None),
        (NOW + 20 * DAY - Duration::from_secs(1), None),
        (NOW + 20 * DAY, Some("Due")),
        (NOW + 40 * DAY, Some("Due")),
    ] {
        world.now = now;
        assert_eq!(world.reason(), expected, "{now}");
    }
}

#[test]
fn a_run_leaves_nothing_for_the_next_whatever_the_lifetimes() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..40 {
        let [ca, leaf] = [0; 2].map(|_| 10_u64.pow(random.u32(1..8)) * random.u64(1..9));
        let renew_before =
            if random.bool() { format!(", renewBefore: {}s", random.u64(1..leaf)) } else { String::new() };
        let mut world = World::issued(&one_leaf(
            &format!("duration: {ca}s"),
            &format!("profile: client, commonName: x, duration: {leaf}s{renew_before}"),
        ));
        for _ in 0..4 {
            assert_eq!(
                (world.reason(), world.first_step(Request::default()).unwrap().0),
                (None, Step::Keep),
                "{ca} {leaf} {renew_before}"
            );
            world.now = world.now + Duration::from_secs(random.u64(0..ca.max(leaf)));
            world.converge();
        }
    }
}

#[test]
fn a_leaf_that_the_cas_end_cut_short_outlasts_the_cas_renewal() {
    let mut world =
        World::issued(&one_leaf("duration: 10d, renewBefore: 9d", "profile: client, commonName: x, duration: 365d"));
    let before = world.authority().certificate;
    world.now = NOW + 2 * DAY;
    assert_eq!(world.first_step(Request::default()).unwrap().0, Step::Renew);
    world.take(Step::Renew, Some(&world.authority()), world.state());
    assert_eq!((world.reason(), &world.authority().certificate.key_id), (None, &before.key_id));
    assert_eq!(world.authority().end(), NOW + 12 * DAY);
}

#[test]
fn a_ca_that_is_lost_or_swapped_needs_a_persons_word() {
    let other = TestCa::new("other", 100 * DAY);
    let (rotation, force) = (Request { rotation: true, force: false }, Request { rotation: true, force: true });
    for (cert, key, cause, on_rotation) in [
        (Some(Vec::new()), &b""[..], "is gone from secret/ca", Some(Step::Trust)),
        (None, b"", "it has no tls.key", Some(Step::Trust)),
        (None, other.key.pem(), "tls.key is not the key of tls.crt", Some(Step::Trust)),
        (
            Some(Certificate::pem([&other.certificate])),
            other.key.pem(),
            "not the one that the stored bundles trust",
            None,
        ),
    ] {
        let mut world = World::issued(&one_leaf("", "profile: client, commonName: x"));
        cert.into_iter().for_each(|cert| world.put("ca", "tls.crt", &cert));
        world.put("ca", "tls.key", key);
        assert!(
            matches!(world.first_step(Request::default()), Err(Error::Refused(why)) if why.contains(cause) && why.contains("keystrap rotate")),
            "{cause}"
        );
        assert_eq!(world.first_step(rotation).ok().map(|(step, _)| step), on_rotation, "{cause}");
        assert_eq!(world.first_step(force).unwrap().0, Step::Replace);
    }
}

#[test]
fn with_no_other_bundle_the_leaves_tell_a_swapped_ca() {
    let (other, issued) = (TestCa::new("other", 100 * DAY), || {
        World::issued(&one_leaf("", "profile: client, commonName: x, keys: {ca: ''}"))
    });
    let mut swapped = issued();
    swapped.put("ca", "tls.crt", &Certificate::pem([&other.certificate]));
    swapped.put("ca", "tls.key", other.key.pem());
    assert!(matches!(swapped.first_step(Request::default()), Err(Error::Refused(_))));

    let mut stray_leaf = issued();
    stray_leaf.put("a", "tls.crt", &Certificate::pem([&other.certificate]));
    assert_eq!(stray_leaf.first_step(Request::default()).unwrap().0, Step::Keep);
}

#[test]
fn a_ca_on_its_way_out_is_renewed_only_if_it_might_expire_first() {
    let mut world = World::issued(&one_leaf("duration: 300d", "profile: client, commonName: x"));
    world.take(Step::Trust, Some(&world.authority()), world.state());
    for (days, expected) in [(250, Step::Keep), (290, Step::Renew)] {
        world.now = NOW + days * DAY;
        assert_eq!(world.first_step(Request::default()).unwrap().0, expected);
    }
}

#[test]
fn overlap_and_until_hold_a_phase() {
    let mut world = World::issued(&one_leaf("", "profile: client, commonName: x"));
    world.take(Step::Trust, Some(&world.authority()), world.state());
    let reached = state::Rotation { reached_at: Some(NOW), ..world.state().rotation.unwrap() };
    for (phase, until, now, expected) in [
        (Phase::Trust, None, NOW + MINUTE, Next::NotBefore(NOW + HOUR)),
        (Phase::Trust, None, NOW + HOUR, Next::Take(Step::Switch)),
        (Phase::Trust, Some(Phase::Switch), NOW + HOUR, Next::Take(Step::Switch)),
        (Phase::Trust, Some(Phase::Trust), NOW + DAY, Next::Held),
        (Phase::Switch, Some(Phase::Trust), NOW + DAY, Next::Held),
        (Phase::Switch, None, NOW + HOUR, Next::Take(Step::Retire)),
        (Phase::Retire, Some(Phase::Trust), NOW, Next::Take(Step::Finish)),
    ] {
        assert_eq!(rotation::next_phase(&state::Rotation { phase, until, ..reached.clone() }, HOUR, now), expected);
    }
}

#[test]
fn the_first_format_of_the_state_still_opens() {
    let stored = r#"{"generation":2,"signer":"ff","replacing":true,"earlierEnds":["2030-01-01T00:00:00Z"],
        "rotation":{"phase":"switch","next":"aa","retiring":{"bb":"cc"},"until":"switch","reachedAt":"2029-01-01T00:00:00Z"},
        "consumers":{"ns/statefulset/a":{"has":{"trust":"dd"},"owed":{"wants":{"trust":"ee"},"pods":["uid"]}}}}"#;
    let state: State = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_value(state).unwrap(), serde_json::from_str::<serde_json::Value>(stored).unwrap());
    assert_eq!(crate::digest::fingerprint(["a", "bc"]), "3fafa1cf2f19a7c1");
}

/// A pod: what it trusts was read when it started, and so was its leaf unless it rereads that.
#[derive(Clone)]
struct Party {
    uid: String,
    consumer: usize,
    trusts: Vec<Certificate>,
    leaf: Certificate,
}

impl World {
    fn start(&self, consumer: usize, uid: u64) -> Party {
        let leaf = &self.spec.leaves[consumer];
        let read = |key: &str| Certificate::parse_all(self.snapshot.bytes(&leaf.secret, key).unwrap()).unwrap();
        Party { uid: uid.to_string(), consumer, trusts: read("ca.crt"), leaf: read("tls.crt").remove(0) }
    }

    /// The next thing that a run would do, from what is stored alone. So a run may die between any two calls.
    /// Returns the pod to restart, if that is the thing.
    fn act(&mut self, parties: &[Party], pick: usize) -> Option<usize> {
        if self.write_one(pick) {
            return None;
        }
        let (authority, mut state) = (self.authority(), self.state());
        for (index, consumer) in self.spec.consumers.iter().enumerate() {
            let material = material::of(consumer, &self.spec, &authority, &self.snapshot);
            let account = state.consumers.entry(consumer.object.id()).or_default();
            match account.standing(&material) {
                Standing::Current if account.has.is_empty() => account.open(&material),
                Standing::Current => continue,
                Standing::Behind(changed) => {
                    let is_owed = |party: &&Party| {
                        party.consumer == index
                            && (changed != [material::SIGNER] || !party.leaf.is_issued_by(&authority.certificate))
                    };
                    account.owed = Some(Debt {
                        pods: parties.iter().filter(is_owed).map(|party| party.uid.clone()).collect(),
                        wants: material.clone(),
                    });
                }
                Standing::Owing(uids) => match parties.iter().position(|party| uids.contains(&party.uid)) {
                    Some(owing) => return Some(owing),
                    None => *account = Account::settled(material.clone()),
                },
            }
            self.take(Step::Keep, Some(&authority), state);
            return None;
        }
        match state.rotation.as_ref().map(|rotation| rotation::next_phase(rotation, Duration::ZERO, self.now)) {
            Some(Next::Take(step)) => self.take(step, Some(&authority), state),
            _ => self.take([Step::Trust, Step::Trust, Step::Renew][pick % 3], Some(&authority), state),
        }
        None
    }
}

#[test]
fn every_pair_of_live_parties_trusts_each_other_at_every_moment() {
    let leaves = "{secretName: a, profile: peer, dnsNames: [a]}, {secretName: b, profile: client, commonName: b}";
    let fields = format!(
        "authority: {{secretName: ca}}, certificates: [{leaves}], consumers: [{{object: sts/a, restartOn: trust}}, {{object: deploy/b}}]"
    );
    for seed in 0..12 {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed), World::issued(&fields));
        let mut parties: Vec<Party> = [0, 0, 0, 1, 1].map(|consumer| world.start(consumer, random.u64(..))).to_vec();
        let mut signers = BTreeSet::new();
        for moment in 0..160 {
            let chosen = random.usize(..parties.len());
            let consumer = parties[chosen].consumer;
            match random.u8(..10) {
                // The pod is replaced; its container restarts; its volume is refreshed, however late.
                0 => parties[chosen] = world.start(consumer, random.u64(..)),
                1 => parties[chosen] = Party { uid: parties[chosen].uid.clone(), ..world.start(consumer, 0) },
                2 if consumer == 0 => parties[chosen].leaf = world.start(0, 0).leaf,
                _ => {
                    if let Some(owing) = world.act(&parties, random.usize(..)) {
                        parties[owing] = world.start(parties[owing].consumer, random.u64(..));
                    }
                }
            }
            let trusts = |verifier: &Party, other: &Party| verifier.trusts.iter().any(|ca| other.leaf.is_issued_by(ca));
            assert!(
                parties.iter().all(|verifier| parties.iter().all(|other| trusts(verifier, other))),
                "seed {seed}, moment {moment}"
            );
            signers.insert(world.authority().certificate.key_id.clone());
        }
        assert!(signers.len() > 2, "seed {seed} rotated only {} times", signers.len() - 1);
    }
}
