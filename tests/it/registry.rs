//! A release from a private OCI registry.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use testbed::{Cmd, Namespace, eventually, free_port};

use crate::fixtures::*;

#[test]
fn a_chart_comes_from_a_private_registry_in_the_very_build_that_is_named() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let port = free_port();
        for name in ["ca.crt", "api.crt", "api.key"] {
            namespace.write(name, namespace.plane.read(name));
        }
        namespace
            .tool("htpasswd", "-cBb -C 4 users reader sesame")
            .ok();
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": namespace.path("store")}},
            "http": {"addr": format!("127.0.0.1:{port}"), "tls": {"certificate": "api.crt", "key": "api.key"}},
            "auth": {"htpasswd": {"realm": "test", "path": "users"}},
        });
        namespace.write("registry.yaml", config.to_string());
        let _registry = namespace
            .tool("docker-registry", "serve registry.yaml")
            .daemon();
        eventually("the registry listens", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let with_login = |command: Cmd, password: &str| {
            let login = json!({"auth": BASE64_STANDARD.encode(format!("reader:{password}"))});
            let file = namespace.write(
                "login.json",
                json!({"auths": {format!("127.0.0.1:{port}"): login}}).to_string(),
            );
            command
                .env("HELM_REGISTRY_CONFIG", file)
                .env("SSL_CERT_FILE", namespace.path("ca.crt"))
        };
        for version in ["1.0.0+a", "1.0.0+b", "1.1.0+up2", "1.2.0"] {
            chart(
                &namespace,
                "app",
                version,
                &config_map("app", "version: '{{ .Chart.Version }}'"),
            );
            namespace.tool(helm, "package app").ok();
            with_login(
                namespace.tool(
                    helm,
                    &format!("push app-{version}.tgz oci://127.0.0.1:{port}/charts"),
                ),
                "sesame",
            )
            .ok();
        }
        let deploy = |fields: &str, password: &str| {
            namespace.plan(&format!(
                "- {{name: app, release: {{chart: 'oci://127.0.0.1:{port}/charts/app', {fields}}}}}"
            ));
            with_login(with_helm(&namespace, helm, "deploy"), password)
        };

        let refusal = deploy("version: 1.0.0+a", "guessed").run().exits(1);
        assert!(!refusal.to_string().contains("guessed"));
        deploy("version: 1.0.0+a", "sesame")
            .env("SSL_CERT_FILE", "/dev/null")
            .run()
            .exits(1)
            .says("certificate");
        deploy("version: 1.0.0+a", "sesame").ok();
        assert_eq!(
            deploy("version: 1.0.0+b", "sesame").ok().changes(),
            ["upgraded release/app Upgrade"]
        );
        assert_eq!(
            namespace.get("configmaps/app").unwrap()["data"]["version"],
            "1.0.0+b"
        );
        assert_eq!(deploy("version: 1.0.0+b", "guessed").ok().changes(), NONE);

        deploy("version: 1.2.0, hooks: [{version: 1.1.0+up2}]", "sesame").ok();
        assert_eq!(
            history(&namespace, helm)[2..],
            ["app-1.1.0+up2 superseded", "app-1.2.0 deployed"]
        );
    });
}
