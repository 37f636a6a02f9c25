//! Rolls among owners, autoscalers, budgets, full nodes and meshes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use testbed::node::Node;
use testbed::proxy::{Fault, Proxy};
use testbed::server::{Server, respond};
use testbed::{Namespace, eventually, text, tls};

use crate::fixtures::*;

fn rolling(consumer: &str, manifest: &str) -> (Namespace, Node) {
    let namespace = deployed(&pki(&format!("consumers: [{consumer}]")));
    let node = Node::start(&namespace);
    namespace.apply(manifest);
    let object = consumer
        .trim_start_matches("{object: ")
        .split([',', '}'])
        .next()
        .unwrap();
    namespace.keystrap(&format!("wait {object}")).ok();
    (namespace, node)
}

fn budget(namespace: &Namespace, app: &str, spec: &str) {
    namespace.apply(&format!("{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: strict}}, spec: {{selector: {{matchLabels: {{app: {app}}}}}, {spec}}}}}"));
    eventually("the budget has a status", || {
        namespace.get("poddisruptionbudgets/strict").unwrap()["status"]["expectedPods"].as_u64()
            > Some(0)
    });
}

#[test]
fn a_mark_that_the_owner_takes_off_is_set_once_and_evictions_do_without_it() {
    let (namespace, _node) = rolling(
        "{object: deploy/web}",
        &workload("Deployment", "web", "server", "replicas: 2"),
    );
    let owner = Proxy::rewriting(&namespace, |body| {
        if body.contains("keystrap/restarted-for") {
            "{}".to_owned()
        } else {
            body.to_owned()
        }
    });
    let before = namespace.names("pods");
    owner
        .run(namespace.keystrap("rotate"))
        .exits(1)
        .says("`evict: true`");
    assert_eq!(
        owner
            .seen()
            .iter()
            .filter(|seen| seen.is_write() && seen.url.contains("deployments"))
            .count(),
        1
    );
    assert_eq!(namespace.names("pods"), before);

    edit(
        &namespace,
        "plan.yaml",
        "deploy/web",
        "deploy/web, evict: true",
    );
    assert_eq!(
        evidence(&namespace.least_account("job", "").keystrap("deploy").ok()),
        ["Restarted"]
    );
    assert!(
        namespace
            .names("pods")
            .iter()
            .all(|pod| !before.contains(pod))
    );
}

#[test]
fn the_last_pod_that_an_autoscaler_leaves_is_not_evicted() {
    let (namespace, _node) = rolling(
        "{object: deploy/web, evict: true}",
        &workload(
            "Deployment",
            "web",
            "server",
            "replicas: 2\n  minReadySeconds: 2",
        ),
    );
    let mut run = namespace.keystrap("rotate").spawn();
    run.wait_for_log("evicted, for");
    namespace.patch("deployments/web", json!({"spec": {"replicas": 1}}));
    let changes = run.wait().exits(0).changes();
    assert_eq!(
        changes
            .iter()
            .filter(|change| change.starts_with("restarted pod/"))
            .count(),
        1
    );
    assert!(
        changes.contains(&"restarted deployment/web NewMaterial".to_owned()),
        "{changes:?}"
    );
}

#[test]
fn a_budget_that_keeps_a_pod_is_named_with_the_field_that_would_let_it_go() {
    let (namespace, node) = rolling(
        "{object: sts/db}",
        &workload("StatefulSet", "db", "server", ""),
    );
    budget(&namespace, "db", "maxUnavailable: 0");
    namespace.keystrap("rotate --no-wait").ok();
    namespace
        .keystrap("deploy --hook post --timeout 10s")
        .ok()
        .says("is not restarted")
        .says("budget strict");
    namespace
        .least_account("job", "")
        .keystrap("status")
        .run()
        .exits(1)
        .says("poddisruptionbudget/strict allows no eviction");

    budget(&namespace, "db", "maxUnavailable: 1");
    node.set("db-0", |slot| slot.is_down = true);
    eventually("the budget knows", || {
        namespace.get("poddisruptionbudgets/strict").unwrap()["status"]["currentHealthy"] == 0
    });
    namespace
        .keystrap("deploy --timeout 3s")
        .run()
        .exits(1)
        .says("unhealthyPodEvictionPolicy: AlwaysAllow");
    let chart = namespace
        .tool("helm", "template etcd")
        .arg(testbed::repo("charts/etcd"))
        .ok();
    chart.says("unhealthyPodEvictionPolicy: AlwaysAllow");
}

