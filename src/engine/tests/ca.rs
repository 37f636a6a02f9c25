//! The steps of a CA.

use super::cluster::{Cluster, probe, secret};
use super::run::{deploy, force, rotate, until};
use super::{CLIENT, one_leaf};
use crate::clock::{DAY, HOUR, MINUTE};
use crate::engine::ca::rotation::{self, NextPhase};
use crate::engine::ca::step::Step;
use crate::engine::error::{EngineError, NoWayBack};
use crate::engine::input::Input;
use crate::engine::material;
use crate::engine::readers::probe::Origin;
use crate::engine::stored::state::{Rotation, State};
use crate::engine::{Command, Phase, RotateTarget};
use crate::error::{Cause, Class};
use crate::x509::Certificate;
use crate::x509::fixtures::{NOW, TestCa};

const RENEW: Step = Step::Renew {
    keeps_serial: false,
};

impl Cluster {
    pub(super) fn first_step(&self, command: &Command) -> Result<Step, EngineError> {
        let run = self.begin(command);
        let pki = Input::new(&run.world, &run.request, 0, self.now)?
            .pki()
            .unwrap();
        Ok(rotation::first_step(pki)?.0)
    }

    /// Rotates until this phase is written, and is killed there.
    pub(super) fn enter(&mut self, phase: Phase) {
        let mut run = self.begin(&rotate(RotateTarget::Authority));
        while self.state("ca").phase() != Some(phase) {
            assert!(run.step(self).is_none());
        }
        self.run(&Command {
            is_pre_hook: true,
            ..deploy()
        })
        .unwrap();
    }
}

#[test]
fn a_ca_that_is_lost_or_swapped_needs_a_persons_word() {
    let other = TestCa::new("other", 100 * DAY);
    let other_key = other.key.pem().expose();
    for (cert, key, cause, on_rotation) in [
        (
            Some(Vec::new()),
            &b""[..],
            "is gone from secret/ca",
            Some(Step::Trust),
        ),
        (None, b"", "it has no tls.key", Some(Step::Trust)),
        (
            None,
            other_key,
            "tls.key is not the key of tls.crt",
            Some(Step::Trust),
        ),
        (
            Some(Certificate::pem([&other.certificate])),
            other_key,
            "not the one that the stored bundles trust",
            None,
        ),
    ] {
        let mut cluster = Cluster::deployed(&one_leaf("", CLIENT));
        cert.into_iter()
            .for_each(|cert| cluster.put("ca", "tls.crt", cert));
        cluster.put("ca", "tls.key", key);
        let refusal = cluster.first_step(&deploy()).unwrap_err();
        let why = refusal.to_string();
        assert!(
            refusal.class() == Class::Refused
                && why.contains(cause)
                && why.contains("keystrap rotate"),
            "{cause}"
        );
        assert_eq!(
            cluster.first_step(&rotate(RotateTarget::Authority)).ok(),
            on_rotation,
            "{cause}"
        );
        assert_eq!(
            cluster.first_step(&force(RotateTarget::Authority)).unwrap(),
            Step::Replace
        );
    }
}

#[test]
fn with_no_other_bundle_the_leaves_tell_a_swapped_ca() {
    let other = TestCa::new("other", 100 * DAY);
    let deployed = || Cluster::deployed(&one_leaf("", &format!("{CLIENT}, keys: {{ca: ''}}")));

    let mut swapped = deployed();
    swapped.put("ca", "tls.crt", Certificate::pem([&other.certificate]));
    swapped.put("ca", "tls.key", other.key.pem().clone());
    assert!(matches!(
        swapped.first_step(&deploy()),
        Err(EngineError::CaSwapped { .. })
    ));

    let mut stray_leaf = deployed();
    stray_leaf.put("a", "tls.crt", Certificate::pem([&other.certificate]));
    assert_eq!(stray_leaf.first_step(&deploy()).unwrap(), Step::Keep);
}

#[test]
fn a_ca_on_its_way_out_is_renewed_only_if_it_might_expire_first() {
    let mut cluster = Cluster::deployed(&one_leaf("duration: 300d", CLIENT));
    cluster.enter(Phase::Trust);
    for (days, expected) in [(250, Step::Keep), (290, RENEW)] {
        cluster.now = NOW + days * DAY;
        assert_eq!(cluster.first_step(&deploy()).unwrap(), expected);
    }
}

