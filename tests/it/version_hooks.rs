//! Version hooks, from a `release` and from a `migration` inside a chart.

use serde_json::json;
use testbed::node::Node;
use testbed::server::Server;
use testbed::{Namespace, repo};

use crate::fixtures::*;
use crate::release::publish;

const DELETE: &str = "{delete: {kind: deployment, selector: app=web}}";

/// A Deployment whose selector, which can't be changed, is another from 0.12.2 on.
fn app(namespace: &Namespace, version: &str) {
    let deployment = workload("Deployment", "web", "", "replicas: 0");
    let changed = deployment
        .replace(
            "matchLabels: {app: web}",
            "matchLabels: {app: web, tier: a}",
        )
        .replace(
            "metadata: {labels: {app: web}}",
            "metadata: {labels: {app: web, tier: a}}",
        );
    chart(
        namespace,
        "app",
        version,
        if version == "0.11.0" {
            &deployment
        } else {
            &changed
        },
    );
}

fn published() -> (Namespace, Server) {
    let namespace = Namespace::create();
    for version in ["0.11.0", "0.12.2", "0.13.0"] {
        app(&namespace, version);
        publish(&namespace, "app");
    }
    let repository = Server::files(namespace.path("repository"));
    (namespace, repository)
}

#[test]
fn an_upgrade_that_helm_cannot_make_succeeds_by_way_of_the_hooks_version() {
    side_by_side(some_of(HELMS), |helm| {
        let (namespace, repository) = published();
        let deploy = |version: &str, hooks: &str| {
            namespace.plan(&format!("- {{name: app, release: {{chart: app, repo: 'http://127.0.0.1:{}', version: '{version}', hooks: [{hooks}]}}}}", repository.port));
            with_helm(&namespace, helm, "deploy").run()
        };
        let hook = format!(
            "{{version: 0.12.2, before: [{DELETE}], after: [{{wait: {{objects: [deploy/web]}}}}]}}, {{version: 0.11.0, before: [{DELETE}]}}"
        );
        assert_eq!(
            deploy("0.11.0", &hook).exits(0).changes(),
            ["installed release/app Install"]
        );
        namespace
            .tool(helm, "upgrade app repository/app-0.13.0.tgz")
            .run()
            .exits(1)
            .says("immutable");

        let uid = namespace.uid("deployments/web");
        deploy("0.13.0", &format!("{hook}, {{version: 0.12.5}}"))
            .exits(1)
            .says("must pass through version 0.12.5");
        assert_eq!(namespace.uid("deployments/web"), uid);

        let changes = deploy("^0.13.0", &hook).exits(0).changes_in_order();
        assert_eq!(
            changes,
            [
                "deleted deployment/web VersionHook",
                "upgraded release/app Upgrade",
                "upgraded release/app Upgrade"
            ]
        );
        assert_eq!(
            history(&namespace, helm)[2..],
            ["app-0.12.2 superseded", "app-0.13.0 deployed"]
        );
        assert_eq!(deploy("0.13.0", &hook).exits(0).changes(), NONE);
    });
}

#[test]
fn an_after_that_did_not_complete_is_completed_once() {
    side_by_side(some_of(HELMS), |helm| {
        let (namespace, _repository) = published();
        namespace
            .tool(helm, "install app repository/app-0.11.0.tgz")
            .ok();
        namespace.apply(&config_map("settings", "old: a"));
        let after = "[
          {patch: {object: cm/settings, patch: [{op: move, from: /data/old, path: /data/new}]}},
          {wait: {objects: [cm/go]}},
          {apply: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: done}}]}},
          {patch: {kind: cm, name: settings, patch: {data: {merged: b}}}}]";
        let before = "[{delete: {object: deploy/web, orphan: true}}]";
        namespace.plan(&format!("- {{name: app, release: {{chart: ./app, hooks: [{{version: 0.12.2, chart: repository/app-0.12.2.tgz, before: {before}, after: {after}}}]}}}}"));
        let mut killed = with_helm(&namespace, helm, "deploy").spawn();
        killed.wait_for_log("configmap/go");
        killed.kill();
        let uid = namespace.uid("deployments/web");

        // Other values may be just what the wait needs, so they go first.
        edit(
            &namespace,
            "plan.yaml",
            "chart: ./app,",
            "chart: ./app, values: {mended: true},",
        );
        let mut rerun = with_helm(&namespace, helm, "deploy").spawn();
        rerun.wait_for_log("configmap/go");
        assert_eq!(
            history(&namespace, helm)[1..],
            ["app-0.12.2 superseded", "app-0.12.2 deployed"]
        );
        namespace.apply(&config_map("go", ""));
        rerun.wait().exits(0);
        assert_eq!(
            namespace.get("configmaps/settings").unwrap()["data"],
            json!({"new": "a", "merged": "b"})
        );
        assert!(
            namespace.get("configmaps/done").is_some() && namespace.uid("deployments/web") == uid
        );
        assert_eq!(
            history(&namespace, helm).last().unwrap(),
            "app-0.13.0 deployed"
        );
        namespace.delete("configmaps/done");
        assert_eq!(with_helm(&namespace, helm, "deploy").ok().changes(), NONE);
    });
}

#[test]
fn plain_helm_succeeds_with_a_migration_hook() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        let after =
            "[{patch: {object: deploy/web, patch: {metadata: {labels: {migrated: 'yes'}}}}}]";
        let component = format!(
            "{{name: move, migration: {{release: app, hooks: [{{version: 0.12.2, before: [{DELETE}], after: {after}}}]}}}}"
        );
        namespace.plan(&format!("- {component}"));
        assert_eq!(
            namespace
                .keystrap("deploy --hook pre")
                .ok()
                .condition(0, "Healthy"),
            "Unknown Skipped"
        );

        namespace.write(
            "app/values.yaml",
            format!("keystrap: {{plan: {{components: [{component}]}}}}"),
        );
        std::fs::create_dir(namespace.path("app/charts")).unwrap();
        std::os::unix::fs::symlink(
            repo("charts/keystrap"),
            namespace.path("app/charts/keystrap"),
        )
        .unwrap();
        let uids = ["0.11.0", "0.13.0", "0.14.0"].map(|version| {
            app(&namespace, version);
            namespace.tool(helm, "upgrade --install app app").ok();
            namespace.uid("deployments/web")
        });
        assert!(uids[0] != uids[1] && uids[1] == uids[2]);
        assert_eq!(
            namespace.get("deployments/web").unwrap()["metadata"]["labels"]["migrated"],
            "yes"
        );
    });
}
