use serde_json::json;

use super::State::*;
use super::*;

fn verdict(group: &str, kind: &str, spec: Value, mut status: Value) -> (State, String) {
    if group == "apps" && status.get("observedGeneration").is_none() {
        status["observedGeneration"] = json!(2);
    }
    let found = judge(
        group,
        kind,
        Some(&json!({"metadata": {"generation": 2}, "spec": spec, "status": status})),
    );
    (found.state, found.message)
}

#[test]
fn stateful_sets_follow_their_strategy() {
    let partition = |partition: i64| json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
    let on_delete = json!({"replicas": 3, "updateStrategy": {"type": "OnDelete"}});
    let status = |ready: i64, updated: i64, update: &str| json!({"replicas": 3, "readyReplicas": ready, "updatedReplicas": updated, "currentRevision": "a", "updateRevision": update});
    for (story, spec, status, state) in [
        ("all ready", partition(0), status(3, 3, "a"), Ready),
        ("one down", partition(0), status(2, 3, "a"), Unready),
        (
            "stale status",
            partition(0),
            json!({"observedGeneration": 1, "readyReplicas": 3, "updatedReplicas": 3}),
            Progressing,
        ),
        ("mid update", partition(0), status(2, 1, "b"), Progressing),
        (
            "last pod of an update",
            partition(0),
            status(2, 3, "b"),
            Progressing,
        ),
        (
            "update with nothing serving",
            partition(0),
            status(0, 1, "b"),
            Unready,
        ),
        ("partition reached", partition(2), status(3, 1, "b"), Ready),
        (
            "partition not reached",
            partition(2),
            status(3, 0, "b"),
            Progressing,
        ),
        (
            "partition at the size",
            partition(3),
            status(3, 0, "b"),
            Ready,
        ),
        (
            "partition past the size",
            partition(5),
            status(3, 0, "b"),
            Ready,
        ),
        (
            "OnDelete keeps the old revision for good",
            on_delete.clone(),
            status(3, 3, "b"),
            Ready,
        ),
        (
            "OnDelete with old pods",
            on_delete.clone(),
            status(3, 1, "b"),
            Progressing,
        ),
        (
            "OnDelete with no pod ready",
            on_delete,
            status(0, 3, "a"),
            Unready,
        ),
        ("zero replicas", json!({"replicas": 0}), json!({}), Ready),
        (
            "scaling to zero",
            json!({"replicas": 0}),
            status(3, 3, "a"),
            Progressing,
        ),
        (
            "within minReadySeconds",
            json!({"replicas": 3, "minReadySeconds": 9}),
            status(3, 3, "a"),
            Progressing,
        ),
    ] {
        assert_eq!(
            verdict("apps", "StatefulSet", spec, status).0,
            state,
            "{story}"
        );
    }
}

#[test]
fn other_kinds_follow_their_counters_and_conditions() {
    let condition = |kind: &str, status: &str, reason: &str| json!({"conditions": [{"type": kind, "status": status, "reason": reason}]});
    let crd = ("apiextensions.k8s.io", "CustomResourceDefinition");
    for ((group, kind), status, state, message) in [
        (
            ("apps", "Deployment"),
            json!({"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1}),
            Ready,
            "1 of 1 pods available",
        ),
        (
            ("apps", "Deployment"),
            json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}),
            Progressing,
            "1 old pods to go",
        ),
        (
            ("apps", "Deployment"),
            json!({"replicas": 1, "updatedReplicas": 1}),
            Unready,
            "0 of 1 pods available",
        ),
        (
            ("apps", "Deployment"),
            condition("Progressing", "False", "ProgressDeadlineExceeded"),
            Failed,
            "ProgressDeadlineExceeded",
        ),
        (
            ("apps", "DaemonSet"),
            json!({}),
            Ready,
            "0 of 0 pods available",
        ),
        (
            ("apps", "DaemonSet"),
            json!({"desiredNumberScheduled": 2, "numberAvailable": 2, "updatedNumberScheduled": 1}),
            Progressing,
            "1 of 2 pods updated",
        ),
        (
            ("batch", "Job"),
            json!({"active": 1}),
            Progressing,
            "1 pods active, 0 succeeded, 0 failed",
        ),
        (
            ("batch", "Job"),
            condition("Complete", "True", ""),
            Ready,
            "complete",
        ),
        (
            ("batch", "Job"),
            condition("Failed", "True", "BackoffLimitExceeded"),
            Failed,
            "BackoffLimitExceeded",
        ),
        (
            ("", "Pod"),
            json!({"phase": "Succeeded"}),
            Ready,
            "succeeded",
        ),
        (
            ("", "Pod"),
            json!({"phase": "Failed", "reason": "Evicted"}),
            Failed,
            "Failed, Evicted",
        ),
        (
            ("", "Pod"),
            condition("PodScheduled", "False", "Unschedulable"),
            Unready,
            "Pending, Unschedulable",
        ),
        (
            crd,
            condition("Established", "True", ""),
            Ready,
            "established",
        ),
        (
            crd,
            condition("NamesAccepted", "False", "KindConflict"),
            Failed,
            "KindConflict",
        ),
        (("x.io", "Widget"), json!(null), Ready, "exists"),
        (
            ("x.io", "Widget"),
            condition("Ready", "False", "NoDisk"),
            Unready,
            "NoDisk",
        ),
        (
            ("x.io", "Widget"),
            condition("Stalled", "True", "BadSpec"),
            Failed,
            "BadSpec",
        ),
        (
            ("x.io", "Widget"),
            condition("Reconciling", "True", "Busy"),
            Progressing,
            "Busy",
        ),
        (
            ("x.io", "Job"),
            condition("Ready", "True", ""),
            Ready,
            "ready",
        ),
    ] {
        assert_eq!(
            verdict(group, kind, json!({}), status),
            (state, message.to_owned()),
            "{kind}"
        );
    }
}

#[test]
fn a_condition_from_an_earlier_generation_does_not_count() {
    for kind in ["Ready", "Available"] {
        let status =
            json!({"conditions": [{"type": kind, "status": "True", "observedGeneration": 1}]});
        assert_eq!(verdict("x.io", "Widget", json!({}), status).0, Progressing);
    }
}

#[test]
fn a_crash_loop_names_the_container_and_its_exit_but_not_its_output() {
    let last = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "password=hunter2"}});
    let container = json!({"name": "db", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": last});
    let pod = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
    assert_eq!(
        trouble(&typed(&pod).unwrap()),
        "Running, container db: CrashLoopBackOff, last exited with 137 (OOMKilled)"
    );
}