#[test]
fn a_leaf_that_the_cas_end_cut_short_outlasts_the_cas_renewal() {
    let mut cluster = Cluster::deployed(&one_leaf(
        "duration: 10d, renewBefore: 9d",
        &format!("{CLIENT}, duration: 365d"),
    ));
    let before = cluster.certificates("ca", "tls.crt").remove(0);
    let leaf = cluster.value("a", "tls.crt");
    cluster.now = NOW + 2 * DAY;
    assert_eq!(cluster.first_step(&deploy()).unwrap(), RENEW);
    cluster.converge();

    let after = cluster.certificates("ca", "tls.crt").remove(0);
    assert_eq!(cluster.value("a", "tls.crt"), leaf);
    assert_eq!(after.key_id, before.key_id);
    assert_eq!(after.not_after, NOW + 12 * DAY);
}

#[test]
fn overlap_and_until_hold_a_phase() {
    let mut cluster = Cluster::deployed(&one_leaf("", CLIENT));
    cluster.run(&until(Phase::Trust)).unwrap();
    let reached = cluster.state("ca").rotation.unwrap();
    assert_eq!(reached.reached_at, Some(NOW));
    for (phase, until, now, expected) in [
        (
            Phase::Trust,
            None,
            NOW + MINUTE,
            NextPhase::NotBefore(NOW + HOUR),
        ),
        (
            Phase::Trust,
            None,
            NOW + HOUR,
            NextPhase::Take(Step::Switch),
        ),
        (
            Phase::Trust,
            Some(Phase::Switch),
            NOW + HOUR,
            NextPhase::Take(Step::Switch),
        ),
        (Phase::Trust, Some(Phase::Trust), NOW + DAY, NextPhase::Held),
        (
            Phase::Switch,
            Some(Phase::Trust),
            NOW + DAY,
            NextPhase::Held,
        ),
        (
            Phase::Switch,
            None,
            NOW + HOUR,
            NextPhase::Take(Step::Retire),
        ),
        (
            Phase::Retire,
            Some(Phase::Trust),
            NOW,
            NextPhase::Take(Step::Finish),
        ),
    ] {
        assert_eq!(
            rotation::next_phase(
                &Rotation {
                    phase,
                    until,
                    ..reached.clone()
                },
                HOUR,
                now
            ),
            expected
        );
    }
}

#[test]
fn the_first_format_of_the_state_still_opens() {
    let stored = r#"{"generation":2,"signer":"ff","replacing":true,"earlierEnds":["2030-01-01T00:00:00Z"],
        "rotation":{"phase":"switch","next":"aa","retiring":{"bb":"cc"},"until":"switch","reachedAt":"2029-01-01T00:00:00Z"},
        "consumers":{"ns/statefulset/a":{"has":{"trust":"dd"},"owed":{"wants":{"trust":"ee"},"pods":["uid"]}}}}"#;
    let mut cluster = Cluster::deployed(&one_leaf("", CLIENT));
    cluster.record("ca").annotations.insert(
        "keystrap/state".to_owned(),
        format!(r#"{{"tls.key":{stored}}}"#),
    );
    let world = cluster.observe(&cluster.components);
    let state: &State = &world.components[0].stored.as_ref().unwrap().state;

    let mut loaded = serde_json::to_value(state).unwrap();
    loaded["rotation"]
        .as_object_mut()
        .unwrap()
        .remove("since")
        .unwrap();
    assert_eq!(
        loaded,
        serde_json::from_str::<serde_json::Value>(stored).unwrap()
    );
    assert_eq!(crate::digest::fingerprint(["a", "bc"]), "3fafa1cf2f19a7c1");
}

