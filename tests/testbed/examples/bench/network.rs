//! Round trips in sequence, and the time that they take when the API server is further away.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::relay::{COUNTING_DELAY, Relay};
use testbed::{Namespace, several};

use crate::measure::{medians, run};
use crate::values::PLAN as GITLAB;

const CERTIFICATES: &str = "- name: certs
  pki:
    authority: {secretName: ca}
    certificates:
      - {secretName: peer, profile: peer, members: {statefulSet: db, replicas: 3}}
      - {secretName: server, profile: server, services: [db]}
      - {secretName: root, profile: client, commonName: root}
    consumers: [{object: sts/db}]";

pub(crate) fn round_trips() {
    println!(
        "\n| Work | Round trips | At 0 ms | At 10 ms | At 50 ms |\n| --- | --- | --- | --- | --- |"
    );
    let namespace = Namespace::create();
    namespace.plan(CERTIFICATES);
    let without_secrets = |namespace: &Namespace| namespace.delete("secrets");
    let first = || without_secrets(&namespace);
    measure(
        "The pre hook of a CA, three leaves and one consumer",
        &namespace,
        "deploy --hook pre",
        &first,
    );
    namespace.post("statefulsets", workload("db"));
    namespace.keystrap("deploy").ok();
    measure("Its rerun", &namespace, "deploy --hook pre", &|| ());
    measure("`status` of that plan", &namespace, "status", &|| ());

    let namespace = Namespace::create();
    several::write_plan(&namespace, 6);
    let first = || without_secrets(&namespace);
    measure(
        "The pre hook of six `pki` and `secrets` components",
        &namespace,
        "deploy --hook pre",
        &first,
    );
    several::create_consumers(&namespace, 6);
    namespace.keystrap("deploy").ok();
    measure("Its rerun", &namespace, "deploy --hook pre", &|| ());

    let namespace = Namespace::create();
    write_bundle(&namespace, 100);
    let first = || remove_bundle(&namespace);
    measure("A new bundle of 100 objects", &namespace, "deploy", &first);
    measure("Its rerun", &namespace, "deploy", &|| ());

    let namespace = Namespace::create();
    namespace.write("plan.yaml", GITLAB);
    let first = || without_secrets(&namespace);
    measure(
        "GitLab's 28 Secrets",
        &namespace,
        "deploy --hook pre",
        &first,
    );
    measure("Their rerun", &namespace, "deploy --hook pre", &|| ());
}

/// The run takes itself for a pod's, and so sends its Events.
fn measure(work: &str, namespace: &Namespace, line: &str, prepare: &dyn Fn()) {
    let through = |relay: &Relay| {
        prepare();
        let command = namespace
            .keystrap(line)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        run(namespace, &relay.front(command))
    };
    let counting = Relay::start(namespace, COUNTING_DELAY);
    through(&counting);
    let [near, middle, far] =
        [0, 10, 50].map(|millis| Relay::start(namespace, Duration::from_millis(millis)));
    let times = medians(
        5,
        [&|| through(&near), &|| through(&middle), &|| through(&far)],
    );
    println!(
        "| {work} | {} | {} |",
        counting.round_trips(),
        times.map(|time| format!("{time:.0} ms")).join(" | ")
    );
}

/// It reads the Secret `server`, and has no pods.
pub(crate) fn workload(name: &str) -> Value {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "main", "image": "none"}], "volumes": [{"name": "tls", "secret": {"secretName": "server"}}]});
    json!({"metadata": {"name": name}, "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
}

/// ConfigMaps, Roles and RoleBindings, which take two stages.
pub(crate) fn write_bundle(namespace: &Namespace, objects: usize) {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let manifest = |index: usize| {
        let mut object = match index % 4 {
            0 => json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role"}),
            1 => {
                json!({"apiVersion": format!("{RBAC}/v1"), "kind": "RoleBinding", "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": format!("o{}", index - 1)}})
            }
            _ => json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "value"}}),
        };
        object["metadata"] = json!({"name": format!("o{index}")});
        format!("---\n{object}\n")
    };
    namespace.write(
        "objects.yaml",
        String::from_iter((0..objects).map(manifest)),
    );
    namespace.plan("- {name: objects, bundle: {paths: [objects.yaml]}}");
}

pub(crate) fn remove_bundle(namespace: &Namespace) {
    namespace.keystrap("destroy").ok();
}
