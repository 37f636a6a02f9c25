//! Pods that no consumer covers, pods that can't reload, and consumers that keystrap leaves alone.

use testbed::node::Node;
use testbed::{Namespace, eventually, items, text};

use crate::fixtures::*;

fn with_workloads(more: &str, workloads: &[String]) -> (Namespace, Node) {
    let namespace = deployed(&pki(more));
    let node = Node::start(&namespace);
    namespace.apply(&workloads.concat());
    namespace.write(
        "all.yaml",
        "{apiVersion: keystrap/v1, name: all, components: [{name: all, rollout: {selector: app}}]}",
    );
    namespace.keystrap("wait -f all.yaml").ok();
    (namespace, node)
}

fn by_variable(name: &str, key: &str) -> String {
    let variable = format!(
        "args: [infinity], env: [{{name: PEM, valueFrom: {{secretKeyRef: {{name: client, key: {key}}}}}}}]"
    );
    workload("StatefulSet", name, "", "").replace("args: [infinity]", &variable)
}

fn warnings(namespace: &Namespace, line: &str) -> Vec<String> {
    let report = namespace.keystrap(line).ok().json();
    items(&report["components"][0]["warnings"])
        .iter()
        .map(|warning| text(warning).to_owned())
        .collect()
}

fn restart(namespace: &Namespace, node: &Node, pod: &str) {
    let before = node.slot(pod).pods;
    namespace.delete(&format!("pods/{pod}"));
    eventually("the pod is back", || node.slot(pod).pods > before);
    namespace.keystrap(&format!("wait pod/{pod}")).ok();
}

#[test]
fn a_forgotten_consumer_is_named_with_the_line_that_covers_it() {
    let projected = workload("StatefulSet", "verifier", "a", "").replace(
        "secret: {secretName: a}",
        "projected: {sources: [{configMap: {name: roots}}]}",
    );
    let workloads = [
        workload("Deployment", "web", "server", "replicas: 2"),
        by_variable("worker", "tls.crt"),
        projected,
        workload("Deployment", "stranger", "", ""),
    ];
    let (namespace, _node) =
        with_workloads("trust: [{object: cm/roots}]\n    consumers: []", &workloads);
    let found = warnings(&namespace, "status");
    assert_eq!((found.len(), &found), (3, &warnings(&namespace, "deploy")));
    let lines = found
        .iter()
        .map(|warning| warning.split('`').nth(1).unwrap().trim_start_matches("- "));
    let lines = Vec::from_iter(lines).join(", ");
    assert_eq!(
        lines,
        "{object: deployment/web}, {object: statefulset/verifier}, {object: statefulset/worker}"
    );

    edit(
        &namespace,
        "plan.yaml",
        "consumers: []",
        &format!("consumers: [{lines}]"),
    );
    let found = warnings(&namespace, "deploy");
    assert!(
        found.len() == 3
            && found
                .iter()
                .all(|warning| warning.contains("has neither a readiness probe nor `probes`")),
        "{found:?}"
    );

    namespace.plan(&pki(""));
    let account = namespace.account("blind");
    account.grant("[{apiGroups: [''], resources: [secrets], verbs: [get, patch]}]");
    let found =
        account.keystrap("rotate --authority").ok().json()["components"][0]["warnings"].take();
    assert!(
        matches!(testbed::items(&found), [only] if testbed::text(only).starts_with("configmap/roots")),
        "{found}"
    );
}

