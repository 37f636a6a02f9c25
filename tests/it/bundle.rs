//! The `bundle` component.

use serde_json::json;
use testbed::node::Node;
use testbed::proxy::{Proxy, kill_at};
use testbed::{Namespace, eventually, sample};

use crate::fixtures::*;

const WIDGET: &str = "---\n{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: a}, spec: {size: {cm: 1}}}\n";
const ROLES: &str = r#"{"apiVersion": "v1", "kind": "List", "items": [
  {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "$NS"}, "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]},
  {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "reader"},
   "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "$NS"}, "subjects": [{"kind": "ServiceAccount", "name": "default"}]}]}"#;
const ROLE_URL: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/$NS";
const CRD_URL: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.$NS.example.com";

fn with_files(files: &[(&str, &str)]) -> Namespace {
    let namespace = with_plan("- {name: base, bundle: {paths: [manifests/]}}");
    for (name, text) in files {
        namespace.write(
            &format!("manifests/{name}"),
            text.replace("$NS", &namespace.name),
        );
    }
    namespace
}

fn with_everything() -> Namespace {
    with_files(&[
        ("a.yaml", &[WIDGET, WIDGETS].concat()),
        ("rbac/roles.json", ROLES),
        ("extra.yml", &config_map("extra", "a: b")),
        ("README.md", "no manifest"),
    ])
}

#[track_caller]
fn assert_nothing_is_left(namespace: &Namespace) {
    assert!(
        [ROLE_URL, CRD_URL, "rolebindings/reader"]
            .iter()
            .all(|url| namespace.get(url).is_none())
    );
    assert!(
        namespace
            .names("configmaps")
            .iter()
            .all(|name| name == "kube-root-ca.crt")
    );
}

#[test]
fn a_bundle_lives_its_life_under_the_roles_that_rbac_prints() {
    let namespace = with_everything();
    let account = namespace.least_account("job", "--with destroy");
    assert_eq!(account.keystrap("deploy --dry-run").ok().changes().len(), 5);
    let first = account.keystrap("deploy").ok();
    assert_eq!(
        ["Applied", "Healthy", "Progressing"].map(|kind| first.condition(0, kind)),
        ["True Applied", "True Ready", "False Settled"]
    );
    let writes = account.writes();
    assert_eq!(
        (writes[0].as_str(), writes[1].as_str(), writes.len()),
        ("create configmaps", "patch customresourcedefinitions", 6)
    );
    for line in ["deploy", "wait", "status"] {
        assert_eq!(account.keystrap(line).ok().changes(), NONE);
    }
    assert_eq!(account.writes(), writes);

    namespace.patch(
        "configmaps/extra",
        json!({"data": {"a": "edited", "theirs": "stays"}}),
    );
    namespace.patch(
        &format!("{WIDGET_URL}/a"),
        json!({"spec": {"size": {"cm": 2}}}),
    );
    account
        .keystrap("status")
        .run()
        .exits(1)
        .says("someone else has changed it");
    assert_eq!(
        account
            .keystrap("deploy")
            .ok()
            .changes()
            .iter()
            .filter(|change| change.ends_with("Drifted"))
            .count(),
        2
    );
    assert_eq!(
        namespace.get("configmaps/extra").unwrap()["data"],
        json!({"a": "b", "theirs": "stays"})
    );

    std::fs::remove_file(namespace.path("manifests/extra.yml")).unwrap();
    assert_eq!(
        account.keystrap("deploy").ok().changes(),
        ["deleted configmap/extra Pruned"]
    );

    namespace.patch(
        &format!("{WIDGET_URL}/a"),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    account
        .keystrap("destroy --timeout 2s")
        .run()
        .exits(1)
        .says("example.com/hold");
    assert!(
        namespace.get(ROLE_URL).is_some(),
        "what came earlier goes later"
    );
    namespace.patch(
        &format!("{WIDGET_URL}/a"),
        json!({"metadata": {"finalizers": null}}),
    );
    account.keystrap("destroy").ok();
    account.keystrap("wait --deleted").ok();
    assert_nothing_is_left(&namespace);
}

#[test]
fn nothing_is_left_behind_by_a_run_that_was_killed() {
    let cases = (0..6).flat_map(|write| ["deploy", "destroy"].map(|command| (command, write)));
    for (command, write) in sample(cases, 3) {
        let namespace = with_everything();
        if command == "destroy" {
            namespace.keystrap("deploy").ok();
        }
        let mut writes = 0..;
        Proxy::start(
            &namespace,
            kill_at(move |seen| seen.is_write() && writes.next() == Some(write)),
        )
        .run(namespace.keystrap(command))
        .exits(137);
        // The plan has moved on, so only the inventory knows what is there.
        namespace
            .plan("- {name: base, bundle: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}]}}");
        namespace.keystrap("destroy").ok();
        assert_nothing_is_left(&namespace);
    }
}

#[test]
fn another_owners_object_is_neither_taken_nor_pruned() {
    let namespace = with_files(&[(
        "all.yaml",
        &(config_map("first", "") + &config_map("theirs", "a: ours")),
    )]);
    namespace.apply(&config_map("theirs", "a: theirs"));
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("adopt: true");
    assert!(namespace.get("configmaps/first").is_none());
    edit(&namespace, "plan.yaml", "paths:", "adopt: true, paths:");
    namespace.keystrap("deploy").ok();

    namespace.patch(
        "configmaps/theirs",
        json!({"metadata": {"annotations": {"keystrap/bundle": "ns/other/base"}}}),
    );
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("belongs to the bundle ns/other/base");
    namespace.write("manifests/all.yaml", config_map("first", ""));
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    assert_eq!(
        namespace.keystrap("destroy").ok().changes(),
        ["deleted configmap/first Destroyed"]
    );
}

#[test]
fn a_kept_object_or_a_retained_secret_keeps_its_namespace() {
    let spaces = ["a", "b", "c"]
        .map(|ending| {
            format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: $NS-{ending}}}}}\n")
        })
        .concat();
    let kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, namespace: $NS-a, annotations: {keystrap/keep: 'true'}}}";
    let namespace = with_files(&[("spaces.yaml", &spaces), ("kept.yaml", kept)]);
    namespace.plan("- {name: base, bundle: {paths: [manifests/]}}\n- {name: certs, namespace: $NS-b, pki: {authority: {secretName: ca}}}");
    namespace.keystrap("deploy").ok();
    std::fs::remove_file(namespace.path("manifests/kept.yaml")).unwrap();
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    let destroyed = namespace
        .keystrap("destroy --no-wait")
        .ok()
        .says("would delete configmap/kept")
        .says("would delete secret/ca");
    assert_eq!(
        destroyed.changes(),
        [format!("deleted namespace/{}-c Destroyed", namespace.name)]
    );
}

