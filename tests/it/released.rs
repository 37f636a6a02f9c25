//! The two promises: what a release stored still opens, and what was written against it still works.

use std::collections::BTreeSet;
use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use testbed::node::Node;
use testbed::{Account, Cmd, Namespace, items, keystrap, released, repo, text, tls, tool};

use crate::fixtures::*;

fn kept(name: &str) -> String {
    released::kept("v1", name)
}

fn restore(stage: &str) -> (Namespace, Value) {
    released::restore("v1", stage)
}

fn start_workloads(namespace: &Namespace) -> Node {
    let node = Node::start(namespace);
    namespace.kubectl("apply -f workloads.yaml").ok();
    namespace.keystrap("wait sts/db deploy/web").ok();
    node
}

/// An account with the Role that the release printed.
fn released_account<'a>(namespace: &'a Namespace, stored: &Value) -> Account<'a> {
    namespace.apply(&stored["roles"].to_string());
    namespace.account("job")
}

fn stored_key(stored: &Value, key: &str) -> String {
    let ca = items(&stored["secrets"])
        .iter()
        .find(|secret| secret["metadata"]["name"] == "ca")
        .unwrap();
    String::from_utf8(BASE64_STANDARD.decode(text(&ca["data"][key])).unwrap()).unwrap()
}

#[test]
fn secrets_at_rest_stay_as_they_are_and_rotate_under_the_released_role() {
    let (namespace, stored) = restore("rest");
    let node = start_workloads(&namespace);
    let account = released_account(&namespace, &stored);
    let before = namespace.secrets();
    account.keystrap("status").ok();
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
    let writes = account.writes();
    account.keystrap("deploy").ok();
    assert!(
        namespace.secrets() == before && account.writes() == writes && node.slot("db-0").pods == 1
    );

    account.keystrap("rotate --authority").ok();
    assert_one_ca(&namespace);
    assert_eq!(node.slot("db-0").pods, 4);
}

#[test]
fn a_held_rotation_goes_on_to_the_same_ca() {
    side_by_side(
        [("trust", "tls.key.next", 3), ("switch", "tls.key", 2)],
        |(stage, new_key, pods)| {
            let (namespace, stored) = restore(stage);
            let node = start_workloads(&namespace);
            let account = released_account(&namespace, &stored);
            let held = account.keystrap("deploy").ok();
            assert_eq!(held.changes(), NONE);
            let rotation = &held.json()["components"][0]["rotation"];
            assert_eq!(
                (&rotation["phase"], &rotation["held"]),
                (&json!(stage), &json!(true))
            );

            if stage == "switch" {
                let refusal = account
                    .keystrap("rotate --abort")
                    .run()
                    .exits(3)
                    .says("an earlier keystrap switched without keeping it");
                assert_eq!(refusal.changes(), NONE);
            }
            account.keystrap("rotate --authority").ok();
            assert_one_ca(&namespace);
            assert!(namespace.secret("ca")["tls.key"] == stored_key(&stored, new_key));
            assert_eq!(node.slot("db-0").pods, pods);
        },
    );
}

#[test]
fn the_restarts_that_were_owed_are_made_and_no_others() {
    let (namespace, stored) = restore("owed");
    let node = start_workloads(&namespace);
    // db-0 and the Deployment's pod stand for the pods of that time, and db-1 has been replaced since.
    let mut state =
        text(&namespace.get("secrets/ca").unwrap()["metadata"]["annotations"]["keystrap/state"])
            .to_owned();
    let web = &namespace.names("pods?labelSelector=app%3Dweb")[0];
    for (name, uid) in stored["pods"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(name, _)| *name != "db-1")
    {
        state = state.replace(
            text(uid),
            &namespace.uid(&format!("pods/{}", if name == "db-0" { name } else { web })),
        );
    }
    namespace.patch(
        "secrets/ca",
        json!({"metadata": {"annotations": {"keystrap/state": state}}}),
    );

    let account = released_account(&namespace, &stored);
    account
        .keystrap("status")
        .ok()
        .says("still to restart: db-0");
    assert_eq!(
        account.keystrap("deploy").ok().changes(),
        [
            "restarted deployment/web NewMaterial",
            "restarted pod/db-0 NewMaterial"
        ]
    );
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
    assert_eq!([node.slot("db-0").pods, node.slot("db-1").pods], [2, 1]);
}

