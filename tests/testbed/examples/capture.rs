//! Captures what the binary in KEYSTRAP_TEST_BINARY stores and prints, into `tests/released/<version>`.

use std::fs;

use serde_json::{Value, json};
use testbed::node::Node;
use testbed::{Namespace, keystrap, released, repo, text, tool_path};

fn main() {
    let version = std::env::args()
        .nth(1)
        .expect("name the format's version, such as v1");
    let folder = repo(&format!("tests/released/{version}"));
    let save = |name: &str, content: String| fs::write(folder.join(name), content + "\n").unwrap();
    fs::create_dir_all(&folder).unwrap();

    for (stage, line) in [
        ("rest", "deploy"),
        ("trust", "rotate --authority --until trust"),
        ("switch", "rotate --authority --until switch"),
        ("owed", "rotate --no-wait"),
    ] {
        let namespace = released::namespace(&format!("{version}-{stage}"));
        let _node = Node::start(&namespace);
        namespace.kubectl("apply -f workloads.yaml").ok();
        namespace.keystrap("deploy").ok();
        namespace.keystrap("wait sts/db deploy/web").ok();
        namespace.keystrap(line).ok();
        let mut stored = objects(&namespace);
        stored["roles"] = namespace
            .keystrap("rbac --service-account job --with rotate")
            .ok()
            .json();
        stored["pods"] = namespace
            .list("pods")
            .iter()
            .map(|pod| {
                (
                    text(&pod["metadata"]["name"]),
                    pod["metadata"]["uid"].clone(),
                )
            })
            .collect();
        save(&format!("{stage}.json"), format!("{stored:#}"));

        let in_folder = |line: &str| {
            keystrap()
                .line(line)
                .arg("-f")
                .arg(namespace.path("plan.yaml"))
                .arg("--dir")
                .arg(folder.join(stage))
                .ok()
        };
        if stage != "owed" {
            in_folder("deploy");
            in_folder(line);
        }
    }

    // The hook's `after` fails for want of the key that it removes, so the release still owes it.
    let namespace = released::namespace(&format!("{version}-stack"));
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
    save("stack.json", format!("{:#}", objects(&namespace)));

    let fields = released::report_fields(&released::namespace(&format!("{version}-report")));
    save("report-fields.txt", Vec::from_iter(fields).join("\n"));
    save("flags.txt", Vec::from_iter(released::flags()).join("\n"));
}

/// The Secrets and ConfigMaps, less what the API server assigns.
fn objects(namespace: &Namespace) -> Value {
    let mut stored = json!({});
    for resource in ["secrets", "configmaps"] {
        let mut objects = namespace.list(&format!(
            "{resource}?fieldSelector=metadata.name!%3Dkube-root-ca.crt"
        ));
        for object in &mut objects {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.retain(|field, _| {
                !["uid", "resourceVersion", "creationTimestamp"].contains(&field.as_str())
            });
        }
        stored[resource] = objects.into();
    }
    stored
}
