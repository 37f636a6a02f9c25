//! Only the current generation counts, and what the cluster has yet to provide is not ready.

use serde_json::json;
use testbed::{Namespace, eventually, items, text, wait_for};

use crate::fixtures::*;

#[test]
fn a_missed_deadline_fails_its_own_rollout_and_not_the_way_back() {
    let namespace = Namespace::create();
    let first = workload("Deployment", "app", "", "");
    namespace.apply(&first);
    let pod = wait_for("the first pod exists", || namespace.names("pods").pop());
    namespace.apply(
        &workload("Deployment", "app", "", "progressDeadlineSeconds: 1").replace("busybox", "bad"),
    );
    namespace
        .keystrap("wait deploy/app")
        .run()
        .exits(1)
        .says("ProgressDeadlineExceeded");
    namespace.apply(&first);
    namespace
        .keystrap("wait deploy/app --timeout 2s")
        .run()
        .exits(1)
        .says("timed out");
    let waiting = namespace.keystrap("wait deploy/app").spawn();
    namespace.set_ready(&pod, true);
    waiting.wait().exits(0);
}

#[test]
fn a_claim_a_load_balancer_and_a_budget_are_awaited_by_name_and_progressing_in_a_bundle() {
    let namespace = with_plan(
        "- name: all
  bundle:
    objects:
      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
         spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, resources: {requests: {storage: 1Gi}}}}
      - {apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 1}]}}
      - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: one}, spec: {minAvailable: 1, selector: {}}}",
    );
    let report = namespace.keystrap("deploy").ok().json();
    assert_eq!(
        Vec::from_iter(
            items(&report["components"][0]["objects"])
                .iter()
                .map(|row| text(&row["state"]))
        ),
        ["Progressing"; 3]
    );
    namespace.keystrap("status").ok();
    eventually("the budget is observed", || {
        namespace.get("poddisruptionbudgets/one").unwrap()["status"]["desiredHealthy"] == 1
    });
    let wait = "wait pvc/data svc/front pdb/one";
    namespace
        .keystrap(&format!("{wait} --timeout 1s"))
        .run()
        .exits(1)
        .says("not bound")
        .says("no address")
        .says("asks for 1");

    let waiting = namespace.keystrap(wait).spawn();
    namespace.apply(
        "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS},
          spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, capacity: {storage: 1Gi}, hostPath: {path: /unused}}}",
    );
    namespace.patch(
        "services/front/status",
        json!({"status": {"loadBalancer": {"ingress": [{"hostname": "front.example"}]}}}),
    );
    namespace.post(
        "pods",
        json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}),
    );
    namespace.set_ready("a", true);
    waiting.wait().exits(0);
}

#[test]
fn a_named_condition_is_awaited_whatever_the_others_say() {
    let namespace = Namespace::create();
    define_widgets(&namespace);
    namespace.apply("{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: a}}");
    let wait = |flags: &str| {
        namespace
            .keystrap(&format!(
                "wait widgets.{}.example.com/a --timeout 1s {flags}",
                namespace.name
            ))
            .run()
    };
    let set = |status| namespace.patch(&format!("{WIDGET_URL}/a"), json!({"status": status}));
    let condition = |kind: &str, generation| json!({"type": kind, "status": "True", "observedGeneration": generation});
    wait("--for condition=Ready")
        .exits(1)
        .says("no condition Ready");
    set(json!({"conditions": [condition("Ready", json!(1)), condition("Available", json!(99))]}));
    wait("--for condition=Ready").exits(1).says("latest change");
    set(json!({"conditions": [condition("Ready", json!(99)), condition("Stalled", json!(99))]}));
    wait("--for condition=ready").exits(0);
    wait("--for condition=Ready=False")
        .exits(1)
        .says("Ready is True");
    wait("--for delete").exits(2).says("--deleted");

    set(json!({"conditions": [condition("Ready", json!(99)), condition("Reconciling", json!(1))]}));
    wait("").exits(0);
    set(json!({"conditions": [condition("Ready", json!(null))], "observedGeneration": "1"}));
    wait("").exits(1).says("latest change");
}

#[test]
fn a_job_that_removed_itself_is_no_fault_unless_it_failed() {
    let namespace = with_plan(&format!(
        "- {{name: job, bundle: {{objects: [{}]}}}}",
        job("one", "ttlSecondsAfterFinished: 0, backoffLimit: 0")
    ));
    for (phase, code) in [("Failed", 1), ("Succeeded", 0)] {
        let mut deploying = namespace.keystrap("deploy").spawn();
        deploying.wait_for_log("pods active");
        end_pod(&namespace, phase);
        deploying.wait().exits(code);
        eventually("the Job is gone", || namespace.get("jobs/once").is_none());
    }
    namespace.keystrap("status").ok();
}
