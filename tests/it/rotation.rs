//! Rotation under load: the etcd chart, three real members, and a client that keeps writing.

use serde_json::json;
use testbed::etcd::{Etcd, PODS};
use testbed::proxy::{Proxy, kill_at};
use testbed::{eventually, sample, tls};

use crate::fixtures::*;

fn renews_and_rotates(flags: &str) {
    let etcd = Etcd::install(flags);
    let writer = etcd.writer();
    let old_root = etcd.root();
    let key = etcd.namespace.secret("etcd-ca")["tls.key"].clone();

    assert_eq!(etcd.keystrap("rotate").ok().changes().len(), 3);
    eventually("the members serve the new leaves", || {
        !etcd
            .keystrap("status")
            .ok()
            .stdout
            .contains("not the stored certificate")
    });
    assert_eq!(etcd.restarts(), [0; 3]);

    redate(
        &etcd.namespace,
        "etcd-ca",
        "etcd-ca",
        [-24 * 3000, 24 * 400],
    );
    etcd.keystrap("deploy")
        .ok()
        .says("renewed, with the same key")
        .says("moved etcd's leadership");
    assert!(etcd.namespace.secret("etcd-ca")["tls.key"] == key);
    assert_eq!(etcd.restarts(), [1; 3]);
    etcd.etcdctl(&old_root, "put old works").ok();

    etcd.edit_plan(|plan| plan["components"][0]["pki"]["privateKey"] = json!({"algorithm": "RSA"}));
    let preview = etcd.keystrap("rotate --authority --dry-run").ok().changes();
    assert_eq!(
        preview
            .iter()
            .filter(|change| change.starts_with("restarted"))
            .count(),
        6
    );
    etcd.keystrap("rotate --authority").ok();
    assert_eq!(etcd.restarts(), [3; 3]);
    assert!(x509(&etcd.namespace.secret("etcd-ca")["tls.crt"], "-text").contains("rsaEncryption"));
    writer.finish_unharmed();

    let mut stale = old_root;
    stale.insert("ca.crt".into(), etcd.root()["ca.crt"].clone());
    etcd.etcdctl(&stale, "--command-timeout 2s put old refused")
        .run()
        .exits(1);
}

#[test]
fn leaves_the_cas_certificate_and_the_ca_change_with_no_failed_write() {
    renews_and_rotates("");
}

#[test]
fn slow_no_write_fails_without_a_readiness_probe() {
    renews_and_rotates("--set readinessProbe=null");
}

/// Each run dies at its first write, so between them they die after every write of the whole.
fn kill_after_each_write(etcd: &Etcd, first: &str) -> usize {
    // A run that dies at its Lease gets no further, so only some do that.
    let at_the_lease = sample(0..60, 4);
    for kills in 0.. {
        let spares_lease = kills % 2 == 0 || !at_the_lease.contains(&kills);
        let proxy = Proxy::start(
            &etcd.namespace,
            kill_at(move |seen| seen.is_write() && !(spares_lease && seen.url.contains("/leases"))),
        );
        let run = proxy.run(etcd.keystrap(if kills == 0 { first } else { "deploy" }));
        if run.code != 137 {
            run.exits(0);
            return kills;
        }
    }
    unreachable!()
}

#[test]
fn slow_a_ca_rotation_survives_a_kill_after_each_write() {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    let old = etcd.root();
    assert!(kill_after_each_write(&etcd, "rotate --authority") > 20);
    assert_eq!(etcd.restarts(), [2; 3]);
    assert!(
        etcd.root()["ca.crt"] != old["ca.crt"]
            && tls::certificates(&etcd.root()["ca.crt"]).len() == 1
    );
    writer.finish_unharmed();
}

#[test]
fn slow_a_renewal_survives_a_kill_after_each_write() {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    kill_after_each_write(&etcd, "rotate");
    assert_eq!(etcd.restarts(), [0; 3]);
    redate(
        &etcd.namespace,
        "etcd-ca",
        "etcd-ca",
        [-24 * 3000, 24 * 400],
    );
    assert!(kill_after_each_write(&etcd, "deploy") > 7);
    assert_eq!(etcd.restarts(), [1; 3]);
    writer.finish_unharmed();
}

