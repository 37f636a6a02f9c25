//! Peak memory of a run in a namespace that holds thousands of pods.

use serde_json::{Value, json};
use testbed::{Namespace, several};

use crate::measure::memory;

const PODS: usize = 5000;
const COMPONENTS: usize = 6;

pub(crate) fn beside_many_pods() {
    println!(
        "\n| Beside | First pre hook | `deploy` | `rotate` | `status` |\n| --- | --- | --- | --- | --- |"
    );
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let evicted = json!({"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."});
    measure("No pods", 0, "other", &running);
    measure(
        "5,000 running pods of other workloads",
        PODS,
        "other",
        &running,
    );
    measure("5,000 evicted pods of the consumers", PODS, "app", &evicted);
}

/// The pods have the labels and Secrets of the workloads `PREFIX-N`.
fn measure(beside: &str, count: usize, prefix: &str, status: &Value) {
    let namespace = Namespace::create();
    several::write_plan(&namespace, COMPONENTS);
    several::create_consumers(&namespace, COMPONENTS);
    let mut creations = Vec::new();
    let mut updates = Vec::new();
    for index in 0..count {
        let workload = format!("{prefix}-{}", index % COMPONENTS);
        let name = format!("{workload}-{index}");
        creations.push(("POST", namespace.url("pods"), pod(&name, &workload)));
        let url = namespace.url(&format!("pods/{name}/status"));
        updates.push(("PATCH", url, json!({"status": status})));
    }
    for requests in [creations, updates] {
        let codes = namespace.plane.api.call_all(&requests, 20);
        assert!(codes.iter().all(|code| (200..300).contains(code)));
    }

    let peaks = ["deploy --hook pre", "deploy", "rotate", "status"]
        .map(|line| format!("{:.1} MiB", memory(&namespace, namespace.keystrap(line))));
    println!("| {beside} | {} |", peaks.join(" | "));
    namespace.delete("pods");
}

/// A pod with twenty variables and a mounted Secret.
fn pod(name: &str, workload: &str) -> Value {
    let variable = |index| json!({"name": format!("SETTING_{index}"), "value": format!("the value of setting {index}")});
    let container = json!({
        "name": "main",
        "image": "registry.example.com/team/app:1.2.3",
        "env": Vec::from_iter((0..20).map(variable)),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "volumeMounts": [{"name": "material", "mountPath": "/material"}],
    });
    let spec = json!({"containers": [container], "volumes": [{"name": "material", "secret": {"secretName": workload}}]});
    json!({"metadata": {"name": name, "labels": {"app": workload}}, "spec": spec})
}
