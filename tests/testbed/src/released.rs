//! What is kept of a release in `tests/released`, in the one form that capturing and testing share.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{Cmd, Namespace, keystrap, repo};

const COMMANDS: &str =
    "deploy wait status rotate destroy validate rbac init schema completions create patch version";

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
