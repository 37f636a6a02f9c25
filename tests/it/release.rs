//! The `release` component's decisions, under Helm 3 and Helm 4.

use serde_json::json;
use testbed::node::Node;
use testbed::server::Server;
use testbed::{Namespace, documents, eventually, repo, text};

use crate::fixtures::*;

/// Shows the values that it was given.
const ECHO: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {json: {{ toJson .Values | quote }} } }\n";

fn values(namespace: &Namespace) -> serde_json::Value {
    documents(text(
        &namespace.get("configmaps/values").unwrap()["data"]["json"],
    ))
    .remove(0)
}

/// Packs the chart folder `name` into a repository, which `Server::files` can serve from `repository/`.
pub(crate) fn publish(namespace: &Namespace, name: &str) {
    namespace
        .tool("helm", &format!("package {name} -d repository"))
        .ok();
    namespace.tool("helm", "repo index repository").ok();
}

#[test]
fn each_decision_is_made_and_told() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let deploy = |version: &str, fields: &str| {
            chart(&namespace, "app", version, ECHO);
            namespace.plan(&format!(
                "- {{name: app, release: {{chart: ./app, {fields}}}}}"
            ));
            with_helm(&namespace, helm, "deploy")
                .env("HELM_KUBECONTEXT", "elsewhere")
                .run()
        };
        for (version, fields, change) in [
            ("1.9.0", "values: {a: 1}", "installed release/app Install"),
            ("1.10.0", "values: {a: 1}", "upgraded release/app Upgrade"),
            (
                "1.9.0",
                "values: {a: 1}",
                "downgraded release/app Downgrade",
            ),
            ("1.9.0", "", "upgraded release/app ValuesChanged"),
            ("1.9.0", "force: true", "upgraded release/app Forced"),
        ] {
            assert_eq!(deploy(version, fields).exits(0).changes(), [change]);
        }
        assert_eq!(values(&namespace), json!({}));
        deploy("1.0.0", "allowDowngrade: false")
            .exits(3)
            .says("would be a downgrade");
        deploy("1.0.0", "allowDowngrade: true").exits(0);
        deploy("1.9.0", "").exits(0);

        for version in ["1.9.0+a", "1.9.0+b", "v1.9.0+b"] {
            let run = deploy(version, "allowDowngrade: false").exits(0);
            assert_eq!(run.changes(), ["upgraded release/app Upgrade"]);
        }
        deploy("v1.9.0+b", "values: {b: {}}").exits(0);
        let account = namespace.least_account("job", "");
        account.grant("[{apiGroups: [''], resources: [configmaps], verbs: [get]}]");
        let rerun = account
            .keystrap("deploy")
            .env("KEYSTRAP_HELM", "/no/such/helm")
            .ok();
        assert_eq!(
            (rerun.condition(0, "Applied"), account.writes()),
            ("True UpToDate".into(), vec![])
        );

        namespace.tool(helm, "rollback app 2").ok();
        assert_eq!(
            history(&namespace, helm).last().unwrap(),
            "app-1.10.0 deployed"
        );
        with_helm(&namespace, helm, "status")
            .run()
            .exits(1)
            .says("downgrade from 1.10.0");

        chart(&namespace, "other", "1.0.0", ECHO);
        namespace.write(
            "other.yaml",
            namespace.read("plan.yaml").replace("./app", "./other"),
        );
        for command in ["deploy", "destroy"] {
            with_helm(&namespace, helm, &format!("{command} -f other.yaml"))
                .run()
                .exits(3)
                .says("of the chart `app`, not `other`");
        }
        assert_eq!(
            with_helm(&namespace, helm, "destroy").ok().changes(),
            ["uninstalled release/app Destroyed"]
        );
        assert!(
            namespace.names("secrets").is_empty() && namespace.get("configmaps/values").is_none()
        );
        with_helm(&namespace, helm, "deploy -f other.yaml").ok();
    });
}

#[test]
fn overrides_agree_with_set_string() {
    let table = [
        ("a", "1"),
        ("b.c.d", "true"),
        (r"e\.f", "null"),
        (r"g\[0]", ""),
        ("h[2]", "x"),
        ("i[0].j", "x"),
        ("i[0].k", "y"),
        ("l[0][1]", "x"),
        ("list[1]", "X"),
        (r"m\,n", "1.10"),
        ("--o", "a=b"),
        ("p", r"x,y\{z}"),
    ];
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        chart(&namespace, "app", "1.0.0", ECHO);
        namespace.write(
            "values.yaml",
            "list: [p, q, r]\nb: {kept: yes}\nsha: 1234e567\n",
        );
        let overrides: serde_json::Map<_, _> = table
            .iter()
            .map(|(key, value)| (key.to_string(), json!(value)))
            .collect();
        namespace.plan(&format!(
            "- {{name: app, release: {{chart: ./app, valuesFiles: [values.yaml], overrides: {}}}}}",
            json!(overrides)
        ));
        with_helm(&namespace, helm, "deploy").ok();
        let ours = values(&namespace);
        let flags = table.map(|(key, value)| {
            format!(
                "--set-string={key}={}",
                value.replace('\\', r"\\").replace(',', r"\,")
            )
        });
        namespace
            .tool(
                helm,
                &format!(
                    "upgrade app app --reset-values -f values.yaml {}",
                    flags.join(" ")
                ),
            )
            .ok();
        assert_eq!(ours, values(&namespace));
        assert_eq!(with_helm(&namespace, helm, "deploy").ok().changes(), NONE);
    });
}

