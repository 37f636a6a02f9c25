//! The manual's commands and plans work as they are written.

use std::fs;

use testbed::{Cmd, free_port, keystrap, keystrap_path, repo, tool_path};

/// The fenced blocks of this language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn every_call_of_the_tutorial_is_served() {
    let folder = tempfile::tempdir().unwrap();
    let page = fs::read_to_string(repo("docs/tutorial.md")).unwrap();
    for program in [keystrap_path(), tool_path("openssl")] {
        std::os::unix::fs::symlink(&program, folder.path().join(program.file_name().unwrap()))
            .unwrap();
    }
    // A busy machine may take longer than a reader's to start the server.
    let script = blocks(&page, "sh")
        .concat()
        .replace(
            "sleep 1",
            "until (: </dev/tcp/127.0.0.1/8443) 2>/dev/null; do sleep 0.1; done",
        )
        .replace("8443", &free_port().to_string());
    let output = Cmd::new("/bin/bash")
        .arg("-ec")
        .arg(script)
        .dir(&folder)
        .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()))
        .ok()
        .says("the CA is the one from before");
    assert_eq!(
        output
            .stdout
            .lines()
            .filter(|line| *line == "served")
            .count(),
        22
    );
    assert!(!output.stdout.contains("REFUSED"));
}

#[test]
fn every_plan_in_the_manual_is_valid() {
    let pages = fs::read_dir(repo("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let folder = tempfile::tempdir().unwrap();
    let mut checked = 0;
    let profile = r#"{"signing": {"profiles": {"peer-authentication": {"expiry": "8760h", "usages": ["server auth"]}}}}"#;
    for (name, text) in [
        ("ca-csr.json", r#"{"CN": "ca"}"#),
        ("peer-csr.json", r#"{"CN": "peer", "hosts": ["peer"]}"#),
        ("config.json", profile),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    std::os::unix::fs::symlink(
        repo("examples/stack/manifests"),
        folder.path().join("manifests"),
    )
    .unwrap();
    for path in pages.chain([repo("README.md")]) {
        let page = fs::read_to_string(&path).unwrap();
        // A later block may read the keys of an earlier one.
        let mut components = String::new();
        for block in blocks(&page, "yaml") {
            let plan = if block.starts_with("apiVersion: keystrap/") {
                block.to_owned()
            } else if block.starts_with("- name:") {
                components += block;
                format!("apiVersion: keystrap/v1\nname: manual\ncomponents:\n{components}")
            } else {
                continue;
            };
            let output = keystrap()
                .line("validate -f -")
                .dir(&folder)
                .stdin(plan)
                .run();
            assert_eq!(output.code, 0, "{}: {output}", path.display());
            checked += 1;
        }
    }
    assert!(checked >= 4);
}
