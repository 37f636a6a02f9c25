//! When a leaf is reissued.

use std::time::Duration;

use super::cluster::{Cluster, secret};
use super::run::{deploy, rotate, rotate_key};
use super::{CLIENT, one_leaf};
use crate::clock::{DAY, MINUTE, SECOND};
use crate::engine::RotateTarget;
use crate::x509::fixtures::{NOW, key};

#[test]
fn a_leaf_is_reissued_only_if_its_spec_differs_in_meaning() {
    let issued = "profile: peer, commonName: x, dnsNames: [a, b], subject: {organizations: [o, p], countries: [DE]}, duration: 30d, privateKey: {size: 384}";
    let same = "profile: peer, commonName: x, dnsNames: [a, b], subject: {organizations: [o, p], countries: [DE]}, duration: 30d";
    let changed = Some("SpecChanged");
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
            same.replace("30d", "720h, privateKey: {algorithm: ECDSA}"),
            None,
        ),
        (same.replace("[a, b]", "[a]"), changed),
        (same.replace("[a, b]", "[a, b, c]"), changed),
        (same.replace("peer", "server"), changed),
        (same.replace("[o, p]", "[]"), changed),
        (same.replace("commonName: x", "commonName: y"), changed),
        (same.replace("30d", "31d"), changed),
        (same.replace("30d", "''"), changed),
        (same.replace("[DE]", "[]"), changed),
        (format!("{same}, privateKey: {{size: 256}}"), changed),
        (format!("{same}, privateKey: {{encoding: PKCS1}}"), changed),
    ] {
        let cluster = Cluster::deployed(&one_leaf("", issued)).with_plan(&one_leaf("", &leaf));
        assert_eq!(cluster.reason("a"), expected, "{leaf}");
    }
}

#[test]
fn damage_and_age_have_their_reasons() {
    let fresh = || Cluster::deployed(&one_leaf("", &format!("{CLIENT}, duration: 30d")));
    for (key, bytes, expected) in [
        ("tls.crt", " \n".into(), "Missing"),
        ("tls.key", "junk".into(), "Unreadable"),
        ("tls.key", key().pem().clone(), "KeyMismatch"),
    ] {
        let mut cluster = fresh();
        cluster.put("a", key, bytes);
        assert_eq!(cluster.reason("a"), Some(expected));
    }
    let mut cluster = fresh();
    for (now, expected) in [
        (NOW - 2 * MINUTE, None),
        (NOW + 20 * DAY - SECOND, None),
        (NOW + 20 * DAY, Some("Due")),
        (NOW + 40 * DAY, Some("Due")),
    ] {
        cluster.now = now;
        assert_eq!(cluster.reason("a"), expected, "{now}");
    }
}

#[test]
fn a_key_is_kept_only_where_the_plan_says_so_and_no_command_names_it() {
    let kept = ", privateKey: {rotationPolicy: Never}";
    for (policy, command, is_new) in [
        ("", rotate(RotateTarget::Leaves), true),
        (kept, rotate(RotateTarget::Leaves), false),
        (kept, rotate(RotateTarget::Authority), false),
        (kept, rotate_key("a", "tls.key"), true),
    ] {
        let mut cluster = Cluster::deployed(&one_leaf("", &format!("{CLIENT}{policy}")));
        let before = ["tls.crt", "tls.key"].map(|key| cluster.value("a", key));
        cluster.run(&command).unwrap();
        assert_ne!(cluster.value("a", "tls.crt"), before[0]);
        assert_eq!(
            cluster.value("a", "tls.key") != before[1],
            is_new,
            "{policy}"
        );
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
        let plan = one_leaf(
            &format!("duration: {ca}s"),
            &format!("{CLIENT}, duration: {leaf}s{renew_before}"),
        );
        let mut cluster = Cluster::deployed(&plan);
        for _ in 0..4 {
            assert_eq!(cluster.trace(&deploy()), ["stop"], "{plan}");
            cluster.now = cluster.now + Duration::from_secs(random.u64(0..ca.max(leaf)));
            cluster.converge();
        }
    }
}

#[test]
fn an_intermediate_is_reissued_for_another_path_length() {
    for (stated, expected) in [
        ("", Some("SpecChanged")),
        (", maxPathLen: 1", None),
        (", maxPathLen: 0", Some("SpecChanged")),
    ] {
        let cluster = Cluster::deployed(&one_leaf("", "isCA: true, maxPathLen: 1"));
        assert_eq!(
            cluster
                .with_plan(&one_leaf("", &format!("isCA: true{stated}")))
                .reason("a"),
            expected,
            "{stated}"
        );
    }
}

#[test]
fn a_key_that_the_plan_says_to_keep_is_missed_also_when_its_whole_secret_is_gone() {
    let never = ", privateKey: {rotationPolicy: Never}";
    for (leaf, is_refused) in [
        (format!("{CLIENT}{never}"), true),
        (format!("isCA: true{never}"), true),
        ("isCA: true".to_owned(), false),
    ] {
        let mut cluster = Cluster::deployed(&one_leaf("", &leaf));
        cluster.store.remove(&secret("a"));
        assert_eq!(cluster.run(&deploy()).is_err(), is_refused, "{leaf}");
        assert_eq!(
            cluster.value("a", "tls.key").is_none(),
            is_refused,
            "{leaf}"
        );
        cluster.run(&rotate_key("a", "tls.key")).unwrap();
    }
}
