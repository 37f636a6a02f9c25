//! `keystrap wait` and the `rollout` component, against the real controllers.

use serde_json::json;
use testbed::node::Node;
use testbed::proxy::Proxy;
use testbed::{Namespace, eventually};

use crate::fixtures::*;

/// Asserts what both tools say of the StatefulSet `db`, once its controller has caught up.
#[track_caller]
fn assert_both(namespace: &Namespace, is_done: bool) {
    eventually("the controller has seen it", || {
        namespace
            .get("statefulsets/db")
            .is_some_and(|set| set["metadata"]["generation"] == set["status"]["observedGeneration"])
    });
    let timeout = if is_done { "60s" } else { "1s" };
    let runs = [
        namespace.keystrap("wait sts/db"),
        namespace.kubectl("rollout status sts/db"),
    ]
    .map(|run| run.line(&format!("--timeout {timeout}")).spawn());
    for run in runs {
        run.wait().exits(i32::from(!is_done));
    }
}

fn update(namespace: &Namespace, version: u32, strategy: serde_json::Value) {
    namespace.patch("statefulsets/db", json!({"spec": {"updateStrategy": strategy, "template": {"metadata": {"labels": {"version": version.to_string()}}}}}));
}

#[test]
fn wait_agrees_with_kubectl_through_create_update_partition_and_scale() {
    let namespace = Namespace::create();
    let node = Node::start(&namespace);
    let hold = |pod: &str, is_down: bool| node.set(pod, |slot| slot.is_down = is_down);
    hold("db-2", true);
    namespace.apply(&workload("StatefulSet", "db", "", "replicas: 3"));
    assert_both(&namespace, false);
    hold("db-2", false);
    assert_both(&namespace, true);

    for (version, (partition, updated)) in (1..).zip([(5, 0), (3, 0), (2, 1), (0, 3)]) {
        hold("db-2", updated > 0);
        update(
            &namespace,
            version,
            json!({"rollingUpdate": {"partition": partition}}),
        );
        assert_both(&namespace, updated == 0);
        hold("db-2", false);
        assert_both(&namespace, true);
        assert_eq!(
            namespace
                .list(&format!("pods?labelSelector=version%3D{version}"))
                .len(),
            updated
        );
    }

    hold("db-3", true);
    namespace.patch("statefulsets/db", json!({"spec": {"replicas": 4}}));
    assert_both(&namespace, false);
    hold("db-3", false);
    assert_both(&namespace, true);
    namespace.patch("statefulsets/db", json!({"spec": {"replicas": 0}}));
    assert_both(&namespace, true);
}

#[test]
fn on_delete_is_done_once_every_pod_is_current() {
    let namespace = Namespace::create();
    let _node = Node::start(&namespace);
    let mut early = namespace.keystrap("wait statefulset/db").spawn();
    early.wait_for_log("statefulset/db");
    namespace.apply(&workload(
        "StatefulSet",
        "db",
        "",
        "updateStrategy: {type: OnDelete}",
    ));
    early.wait().exits(0);
    update(&namespace, 2, json!({"type": "OnDelete"}));
    namespace
        .keystrap("wait sts/db --timeout 1s")
        .run()
        .exits(1)
        .says("OnDelete");
    namespace.delete("pods/db-0");
    namespace.keystrap("wait sts/db").ok();
}

#[test]
fn a_time_out_names_the_pod_and_its_cause() {
    let namespace = Namespace::create();
    let _node = Node::start(&namespace);
    namespace.apply(
        &(workload("Deployment", "web", "absent", "")
            + &workload("StatefulSet", "db", "", "").replace("busybox", "nowhere")),
    );
    eventually("the node has tried both", || {
        namespace.list("events?fieldSelector=type%3DWarning").len() >= 2
    });
    let failed = namespace
        .keystrap("wait deploy/web sts/db --timeout 2s")
        .run()
        .exits(1);
    let failed = failed
        .says("pod web-")
        .says("FailedMount")
        .says("\"absent\" not found")
        .says("pod db-0")
        .says("ErrImagePull");
    assert_eq!(failed.condition(0, "Healthy"), "False TimedOut");
}

