//! The charts and the manifests, with their Jobs running on the stand-in node.

use serde_json::json;
use testbed::etcd::Etcd;
use testbed::{repo, tls, tool};

use crate::fixtures::*;

fn installs_upgrades_and_reinstalls(helm: &str) {
    let etcd = Etcd::prepare();
    let namespace = &etcd.namespace;
    etcd.helm(helm, "install", "").ok();
    let ca = namespace.secret("etcd-ca");
    let root = etcd.root();
    etcd.etcdctl(&root, "put precious data").ok();
    namespace.kubectl("get events").ok().says("Changed");

    etcd.read_plan();
    etcd.edit_plan(|plan| {
        plan["components"][0]["pki"]["certificates"] =
            json!([{"secretName": "stranger", "profile": "client", "commonName": "stranger"}])
    });
    etcd.keystrap("deploy --only certs").ok();
    etcd.etcdctl(&namespace.secret("stranger"), "put precious junk")
        .run()
        .exits(1)
        .says("permission denied");
    assert!(
        !namespace.get("pods/etcd-0").unwrap()["spec"]
            .to_string()
            .contains("etcd-ca")
    );
    for (secret, opens) in [("etcd-peer", true), ("etcd-root", false)] {
        namespace.write(
            "pair.pem",
            [
                pair(&namespace.secret(secret)).0,
                pair(&namespace.secret(secret)).1,
            ]
            .concat(),
        );
        let knock = tool("openssl").line(&format!(
            "s_client -quiet -cert pair.pem -connect {}:2380",
            etcd.node.slot("etcd-0").address.unwrap()
        ));
        let answer = namespace
            .admin(knock)
            .stdin("GET /version HTTP/1.0\r\n\r\n")
            .run();
        assert_eq!(answer.stdout.contains("etcdserver"), opens, "{answer}");
    }

    etcd.helm(helm, "upgrade", "--set extraDnsNames={db.example.com}")
        .ok();
    tls::handshake(
        &ca["tls.crt"],
        pair(&namespace.secret("etcd-server")),
        "db.example.com",
        pair(&root),
    )
    .unwrap();
    namespace
        .kubectl("create job renew-now --from=cronjob/etcd-keystrap-renew")
        .ok();
    namespace.keystrap("wait job/renew-now").ok();
    assert_eq!(etcd.restarts(), [0; 3]);

    namespace.tool(helm, "uninstall etcd --wait").ok();
    namespace
        .keystrap("wait --deleted pod/etcd-0 pod/etcd-1 pod/etcd-2")
        .ok();
    etcd.helm(helm, "install", "").ok();
    assert!(namespace.secret("etcd-ca") == ca);
    etcd.etcdctl(&root, "get precious").ok().says("data");
}

#[test]
fn the_etcd_chart_lives_its_life() {
    side_by_side(some_of(HELMS), installs_upgrades_and_reinstalls);
}

#[test]
fn slow_a_raised_generation_rotates_the_ca_inside_an_upgrade() {
    let etcd = Etcd::install("");
    let writer = etcd.writer();
    let old = etcd.root();
    etcd.helm(
        "helm",
        "upgrade",
        "--reuse-values --set global.etcd.authority.generation=1,keystrap.hooks.timeoutSeconds=540 --timeout 10m",
    )
    .ok();
    assert!(etcd.root()["ca.crt"] != old["ca.crt"] && etcd.restarts() == [2; 3]);
    writer.finish_unharmed();
}

#[test]
fn slow_a_hook_that_cannot_succeed_says_why_and_does_not_block_the_next_try() {
    side_by_side(some_of(HELMS), |helm| {
        let etcd = Etcd::prepare();
        let install = |flags: &str| {
            etcd.namespace
                .tool(helm, "upgrade --install etcd --reset-values")
                .arg(repo("charts/etcd"))
                .line(flags)
                .run()
        };
        install("--set image.repository=nowhere --set keystrap.hooks.timeoutSeconds=10")
            .exits(1)
            .says("etcd-keystrap-post");
        let described = etcd
            .namespace
            .kubectl("describe pod -l job-name=etcd-keystrap-post")
            .ok();
        described
            .says("timed out")
            .says("pod etcd-0")
            .says("ErrImagePull");

        install("--set keystrap.hooks.retries=3 --set global.etcd.authority.typo=1").exits(1);
        assert_eq!(
            etcd.namespace
                .list("pods?labelSelector=job-name%3Detcd-keystrap-pre")
                .len(),
            1,
            "exit 2 is not retried"
        );

        install("").exits(0);
    });
}

#[test]
fn the_chart_stands_alone_and_cleans_up_only_when_asked() {
    let etcd = Etcd::prepare();
    let namespace = &etcd.namespace;
    namespace.plan(&pki("deletionPolicy: Delete"));
    namespace.keystrap("deploy").ok();
    let ca = namespace.secret("ca");
    namespace
        .tool(
            "helm",
            "install certs --set-file plan=plan.yaml --set cleanup.enabled=true",
        )
        .arg(repo("charts/keystrap"))
        .ok();
    assert!(namespace.secret("ca") == ca);
    namespace.tool("helm", "uninstall certs").ok();
    assert_eq!(namespace.names("secrets"), NONE);
}

#[test]
fn the_manifests_run_to_completion() {
    let etcd = Etcd::prepare();
    let namespace = &etcd.namespace;
    namespace.kubectl("apply -k").arg(repo("manifests")).ok();
    namespace.keystrap("wait job/keystrap").ok();
    namespace.delete("secrets/app-client");
    namespace
        .kubectl("create job renew-now --from=cronjob/keystrap-renew")
        .ok();
    namespace.keystrap("wait job/renew-now").ok();
    let [ca, server, client] =
        ["app-ca", "app-server", "app-client"].map(|name| namespace.secret(name));
    tls::handshake(&ca["tls.crt"], pair(&server), "app", pair(&client)).unwrap();
}
