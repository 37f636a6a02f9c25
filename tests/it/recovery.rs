//! The runbook's entries, on a real etcd.

use testbed::etcd::{Etcd, PODS};
use testbed::eventually;

use crate::fixtures::*;

const LEAVES: [&str; 3] = ["etcd-peer", "etcd-server", "etcd-root"];

fn with_data() -> Etcd {
    let etcd = Etcd::install("");
    etcd.etcdctl(&etcd.root(), "put precious data").ok();
    etcd
}

#[track_caller]
fn assert_recovered(etcd: &Etcd) {
    etcd.keystrap("wait").ok();
    etcd.etcdctl(&etcd.root(), "get precious").ok().says("data");
}

/// Open connections outlive their certificates, so the members are restarted too.
fn expire(etcd: &Etcd, secrets: &[&str]) {
    secrets
        .iter()
        .for_each(|secret| redate(&etcd.namespace, secret, "etcd-ca", [-100, -1]));
    etcd.namespace
        .kubectl(&format!("delete pod {}", PODS.join(" ")))
        .ok();
    eventually("the members are back", || {
        etcd.restarts().iter().all(|count| *count > 0)
    });
    etcd.await_running();
    etcd.keystrap("status").run().exits(1).says("Expired");
}

#[test]
fn slow_a_cluster_that_is_down_with_expired_leaves_or_an_expired_ca_comes_back() {
    let etcd = with_data();
    expire(&etcd, &LEAVES);
    etcd.keystrap("deploy").ok();
    assert_recovered(&etcd);
    assert_eq!(etcd.restarts(), [1; 3]);

    let key = etcd.namespace.secret("etcd-ca")["tls.key"].clone();
    expire(&etcd, &[&LEAVES[..], &["etcd-ca"]].concat());
    etcd.keystrap("rotate --force").ok();
    assert_recovered(&etcd);
    assert!(etcd.namespace.secret("etcd-ca")["tls.key"] == key);
}

#[test]
fn slow_force_replaces_a_leaked_ca_and_one_that_is_lost_with_all_its_secrets() {
    let etcd = with_data();
    let account = etcd.namespace.least_account("recovery", "--with rotate");
    let mut leaked = etcd.root();
    account
        .runs(etcd.keystrap("rotate --authority --force"))
        .ok();
    assert_recovered(&etcd);
    leaked.insert("ca.crt".into(), etcd.root()["ca.crt"].clone());
    etcd.etcdctl(&leaked, "--command-timeout 2s get precious")
        .run()
        .exits(1);

    LEAVES
        .iter()
        .chain(&["etcd-ca"])
        .for_each(|secret| etcd.namespace.delete(&format!("secrets/{secret}")));
    etcd.keystrap("deploy")
        .run()
        .exits(3)
        .says("is running with secret/etcd-");
    account
        .runs(etcd.keystrap("rotate --authority --force"))
        .ok();
    assert_recovered(&etcd);
    assert_eq!(etcd.restarts(), [2; 3]);
}

#[test]
fn slow_a_lost_leaf_or_ca_key_costs_no_write() {
    let etcd = with_data();
    let writer = etcd.writer();
    etcd.namespace.delete("secrets/etcd-peer");
    assert_eq!(
        etcd.keystrap("deploy").ok().changes(),
        ["created secret/etcd-peer Missing"]
    );

    etcd.namespace.delete("secrets/etcd-ca");
    etcd.keystrap("deploy")
        .run()
        .exits(3)
        .says("without an outage");
    etcd.keystrap("rotate --authority").ok();
    assert_eq!(etcd.restarts(), [2; 3]);
    writer.finish_unharmed();
}