#[test]
fn a_final_failure_ends_the_wait_at_once() {
    let namespace = Namespace::create();
    let _node = Node::start(&namespace);
    let job = |name: &str, argument: &str| {
        format!(
            "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{backoffLimit: 0, template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: busybox, args: ['{argument}']}}]}}}}}}}}\n"
        )
    };
    namespace.apply(
        &(job("good", "0")
            + &job("bad", "never")
            + &workload("Deployment", "web", "absent", "progressDeadlineSeconds: 1")),
    );
    namespace.keystrap("wait job/good").ok();
    for (objects, cause) in [
        ("job/bad sts/never", "BackoffLimitExceeded"),
        ("deploy/web", "progress"),
    ] {
        assert_eq!(
            namespace
                .keystrap(&format!("wait {objects}"))
                .run()
                .exits(1)
                .says(cause)
                .condition(0, "Healthy"),
            "False Failed"
        );
    }
}

#[test]
fn a_custom_object_is_followed_by_its_conditions_from_before_its_kind_exists() {
    let namespace = Namespace::create();
    let widget = format!("widgets.{}.example.com/a", namespace.name);
    let mut waiting = namespace
        .keystrap(&format!(
            "wait crd/widgets.{}.example.com {widget}",
            namespace.name
        ))
        .spawn();
    waiting.wait_for_log("not served yet");
    define_widgets(&namespace);
    let status = |ready: &str| json!({"conditions": [{"type": "Ready", "status": ready, "message": "warming up"}]});
    let metadata = json!({"name": "a", "finalizers": ["example.com/hold"]});
    namespace.post(WIDGET_URL, json!({"apiVersion": format!("{}.example.com/v1", namespace.name), "kind": "Widget", "metadata": metadata, "status": status("False")}));
    waiting.wait_for_log("warming up");
    namespace.patch(
        &format!("{WIDGET_URL}/a"),
        json!({"status": status("True")}),
    );
    waiting.wait().exits(0);

    namespace.delete(&format!("{WIDGET_URL}/a"));
    namespace
        .keystrap(&format!("wait --deleted {widget} --timeout 1s"))
        .run()
        .exits(1)
        .says("example.com/hold");
    namespace.patch(
        &format!("{WIDGET_URL}/a"),
        json!({"metadata": {"finalizers": null}}),
    );
    namespace.keystrap(&format!("wait --deleted {widget}")).ok();
}

#[test]
fn a_wait_watches_under_resource_names_and_polls_under_get_alone() {
    for (verbs, watches) in [("get, list, watch", true), ("get", false)] {
        let namespace = Namespace::create();
        namespace.apply(&workload("StatefulSet", "db", "", ""));
        let account = namespace.account("job");
        account.grant(&format!(
            "[{{apiGroups: [apps], resources: [statefulsets], resourceNames: [db], verbs: [{verbs}]}}]"
        ));
        let waiting = account.keystrap("wait sts/db").spawn();
        let count = |request: &str| {
            account
                .requests()
                .iter()
                .filter(|seen| *seen == request)
                .count()
        };
        eventually("it follows the object", || {
            if watches {
                count("watch statefulsets") == 1
            } else {
                count("get statefulsets") > 2
            }
        });
        namespace.set_ready("db-0", true);
        assert!(!waiting.wait().exits(0).stderr.contains("warning"));
        assert!(account.writes().is_empty());
    }
}

#[test]
fn a_selector_is_watched_and_never_polled() {
    let namespace = Namespace::create();
    namespace.apply(
        &(workload("StatefulSet", "db", "", "")
            + &workload("DaemonSet", "agent", "", "").replace(
                "      volumes:",
                "      nodeSelector: {no-such: node}\n      volumes:",
            )),
    );
    namespace.plan("- {name: all, rollout: {selector: 'app in (db, agent)'}}");
    let proxy = Proxy::start(&namespace, |_| None);
    let waiting = proxy.front(namespace.keystrap("deploy")).spawn();
    eventually("all three kinds are watched", || {
        proxy.seen().iter().filter(|seen| seen.is_watch()).count() == 3
    });
    std::thread::sleep(std::time::Duration::from_secs(2));
    namespace.set_ready("db-0", true);
    waiting.wait().exits(0).says("daemonset/agent");
    assert_eq!(proxy.seen().len(), 6);
}
