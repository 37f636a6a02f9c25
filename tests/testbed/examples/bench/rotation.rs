//! A CA rotation under load, beside the usual script: a new CA, the Secrets overwritten, and a restart.

use testbed::etcd::{Etcd, PODS};
use testbed::eventually;

use crate::measure::time;

pub(crate) fn beside_replace_and_restart() {
    println!(
        "\n| Procedure | Failed writes | Lost writes | Longest pause | Total time |\n| --- | --- | --- | --- | --- |"
    );
    under_load("`keystrap rotate --authority`", |etcd| {
        drop(etcd.keystrap("rotate --authority").ok())
    });
    under_load("Its six restarts alone", restart_twice);
    under_load(
        "New CA, overwrite the Secrets, delete all pods",
        replace_and_restart,
    );
}

fn under_load(procedure: &str, rotate: impl FnOnce(&Etcd)) {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    let seconds = time(|| rotate(&etcd)) / 1000.0;
    let writes = writer.finish();
    let all = writes.acknowledged + writes.failed;
    let pause = writes.longest_pause.as_secs_f64();
    println!(
        "| {procedure} | {} of {all} | {} | {pause:.2} s | {seconds:.1} s |",
        writes.failed, writes.lost
    );
}

/// Each pod is deleted as soon as the last one's successor is ready.
fn restart_twice(etcd: &Etcd) {
    for pod in PODS.repeat(2).into_iter().rev() {
        let path = format!("pods/{pod}");
        let old = etcd.namespace.uid(&format!("pods/{pod}"));
        etcd.namespace.delete(&path);
        eventually("the successor is ready", || {
            etcd.namespace.get(&path).is_some_and(|new| {
                new["metadata"]["uid"] != old
                    && new["status"]["containerStatuses"][0]["ready"] == true
            })
        });
    }
}

/// The new certificates are made in a folder, which flatters the script: cfssl would take longer.
fn replace_and_restart(etcd: &Etcd) {
    let namespace = &etcd.namespace;
    namespace
        .keystrap(&format!("deploy --dir fresh -n {}", namespace.name))
        .ok();
    for secret in ["etcd-ca", "etcd-peer", "etcd-server", "etcd-root"] {
        namespace.kubectl(&format!("delete secret {secret}")).ok();
        let keys = ["tls.crt", "tls.key", "ca.crt"]
            .into_iter()
            .filter(|key| secret != "etcd-ca" || *key != "ca.crt");
        let files: String = keys
            .map(|key| format!(" --from-file fresh/{}/{secret}/{key}", namespace.name))
            .collect();
        namespace
            .kubectl(&format!("create secret generic {secret}{files}"))
            .ok();
    }
    namespace
        .kubectl(&format!("delete pod {}", PODS.join(" ")))
        .ok();
    eventually("the pods are back", || etcd.restarts() == [1; 3]);
    etcd.keystrap("wait --only members,db").ok();
}