#[test]
fn a_bundle_waits_for_its_workloads_and_says_why_each_is_not_ready() {
    let job = "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox, args: ['0']}]}}}}";
    let namespace = with_files(&[(
        "all.yaml",
        &(workload("Deployment", "web", "late", "") + job),
    )]);
    let _node = Node::start(&namespace);
    assert_eq!(
        namespace
            .keystrap("deploy --no-wait")
            .ok()
            .condition(0, "Healthy"),
        "Unknown NotAwaited"
    );
    eventually("the Job is gone", || namespace.get("jobs/once").is_none());
    namespace
        .keystrap("wait --timeout 2s")
        .run()
        .exits(1)
        .says("deployment/web")
        .says("FailedMount");
    namespace.put_secret("late", &[("a", "b")]);
    namespace.keystrap("wait").ok();
}

#[test]
fn correcting_a_kind_prunes_nothing() {
    for (right, wrong) in [
        ("Widget", "widget"),
        ("Widget", "Widgets"),
        ("ConfigMap", "cm"),
    ] {
        let objects = config_map("a", "") + WIDGET;
        let namespace = with_files(&[("crd.yaml", WIDGETS), ("all.yaml", &objects)]);
        namespace.keystrap("deploy").ok();
        let text = namespace.read("manifests/all.yaml");
        namespace.write(
            "manifests/all.yaml",
            text.replace(&format!("kind: {right}"), &format!("kind: {wrong}")),
        );
        namespace.keystrap("deploy").run().exits(1).says(wrong);
        namespace.write("manifests/all.yaml", text);
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE, "{wrong}");
    }
}

#[test]
fn a_built_in_kind_is_read_in_any_case_and_a_mistyped_one_is_not_waited_for() {
    let manifest =
        |head: &str| format!("{{{head}, metadata: {{name: a}}, data: {{version: 1.10}}}}");
    let namespace = with_files(&[("a.yaml", &manifest("apiVersion: v1, kind: CONFIGMAP"))]);
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        ["created configmap/a Missing"]
    );
    assert_eq!(
        namespace.get("configmaps/a").unwrap()["data"]["version"],
        "1.10"
    );
    for (head, code, cause) in [
        (
            "apiVersion: v1, kind: ConfigMap.",
            2,
            "`ConfigMap.` is not a kind",
        ),
        (
            "apiVersion: v1, kind: ConfigMop",
            1,
            "has no kind `ConfigMop` in v1",
        ),
        (
            "apiVersion: apps/v1, kind: ConfigMap",
            1,
            "has no kind `ConfigMap` in apps/v1",
        ),
        (
            "apiVersion: batch/v1beta1, kind: CronJob",
            1,
            "has no kind `CronJob` in batch/v1beta1",
        ),
    ] {
        namespace.write("manifests/a.yaml", manifest(head));
        namespace
            .keystrap("deploy --dry-run")
            .run()
            .exits(code)
            .says(cause);
        namespace.keystrap("deploy").run().exits(code).says(cause);
    }
    namespace.write(
        "manifests/a.yaml",
        manifest("apiVersion: v1, kind: ConfigMap"),
    );
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
}
