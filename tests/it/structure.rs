//! What each folder may touch: imports point down the list in lib.rs, form no circle, and bring no I/O into the pure ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use testbed::repo;

/// The source of each module, less its tests, by its path from the crate's root.
fn modules(folder: &Path, prefix: &[String], found: &mut BTreeMap<Vec<String>, String>) {
    for file in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let path = if name == "mod" {
            prefix.to_vec()
        } else {
            [prefix, std::slice::from_ref(&name)].concat()
        };
        if name == "tests" {
            continue;
        } else if file.is_dir() {
            modules(&file, &path, found);
        } else if file.extension().unwrap() == "rs" {
            found.insert(
                path,
                fs::read_to_string(file)
                    .unwrap()
                    .split("#[cfg(test)]\nmod tests")
                    .next()
                    .unwrap()
                    .to_owned(),
            );
        }
    }
}

/// Each path that the code spells out, such as `Time::now`.
fn inline_paths(source: &str) -> impl Iterator<Item = &str> {
    let code = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let words = code.flat_map(|line| {
        line.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter))
    });
    words.filter(|word| word.contains("::"))
}

/// Each path that the `use` lines or the code name, from the crate's root.
fn imports(module: &[String], source: &str) -> Vec<Vec<String>> {
    let mut named: Vec<String> = Vec::new();
    let is_inline = |path: &&str| {
        (path.starts_with("crate::") || path.starts_with("super::")) && !path.ends_with("::")
    };
    let visibility_free = source.replace("pub(in crate::", "");
    named.extend(
        inline_paths(&visibility_free)
            .filter(is_inline)
            .map(str::to_owned),
    );
    for statement in source
        .split(';')
        .filter_map(|text| text.rsplit_once("use "))
        .map(|(_, path)| path.replace([' ', '\n'], ""))
    {
        let (stem, items) = statement
            .trim_end_matches('}')
            .split_once('{')
            .unwrap_or(("", &statement));
        named.extend(
            items
                .split(',')
                .filter(|item| !item.is_empty())
                .map(|item| format!("{stem}{item}")),
        );
    }
    let from_root = |path: &String| {
        let words: Vec<String> = path.split("::").map(str::to_owned).collect();
        let ups = words.iter().take_while(|word| *word == "super").count();
        match words[0].as_str() {
            "crate" => words[1..].to_vec(),
            _ => [&module[..module.len() - ups], &words[ups..]].concat(),
        }
    };
    named.iter().map(from_root).collect()
}

fn sources() -> BTreeMap<Vec<String>, String> {
    let mut sources = BTreeMap::new();
    modules(&repo("src"), &[], &mut sources);
    sources
}

fn graph() -> BTreeMap<Vec<String>, BTreeSet<Vec<String>>> {
    let sources = sources();
    let owner = |path: Vec<String>| {
        (1..=path.len())
            .rev()
            .map(|length| path[..length].to_vec())
            .find(|stem| sources.contains_key(stem))
    };
    let edges = |(module, source): (&Vec<String>, &String)| {
        (
            module.clone(),
            imports(module, source)
                .into_iter()
                .filter_map(owner)
                .filter(|other| other != module)
                .collect(),
        )
    };
    sources.iter().map(edges).collect()
}

const LAYERS: [&str; 14] = [
    "fuzzing",
    "cli",
    "run",
    "deploy",
    "pods",
    "database",
    "lifecycle",
    "store",
    "engine",
    "plan",
    "cluster",
    "objects",
    "values",
    "x509",
];
/// These are given the time and what has been read.
const PURE: [&str; 4] = ["engine", "objects", "values", "x509"];

#[test]
fn imports_point_down_the_layers() {
    let depth = |module: &[String]| {
        LAYERS
            .iter()
            .position(|layer| *layer == module[0])
            .unwrap_or(LAYERS.len())
    };
    for (module, imported) in graph().into_iter().filter(|(module, _)| module[0] != "lib") {
        assert!(
            imported.iter().all(|other| depth(other) >= depth(&module)),
            "{module:?} imports {imported:?}"
        );
        let is_offline = ["engine", "plan"].contains(&module[0].as_str());
        assert!(
            !is_offline || imported.iter().all(|other| other[0] != "cluster"),
            "{module:?}"
        );
    }
}

#[test]
fn the_pure_folders_touch_no_clock_file_network_or_log() {
    const IMPURE: [&str; 9] = [
        "tokio::",
        "kube::",
        "futures::",
        "tracing::",
        "std::fs",
        "std::env",
        "std::process",
        "Time::now",
        "Instant::",
    ];
    // Only `values` and `x509` draw randomness, and the engine never asks them to.
    const RANDOM: [&str; 5] = [
        "digest::random",
        "random::<",
        "Key::generate",
        "x509::self_sign",
        "RefCell::",
    ];
    for (module, source) in sources()
        .into_iter()
        .filter(|(module, _)| PURE.contains(&module[0].as_str()))
    {
        let also: &[&str] = if module[0] == "engine" { &RANDOM } else { &[] };
        for word in IMPURE.iter().chain(also) {
            assert!(!source.contains(word), "{module:?} has {word}");
        }
    }
}

#[test]
fn a_statement_binds_one_thing() {
    for (module, source) in sources() {
        let is_pair = |line: &&str| {
            line.trim_start().starts_with("let (") && line.contains(") = (") && line.ends_with(");")
        };
        assert_eq!(source.lines().find(is_pair), None, "{module:?}");
    }
}

#[test]
fn no_files_import_each_other() {
    let mut graph = graph();
    assert!(graph.len() > 100);
    // A module that imports nothing that is left, or that nothing left imports, is in no circle.
    while let Some(free) = graph.keys().find(|module| {
        !graph[*module].iter().any(|other| graph.contains_key(other))
            || !graph.values().any(|imported| imported.contains(*module))
    }) {
        graph.remove(&free.clone());
    }
    assert_eq!(
        Vec::from_iter(graph.keys().map(|module| module.join("::"))),
        [""; 0]
    );
}
