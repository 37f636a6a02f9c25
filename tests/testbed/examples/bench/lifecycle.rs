//! Waiting, a release that is up to date, and size.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use testbed::{Cmd, Namespace, eventually, keystrap_path, tool_path};

use crate::measure::{medians, row, run, time};

/// From the pod's becoming ready, by way of the real controller, to the waiting process's end.
pub(crate) fn wait() {
    let namespace = Namespace::create();
    let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "main", "image": "busybox"}]}});
    namespace.post(
        "statefulsets",
        json!({"metadata": {"name": "db"}, "spec": {"selector": {"matchLabels": {"app": "db"}}, "template": template}}),
    );
    let lag = |command: Cmd| {
        namespace.set_ready("db-0", false);
        eventually("the controller has seen it", || {
            namespace.get("statefulsets/db").unwrap()["status"]["readyReplicas"].is_null()
        });
        let mut child = command
            .command(&namespace.path(""))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(500));
        time(|| {
            namespace.set_ready("db-0", true);
            assert!(child.wait().unwrap().success());
        })
    };
    let lags = medians(
        31,
        [&|| lag(namespace.keystrap("wait sts/db")), &|| {
            lag(namespace.kubectl("rollout status sts/db"))
        }],
    );
    row(
        "From a ready pod to the end of `wait`",
        "`kubectl rollout status`",
        lags,
        "ms",
    );
}

pub(crate) fn release() {
    let namespace = Namespace::create();
    namespace.tool("helm", "create app").ok();
    namespace.write("values.yaml", "replicaCount: 0");
    namespace.plan("- {name: app, release: {chart: ./app, valuesFiles: [values.yaml]}}");
    let deploy = namespace.keystrap("deploy");
    for (helm, version) in [("helm3", 3), ("helm", 4)] {
        let upgrade = namespace.tool(helm, "upgrade --install app app -f values.yaml");
        // Until Helm keeps as many revisions as it ever will.
        (0..10).for_each(|_| drop(upgrade.clone().ok()));
        assert!(deploy.clone().ok().changes().is_empty());
        let times = medians(
            21,
            [&|| run(&namespace, &deploy), &|| run(&namespace, &upgrade)],
        );
        row(
            "A release that is up to date",
            &format!("`helm upgrade --install`, Helm {version}"),
            times,
            "ms",
        );
    }
}

pub(crate) fn size() {
    let compressed = |path: std::path::PathBuf| {
        let counted = Cmd::new("/bin/sh")
            .arg("-c")
            .arg("gzip -c \"$0\" | wc -c")
            .arg(path)
            .ok()
            .stdout;
        counted.trim().parse::<f64>().unwrap() / f64::from(1 << 20)
    };
    let theirs = ["cfssl", "kubectl", "etcdctl"]
        .map(|name| compressed(tool_path(name)))
        .iter()
        .sum();
    row(
        "The static binary, by gzip",
        "cfssl, kubectl and etcdctl",
        [compressed(keystrap_path()), theirs],
        "MiB",
    );
}