#[test]
fn a_daemon_set_rolls_on_beside_a_pod_that_cannot_be_scheduled() {
    let namespace = deployed(&pki("consumers: [{object: ds/agent, evict: true}]"));
    for node in ["free", "full"] {
        namespace.post("/api/v1/nodes", json!({"metadata": {"name": format!("{node}-{}", namespace.name), "labels": {"for": namespace.name}}}));
        namespace.patch(
            &format!("/api/v1/nodes/{node}-$NS"),
            json!({"spec": {"taints": null}}),
        );
    }
    let manifest = workload(
        "DaemonSet",
        "agent",
        "server",
        "updateStrategy: {rollingUpdate: {maxUnavailable: 2}}",
    );
    namespace.apply(&manifest.replace(
        "terminationGrace",
        "nodeSelector: {for: $NS}\n      tolerations: [{operator: Exists}]\n      terminationGrace",
    ));
    // The scheduler and the kubelets, for which the one node is full.
    let place_pods = || {
        for pod in namespace
            .list("pods")
            .iter()
            .filter(|pod| pod["status"]["conditions"].is_null())
        {
            let is_full = pod["spec"]["affinity"].to_string().contains("full-");
            let status = if is_full {
                json!({"conditions": [{"type": "PodScheduled", "status": "False"}]})
            } else {
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
            };
            let url = namespace.url(&format!("pods/{}/status", text(&pod["metadata"]["name"])));
            namespace
                .plane
                .api
                .call("PATCH", &url, &json!({"status": status}));
        }
    };
    eventually("one pod runs", || {
        place_pods();
        let status = &namespace.get("daemonsets/agent").unwrap()["status"];
        status["numberReady"] == 1 && status["updatedNumberScheduled"] == 2
    });
    let before = namespace.names("pods");
    let mut run = namespace.keystrap("rotate --timeout 40s").spawn();
    eventually("the roll has ended", || {
        place_pods();
        run.code().is_some()
    });
    run.wait().exits(0);
    assert!(
        namespace
            .names("pods")
            .iter()
            .all(|pod| !before.contains(pod))
    );
}

#[test]
fn a_pod_that_drains_within_its_grace_period_pauses_a_hook_and_fails_none() {
    let manifest = workload("StatefulSet", "db", "server", "replicas: 2")
        .replace("GracePeriodSeconds: 0", "GracePeriodSeconds: 300");
    let (namespace, _node) = rolling("{object: sts/db}", &manifest);
    namespace.keystrap("rotate --no-wait").ok();
    // The second hook finds the pod that the first has evicted still draining.
    for _ in 0..2 {
        namespace
            .keystrap("deploy --hook post --timeout 10s")
            .ok()
            .says("the next run carries on");
    }
    assert_eq!(
        namespace.get("pods/db-1").unwrap()["metadata"]["deletionGracePeriodSeconds"],
        300
    );
}

#[test]
fn a_probe_that_can_show_nothing_is_named_before_any_pod_goes() {
    let mesh = deployed(&pki("").replace(
        "dnsNames: [localhost], ipAddresses: [127.0.0.1]",
        "uris: ['spiffe://cluster.local/ns/a/sa/b']",
    ))
    .secret("server");
    let sidecar = Server::start(
        Box::new(move || Some(tls::server(pair(&mesh), None))),
        |_| std::future::ready(Some(respond(200, ""))),
    );
    let plain = Server::start(Box::new(|| None), |_| {
        std::future::ready(Some(respond(200, "")))
    });
    let cases = [
        (format!("{{port: {}}}", sidecar.port), "sidecar"),
        (
            format!(
                "{{port: {}}}, {{port: {}}}",
                testbed::free_port(),
                plain.port
            ),
            "can show nothing",
        ),
    ];
    side_by_side(cases, |(probes, cause)| {
        let namespace = deployed(&pki(&format!(
            "consumers: [{{object: sts/db, probes: [{probes}]}}]"
        )));
        namespace.apply(&workload(
            "StatefulSet",
            "db",
            "server",
            "replicas: 2\n  podManagementPolicy: Parallel",
        ));
        for pod in ["db-0", "db-1"] {
            namespace.place(pod, [127, 0, 0, 1].into());
        }
        let before = ["pods/db-0", "pods/db-1"].map(|pod| namespace.uid(pod));
        for line in ["rotate", "deploy"] {
            let run = namespace.keystrap(line).run().exits(1).says(cause);
            assert!(
                !run.stderr.contains("timed out") && !run.stderr.contains("--force"),
                "{run}"
            );
        }
        assert_eq!(
            ["pods/db-0", "pods/db-1"].map(|pod| namespace.uid(pod)),
            before
        );
    });
}

#[test]
fn an_eviction_that_comes_to_nothing_is_no_restart() {
    for code in [404, 409] {
        let (namespace, node) = rolling(
            "{object: sts/db}",
            &workload("StatefulSet", "db", "server", ""),
        );
        let has_failed = Arc::new(AtomicBool::new(false));
        let proxy = Proxy::start(&namespace, move |seen| {
            (seen.url.contains("eviction") && !has_failed.swap(true, Ordering::Relaxed))
                .then_some(Fault::Status(code))
        });
        let changes = proxy.run(namespace.keystrap("rotate")).exits(0).changes();
        assert_eq!(
            changes
                .iter()
                .filter(|change| change.starts_with("restarted"))
                .count(),
            1
        );
        assert_eq!(node.slot("db-0").pods, 2);
    }
}
