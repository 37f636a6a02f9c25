//! The decisions of the `pki` component, on a snapshot in memory.

mod model;
mod world;

use std::time::Duration;

use super::error::{NoWayBack, PkiError};
use super::rotation::{self, Next};
use super::state::{self, State};
use super::step::Step;
use crate::clock::{DAY, HOUR, MINUTE};
use crate::error::{Cause, Class};
use crate::lifecycle::{Phase, Rotation};
use crate::x509::Certificate;
use crate::x509::fixtures::{NOW, TestCa, key};
use world::{World, deploy, rotate};

fn one_leaf(authority: &str, leaf: &str) -> String {
    format!("authority: {{secretName: ca, {authority}}}, certificates: [{{secretName: a, {leaf}}}]")
}

#[test]
fn a_leaf_is_reissued_only_if_its_spec_differs_in_meaning() {
    let issued = "profile: peer, commonName: x, dnsNames: [a, b], subject: {organizations: [o, p], countries: [DE]}, duration: 30d, privateKey: {size: 384}";
    let same = "profile: peer, commonName: x, dnsNames: [a, b], subject: {organizations: [o, p]}";
    for (leaf, expected) in [
        (same.to_owned(), None),
        (
            same.replace("[a, b]", "[B., a, a]")
                .replace("[o, p]", "[p, o]"),
            None,
        ),
        (
            same.replace(
                "profile: peer",
                "usages: [client auth, server auth, signing, key encipherment]",
            ),
            None,
        ),
        (
            format!("{same}, duration: 720h, privateKey: {{algorithm: ECDSA}}"),
            None,
        ),
        (same.replace("[a, b]", "[a]"), Some("SpecChanged")),
        (same.replace("[a, b]", "[a, b, c]"), Some("SpecChanged")),
        (same.replace("peer", "server"), Some("SpecChanged")),
        (same.replace("[o, p]", "[]"), Some("SpecChanged")),
        (
            same.replace("commonName: x", "commonName: y"),
            Some("SpecChanged"),
        ),
        (format!("{same}, duration: 31d"), Some("SpecChanged")),
        (
            format!("{same}, privateKey: {{size: 256}}"),
            Some("SpecChanged"),
        ),
        (
            format!("{same}, privateKey: {{encoding: PKCS1}}"),
            Some("SpecChanged"),
        ),
    ] {
        let world = World::issued(&one_leaf("", issued)).with_plan(&one_leaf("", &leaf));
        assert_eq!(world.reason(), expected, "{leaf}");
    }
}

#[test]
fn damage_and_age_have_their_reasons() {
    let fresh = || {
        World::issued(&one_leaf(
            "",
            "profile: client, commonName: x, duration: 30d",
        ))
    };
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
        let renew_before = if random.bool() {
            format!(", renewBefore: {}s", random.u64(1..leaf))
        } else {
            String::new()
        };
        let mut world = World::issued(&one_leaf(
            &format!("duration: {ca}s"),
            &format!("profile: client, commonName: x, duration: {leaf}s{renew_before}"),
        ));
        for _ in 0..4 {
            assert_eq!(
                (world.reason(), world.first_step(&deploy()).unwrap()),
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
    let mut world = World::issued(&one_leaf(
        "duration: 10d, renewBefore: 9d",
        "profile: client, commonName: x, duration: 365d",
    ));
    let before = world.authority().certificate;
    world.now = NOW + 2 * DAY;
    assert_eq!(world.first_step(&deploy()).unwrap(), Step::Renew);
    world.take(Step::Renew);
    assert_eq!(
        (world.reason(), &world.authority().certificate.key_id),
        (None, &before.key_id)
    );
    assert_eq!(world.authority().end(), NOW + 12 * DAY);
}

#[test]
fn a_ca_that_is_lost_or_swapped_needs_a_persons_word() {
    let other = TestCa::new("other", 100 * DAY);
    let rotation = rotate(Rotation::Authority, false);
    let force = rotate(Rotation::Authority, true);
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
            other.key.pem(),
            "tls.key is not the key of tls.crt",
            Some(Step::Trust),
        ),
        (
            Some(Certificate::pem([&other.certificate])),
            other.key.pem(),
            "not the one that the stored bundles trust",
            None,
        ),
    ] {
        let mut world = World::issued(&one_leaf("", "profile: client, commonName: x"));
        cert.into_iter()
            .for_each(|cert| world.put("ca", "tls.crt", &cert));
        world.put("ca", "tls.key", key);
        let refusal = world.first_step(&deploy()).unwrap_err();
        let why = refusal.to_string();
        assert!(
            refusal.class() == Class::Refused
                && why.contains(cause)
                && why.contains("keystrap rotate"),
            "{cause}"
        );
        assert_eq!(world.first_step(&rotation).ok(), on_rotation, "{cause}");
        assert_eq!(world.first_step(&force).unwrap(), Step::Replace);
    }
}

