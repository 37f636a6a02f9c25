//! Captures what the binary in KEYSTRAP_TEST_BINARY stores and prints, into `tests/released/<version>`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use testbed::node::Node;
use testbed::{Namespace, keystrap, released, repo, text, tool_path};

const TRUST: &str = "rotate --authority --only root --until trust";
const SWITCH: &str = "rotate --authority --only root --until switch";
const NEXT_PHASE: &str = "rotate --authority --only root --no-wait";
const PASSWORD: &str = "rotate --key login/password";

/// Each stage, with the commands that lead to it from a deployed plan.
const STAGES: [(&str, &[&str]); 9] = [
    ("rest", &[]),
    ("rotated", &["rotate --authority --only root", PASSWORD]),
    ("trust", &[TRUST]),
    ("switch", &[SWITCH]),
    (
        "owed",
        &["rotate --no-wait", "rotate --key login/password --no-wait"],
    ),
    ("trust-owed", &[NEXT_PHASE]),
    ("switch-owed", &[TRUST, NEXT_PHASE]),
    ("retire-owed", &[SWITCH, NEXT_PHASE]),
    (
        "abort-owed",
        &[SWITCH, "rotate --abort --only root --no-wait"],
    ),
];

fn main() {
    let version = std::env::args()
        .nth(1)
        .expect("name the format's version, such as v3");
    let folder = repo(&format!("tests/released/{version}"));
    let save = |name: &str, content: String| fs::write(folder.join(name), content + "\n").unwrap();
    fs::create_dir(&folder).expect("what is kept of a version is never captured again");

    for (stage, lines) in STAGES {
        let namespace = released::namespace(&format!("{version}-{stage}"));
        namespace.write("plan.yaml", released::family_plan());
        create_external_ca(&namespace);
        let stored = in_cluster(&namespace, lines);
        save(&format!("{stage}.json"), format!("{stored:#}"));
        if ["rest", "trust", "switch"].contains(&stage) {
            in_folder(&namespace, lines, &folder.join(stage));
        }
    }
    let stored = stack(&released::namespace(&format!("{version}-stack")));
    save("stack.json", format!("{stored:#}"));

    let fields = released::report_fields(&released::namespace(&format!("{version}-report")));
    save("report-fields.txt", Vec::from_iter(fields).join("\n"));
    save("flags.txt", Vec::from_iter(released::flags()).join("\n"));
}

/// Writes `corporate.crt` and `corporate.key`.
fn create_external_ca(namespace: &Namespace) {
    let line = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 36500 -subj /CN=corporate
        -addext keyUsage=critical,keyCertSign -keyout corporate.key -out corporate.crt";
    namespace.tool("openssl", line).ok();
}

/// What the cluster holds after these commands, with the Roles that the binary prints and each pod's UID.
fn in_cluster(namespace: &Namespace, lines: &[&str]) -> Value {
    let _node = Node::start(namespace);
    namespace
        .kubectl("create secret tls corporate --cert corporate.crt --key corporate.key")
        .ok();
    namespace
        .kubectl("create -f workloads.yaml -f family-workloads.yaml")
        .ok();
    namespace.keystrap("deploy -f family.yaml").ok();
    namespace.keystrap(released::WAIT).ok();
    namespace.keystrap("deploy").ok();
    for line in lines {
        namespace.keystrap(line).ok();
    }
    let resources = [
        "secrets",
        "configmaps",
        "leases",
        "statefulsets",
        "deployments",
    ];
    let mut stored = objects(namespace, &resources);
    stored["roles"] = namespace
        .keystrap("rbac --service-account job --with rotate")
        .ok()
        .json();
    for pod in namespace.list("pods") {
        stored["pods"][text(&pod["metadata"]["name"])] = pod["metadata"]["uid"].clone();
    }
    stored
}

fn in_folder(namespace: &Namespace, lines: &[&str], folder: &Path) {
    let external = folder.join("default/corporate");
    fs::create_dir_all(&external).unwrap();
    fs::copy(namespace.path("corporate.crt"), external.join("tls.crt")).unwrap();
    fs::copy(namespace.path("corporate.key"), external.join("tls.key")).unwrap();
    let run = |line: &str, plan: &str| {
        let command = keystrap().line(line).arg("-f").arg(namespace.path(plan));
        command.arg("--dir").arg(folder).ok();
    };
    run("deploy", "family.yaml");
    run("deploy", "plan.yaml");
    for line in lines {
        run(line, "plan.yaml");
    }
}

/// A bundle, and a release that still owes its hook's `after`, which fails for want of the key that it removes.
fn stack(namespace: &Namespace) -> Value {
    namespace.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: target}}");
    namespace
        .tool("helm3", "package chart --version 1.0.0")
        .ok();
    namespace.tool("helm3", "install app app-1.0.0.tgz").ok();
    namespace
        .keystrap("deploy -f stack.yaml")
        .env("KEYSTRAP_HELM", tool_path("helm3"))
        .run()
        .exits(1);
    objects(namespace, &["secrets", "configmaps"])
}

/// The objects of these resources, less what the API server and the controllers assign.
fn objects(namespace: &Namespace, resources: &[&str]) -> Value {
    let mut stored = json!({});
    for resource in resources {
        let mut objects = namespace.list(&format!(
            "{resource}?fieldSelector=metadata.name!%3Dkube-root-ca.crt"
        ));
        for object in &mut objects {
            object.as_object_mut().unwrap().remove("status");
            let metadata = object["metadata"].as_object_mut().unwrap();
            for field in ["uid", "resourceVersion", "creationTimestamp", "generation"] {
                metadata.remove(field);
            }
            if !["secrets", "configmaps"].contains(resource) {
                metadata.remove("managedFields");
            }
        }
        stored[resource] = objects.into();
    }
    stored
}