#[test]
fn a_folder_opens_at_rest_and_in_each_phase() {
    for (stage, new_key) in [
        ("rest", None),
        ("trust", Some("tls.key.next")),
        ("switch", Some("tls.key")),
    ] {
        let folder = tempfile::tempdir().unwrap();
        Cmd::new("/bin/cp")
            .arg("-r")
            .arg(repo(&format!("tests/released/v1/{stage}/.")))
            .arg(folder.path())
            .ok();
        let run = |line: &str| {
            keystrap()
                .line(line)
                .line("-o json --dir .")
                .arg("-f")
                .arg(repo("tests/released/plan.yaml"))
                .dir(&folder)
                .ok()
        };
        let read =
            |path: &str| fs::read_to_string(folder.path().join("default").join(path)).unwrap();
        assert_eq!(run("deploy").changes(), NONE);
        run("rotate --authority").says("Rotated");
        assert!(
            new_key
                .is_none_or(|key| read("ca/tls.key") == kept(&format!("{stage}/default/ca/{key}")))
        );
        let [server, client] = ["server", "client"]
            .map(|name| ["crt", "key"].map(|key| read(&format!("{name}/tls.{key}"))));
        tls::handshake(
            &read("_configmaps/roots/ca.crt"),
            (&server[0], &server[1]),
            "localhost",
            (&client[0], &client[1]),
        )
        .unwrap();
    }
}

#[test]
fn an_inventory_still_prunes_and_a_releases_labels_still_owe_their_hook() {
    side_by_side(["v1", "v2"], assert_stack_carries_on);
}

fn assert_stack_carries_on(version: &str) {
    let (namespace, _) = released::restore(version, "stack");
    let run = |line: &str| with_helm(&namespace, "helm3", &format!("{line} -f stack.yaml"));
    assert_eq!(run("deploy --only base").ok().changes(), NONE);
    run("status").run().exits(1).says("HookUnfinished");

    edit(
        &namespace,
        "stack.yaml",
        "- {apiVersion: v1, kind: ConfigMap, metadata: {name: leaves}, data: {a: b}}",
        "",
    );
    namespace.patch("configmaps/target", json!({"data": {"old": "a"}}));
    assert_eq!(
        run("deploy").ok().changes(),
        [
            "deleted configmap/leaves Pruned",
            "updated configmap/target VersionHook"
        ]
    );
    assert_eq!(
        history(&namespace, "helm3"),
        ["app-1.0.0 superseded", "app-2.0.0 deployed"]
    );
    run("status").ok();
}

#[test]
fn every_flag_report_field_and_metric_is_still_there() {
    let fields = released::report_fields(&released::namespace("v1-report"));
    let flags = released::flags();
    for (version, file, today) in [
        ("v1", "flags.txt", &flags),
        ("v2", "flags.txt", &flags),
        ("v1", "report-fields.txt", &fields),
        ("v2", "report-fields.txt", &fields),
    ] {
        let listed = released::kept(version, file);
        let then: BTreeSet<String> = listed.lines().map(str::to_owned).collect();
        assert!(
            then.len() > 40 && then.is_subset(today),
            "gone: {:?}",
            Vec::from_iter(then.difference(today))
        );
    }
}

#[test]
fn the_example_plans_run_and_the_chart_values_render() {
    let plans = repo("tests/released/v1/plans");
    for plan in [
        "cockroachdb",
        "etcd",
        "kamaji",
        "mtls",
        "postgresql",
        "webhook",
        "stack/plan",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let run = || {
            keystrap()
                .line("deploy -o json --dir . -f")
                .arg(plans.join(format!("{plan}.yaml")))
                .dir(&folder)
                .ok()
        };
        run();
        assert_eq!(run().changes(), NONE, "{plan}");
    }
    for helm in HELMS {
        let render = |chart: &str| {
            let values = repo(&format!("tests/released/v1/values/{chart}.yaml"));
            tool(helm)
                .line("template app")
                .arg(repo(&format!("charts/{chart}")))
                .arg("--values")
                .arg(values)
        };
        render("etcd")
            .line("--set global.etcd.replicas=5")
            .ok()
            .says("replicas: 5")
            .says("app-etcd-peer");
        render("keystrap")
            .line("--set-file plan=etcd.yaml")
            .dir(&plans)
            .ok()
            .says("name: \"app-keystrap-renew\"");
    }
}
