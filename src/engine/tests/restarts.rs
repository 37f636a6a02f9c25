//! The record of restarts, and what each pod must do.

use std::collections::BTreeSet;

use super::cluster::Cluster;
use super::run::{deploy, rotate, until};
use crate::clock::Time;
use crate::engine::stored::restarts::{Currency, Digest, Digests, Loaded, PodSet};
use crate::engine::{Phase, Piece, RotateTarget};
use crate::objects::Pod;

fn digests(pieces: &[(Piece, &str)]) -> Digests {
    pieces
        .iter()
        .map(|(piece, digest)| (*piece, Digest::Of((*digest).to_owned())))
        .collect()
}

#[test]
fn only_a_piece_that_was_known_and_has_changed_needs_a_restart() {
    let mut loaded = Loaded::default();
    assert_eq!(
        loaded.currency(&digests(&[(Piece::Trust, "1")])),
        Currency::Current
    );
    loaded.adopt(&digests(&[(Piece::Trust, "1")]));
    loaded.adopt(&digests(&[(Piece::Trust, "2")]));
    assert_eq!(
        loaded.currency(&digests(&[(Piece::Trust, "1"), (Piece::Signer, "1")])),
        Currency::Current
    );

    let changed = digests(&[(Piece::Trust, "2"), (Piece::Signer, "1")]);
    assert_eq!(loaded.currency(&changed), Currency::Behind);
    assert_eq!(loaded.lacks(&changed), BTreeSet::from([Piece::Trust]));
}

#[test]
fn a_pending_restart_stands_until_the_material_changes_again() {
    let [first, second] = ["1", "2"].map(|digest| digests(&[(Piece::Trust, digest)]));
    let mut loaded = Loaded::default();
    loaded.adopt(&first);
    loaded.require_restart(&second, &[], Time(0));
    assert_eq!(loaded.currency(&second), Currency::RestartPending);
    assert_eq!(loaded.currency(&first), Currency::Behind);
}

#[test]
fn a_restart_of_many_pods_is_one_entry_that_covers_them_all_and_no_later_one() {
    let pod = |second: i64| {
        let mut pod = Pod::default();
        pod.created_at = Some(Time(second));
        pod
    };
    let pods = Vec::from_iter((1..=101).map(pod));
    let mut loaded = Loaded::default();
    loaded.require_restart(&Digests::new(), &Vec::from_iter(&pods[..100]), Time(0));
    assert_eq!(
        loaded.pending.as_ref().unwrap().pods,
        PodSet::CreatedBy(Time(100))
    );
    assert_eq!(loaded.pending_among(&pods).len(), 100);
}

#[test]
fn restart_on_and_the_probes_decide_whether_a_pod_restarts_or_may_reload() {
    const PROBED: &str = ", probes: [{port: 1}]";
    for (restart_on, probes, has_env, on_leaves, on_trust) in [
        ("any", "", false, "restart", "restart"),
        ("any", PROBED, false, "restart", "restart"),
        ("trust", "", false, "", "restart"),
        ("trust", PROBED, false, "reload", "restart"),
        ("stale", PROBED, false, "reload", "reload"),
        ("stale", PROBED, true, "reload", "restart"),
        ("never", "", false, "", ""),
    ] {
        let plan = format!(
            "- {{name: c, pki: {{authority: {{secretName: ca}}, certificates: [{{secretName: stale, profile: peer, dnsNames: [db]}}],
                consumers: [{{object: sts/stale, restartOn: {restart_on}{probes}}}]}}}}"
        );
        for (command, expected) in [
            (rotate(RotateTarget::Leaves), on_leaves),
            (until(Phase::Trust), on_trust),
        ] {
            let mut cluster = Cluster::deployed(&plan);
            cluster.start("stale");
            cluster.parties[0].has_env = has_env;
            cluster.run(&deploy()).unwrap();
            let trace = cluster.trace(&command);
            let first = trace
                .iter()
                .filter_map(|line| line.strip_suffix(" stale"))
                .find(|verb| ["restart", "reload"].contains(verb));
            assert_eq!(
                first.unwrap_or_default(),
                expected,
                "{restart_on}{probes} {has_env}: {trace:?}"
            );
        }
    }
}

#[test]
fn a_probe_outranks_the_record() {
    let plan = "- {name: c, pki: {authority: {secretName: ca}, certificates: [{secretName: any, profile: peer, dnsNames: [db]}],
        consumers: [{object: deploy/any, probes: [{port: 1}]}]}}";
    let mut cluster = Cluster::deployed(plan);
    cluster.start("any");
    let old = cluster.parties[0].chain.clone();
    cluster.run(&rotate(RotateTarget::Leaves)).unwrap();
    cluster.parties[0].chain = old;
    cluster.converge();
    assert_eq!(
        cluster.parties[0].chain,
        cluster.certificates("any", "tls.crt")
    );
}
