//! One consumer's trouble, or a hook's clock, keeps nothing else from its turn.

use testbed::node::Node;
use testbed::{Namespace, eventually};

use crate::fixtures::*;

/// Two of its pods are down, so that none may go.
fn sicken(namespace: &Namespace, node: &Node) {
    ["db-0", "db-1"]
        .iter()
        .for_each(|pod| node.set(pod, |slot| slot.is_down = true));
    eventually("db is sick", || {
        namespace.get("statefulsets/db").unwrap()["status"]["readyReplicas"] == 1
    });
}

#[test]
fn a_post_hook_pauses_a_roll_in_time_for_the_later_components() {
    let (namespace, node) = running("minReadySeconds: 4");

    namespace.keystrap("rotate --no-wait").ok();
    let later = "- {name: later, bundle: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}]}}";
    namespace.plan(&(pki("consumers: [{object: sts/db}]") + later));
    let mut hook = namespace
        .keystrap("deploy --hook post --timeout 9s")
        .spawn();
    hook.wait_for_log("restarted pod/db-2");
    node.set("db-2", |slot| slot.is_down = true);
    let hook = hook.wait().exits(0);
    assert_eq!(
        [
            hook.condition(0, "Progressing"),
            hook.condition(1, "Healthy")
        ],
        ["True Waiting", "True Ready"]
    );
    assert!(namespace.get("configmaps/later").is_some());

    node.set("db-2", |slot| slot.is_down = false);
    edit(&namespace, "plan.yaml", "kind: ConfigMap", "kind: Nonsense");
    namespace
        .keystrap("deploy --hook post --timeout 6s")
        .run()
        .exits(1)
        .says("later: ");
}

#[test]
fn a_sick_consumer_keeps_neither_the_next_consumer_nor_the_next_component_waiting() {
    let (namespace, node) = running("");
    namespace.apply(&workload("StatefulSet", "web", "client", ""));
    namespace.keystrap("wait sts/web").ok();
    let second = "- {name: more, pki: {authority: {secretName: other}, certificates: [{secretName: leaf, profile: client, commonName: a}]}}";
    namespace.plan(&(pki("consumers: [{object: sts/db}, {object: sts/web}]") + second));
    namespace.keystrap("deploy").ok();
    sicken(&namespace, &node);

    let run = namespace
        .keystrap("rotate --timeout 12s")
        .run()
        .exits(1)
        .says("pod db-0 is not ready");
    assert!(
        run.changes()
            .contains(&"updated secret/leaf Requested".to_owned())
    );
    assert_eq!((restarts(&node), node.slot("web-0").pods), ([0; 3], 2));

    ["db-0", "db-1"]
        .iter()
        .for_each(|pod| node.set(pod, |slot| slot.is_down = false));
    namespace.keystrap("deploy").ok();
    assert_eq!((restarts(&node), node.slot("web-0").pods), ([1; 3], 2));
}

#[test]
fn one_change_may_alter_a_consumers_certificate_and_the_later_component_that_gates_it() {
    side_by_side(
        [
            "release: {chart: ./app}",
            "bundle: {paths: [app/templates]}",
        ],
        |component| {
            let namespace = with_plan(&format!(
                "{}- {{name: app, {component}}}",
                pki("consumers: [{object: sts/db, gate: app}]")
            ));
            let node = Node::start(&namespace);
            let deploy = |version: usize, helper: &str| {
                let objects = workload("StatefulSet", "db", "server", "")
                    + &config_map("settings", &format!("a: '{version}'"));
                chart(
                    &namespace,
                    "app",
                    &format!("{version}.0.0"),
                    &(objects
                        + &workload("Deployment", "helper", "", "").replace("busybox", helper)),
                );
                edit(
                    &namespace,
                    "plan.yaml",
                    "[localhost",
                    &format!("[localhost, v{version}"),
                );
                with_helm(&namespace, "helm3", "deploy --timeout 40s")
            };
            deploy(1, "busybox").ok();
            deploy(2, "busybox").ok();
            assert_eq!(node.slot("db-0").pods, 2);

            // The gate is sick, and only the change that waits behind it can cure it.
            deploy(3, "nowhere").line("--only app --no-wait").ok();

            namespace.kubectl("delete replicasets --all").ok();
            deploy(4, "busybox").ok().says("is left for later");
            assert_eq!(node.slot("db-0").pods, 3);
        },
    );
}

#[test]
fn a_rotation_that_waits_for_a_sick_consumer_lets_the_next_component_go_first() {
    let (namespace, node) = running("");
    sicken(&namespace, &node);
    let second = "- {name: more, pki: {authority: {secretName: other}}}";
    namespace.plan(&(pki("consumers: [{object: sts/db}]") + second));
    edit(
        &namespace,
        "plan.yaml",
        "secretName: ca",
        "generation: 2, secretName: ca",
    );
    let run = namespace.keystrap("deploy --timeout 10s").run().exits(1);
    assert_eq!(
        run.says("has not started").changes(),
        ["created secret/other Missing"]
    );
}

#[test]
fn a_leaf_that_falls_due_again_within_the_roll_is_renewed_once() {
    let (namespace, node) = running("minReadySeconds: 1");
    edit(
        &namespace,
        "plan.yaml",
        "secretName: server,",
        "secretName: server, duration: 1h, renewBefore: 59m58s,",
    );
    let changes = namespace.keystrap("deploy --timeout 60s").ok().changes();
    assert_eq!((changes.len(), restarts(&node)), (4, [1; 3]), "{changes:?}");
}