#[test]
fn a_rotation_goes_back_only_to_a_ca_that_can_still_sign() {
    type Damage = fn(&mut Cluster);
    let cases: [(Option<Phase>, Damage, Option<NoWayBack>); 7] = [
        (None, |_| {}, None),
        (Some(Phase::Trust), |_| {}, None),
        (Some(Phase::Switch), |_| {}, None),
        (Some(Phase::Retire), |_| {}, Some(NoWayBack::Retired)),
        (
            Some(Phase::Trust),
            |cluster| cluster.put("ca", "tls.key", ""),
            Some(NoWayBack::NoKey),
        ),
        (
            Some(Phase::Switch),
            |cluster| cluster.put("ca", "tls.key.previous", ""),
            Some(NoWayBack::NoKey),
        ),
        (
            Some(Phase::Switch),
            |cluster| cluster.now = NOW + 100 * DAY,
            Some(NoWayBack::Expired(NOW + 100 * DAY)),
        ),
    ];
    for (phase, damage, expected) in cases {
        let mut cluster = Cluster::deployed(&one_leaf("duration: 100d", CLIENT));
        let old = cluster.certificates("ca", "tls.crt");
        phase.into_iter().for_each(|phase| cluster.enter(phase));
        damage(&mut cluster);
        match (cluster.refusal(&rotate(RotateTarget::Abort)), expected) {
            (Some(error), Some(why)) => {
                assert!(error.to_string().contains(&why.to_string()), "{error}")
            }
            (None, None) => {
                assert_eq!(cluster.certificates("a", "ca.crt"), old);
                assert_eq!(cluster.state("ca").rotation, None);
                assert_eq!(cluster.trace(&deploy()), ["stop"]);
            }
            (found, _) => panic!("{phase:?}: {found:?}"),
        }
    }
}

#[test]
fn at_an_implied_port_another_cas_leaf_for_the_same_names_is_no_fault() {
    let plan = one_leaf("", "profile: peer, dnsNames: [etcd]")
        .replace("]}}", "], consumers: [{object: sts/a}]}}");
    let ours = Cluster::deployed(&plan);
    let mut greeting = Cluster::deployed(&plan).party("a").greeting();
    greeting.accepts = None;

    let run = ours.begin(&deploy());
    let input = Input::new(&run.world, &run.request, 0, NOW).unwrap();
    let expected = material::of(input, input.pki().unwrap().ca.usable(), input.state)
        .expected
        .unwrap();
    let passes = |origin: Origin| {
        expected
            .judge(&probe("", origin), Ok(greeting.clone()), NOW)
            .has_passed()
    };
    assert_eq!([Origin::Implied, Origin::Stated].map(passes), [true, false]);
}

#[test]
fn a_rotation_that_has_lost_its_new_key_starts_over() {
    let mut cluster = Cluster::deployed(&one_leaf("", CLIENT));
    cluster.enter(Phase::Trust);
    let lost = cluster.state("ca").rotation.unwrap().next;
    cluster.put("ca", "tls.key.next", "");
    cluster.run(&deploy()).unwrap();
    assert_ne!(cluster.state("ca").rotation.unwrap().next, lost);
}

#[test]
fn only_a_ca_that_keystrap_never_held_is_taken_over() {
    for (authority, keeps_marks, expected) in [
        ("ifMissing: rotate", false, Some(Step::Trust)),
        ("ifMissing: rotate", true, None),
        ("", false, None),
    ] {
        let mut cluster = Cluster::deployed(&one_leaf(authority, CLIENT));
        cluster.store.remove(&secret("ca"));
        cluster.record("a").annotations.retain(|_, _| keeps_marks);
        assert_eq!(
            cluster.first_step(&deploy()).ok(),
            expected,
            "{authority} {keeps_marks}"
        );
    }
}

#[test]
fn one_secret_that_is_restored_from_before_a_retirement_catches_up() {
    for name in ["ca", "a"] {
        let mut cluster = Cluster::deployed(&one_leaf(
            "",
            &format!("{CLIENT}}}, {{secretName: b, {CLIENT}"),
        ));
        cluster.enter(if name == "ca" {
            Phase::Switch
        } else {
            Phase::Trust
        });
        let mut backup = cluster.record(name).clone();
        if name == "a" {
            let old = &cluster.certificates("a", "ca.crt")[..1];
            backup
                .data
                .insert("ca.crt".to_owned(), Certificate::pem(old).into());
        }
        cluster.run(&rotate(RotateTarget::Authority)).unwrap();
        let bundle = cluster.certificates("b", "ca.crt");

        *cluster.record(name) = backup;
        cluster.converge();
        assert_eq!(cluster.certificates("a", "ca.crt"), bundle, "{name}");
        assert_eq!(cluster.certificates("ca", "tls.crt"), bundle, "{name}");
    }
}