#[test]
fn values_merge_in_order_and_show_nowhere() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        define_widgets(&namespace);
        namespace.apply("{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: a}, spec: {m: {b: object, c: object, d: object}}}");
        namespace.write("values.yaml", "m: {a: file, b: file, c: file, d: file}");
        chart(
            &namespace,
            "app",
            "1.0.0",
            &format!("{ECHO}{{{{ if .Values.fail }}}}{{{{ fail .Values.m.d }}}}{{{{ end }}}}"),
        );
        namespace.plan("- {name: app, release: {chart: ./app, valuesFiles: [values.yaml], valuesFrom: widgets.$NS.example.com/a, values: {m: {c: inline, d: inline}}, overrides: {m.d: hunter2secret}}}");
        let spy = namespace.write(
            "spy",
            format!(
                "#!/bin/sh\necho \"$@\" >>calls; env >>calls\nexec {} \"$@\"\n",
                testbed::tool_path(helm).display()
            ),
        );
        std::fs::set_permissions(&spy, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        std::fs::create_dir(namespace.path("tmp")).unwrap();
        let deploy = || {
            namespace
                .keystrap("deploy -v")
                .env("KEYSTRAP_HELM", &spy)
                .env("HELM_DEBUG", "1")
                .env("TMPDIR", namespace.path("tmp"))
                .run()
        };
        let installed = deploy().exits(0);
        assert_eq!(
            values(&namespace),
            json!({"m": {"a": "file", "b": "object", "c": "inline", "d": "hunter2secret"}})
        );
        edit(
            &namespace,
            "plan.yaml",
            "values: {",
            "values: {fail: true, ",
        );
        let failed = deploy().exits(1).says("[redacted]");
        assert!(!format!("{installed}{failed}{}", namespace.read("calls")).contains("hunter2"));
        assert_eq!(namespace.path("tmp").read_dir().unwrap().count(), 0);
    });
}

#[test]
fn deleting_the_owner_collects_what_it_may_own() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let others = "---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}}";
        chart(
            &namespace,
            "app",
            "1.0.0",
            &(config_map("owned", "a: 'yes'") + others),
        );
        let deploy = |owner: &str| {
            namespace.plan(&format!(
                "- {{name: app, release: {{chart: ./app, owner: '{owner}'}}}}"
            ));
            with_helm(&namespace, helm, "deploy").ok().changes()
        };
        namespace.apply(&config_map("owner", ""));
        let owners =
            || namespace.get("configmaps/owned").unwrap()["metadata"]["ownerReferences"].clone();
        deploy("configmap/owner");
        assert_eq!(
            (deploy(""), owners()),
            (
                vec!["upgraded release/app OwnerChanged".to_owned()],
                json!(null)
            )
        );
        deploy("configmap/owner");
        assert_eq!(
            (deploy("configmap/owner"), &owners()[0]["uid"]),
            (vec![], &json!(namespace.uid("configmaps/owner")))
        );

        namespace.delete("configmaps/owner");
        eventually("its objects are collected", || {
            namespace.get("configmaps/owned").is_none()
        });
        for url in [
            "configmaps/kept",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/$NS",
        ] {
            assert!(
                text(&namespace.get(url).unwrap()["metadata"]["annotations"]["keystrap/owned-by"])
                    .starts_with("ConfigMap/")
            );
        }
    });
}

#[test]
fn atomic_undoes_a_failed_upgrade() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        chart(
            &namespace,
            "app",
            "1.0.0",
            &config_map("state", "version: '1'"),
        );
        namespace.plan("- {name: app, timeout: 3s, release: {chart: ./app, atomic: true}}");
        with_helm(&namespace, helm, "deploy").ok();
        chart(
            &namespace,
            "app",
            "2.0.0",
            &(config_map("state", "version: '2'") + &workload("Deployment", "never", "", "")),
        );
        with_helm(&namespace, helm, "deploy")
            .run()
            .exits(1)
            .says("rolled back");
        assert_eq!(
            namespace.get("configmaps/state").unwrap()["data"]["version"],
            "1"
        );
    });
}

