//! `--dry-run` lists the very writes and restarts that the real run then makes, and makes none.

use testbed::Namespace;

use crate::fixtures::*;

/// Both in the same order, but for the writes that go side by side.
#[track_caller]
pub(crate) fn foretold(namespace: &Namespace, line: &str) -> Vec<String> {
    let stored = || {
        [
            "secrets",
            "configmaps?fieldSelector=metadata.name!%3Dkube-root-ca.crt",
        ]
        .map(|kind| namespace.list(kind))
    };
    let before = stored();
    let preview = namespace.keystrap(&format!("{line} --dry-run")).ok();
    assert!(stored() == before);
    let real = namespace.keystrap(line).ok();
    assert_eq!(preview.changes(), real.changes(), "{line}");
    let reasons = |changes: Vec<String>| {
        Vec::from_iter(
            changes
                .into_iter()
                .filter(|change| change.contains("secret/ca") || change.starts_with("restarted")),
        )
    };
    assert_eq!(
        reasons(preview.changes_in_order()),
        reasons(real.changes_in_order()),
        "{line}"
    );
    real.changes()
}

#[test]
fn slow_through_the_life_of_a_plan() {
    let namespace = with_plan(&pki(
        "deletionPolicy: Delete\n    trust: [{object: cm/roots}]\n    consumers: [{object: sts/db}, {object: deploy/web}]",
    ));
    let _node = testbed::node::Node::start(&namespace);
    assert_eq!(foretold(&namespace, "deploy --hook pre").len(), 4);
    namespace.apply(
        &(workload("StatefulSet", "db", "server", "replicas: 2")
            + &workload("Deployment", "web", "client", "")),
    );
    namespace.keystrap("wait sts/db deploy/web").ok();
    assert_eq!(foretold(&namespace, "deploy"), NONE);

    edit(
        &namespace,
        "plan.yaml",
        "commonName: client",
        "commonName: other",
    );
    for (line, count) in [
        ("deploy --no-wait", 1),
        ("deploy --hook post", 1),
        ("rotate", 5),
        ("rotate --authority --until trust", 7),
        ("rotate --abort", 8),
        ("rotate --authority --overlap 1h", 7),
        ("rotate --authority --until switch", 7),
        ("rotate --abort", 15),
        ("rotate --authority", 22),
        ("rotate --authority --force", 7),
    ] {
        assert_eq!(foretold(&namespace, line).len(), count, "{line}");
    }
    let damages: [&dyn Fn(); 4] = [
        &|| namespace.delete("secrets/server"),
        &|| redate(&namespace, "client", "ca", [-24 * 300, 24]),
        &|| redate(&namespace, "ca", "ca", [-24 * 3000, 24 * 400]),
        &|| {
            edit(
                &namespace,
                "plan.yaml",
                "overlap:",
                "generation: 1, overlap:",
            )
        },
    ];
    for damage in damages {
        damage();
        assert_ne!(foretold(&namespace, "deploy"), NONE);
    }
    namespace.delete("secrets/ca");
    assert_eq!(foretold(&namespace, "rotate --authority").len(), 22);
    assert_eq!(foretold(&namespace, "destroy").len(), 4);
}
