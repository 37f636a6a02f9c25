//! `keystrap.resources` in a parent chart, and how its hooks fit their hosts.

use std::fs;

use serde_json::json;
use testbed::node::Node;
use testbed::server::Server;
use testbed::{Namespace, documents, eventually, repo, text, tls};

use crate::fixtures::*;
use crate::release::publish;

/// `helm create app` with the example's template, and pods that the stand-in node can run.
fn fresh_chart(namespace: &Namespace, helm: &str, dependency: &str) {
    namespace.tool(helm, "create app").ok();
    let template =
        fs::read_to_string(repo("examples/helm-create/templates/keystrap.yaml")).unwrap();
    assert!(template.lines().count() < 15);
    namespace.write("app/templates/keystrap.yaml", template);
    depend(&namespace.path("app"), &repo("charts/keystrap"), dependency);
    edit(
        namespace,
        "app/templates/deployment.yaml",
        "          imagePullPolicy:",
        "          args: [infinity]\n          imagePullPolicy:",
    );
    namespace.write(
        "values.yaml",
        "{image: {repository: busybox}, livenessProbe: null, readinessProbe: null}",
    );
}

#[test]
fn a_chart_installs_with_the_packaged_chart_from_a_repository() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        publish(&namespace, repo("charts/keystrap").to_str().unwrap());
        let repository = Server::files(namespace.path("repository"));
        let url = format!("http://127.0.0.1:{}", repository.port);
        fresh_chart(&namespace, helm, &format!("repository: '{url}'"));
        fs::remove_file(namespace.path("app/charts/keystrap")).unwrap();
        namespace.tool(helm, "dependency update app").ok();
        namespace.tool(helm, "package app").ok();
        namespace
            .tool(helm, "install one app-0.1.0.tgz -f values.yaml")
            .ok();
        let secret = namespace.secret("one-app-tls");
        let host = format!("-verify_hostname one-app.{}.svc", namespace.name);
        verify(&namespace, &secret["ca.crt"], &secret["tls.crt"], &host).ok();
        by_release(&namespace, "status --release one").ok();
    });
}

#[test]
fn slow_a_chart_fresh_from_helm_create_gets_its_certificate_under_every_name() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        fresh_chart(&namespace, helm, "");
        for (release, flags, name) in [
            ("one", "", "one-app"),
            ("two", "--set nameOverride=shop", "two-shop"),
            ("three", "--set fullnameOverride=exact", "exact"),
            ("my-app-1", "", "my-app-1"),
        ] {
            namespace
                .tool(
                    helm,
                    &format!("install {release} app -f values.yaml {flags}"),
                )
                .ok();
            assert!(namespace.get(&format!("services/{name}")).is_some());
            let secret = namespace.secret(&format!("{name}-tls"));
            let host = format!("-verify_hostname {name}.{}.svc", namespace.name);
            verify(&namespace, &secret["ca.crt"], &secret["tls.crt"], &host).ok();
            let status = by_release(&namespace, &format!("status --release {release}")).ok();
            assert_eq!(evidence(&status).len(), 1);
        }
        by_release(&namespace, "rotate --release one")
            .ok()
            .says("restarted deployment/one-app");
        by_release(&namespace, "status --release five")
            .run()
            .exits(2)
            .says("`five` has no stored plan");
        namespace
            .keystrap("status --release one")
            .run()
            .exits(2)
            .says("in place of -f");
    });
}

fn by_release(namespace: &Namespace, line: &str) -> testbed::Cmd {
    namespace.keystrap(line).env("KEYSTRAP_FILE", "")
}

