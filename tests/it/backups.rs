//! Secrets that are restored from before a rotation, under pods that have moved on.

use serde_json::{Value, json};
use testbed::node::Node;
use testbed::service::{Kind, Service};
use testbed::{Namespace, Reply, eventually, text};

use crate::fixtures::*;

fn restore(namespace: &Namespace, backup: &[Value]) {
    for secret in backup {
        let name = text(&secret["metadata"]["name"]);
        let annotations = &secret["metadata"]["annotations"];
        namespace.delete(&format!("secrets/{name}"));
        namespace.post("secrets", json!({"metadata": {"name": name, "annotations": annotations}, "type": secret["type"], "data": secret["data"]}));
    }
}

#[test]
fn an_old_backup_is_refused_until_a_newer_one_is_restored_or_all_pods_restart() {
    side_by_side(["StatefulSet", "Deployment"], |kind| {
        let namespace = deployed(&pki(&format!("consumers: [{{object: {kind}/db}}]")));
        let _node = Node::start(&namespace);
        namespace.apply(&workload(kind, "db", "server", ""));
        namespace.keystrap(&format!("wait {kind}/db")).ok();
        let account = namespace.least_account("job", "--with rotate");
        let old = namespace.list("secrets");
        account.keystrap("rotate --authority").ok();
        let new = namespace.list("secrets");

        restore(&namespace, &old);
        account
            .keystrap("status")
            .run()
            .exits(1)
            .says("the stored material went back");
        for line in [
            "deploy",
            "deploy --hook pre",
            "rotate",
            "rotate --authority",
        ] {
            assert_eq!(
                account
                    .keystrap(line)
                    .run()
                    .exits(3)
                    .says("keystrap rotate --force")
                    .changes(),
                NONE
            );
        }
        restore(&namespace, &new);
        assert_eq!(account.keystrap("deploy").ok().changes(), NONE);

        for secret in &old {
            namespace.patch(
                &format!("secrets/{}", text(&secret["metadata"]["name"])),
                json!({"data": secret["data"]}),
            );
        }
        account
            .keystrap("deploy")
            .run()
            .exits(3)
            .says("the stored material went back");
        restore(&namespace, &old);
        account.keystrap("rotate --force").ok().says("Forced");
        assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
        account.keystrap("status").ok();
    });
}

#[test]
fn pods_that_all_started_after_the_restore_are_no_reason_to_refuse() {
    let (namespace, node) = running("");
    let old = namespace.list("secrets");
    namespace.keystrap("rotate --authority").ok();
    restore(&namespace, &old);
    // Kubernetes tells times in whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(1));
    namespace.kubectl("delete pods --all").ok();
    eventually("the pods are back", || restarts(&node) == [4; 3]);
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);

    namespace.patch(
        "secrets/ca",
        json!({"metadata": {"labels": {"touched": "later"}}}),
    );
    namespace.keystrap("status").ok();
}

#[test]
fn a_probe_tells_where_no_restart_has_left_a_trace() {
    let service = Service::start(Kind::Redis);
    let namespace = &service.namespace;
    let old = service.namespace.list("secrets");
    namespace.keystrap("rotate --authority --overlap 0s").ok();
    namespace.delete("leases/keystrap-statefulset-redis");
    restore(namespace, &old);
    let pods = service.pods();
    namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("the stored bundle does not trust its leaf");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("the stored material went back");
    assert_eq!(service.pods(), pods);
    namespace.keystrap("rotate --force").ok();
    assert_eq!(
        service.call(&service.client()),
        [Reply::Served, Reply::Served]
    );
}

#[test]
fn a_rotation_from_a_backup_is_not_aborted_under_pods_that_finished_it() {
    let (namespace, _node) = running("");
    namespace.keystrap("rotate --authority --until trust").ok();
    let old = namespace.list("secrets");
    namespace.keystrap("rotate --authority").ok();
    restore(&namespace, &old);
    let run = namespace.keystrap("rotate --abort").run().exits(3);
    assert_eq!(run.says("the stored material went back").changes(), NONE);
}