#[test]
fn dependencies_are_built_unless_skipped() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        chart(&namespace, "part", "1.2.0", &config_map("part", ""));
        publish(&namespace, "part");
        let repository = Server::files(namespace.path("repository"));
        chart(&namespace, "app", "1.0.0", "");
        edit(
            &namespace,
            "app/Chart.yaml",
            "version:",
            &format!(
                "dependencies: [{{name: part, version: ^1.0.0, repository: 'http://127.0.0.1:{}'}}]\nversion:",
                repository.port
            ),
        );
        namespace.plan("- {name: app, release: {chart: ./app, skipDependencies: true}}");
        with_helm(&namespace, helm, "deploy")
            .run()
            .exits(1)
            .says("missing in charts/");
        edit(&namespace, "plan.yaml", "true", "false");
        with_helm(&namespace, helm, "deploy").ok();
        assert!(namespace.get("configmaps/part").is_some());

        // Now there is a lock file, with which Helm wants the repository added first.
        std::fs::remove_dir_all(namespace.path("app/charts")).unwrap();
        edit(
            &namespace,
            "app/Chart.yaml",
            "version: 1.0.0",
            "version: 1.1.0",
        );
        assert_eq!(
            with_helm(&namespace, helm, "deploy").ok().changes(),
            ["upgraded release/app Upgrade"]
        );
    });
}

#[test]
fn the_example_bootstraps_a_stack_in_order() {
    let namespace = Namespace::create();
    let _node = Node::start(&namespace);
    let run = |line: &str| {
        namespace
            .keystrap(line)
            .arg("-f")
            .arg(repo("examples/stack/plan.yaml"))
            .ok()
    };
    assert_eq!(run("deploy --dry-run").changes().len(), 5);
    let changes = run("deploy").changes_in_order();
    assert_eq!(
        changes[2..],
        [
            "created secret/shop-ca Missing",
            "created secret/shop-tls Missing",
            "installed release/shop Install"
        ]
    );
    assert_eq!(
        namespace.get("deployments/shop").unwrap()["status"]["readyReplicas"],
        2
    );
    assert_eq!(run("deploy").changes(), NONE);
    run("destroy");
    assert!(
        namespace.names("deployments").is_empty()
            && namespace.names("secrets") == ["shop-ca", "shop-tls"]
    );
}

#[test]
fn a_password_in_a_repositorys_url_shows_nowhere() {
    let namespace = Namespace::create();
    let url = format!("me:sesame-seed@127.0.0.1:{}", testbed::free_port());
    for release in [
        format!("chart: app, version: 1.0.0, repo: 'http://{url}'"),
        format!("chart: 'oci://{url}/app'"),
    ] {
        namespace.plan(&format!("- {{name: app, release: {{{release}}}}}"));
        let run = with_helm(&namespace, "helm3", "deploy -v")
            .env("KEYSTRAP_TERMINATION_LOG", "ended")
            .run();
        let shown = run.to_string() + &namespace.read("ended");
        assert!(run.code != 0 && !shown.contains("sesame-seed"), "{shown}");
    }
}

#[test]
fn an_edit_of_a_local_chart_is_upgraded_to_once_though_its_version_stays() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = with_plan("- {name: app, release: {chart: ./app}}");
        let assert_upgraded_once = || {
            for changes in [&["upgraded release/app ChartChanged"][..], &[]] {
                assert_eq!(
                    with_helm(&namespace, helm, "deploy").ok().changes(),
                    changes
                );
            }
        };
        chart(&namespace, "app", "1.0.0", ECHO);
        namespace.tool(helm, "install app app").ok();
        assert_eq!(with_helm(&namespace, helm, "deploy").ok().changes(), NONE);
        edit(
            &namespace,
            "app/templates/all.yaml",
            "data: {json",
            "data: {a: b, json",
        );
        assert_upgraded_once();
        namespace.write("app/values.yaml", "a: 1");
        assert_upgraded_once();
        assert_eq!(values(&namespace), json!({"a": 1}));
        namespace.tool(helm, "rollback app 1").ok();
        assert_upgraded_once();

        namespace.tool(helm, "package app").ok();
        namespace.plan("- {name: app, release: {chart: ./app-1.0.0.tgz}}");
        with_helm(&namespace, helm, "deploy").ok();
        namespace.write("app/values.yaml", "a: 2");
        namespace.tool(helm, "package app").ok();
        assert_upgraded_once();
    });
}

#[test]
fn a_repositorys_login_is_in_no_command_line() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let repository = Server::files(namespace.path("repository"));
        let url = format!("http://ann:hunter2@127.0.0.1:{}", repository.port);
        chart(&namespace, "part", "1.0.0", ECHO);
        publish(&namespace, "part");
        let spy = namespace.write(
            "spy",
            format!(
                "#!/bin/sh\necho \"$@\" >>{}\nexec {} \"$@\"\n",
                namespace.path("lines").display(),
                testbed::tool_path(helm).display()
            ),
        );
        std::fs::set_permissions(&spy, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        namespace.plan(&format!(
            "- {{name: app, release: {{chart: part, version: 1.0.0, repo: '{url}'}}}}"
        ));
        namespace.keystrap("deploy").env("KEYSTRAP_HELM", &spy).ok();
        let lines = namespace.read("lines");
        assert!(
            lines.contains("pull") && !lines.contains("hunter2"),
            "{lines}"
        );
    });
}