#[test]
fn the_include_works_under_an_alias_and_in_a_nested_dependency() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        fresh_chart(&namespace, helm, "alias: certs");
        chart(&namespace, "top", "1.0.0", &including(&pki("")));
        depend(&namespace.path("top"), &namespace.path("app"), "");
        depend(&namespace.path("top"), &repo("charts/keystrap"), "");
        let mut values = json!({"app": documents(&namespace.read("values.yaml"))[0]});
        values["app"]["certs"] = json!({"renewal": {"schedule": "@daily"}});
        namespace.write("values.yaml", values.to_string());
        namespace.tool(helm, "install all top -f values.yaml").ok();

        assert!(
            namespace.get("secrets/all-app-tls").is_some()
                && namespace.get("secrets/server").is_some()
        );
        let schedules = namespace
            .kubectl("get cronjobs -o custom-columns=A:metadata.name,B:spec.schedule --no-headers")
            .ok()
            .stdout;
        assert_eq!(
            Vec::from_iter(schedules.split_whitespace()).join(" "),
            "all-app-certs-renew @daily all-keystrap-renew 17 * * * *"
        );
        by_release(&namespace, "status --release all")
            .run()
            .exits(2)
            .says("configmap/all-app-certs-renew, configmap/all-keystrap-renew");
        by_release(&namespace, "status --release configmap/all-keystrap-renew").ok();
    });
}

#[test]
fn a_stored_plan_brings_its_files_and_its_namespace() {
    let namespace = Namespace::create();
    let other = Namespace::create();
    let plan = format!(
        "namespace: {}\ncomponents: [{{name: c, pki: {{authority: {{secretName: ca, cfssl: {{csr: pki/ca.json}}}}}}}}]",
        other.name
    );
    let values = json!({"plan": plan, "files": {"pki/ca.json": r#"{"CN": "filed"}"#}, "renewal": {"enabled": false}});
    namespace
        .tool("helm", "install certs --no-hooks -f -")
        .arg(repo("charts/keystrap"))
        .stdin(values.to_string())
        .ok();
    by_release(
        &namespace,
        &format!("deploy --release certs -n {}", namespace.name),
    )
    .ok();
    assert!(x509(&other.secret("ca")["tls.crt"], "-subject").contains("filed"));
}

#[test]
fn a_plan_that_does_not_fit_fails_the_install_and_helm_says_why() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        let objects = workload("Deployment", "shop-web", "server", "")
            + &workload("Deployment", "other", "", "");
        chart_on_keystrap(
            &namespace,
            &(including(&pki("consumers: [{object: deploy/shop}]")) + &objects),
        );
        let install = || namespace.tool(helm, "upgrade --install shop app");
        install()
            .run()
            .exits(1)
            .says("deployment/shop in namespace")
            .says("the nearest that does is deployment/shop-web");
        by_release(&namespace, "status --release shop")
            .run()
            .exits(1)
            .says("DoesNotFit");
        by_release(&namespace, "deploy --release shop")
            .ok()
            .says("the nearest");

        edit(
            &namespace,
            "app/templates/all.yaml",
            "components:",
            "strict: false\ncomponents:",
        );
        install().ok();
        by_release(&namespace, "status --release shop")
            .ok()
            .says("the nearest");
    });
}

#[test]
fn a_namespace_is_listed_once_however_many_workloads_are_missing() {
    let namespace = with_plan(&pki(
        "consumers: [{object: deploy/a}, {object: deploy/b}, {object: deploy/c}]",
    ));
    let account = namespace.least_account("job", "");
    let mut run = account.keystrap("deploy").ok();
    for name in ["a", "b", "c"] {
        run = run.says(&format!(
            "deployment/{name} in namespace {} does not exist",
            namespace.name
        ));
    }
    let mut lists = account.requests();
    lists.retain(|request| request == "list daemonsets");
    assert_eq!(lists, ["list daemonsets"]);
}

#[test]
fn more_replicas_than_members_and_short_lifetimes_are_noticed() {
    let namespace = with_plan(&pki("").replace(
        "dnsNames: [localhost]",
        "members: {statefulSet: db, replicas: 2}, duration: 48h",
    ));
    let account = namespace.least_account("job", "");
    account
        .keystrap("deploy")
        .ok()
        .says("statefulset/db in namespace")
        .says("does not exist");
    namespace.apply(&workload("StatefulSet", "db", "", "replicas: 3"));
    edit(
        &namespace,
        "plan.yaml",
        "components:",
        "strict: true\nschedule: '@daily'\ncomponents:",
    );
    account.keystrap("deploy --hook pre").ok();
    for line in ["status", "deploy --hook post"] {
        let run = account.keystrap(line).run().exits(1);
        run.says("leaves out its pod db-2")
            .says("server can expire between two runs of the schedule `@daily`");
    }
    edit(&namespace, "plan.yaml", "@daily", "0 */12 * * *");
    let blind = namespace.account("blind");
    blind.grant("- {apiGroups: [''], resources: [secrets], verbs: [get]}");
    blind.keystrap("status").ok();
    namespace.kubectl("scale sts/db --replicas 2").ok();
    account.keystrap("status").ok();
}