#[test]
fn slow_two_rotations_at_once_are_one() {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    let runs = [0; 2].map(|_| etcd.keystrap("rotate --authority").spawn());
    let changes = runs.map(|run| run.wait().exits(0).changes()).concat();
    assert_eq!(
        changes
            .iter()
            .filter(|change| change.ends_with(" Trust"))
            .count(),
        1
    );
    assert_eq!(etcd.restarts(), [2; 3]);
    writer.finish_unharmed();
}

#[test]
fn slow_the_old_ca_stays_until_a_late_volume_has_refreshed() {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    etcd.node.set("etcd-1", |slot| slot.is_late = true);
    let mut rotation = etcd.keystrap("rotate --authority").spawn();
    rotation.wait_for_log("waiting for etcd-1 to serve the new leaf");
    let status = etcd
        .keystrap("status")
        .ok()
        .says("pod/etcd-1")
        .says("not the stored certificate");
    assert_eq!(
        status.json()["components"][0]["rotation"]["phase"],
        "switch"
    );
    assert_eq!(tls::certificates(&etcd.root()["ca.crt"]).len(), 2);
    etcd.node.set("etcd-1", |slot| slot.is_late = false);
    rotation.wait().exits(0);
    assert_eq!(etcd.restarts(), [2; 3]);
    writer.finish_unharmed();
}

#[test]
fn slow_a_member_that_fails_the_proof_stops_the_rotation_by_name() {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    let leaf = etcd.root()["tls.crt"].clone();
    etcd.node.set("etcd-1", |slot| slot.is_stuck = true);
    etcd.keystrap("rotate --authority")
        .run()
        .exits(1)
        .says("etcd-1 failed the proof")
        .says("does not accept the new CA");
    assert_eq!(etcd.root()["tls.crt"], leaf);
    writer.finish_unharmed();

    etcd.node.set("etcd-1", |slot| slot.is_stuck = false);
    etcd.namespace.kubectl("delete pod etcd-1").ok();
    etcd.keystrap("deploy").ok().says("Rotated");
}

#[test]
fn slow_a_member_that_crashes_in_any_phase_rejoins() {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    let mut rotation = etcd.keystrap("rotate --authority").spawn();
    for (phase, pod) in ["trust", "switch", "retire"].into_iter().zip(PODS) {
        rotation.wait_for_log(&format!("rotation phase {phase}"));
        etcd.node.set(pod, |slot| slot.is_down = true);
        eventually("the member is down", || !etcd.node.slot(pod).is_running);
        etcd.node.set(pod, |slot| slot.is_down = false);
    }
    rotation.wait().exits(0);
    etcd.keystrap("status").ok();
    let writes = writer.finish();
    assert!(writes.lost == 0 && writes.acknowledged > 20, "{writes:?}");
}

#[test]
fn slow_nothing_is_evicted_past_a_sick_member_or_a_budget() {
    let etcd = Etcd::install("--set readinessProbe=null");
    let writer = etcd.writer();
    etcd.node.set("etcd-1", |slot| slot.is_down = true);
    eventually("the member is down", || {
        !etcd.node.slot("etcd-1").is_running
    });
    etcd.keystrap("rotate --authority --timeout 5s")
        .run()
        .exits(1)
        .says("nothing was restarted")
        .says("etcd-1");
    etcd.node.set("etcd-1", |slot| slot.is_down = false);
    etcd.keystrap("wait").ok();

    etcd.namespace.patch(
        "poddisruptionbudgets/etcd",
        json!({"spec": {"maxUnavailable": 0}}),
    );
    etcd.keystrap("rotate --authority --timeout 12s")
        .run()
        .exits(1)
        .says("can't be evicted")
        .says("disruption budget");
    assert_eq!(etcd.restarts(), [0; 3]);
    writer.finish_unharmed();
}
