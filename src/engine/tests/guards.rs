//! What is refused for the sake of running pods.

use super::cluster::{Cluster, secret};
use super::run::{deploy, force, rotate};
use crate::clock::MINUTE;
use crate::engine::RotateTarget;
use crate::error::Class;

const PLAN: &str = "- {name: c, pki: {authority: {secretName: ca}, certificates: [{secretName: stale, profile: peer, dnsNames: [db]}],
    consumers: [{object: sts/stale, restartOn: stale, probes: [{port: 1, serverName: db}]}]}}";

fn running() -> Cluster {
    let mut cluster = Cluster::deployed(PLAN);
    cluster.start("stale");
    cluster.converge();
    cluster
}

/// Rotates, and then puts back these Secrets as they were before.
fn restore_after_rotation(cluster: &mut Cluster, names: &[&str]) {
    let backup = cluster.store.clone();
    cluster.run(&rotate(RotateTarget::Authority)).unwrap();
    cluster.now = cluster.now + MINUTE;
    for name in names {
        *cluster.record(name) = backup[&secret(name)].clone();
        cluster.record(name).touched_at = Some(cluster.now);
    }
}

#[test]
fn what_would_split_trust_is_refused_until_it_is_forced() {
    type Harm = fn(&mut Cluster);
    let cases: [(Harm, &str); 6] = [
        (
            |cluster| cluster.store.clear(),
            "is running with secret/stale",
        ),
        (
            |cluster| drop(cluster.store.remove(&secret("ca"))),
            "still holds a certificate",
        ),
        (
            |cluster| restore_after_rotation(cluster, &["ca", "stale"]),
            "went back",
        ),
        (
            |cluster| restore_after_rotation(cluster, &["ca"]),
            "not the one that the stored bundles trust",
        ),
        (
            |cluster| cluster.set_plan(&PLAN.replace("dnsNames: [db]", "dnsNames: [other]")),
            "would lose that name",
        ),
        (|cluster| cluster.record("stale").immutable = true, ""),
    ];
    for (harm, cause) in cases {
        let mut cluster = running();
        harm(&mut cluster);
        if cause.is_empty() {
            assert!(cluster.refusal(&deploy()).is_none());
            assert!(
                cluster
                    .refusal(&force(RotateTarget::Leaves))
                    .unwrap()
                    .to_string()
                    .contains("is immutable")
            );
            continue;
        }
        let error = cluster
            .refusal(&deploy())
            .unwrap_or_else(|| panic!("not refused: {cause}"));
        assert!(
            error.class == Class::Refused && error.to_string().contains(cause),
            "{error}"
        );

        cluster.run(&force(RotateTarget::Authority)).unwrap();
        assert_eq!(
            cluster.parties[0].trusts,
            cluster.certificates("ca", "tls.crt"),
            "{cause}"
        );
    }
}

#[test]
fn an_authority_that_comes_back_into_the_plan_after_its_retirement_is_refused() {
    let mut cluster = running();
    let old = cluster.store[&secret("ca")].clone();
    cluster.run(&rotate(RotateTarget::Authority)).unwrap();
    // The old CA again, with the new one in its bundle, so that it drops nothing that is needed.
    let both = [
        old.data["tls.crt"].expose(),
        cluster.value("ca", "tls.crt").unwrap().expose(),
    ]
    .concat();
    let key = cluster.value("ca", "tls.key").unwrap();
    cluster.put("other", "tls.crt", both);
    cluster.put("other", "tls.key", key);
    cluster.set_plan(&PLAN.replace("secretName: ca", "secretName: other"));
    assert!(
        cluster
            .refusal(&deploy())
            .unwrap()
            .to_string()
            .contains("has been retired")
    );
}

#[test]
fn a_leaf_that_moves_to_another_ca_is_refused() {
    let other = "\n- {name: d, pki: {authority: {secretName: other}, certificates: [{secretName: b, profile: client, commonName: b}]}}";
    let mut cluster = Cluster::deployed(&format!("{PLAN}{other}"));
    cluster.set_plan(&other.replace(
        "certificates: [",
        "certificates: [{secretName: stale, profile: peer, dnsNames: [db]}, ",
    ));
    assert_eq!(cluster.refusal(&deploy()).unwrap().class, Class::Refused);
}
