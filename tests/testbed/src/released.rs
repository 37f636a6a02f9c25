//! What is kept of a release in `tests/released`, in the one form that capturing and testing share.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::{Cmd, Namespace, items, keystrap, repo, text};

const COMMANDS: &str =
    "deploy wait status rotate destroy validate rbac init schema completions create patch version";

/// The command that waits for the consumers of `family.yaml`.
pub const WAIT: &str = "wait sts/db deploy/web sts/app sts/inner sts/partner";

/// A namespace of this name, with a copy of the shared inputs in its folder.
pub fn namespace(name: &str) -> Namespace {
    let namespace = Namespace::named(name);
    Cmd::new("/bin/cp")
        .arg("-r")
        .arg(repo("tests/released/."))
        .arg(namespace.path(""))
        .ok();
    namespace
}

/// A file that is kept of this format version.
pub fn kept(version: &str, name: &str) -> String {
    fs::read_to_string(repo(&format!("tests/released/{version}/{name}"))).unwrap()
}

/// The namespace of a stage with its Secrets and ConfigMaps as they were stored, and all that is kept of that stage.
pub fn restore(version: &str, stage: &str) -> (Namespace, Value) {
    let namespace = namespace(&format!("{version}-{stage}"));
    let stored: Value = serde_json::from_str(&kept(version, &format!("{stage}.json"))).unwrap();
    for resource in ["secrets", "configmaps"] {
        for object in items(&stored[resource]) {
            namespace.post(resource, object.clone());
            // Posting an object loses who applied which field.
            let url = format!("{resource}/{}", text(&object["metadata"]["name"]));
            let fields = &object["metadata"]["managedFields"];
            namespace.patch(&url, json!({"metadata": {"managedFields": fields}}));
        }
    }
    (namespace, stored)
}

/// `family.yaml` without its leftovers.
pub fn family_plan() -> String {
    let whole = fs::read_to_string(repo("tests/released/family.yaml")).unwrap();
    let lines = whole.split_inclusive('\n');
    String::from_iter(lines.filter(|line| !line.ends_with("# leftover\n")))
}

/// Each command with each of its long flags and variables, as its help lists them.
pub fn flags() -> BTreeSet<String> {
    let mut flags = BTreeSet::new();
    for command in COMMANDS.split(' ') {
        let help = keystrap().arg(command).arg("-h").ok().stdout;
        for word in help.split([' ', ',', '=', ']', '\n']) {
            if word.starts_with("--") || word.starts_with("KEYSTRAP_") {
                flags.insert(format!("{command} {word}"));
            }
        }
    }
    flags
}

/// The path and type of every field of the JSON report, and each metric with each of its labels, over a rotation.
pub fn report_fields(namespace: &Namespace) -> BTreeSet<String> {
    let mut fields = BTreeSet::new();
    for line in [
        "deploy",
        "rotate --authority --no-wait --overlap 1h --dry-run",
        "rotate --authority --no-wait",
        "status -f none",
    ] {
        add_fields("", &namespace.keystrap(line).run().json(), &mut fields);
    }
    let metrics = namespace.keystrap("status -o prometheus").ok().stdout;
    for (metric, labels) in metrics.lines().filter_map(|line| line.split_once('{')) {
        fields.extend(
            labels
                .split(',')
                .filter_map(|label| Some(format!("{metric} {}", label.split_once('=')?.0))),
        );
    }
    fields
}

fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(entries) => {
            return entries
                .iter()
                .for_each(|(name, inner)| add_fields(&format!("{path}.{name}"), inner, fields));
        }
        Value::Array(items) => {
            return items
                .iter()
                .for_each(|item| add_fields(&format!("{path}[]"), item, fields));
        }
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    fields.insert(format!("{path} {kind}"));
}
