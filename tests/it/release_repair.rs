//! Releases that are stuck, each made so by killing the real Helm.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use testbed::{Cmd, Namespace, eventually};

use crate::fixtures::*;

/// A claim, a mark that the install hooks leave, and a hook that never ends on the event that `hang` names.
const TEMPLATE: &str = "---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: 'installed-{{ .Chart.Version }}', annotations: {helm.sh/hook: post-install}}}
{{- with .Values.hang }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hang, annotations: {helm.sh/hook: {{ . }}}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}
{{- end }}
";

fn prepared(fields: &str) -> Namespace {
    let namespace = Namespace::create();
    chart(&namespace, "app", "1.0.0", TEMPLATE);
    namespace.plan(&format!(
        "- {{name: app, release: {{chart: ./app, pendingTimeout: 0s, {fields}}}}}"
    ));
    namespace
}

fn kill_in_hook(namespace: &Namespace, command: Cmd) {
    let mut running = command.spawn();
    eventually("the hook hangs", || namespace.get("jobs/hang").is_some());
    running.kill();
    namespace.kubectl("delete job hang").ok();
}

#[test]
fn a_release_that_was_ever_good_is_recovered_in_place() {
    side_by_side(some_of(HELMS), |helm| {
        for (install, operation, stuck) in [
            (
                "",
                "upgrade app app --set hang=pre-upgrade",
                "pending-upgrade",
            ),
            (
                "--set hang=pre-rollback",
                "rollback app 1",
                "pending-rollback",
            ),
            ("--set hang=pre-delete", "uninstall app", "uninstalling"),
        ] {
            let namespace = prepared("purgeFailedInstall: true");
            namespace
                .tool(helm, &format!("install app app {install}"))
                .ok();
            let claim = namespace.uid("persistentvolumeclaims/data");
            kill_in_hook(&namespace, namespace.tool(helm, operation));
            assert_eq!(
                history(&namespace, helm).last().unwrap(),
                &format!("app-1.0.0 {stuck}")
            );
            namespace
                .tool(helm, "upgrade --install app app")
                .run()
                .exits(1);

            assert_eq!(
                with_helm(&namespace, helm, "deploy")
                    .ok()
                    .changes_in_order(),
                [
                    "repaired release/app Stuck",
                    "upgraded release/app Recovery"
                ]
            );
            assert_eq!(
                history(&namespace, helm).last().unwrap(),
                "app-1.0.0 deployed"
            );
            assert_eq!(namespace.uid("persistentvolumeclaims/data"), claim);
        }
    });
}

#[test]
fn a_first_install_that_died_or_failed_is_installed_afresh() {
    side_by_side(some_of(HELMS), |helm| {
        for (dies, purges) in [(true, false), (false, false), (true, true)] {
            let namespace = prepared(&format!("purgeFailedInstall: {purges}"));
            let install = namespace.tool(helm, "install app app --set hang=post-install");
            if dies {
                kill_in_hook(&namespace, install)
            } else {
                drop(install.line("--timeout 1s").run().exits(1))
            }
            let claim = namespace.uid("persistentvolumeclaims/data");
            chart(&namespace, "app", "1.0.1", TEMPLATE);
            let changes = with_helm(&namespace, helm, "deploy")
                .ok()
                .changes_in_order();
            let expected = [
                (dies, "repaired release/app Stuck"),
                (purges, "uninstalled release/app FailedInstall"),
                (true, "installed release/app Install"),
            ];
            assert_eq!(
                changes,
                Vec::from_iter(
                    expected
                        .iter()
                        .filter(|(holds, _)| *holds)
                        .map(|(_, change)| *change)
                )
            );
            assert!(
                namespace.get("configmaps/installed-1.0.1").is_some(),
                "the install hooks ran"
            );
            assert_eq!(
                namespace.uid("persistentvolumeclaims/data") == claim,
                !purges
            );
        }
    });
}

#[test]
fn someone_elses_operation_gets_time_to_settle() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = prepared("values: {a: 1}");
        edit(&namespace, "plan.yaml", "pendingTimeout: 0s,", "");
        with_helm(&namespace, helm, "deploy").ok();
        let mut theirs = namespace
            .tool(helm, "upgrade app app --set hang=pre-upgrade")
            .spawn();
        eventually("the hook hangs", || namespace.get("jobs/hang").is_some());
        with_helm(&namespace, helm, "deploy --timeout 2s")
            .run()
            .exits(1)
            .says("by someone else's Helm");
        let mut ours = with_helm(&namespace, helm, "deploy").spawn();
        ours.wait_for_log("by someone else's Helm");
        theirs.terminate();
        assert_eq!(
            ours.wait().exits(0).changes(),
            ["upgraded release/app Recovery"]
        );
    });
}

#[test]
fn our_own_dead_operation_is_repaired_without_waiting_for_pending_timeout() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = prepared("values: {hang: post-install}");
        edit(&namespace, "plan.yaml", "pendingTimeout: 0s,", "");
        kill_in_hook(&namespace, with_helm(&namespace, helm, "deploy"));
        edit(&namespace, "plan.yaml", "post-install", "pre-delete");
        assert_eq!(
            with_helm(&namespace, helm, "deploy")
                .ok()
                .changes_in_order(),
            [
                "repaired release/app Stuck",
                "installed release/app Install"
            ]
        );

        kill_in_hook(&namespace, with_helm(&namespace, helm, "destroy"));
        edit(&namespace, "plan.yaml", "pre-delete", "pre-upgrade");
        let mut upgrade = with_helm(&namespace, helm, "deploy").spawn();
        eventually("the hook hangs", || namespace.get("jobs/hang").is_some());
        upgrade.terminate();
        upgrade.wait().exits(1).says("SIGTERM");
        assert_eq!(
            history(&namespace, helm).last().unwrap(),
            "app-1.0.0 failed"
        );
        assert_eq!(
            namespace.get("leases/keystrap-release-app").unwrap()["spec"]["holderIdentity"],
            ""
        );
    });
}

#[test]
fn a_record_that_unpacks_past_the_limit_is_refused() {
    let namespace = prepared("");
    let bomb = Cmd::new("/bin/sh")
        .arg("-c")
        .arg("head -c 200M /dev/zero | gzip | base64 -w0")
        .ok()
        .stdout;
    let labels = json!({"owner": "helm", "name": "app", "version": "1", "status": "deployed"});
    namespace.post("secrets", json!({"metadata": {"name": "sh.helm.release.v1.app.v1", "labels": labels}, "data": {"release": BASE64_STANDARD.encode(bomb)}}));
    namespace
        .keystrap("deploy")
        .under(within_64_mib())
        .run()
        .exits(3)
        .says("limit of 24 MiB");
    namespace.delete("secrets/sh.helm.release.v1.app.v1");
    namespace.keystrap("deploy --dry-run").ok().says("Install");
}