#[test]
fn each_phase_waits_for_the_readers_of_what_it_brings() {
    let workloads = [
        mounting("StatefulSet", "verifier", "client", "subPath: ca.crt"),
        by_variable("caller", "tls.crt"),
    ];
    let (namespace, node) = with_workloads("", &workloads);
    let run = namespace
        .keystrap("rotate --authority")
        .run()
        .exits(3)
        .says("the switch phase would cut off")
        .says("pod/verifier-0");
    assert_eq!(
        phase(
            &run.says("{object: statefulset/verifier}")
                .says("the old CA is still trusted")
        ),
        "trust"
    );
    namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("would cut off");
    assert_eq!(
        phase(
            &namespace
                .keystrap("deploy --hook post")
                .ok()
                .says("would cut off")
        ),
        "trust"
    );
    // It never had the new CA, so the way back is open.
    namespace.keystrap("rotate --abort").ok().says("RolledBack");
    assert!(namespace.keystrap("status").ok().json()["components"][0]["staleReaders"].is_null());

    namespace.keystrap("rotate --authority").run().exits(3);
    restart(&namespace, &node, "verifier-0");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("the retire phase would cut off")
        .says("pod/caller-0");
    restart(&namespace, &node, "caller-0");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("ends only once")
        .says("pod/verifier-0");

    namespace.plan(&pki(
        "consumers: [{object: sts/verifier}, {object: sts/caller}]",
    ));
    namespace.keystrap("deploy").ok().says("Rotated");
    assert_eq!(
        ["verifier-0", "caller-0"].map(|pod| node.slot(pod).pods),
        [3, 2]
    );
}

#[test]
fn under_trust_a_pod_restarts_for_a_leaf_only_if_it_cannot_reload() {
    let workloads = [
        mounting("StatefulSet", "fixed", "server", "subPath: tls.crt"),
        by_variable("variable", "tls.crt"),
        mounting("StatefulSet", "whole", "server", ""),
    ];
    let consumers = ["fixed", "variable", "whole"]
        .map(|name| format!("{{object: sts/{name}, restartOn: trust}}"))
        .join(", ");
    let (namespace, node) = with_workloads(&format!("consumers: [{consumers}]"), &workloads);
    std::thread::sleep(std::time::Duration::from_secs(1));
    let run = namespace
        .keystrap("rotate")
        .ok()
        .says("statefulset/whole has restartOn: trust and no probes");
    assert_eq!(evidence(&run), ["Restarted", "Restarted", "Assumed"]);
    assert_eq!(evidence(&namespace.keystrap("status").ok()), evidence(&run));
    assert_eq!(
        ["fixed-0", "variable-0", "whole-0"].map(|pod| node.slot(pod).pods),
        [2, 2, 1]
    );
}

#[test]
fn never_means_no_restart_and_no_right_to_one() {
    let (namespace, node) = with_workloads(
        "consumers: [{object: sts/db, restartOn: never}]",
        &[workload("StatefulSet", "db", "server", "")],
    );
    let role = namespace
        .keystrap("rbac -o table --service-account a --with rotate")
        .ok()
        .stdout;
    assert!(
        !["eviction", "leases", "delete"]
            .iter()
            .any(|word| role.contains(word)),
        "{role}"
    );
    let account = namespace.least_account("job", "");
    account
        .keystrap("rotate --authority")
        .run()
        .exits(3)
        .says("`reloads: true`");
    edit(&namespace, "plan.yaml", "restartOn: never", "reloads: true");
    for line in [
        "deploy",
        "rotate",
        "rotate --authority",
        "rotate --authority --force",
    ] {
        assert_eq!(evidence(&account.keystrap(line).ok()), ["Assumed"]);
    }
    assert_eq!(
        (node.slot("db-0").pods, warnings(&namespace, "status").len()),
        (1, 0)
    );
}

#[test]
fn what_was_only_assumed_is_owed_once_the_plan_stops_vouching_for_it() {
    side_by_side(["trust", "never"], |lenient| {
        let (namespace, node) = with_workloads(
            &format!("consumers: [{{object: sts/db, restartOn: {lenient}}}]"),
            &[workload("StatefulSet", "db", "server", "replicas: 3")],
        );
        namespace.keystrap("rotate").ok();
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
        assert_eq!(restarts(&node), [0; 3]);

        edit(
            &namespace,
            "plan.yaml",
            &format!("restartOn: {lenient}"),
            "restartOn: any",
        );
        namespace.keystrap("deploy").ok();
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
        assert_eq!(restarts(&node), [1; 3]);
    });
}