#[test]
fn with_no_other_bundle_the_leaves_tell_a_swapped_ca() {
    let other = TestCa::new("other", 100 * DAY);
    let issued = || {
        World::issued(&one_leaf(
            "",
            "profile: client, commonName: x, keys: {ca: ''}",
        ))
    };
    let mut swapped = issued();
    swapped.put("ca", "tls.crt", &Certificate::pem([&other.certificate]));
    swapped.put("ca", "tls.key", other.key.pem());
    assert!(matches!(
        swapped.first_step(&deploy()),
        Err(PkiError::CaSwapped { .. })
    ));

    let mut stray_leaf = issued();
    stray_leaf.put("a", "tls.crt", &Certificate::pem([&other.certificate]));
    assert_eq!(stray_leaf.first_step(&deploy()).unwrap(), Step::Keep);
}

#[test]
fn a_ca_on_its_way_out_is_renewed_only_if_it_might_expire_first() {
    let mut world = World::issued(&one_leaf(
        "duration: 300d",
        "profile: client, commonName: x",
    ));
    world.take(Step::Trust);
    for (days, expected) in [(250, Step::Keep), (290, Step::Renew)] {
        world.now = NOW + days * DAY;
        assert_eq!(world.first_step(&deploy()).unwrap(), expected);
    }
}

#[test]
fn overlap_and_until_hold_a_phase() {
    let mut world = World::issued(&one_leaf("", "profile: client, commonName: x"));
    world.take(Step::Trust);
    let reached = state::Rotation {
        reached_at: Some(NOW),
        ..world.state().rotation.unwrap()
    };
    for (phase, until, now, expected) in [
        (
            Phase::Trust,
            None,
            NOW + MINUTE,
            Next::NotBefore(NOW + HOUR),
        ),
        (Phase::Trust, None, NOW + HOUR, Next::Take(Step::Switch)),
        (
            Phase::Trust,
            Some(Phase::Switch),
            NOW + HOUR,
            Next::Take(Step::Switch),
        ),
        (Phase::Trust, Some(Phase::Trust), NOW + DAY, Next::Held),
        (Phase::Switch, Some(Phase::Trust), NOW + DAY, Next::Held),
        (Phase::Switch, None, NOW + HOUR, Next::Take(Step::Retire)),
        (
            Phase::Retire,
            Some(Phase::Trust),
            NOW,
            Next::Take(Step::Finish),
        ),
    ] {
        assert_eq!(
            rotation::next_phase(
                &state::Rotation {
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
    let state: State = serde_json::from_str(stored).unwrap();
    assert_eq!(
        serde_json::to_value(state).unwrap(),
        serde_json::from_str::<serde_json::Value>(stored).unwrap()
    );
    assert_eq!(crate::digest::fingerprint(["a", "bc"]), "3fafa1cf2f19a7c1");
}

#[test]
fn a_rotation_goes_back_only_to_a_ca_that_can_still_sign() {
    let obstacle = |steps: &[Step], damage: fn(&mut World)| {
        let mut world = World::issued(&one_leaf(
            "duration: 100d",
            "profile: client, commonName: x",
        ));
        let old = world.authority().certificate;
        steps.iter().for_each(|step| world.take(*step));
        damage(&mut world);
        match world.run(&rotate(Rotation::Abort, false)) {
            Err(PkiError::NoWayBack(why)) => Some(why),
            outcome => {
                outcome.unwrap();
                assert!(
                    world.authority().bundle == [old]
                        && world.reason().is_none()
                        && world.state().rotation.is_none()
                );
                None
            }
        }
    };
    let switched = [Step::Trust, Step::Switch];
    assert_eq!(obstacle(&[], |_| {}), None);
    assert_eq!(obstacle(&[Step::Trust], |_| {}), None);
    assert_eq!(obstacle(&switched, |_| {}), None);
    assert_eq!(
        obstacle(&[Step::Trust, Step::Switch, Step::Retire], |_| {}),
        Some(NoWayBack::Retired)
    );
    assert_eq!(
        obstacle(&[Step::Trust], |world| world.put("ca", "tls.key", b"")),
        Some(NoWayBack::NoKey)
    );
    assert_eq!(
        obstacle(&switched, |world| world.put("ca", "tls.key.previous", b"")),
        Some(NoWayBack::NoKey)
    );
    assert_eq!(
        obstacle(&switched, |world| world.now = NOW + 100 * DAY),
        Some(NoWayBack::Expired(NOW + 100 * DAY))
    );
}

#[test]
fn at_an_implied_port_another_cas_leaf_for_the_same_names_is_no_fault() {
    use crate::consumers::probe::{Greeting, Origin, Target};
    let plan = "authority: {secretName: ca}, certificates: [{secretName: a, profile: peer, dnsNames: [etcd]}]";
    let ours = World::issued(plan);
    let theirs = World::issued(plan);
    let supply = super::supply::of(
        &ours.pki,
        &ours.seen,
        &ours.authority(),
        &ours.state(),
        ours.now,
    );
    let passes = |origin: Origin| {
        let leaf = theirs.seen.leaves[0].certificate().unwrap().clone();
        let greeting = Greeting {
            leaf,
            chain: Vec::new(),
            accepts: None,
        };
        let target = Target {
            pod: String::new(),
            host: String::new(),
            port: 1,
            protocol: crate::plan::Protocol::Tls,
            server_name: None,
            origin,
        };
        supply
            .expected
            .as_ref()
            .unwrap()
            .judge(&target, Ok(greeting), ours.now)
            .has_passed()
    };
    assert_eq!([Origin::Implied, Origin::Stated].map(passes), [true, false]);
}
