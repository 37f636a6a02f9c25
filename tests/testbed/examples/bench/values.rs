//! GitLab's Secrets, beside a script that makes the same ones where they are missing.

use testbed::{Cmd, Namespace};

use crate::issuing::afresh;
use crate::measure::{medians, row, run};

pub(crate) const PLAN: &str = include_str!("../../../../examples/gitlab.yaml");
const SCRIPT: &str = include_str!("gitlab.sh");

fn keys(namespace: &Namespace) -> Vec<(String, Vec<String>)> {
    let keys_of = |secret: &serde_json::Value| {
        let name = testbed::text(&secret["metadata"]["name"]).to_owned();
        (
            name,
            secret["data"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect(),
        )
    };
    namespace.list("secrets").iter().map(keys_of).collect()
}

pub(crate) fn gitlab() {
    let ours = Namespace::create();
    let theirs = Namespace::create();
    ours.write("plan.yaml", PLAN);
    theirs.write("gitlab.sh", SCRIPT);
    let deploy = || run(&ours, &ours.keystrap("deploy"));
    let script = || {
        run(
            &theirs,
            &theirs.admin(Cmd::new("/bin/bash").arg("gitlab.sh")),
        )
    };
    let beside = "openssl, ssh-keygen and kubectl";
    let first = medians(9, [&|| afresh(&ours, deploy), &|| afresh(&theirs, script)]);
    // The script keeps no state Secret.
    let mut published = keys(&ours);
    published.retain(|(name, _)| name != "keystrap.gitlab");
    assert_eq!(published, keys(&theirs));
    row("GitLab's 28 Secrets", beside, first, "ms");
    row(
        "A rerun of those",
        beside,
        medians(9, [&deploy, &script]),
        "ms",
    );
}