#[test]
fn slow_a_rollback_restores_the_certificates_of_the_restored_plan() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let node = Node::start(&namespace);
        let plan = pki("consumers: [{object: sts/db}]").replace("localhost", "{{ .Values.host }}");
        chart_on_keystrap(
            &namespace,
            &(including(&plan) + &workload("StatefulSet", "db", "server", "")),
        );
        namespace
            .tool(helm, "install app app --wait --set host=first")
            .ok();
        namespace
            .tool(helm, "upgrade app app --set host=second")
            .ok();
        namespace.tool(helm, "rollback app 1").ok();
        let [server, client] = ["server", "client"].map(|name| namespace.secret(name));
        tls::handshake(&server["ca.crt"], pair(&server), "first", pair(&client)).unwrap();
        assert_eq!(node.slot("db-0").pods, 3);
    });
}

#[test]
fn rendered_output_applies_again_and_again_and_cleans_nothing_up() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        let plan = pki("deletionPolicy: Delete").replace("localhost", "{{ .Values.host }}");
        chart_on_keystrap(&namespace, &including(&plan));
        let mut cas = Vec::new();
        for (host, tag) in [
            ("first", "a"),
            ("first", "a"),
            ("second", "a"),
            ("second", "b"),
        ] {
            let line = format!(
                "template app app --set host={host},keystrap.image.tag={tag},keystrap.cleanup.enabled=true"
            );
            namespace.apply(&namespace.tool(helm, &line).ok().stdout);
            let jobs = Vec::from_iter(
                namespace
                    .names("jobs")
                    .iter()
                    .map(|job| format!("job/{job}")),
            );
            namespace.keystrap(&format!("wait {}", jobs.join(" "))).ok();
            assert!(
                x509(
                    &namespace.secret("server")["tls.crt"],
                    "-ext subjectAltName"
                )
                .contains(host)
            );
            cas.push(namespace.secret("ca"));
        }
        assert!(cas.iter().all(|ca| *ca == cas[0]));
    });
}

#[test]
fn a_migration_finds_records_that_lie_in_another_namespace() {
    let storage = Namespace::create();
    let target = Namespace::create();
    chart(&storage, "app", "1.0.0", &config_map("a", ""));
    storage.tool("helm", "install app app").ok();
    target.plan("- {name: move, migration: {release: app}}");
    target
        .keystrap("deploy --hook pre")
        .ok()
        .says("set the migration's storageNamespace");
    edit(
        &target,
        "plan.yaml",
        "release: app",
        &format!("release: app, storageNamespace: {}", storage.name),
    );
    let run = target
        .least_account("job", "")
        .keystrap("deploy --hook pre")
        .ok();
    assert_eq!(run.condition(0, "Healthy"), "True NoUpgrade");
}

#[test]
fn on_the_host_network_the_jobs_reach_the_api_server_at_the_given_address() {
    let namespace = with_plan(&pki(""));
    let _node = Node::start(&namespace);
    let install = |port: u16| {
        let line = format!(
            "upgrade --install net --set-file plan=plan.yaml --set hostNetwork=true,apiServer.host=127.0.0.1,apiServer.port={port},hooks.timeoutSeconds=3"
        );
        namespace.tool("helm", &line).arg(repo("charts/keystrap"))
    };
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    install(closed.local_addr().unwrap().port()).run().exits(1);
    eventually("the failed pod is there", || {
        !namespace.list("pods").is_empty()
    });
    let pod = &namespace.list("pods")[0];
    assert_eq!(
        (text(&pod["status"]["phase"]), &pod["spec"]["hostNetwork"]),
        ("Failed", &json!(true))
    );
    install(namespace.plane.port).ok();
    assert_one_ca(&namespace);
}
