//! Which pods restart for new material, and which don't.

use serde_json::json;
use testbed::{eventually, text};

use crate::fixtures::*;

#[test]
fn only_what_mounts_a_reissued_secret_restarts() {
    let (namespace, node) = running("updateStrategy: {rollingUpdate: {partition: 2}}");
    namespace.apply(&workload("Deployment", "web", "client", ""));
    namespace.keystrap("wait deploy/web").ok();
    edit(
        &namespace,
        "plan.yaml",
        "{object: sts/db}",
        "{object: sts/db}, {object: deploy/web}",
    );
    let account = namespace.least_account("job", "");
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);

    edit(
        &namespace,
        "plan.yaml",
        "commonName: client",
        "commonName: other",
    );
    assert_eq!(
        account.keystrap("deploy").ok().changes(),
        [
            "restarted deployment/web NewMaterial",
            "updated secret/client SpecChanged"
        ]
    );
    assert_eq!(namespace.names("leases"), NONE);

    edit(&namespace, "plan.yaml", "[localhost]", "[localhost, db]");
    let expected = [
        "updated secret/server SpecChanged",
        "restarted pod/db-2 NewMaterial",
        "restarted pod/db-1 NewMaterial",
        "restarted pod/db-0 NewMaterial",
    ];
    assert_eq!(
        account.keystrap("deploy --dry-run").ok().changes_in_order(),
        expected
    );
    assert_eq!(account.keystrap("deploy").ok().changes_in_order(), expected);
    assert_eq!(restarts(&node), [1; 3]);
    assert_eq!(
        namespace.get("statefulsets/db").unwrap()["metadata"]["generation"],
        1
    );

    account.keystrap("rotate --authority").ok();
    assert_eq!(restarts(&node), [4; 3]);
    let writes = account.writes();
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
    assert_eq!(account.writes(), writes);
}

#[test]
fn a_roll_that_times_out_names_the_pod_and_a_rerun_finishes_it() {
    let (namespace, node) = running("");
    assert_eq!(
        namespace
            .keystrap("rotate --no-wait")
            .ok()
            .condition(0, "Progressing"),
        "True Waiting"
    );
    namespace.keystrap("deploy --hook pre").ok();
    namespace
        .keystrap("status")
        .ok()
        .says("still to restart: db-0, db-1, db-2");
    assert_eq!(restarts(&node), [0; 3]);

    node.set("db-1", |slot| slot.is_down = true);
    namespace.keystrap("wait sts/db --timeout 1s").run();
    namespace
        .keystrap("deploy --timeout 4s")
        .run()
        .exits(1)
        .says("pod db-1 is not ready");
    assert_eq!(
        restarts(&node),
        [0, 1, 0],
        "only the pod that was down anyway"
    );
    node.set("db-1", |slot| slot.is_down = false);
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [1; 3]);
}

#[test]
fn a_post_hook_leaves_a_healthy_roll_to_the_next_run() {
    let (namespace, node) = running("");
    namespace.keystrap("rotate --no-wait").ok();
    // Its successor is slow to start, which is no fault yet.
    let mut hook = namespace
        .keystrap("deploy --hook post --timeout 6s")
        .spawn();
    hook.wait_for_log("restarted pod/db-2");
    node.set("db-2", |slot| slot.is_down = true);
    assert_eq!(
        hook.wait().exits(0).condition(0, "Progressing"),
        "True Waiting"
    );
    node.set("db-2", |slot| slot.is_down = false);
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [1; 3]);
}

#[test]
fn pods_that_outlive_their_workload_still_owe_their_restart() {
    let (namespace, node) = running("");
    namespace.kubectl("delete sts/db --cascade=orphan").ok();
    namespace
        .keystrap("rotate")
        .ok()
        .says("still has to restart");
    namespace.apply(&workload("StatefulSet", "db", "server", "replicas: 3"));
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(&node), [1; 3]);
}

#[test]
fn a_consumer_that_is_absent_or_new_holds_a_rotation_until_it_has_the_bundle() {
    let (namespace, node) = running("");
    namespace.apply(&workload("StatefulSet", "late", "client", ""));
    namespace.keystrap("wait sts/late").ok();
    namespace.plan(&pki("consumers: [{object: sts/absent}]"));
    namespace
        .keystrap("rotate --authority")
        .ok()
        .says("stays in its trust phase");

    namespace.plan(&pki("consumers: [{object: sts/late}]"));
    let changes = namespace
        .keystrap("rotate --authority --until trust")
        .ok()
        .changes();
    assert_eq!(
        (changes, restarts(&node)),
        (vec!["restarted pod/late-0 NewMaterial".to_owned()], [0; 3])
    );
}

#[test]
fn sigterm_as_process_1_releases_the_lease_and_reports() {
    let (namespace, _node) = running("");
    namespace.apply("{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: db}}}}");
    let holder = || {
        text(
            &namespace
                .get("leases/keystrap-statefulset-db")
                .unwrap_or(json!({}))["spec"]["holderIdentity"],
        )
        .to_owned()
    };
    let mut run = namespace
        .keystrap("rotate")
        .sandboxed("--unshare-pid --as-pid-1")
        .spawn();
    run.wait_for_log("can't be evicted");
    eventually("it holds the Lease", || !holder().is_empty());
    run.terminate_wrapped();
    assert_eq!(
        run.wait()
            .exits(1)
            .says("stopped by SIGTERM")
            .changes()
            .len(),
        2
    );
    assert_eq!(holder(), "");
    namespace.delete("poddisruptionbudgets/db");
    assert_eq!(namespace.keystrap("deploy").ok().changes().len(), 3);
}
