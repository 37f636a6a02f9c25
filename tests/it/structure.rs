//! Imports point down the list in lib.rs, and no files import each other in a circle.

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

/// Each path that the `use` lines name, from the crate's root.
fn imports(module: &[String], source: &str) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    for statement in source
        .split(';')
        .filter_map(|text| text.rsplit_once("use "))
        .map(|(_, path)| path.replace([' ', '\n'], ""))
    {
        let (stem, items) = statement
            .trim_end_matches('}')
            .split_once('{')
            .unwrap_or(("", &statement));
        for item in items.split(',') {
            let words: Vec<String> = format!("{stem}{item}")
                .split("::")
                .map(str::to_owned)
                .collect();
            let base = match words[0].as_str() {
                "crate" => &[],
                "super" => &module[..module.len() - 1],
                _ => {
                    paths.push([module, &words].concat());
                    continue;
                }
            };
            paths.push([base, &words[1..]].concat());
        }
    }
    paths
}

fn graph() -> BTreeMap<Vec<String>, BTreeSet<Vec<String>>> {
    let mut sources = BTreeMap::new();
    modules(&repo("src"), &[], &mut sources);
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

#[test]
fn imports_point_down_the_layers() {
    let layers = [
        "fuzzing",
        "cli",
        "components",
        "consumers",
        "material",
        "lifecycle",
        "store",
        "plan",
        "cluster",
        "objects",
        "values",
        "x509",
    ];
    let depth = |module: &[String]| {
        layers
            .iter()
            .position(|layer| *layer == module[0])
            .unwrap_or(layers.len())
    };
    for (module, imported) in graph() {
        assert!(
            imported.iter().all(|other| depth(other) >= depth(&module)),
            "{module:?} imports {imported:?}"
        );
        assert!(
            module[0] != "material" || imported.iter().all(|other| other[0] != "x509"),
            "{module:?}"
        );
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
