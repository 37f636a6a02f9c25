//! Whose a key is, what has left the plan, and what `destroy` removes.

use super::cluster::{Cluster, secret};
use super::run::deploy;
use super::{CLIENT, one_leaf};
use crate::engine::{Removal, removals, status};
use crate::objects::Record;

fn set(record: &mut Record, pairs: &[(&str, &str)]) {
    record.annotations.extend(
        pairs
            .iter()
            .map(|(name, value)| ((*name).to_owned(), (*value).to_owned())),
    );
}

#[test]
fn a_secret_is_taken_only_if_nobody_else_claims_it() {
    for (annotations, refusal) in [
        (&[][..], None),
        (&[("keystrap/owner", "p")], None),
        (&[("keystrap/owner", "q")], Some("belongs to the plan `q`")),
        (
            &[("cert-manager.io/certificate-name", "a")],
            Some("belongs to cert-manager"),
        ),
        (
            &[
                ("keystrap/owner", "p"),
                ("keystrap/owner-namespaces", r#"{"tls.crt":"far"}"#),
            ],
            Some("in namespace far"),
        ),
        (
            &[("keystrap/values", "{")],
            Some("keystrap/values of secret/a"),
        ),
    ] {
        let mut cluster = Cluster::new(&one_leaf("", &format!("{CLIENT}, data: {{note: text}}")));
        set(cluster.record("a"), annotations);
        match (cluster.refusal(&deploy()), refusal) {
            (None, None) => assert_eq!(cluster.record("a").annotation("keystrap/owner"), Some("p")),
            (Some(error), Some(cause)) => assert!(error.to_string().contains(cause), "{error}"),
            (found, _) => panic!("{annotations:?}: {found:?}"),
        }
    }
}

#[test]
fn what_helm_or_argo_cd_tracks_is_marked_to_be_kept() {
    const SYNC: &str = "argocd.argoproj.io/sync-options";
    const POLICY: &str = "helm.sh/resource-policy";
    const TRACKED: (&str, &str) = ("argocd.argoproj.io/tracking-id", "app");
    for (annotations, policy, sync) in [
        (&[][..], None, None),
        (&[("meta.helm.sh/release-name", "r")], Some("keep"), None),
        (&[TRACKED], None, Some("Prune=false,Delete=false")),
        (
            &[TRACKED, (SYNC, "Replace=true, Prune=true")],
            None,
            Some("Replace=true,Prune=false,Delete=false"),
        ),
    ] {
        let mut cluster = Cluster::new(&one_leaf("", CLIENT));
        set(cluster.record("a"), annotations);
        cluster.converge();
        assert_eq!(cluster.record("a").annotation(POLICY), policy);
        assert_eq!(cluster.record("a").annotation(SYNC), sync);
    }
}

#[test]
fn a_key_that_has_left_the_plan_is_named_while_it_is_stored_and_ours() {
    type Change = fn(&mut Cluster);
    let cases: [(Change, bool); 4] = [
        (|_| {}, true),
        (|cluster| drop(cluster.store.remove(&secret("b"))), false),
        (
            |cluster| set(cluster.record("b"), &[("keystrap/owner", "q")]),
            false,
        ),
        (
            |cluster| {
                set(
                    cluster.record("b"),
                    &[("cert-manager.io/certificate-name", "b")],
                )
            },
            false,
        ),
    ];
    for (index, (change, is_named)) in cases.into_iter().enumerate() {
        let two = one_leaf("", &format!("{CLIENT}}}, {{secretName: b, {CLIENT}"));
        let mut cluster = Cluster::deployed(&two).with_plan(&one_leaf("", CLIENT));
        cluster.converge();
        change(&mut cluster);
        let run = cluster.begin(&deploy());
        let (status, _) = status::of(
            &run.world,
            &run.request.at_rest(cluster.now),
            0,
            cluster.now,
        )
        .unwrap();
        assert_eq!(
            status
                .warnings
                .iter()
                .any(|warning| warning.contains("secret/b")),
            is_named,
            "{index}"
        );
    }
}

#[test]
fn destroy_removes_only_what_is_ours_and_the_ca_last() {
    type Change = fn(&mut Cluster);
    let cases: [(Change, &[&str]); 4] = [
        (|_| {}, &["delete z", "delete ca"]),
        (
            |cluster| cluster.put("z", "theirs", "x"),
            &["edit z", "delete ca"],
        ),
        (
            |cluster| cluster.record("z").annotations.clear(),
            &["delete ca"],
        ),
        (
            |cluster| set(cluster.record("z"), &[("keystrap/owner", "q")]),
            &["refused"],
        ),
    ];
    for (change, expected) in cases {
        let mut cluster =
            Cluster::deployed(&one_leaf("", CLIENT).replace("secretName: a", "secretName: z"));
        change(&mut cluster);
        let run = cluster.begin(&deploy());
        let describe = |removal: Removal| match removal {
            Removal::Delete(object) => format!("delete {}", object.name),
            Removal::Edit(object, _) => format!("edit {}", object.name),
        };
        let found = removals(&run.world, &run.request, 0, cluster.now);
        assert_eq!(
            found.map_or(vec!["refused".to_owned()], |all| all
                .into_iter()
                .map(describe)
                .collect()),
            expected
        );
    }
}

#[test]
fn a_key_that_is_marked_by_name_alone_is_ours_only_if_it_holds_our_ca() {
    let plan = one_leaf("", CLIENT).replace("]}}", "], trust: [{object: secret/roots}]}}");
    for is_ours in [true, false] {
        let mut cluster = Cluster::deployed(&plan);
        cluster
            .record("roots")
            .annotations
            .remove("keystrap/owner-namespaces")
            .unwrap();
        if !is_ours {
            cluster.put(
                "roots",
                "ca.crt",
                Cluster::deployed(&plan).value("ca", "tls.crt").unwrap(),
            );
        }
        assert_eq!(cluster.refusal(&deploy()).is_none(), is_ours);
    }
}

#[test]
fn destroy_leaves_a_placeholder_that_someone_has_filled() {
    for is_filled in [false, true] {
        let mut cluster = Cluster::deployed(
            "- {name: s, secrets: {items: [{secretName: db, data: {password: {random: {}}, token: ''}}]}}",
        );
        if is_filled {
            cluster.put("db", "token", "typed");
        }
        let run = cluster.begin(&deploy());
        match &removals(&run.world, &run.request, 0, cluster.now).unwrap()[..] {
            [Removal::Edit(_, edit), Removal::Delete(_)] if is_filled => {
                assert!(edit.data.keys().eq(["password"]))
            }
            [Removal::Delete(_), Removal::Delete(_)] if !is_filled => {}
            other => panic!("{other:?}"),
        }
    }
}
