//! `replaceOutdated`, and the upgrades of charts/etcd that rest on it.

use serde_json::json;
use testbed::etcd::Etcd;
use testbed::node::Node;
use testbed::{Namespace, eventually, repo};

use crate::fixtures::*;

fn stage(namespace: &Namespace, object: &str, image: &str) {
    namespace
        .kubectl(&format!("set image {object} main={image}"))
        .ok();
}

fn on_delete() -> (Namespace, Node) {
    let (namespace, node) = running("updateStrategy: {type: OnDelete}");
    namespace.plan(
        &(pki("consumers: [{object: sts/db}]")
            + "- {name: pods, rollout: {objects: [sts/db], replaceOutdated: true}}"),
    );
    (namespace, node)
}

#[test]
fn outdated_pods_go_once_also_when_the_material_changes_with_them() {
    let (namespace, node) = on_delete();
    let account = namespace.least_account("job", "");
    stage(&namespace, "sts/db", "busybox:2");
    account.keystrap("deploy --hook pre").ok();
    let foretold = account.keystrap("deploy --dry-run").ok().changes();
    assert_eq!((foretold.len(), restarts(&node)), (3, [0; 3]));
    assert_eq!(account.keystrap("deploy").ok().changes(), foretold);
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);

    stage(&namespace, "sts/db", "busybox:3");
    edit(&namespace, "plan.yaml", "[localhost", "[localhost, more");
    account.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [2; 3]);
}

#[test]
fn a_broken_template_stops_at_one_pod_and_its_mend_starts_there() {
    let (namespace, node) = on_delete();
    stage(&namespace, "sts/db", "nowhere");
    namespace
        .keystrap("deploy --timeout 5s")
        .run()
        .exits(1)
        .says("db-2");
    assert_eq!(restarts(&node), [0, 0, 1]);
    stage(&namespace, "sts/db", "busybox");
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [0, 0, 2]);
}

#[test]
fn a_daemon_sets_outdated_pod_is_replaced() {
    let namespace =
        with_plan("- {name: pods, rollout: {objects: [ds/agent], replaceOutdated: true}}");
    let _node = Node::start(&namespace);
    let agent = workload("DaemonSet", "agent", "", "updateStrategy: {type: OnDelete}");
    namespace.apply(&agent.replace("      containers:", "      nodeSelector: {for: $NS}\n      tolerations: [{operator: Exists}]\n      containers:"));
    let account = namespace.least_account("job", "");
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
    stage(&namespace, "ds/agent", "busybox:2");
    assert_eq!(account.keystrap("deploy").ok().changes().len(), 1);
    assert_eq!(
        namespace.list("pods")[0]["spec"]["containers"][0]["image"],
        "busybox:2"
    );
}

#[test]
fn slow_with_a_member_down_an_upgrade_stops_no_other_and_finishes_once_it_is_back() {
    side_by_side(some_of(HELMS), |helm| {
        let etcd = Etcd::prepare();
        etcd.helm(helm, "install", "").ok();
        etcd.node.set("etcd-0", |slot| slot.is_down = true);
        eventually("it is down", || !etcd.node.slot("etcd-0").is_running);
        let namespace = &etcd.namespace;
        let writer = etcd.writer();
        let failed = etcd
            .helm(
                helm,
                "upgrade",
                "--set podLabels.version=two,keystrap.hooks.timeoutSeconds=20",
            )
            .run();
        failed.exits(1).says("etcd-0");
        assert_eq!(etcd.restarts()[1..], [0, 0]);

        etcd.node.set("etcd-0", |slot| slot.is_down = false);
        if helm == "helm" {
            namespace
                .kubectl("create job renew-now --from=cronjob/etcd-keystrap-renew")
                .ok();
            namespace.keystrap("wait job/renew-now").ok();
        } else {
            etcd.helm(helm, "upgrade", "--set podLabels.version=two")
                .ok();
        }
        assert_eq!(
            (
                etcd.restarts(),
                namespace.list("pods?labelSelector=version%3Dtwo").len()
            ),
            ([1; 3], 3)
        );
        assert_eq!(writer.finish().lost, 0);
    });
}

#[test]
fn slow_a_release_of_the_first_etcd_chart_upgrades_with_no_failed_write() {
    side_by_side(some_of(HELMS), |helm| {
        let flags = if helm == "helm3" {
            "--reuse-values"
        } else {
            ""
        };
        let etcd = Etcd::prepare();
        let namespace = &etcd.namespace;
        let install = namespace.tool(
            helm,
            "install etcd --wait --set global.etcd.extraDnsNames={kept}",
        );
        install.arg(repo("tests/released/v1/charts/etcd")).ok();
        let secrets = ["etcd-ca", "etcd-server"].map(|name| namespace.secret(name));
        let writer = etcd.writer();
        etcd.helm(helm, "upgrade", flags).ok();
        writer.finish_unharmed();
        assert!(secrets == ["etcd-ca", "etcd-server"].map(|name| namespace.secret(name)));
        assert_eq!(etcd.restarts(), [1; 3]);
        let strategy =
            || namespace.get("statefulsets/etcd").unwrap()["spec"]["updateStrategy"].take();
        assert_eq!(strategy(), json!({"type": "OnDelete"}));

        etcd.helm(
            helm,
            "upgrade",
            "--reuse-values --set keystrap.hooks.post.enabled=false",
        )
        .ok();
        assert_eq!(strategy()["type"], "RollingUpdate");
        etcd.helm(
            helm,
            "upgrade",
            "--reuse-values --set keystrap.hooks.post.enabled=true",
        )
        .ok();
        assert_eq!(
            (strategy(), etcd.restarts()),
            (json!({"type": "OnDelete"}), [1; 3])
        );
    });
}

#[test]
fn a_template_that_broke_under_a_restart_for_material_can_be_mended() {
    let (namespace, node) = on_delete();
    stage(&namespace, "sts/db", "nowhere");
    namespace.keystrap("rotate --timeout 5s").run().exits(1);
    stage(&namespace, "sts/db", "busybox:2");
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [1, 1, 2]);
}

#[test]
fn outdated_pods_wait_behind_the_gate_of_their_consumer() {
    let (namespace, node) = on_delete();
    edit(
        &namespace,
        "plan.yaml",
        "{object: sts/db}",
        "{object: sts/db, gate: other}",
    );
    namespace.write(
        "plan.yaml",
        namespace.read("plan.yaml") + "\n- {name: other, rollout: {objects: [deploy/absent]}}",
    );
    stage(&namespace, "sts/db", "busybox:2");
    namespace
        .keystrap("deploy --timeout 3s")
        .run()
        .exits(1)
        .says("no pod can go while deployment/absent");
    assert_eq!(restarts(&node), [0; 3]);
}
