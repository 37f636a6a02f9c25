//! What a Job meets at the worst moment: no API server, no permission yet, a proxy, a namespace that says no.

use std::net::TcpListener;
use std::time::Duration;

use serde_json::json;
use testbed::proxy::{Fault, Proxy};
use testbed::{ControlPlane, Namespace, eventually, keystrap};

use crate::fixtures::*;

#[test]
fn an_api_server_may_be_absent_at_first_and_restart_during_a_wait() {
    let namespace = Namespace::on(ControlPlane::start());
    namespace.plan(&(pki("") + "- {name: last, rollout: {objects: [configmap/go]}}"));
    namespace.plane.kill_api_server();
    let mut run = namespace.keystrap("deploy").spawn();
    std::thread::sleep(Duration::from_secs(20));
    namespace.plane.start_api_server();
    run.wait_for_log("configmap/go");
    namespace.plane.kill_api_server();
    namespace.plane.start_api_server();
    namespace.apply(&config_map("go", ""));
    assert_eq!(run.wait().exits(0).says("retrying").changes().len(), 3);
    assert_one_ca(&namespace);
}

#[test]
fn a_role_binding_may_come_late_and_a_token_may_rotate() {
    let namespace = with_plan(&format!(
        "- {{name: first, rollout: {{objects: [configmap/go]}}}}\n{}",
        pki("")
    ));
    let account = namespace.account("job");
    namespace.put_secret("anchor", &[]);
    account.write_token(json!({"apiVersion": "v1", "kind": "Secret", "name": "anchor"}));
    namespace.write("old.token", namespace.read("job.token"));
    let mut run = account.keystrap("deploy").spawn();
    eventually("it has been turned away", || account.requests().len() > 2);
    namespace.apply(
        &namespace
            .keystrap("rbac -o table --service-account job")
            .ok()
            .stdout,
    );
    run.wait_for_log("configmap/go: ");

    account.write_token(json!(null));
    namespace.delete("secrets/anchor");
    eventually("the old token is dead", || {
        namespace
            .kubectl(&format!(
                "get --raw /api --token {}",
                namespace.read("old.token")
            ))
            .run()
            .code
            == 1
    });
    namespace.apply(&config_map("go", ""));
    run.wait().exits(0);
    assert_one_ca(&namespace);
}

#[test]
fn a_watch_outlasts_one_fault_after_another() {
    let namespace = Namespace::create();
    let mut faults = [
        Fault::Drop,
        Fault::ExpireWatch,
        Fault::Throttle,
        Fault::Status(503),
        Fault::Status(410),
        Fault::LoseAnswer,
    ]
    .into_iter();
    let proxy = Proxy::start(&namespace, move |seen| {
        seen.is_watch().then(|| faults.next()).flatten()
    });
    let waiting = proxy.front(namespace.keystrap("wait configmap/go")).spawn();
    eventually("it has met every fault", || {
        proxy.seen().iter().filter(|seen| seen.is_watch()).count() == 7
    });
    namespace.apply(&config_map("go", ""));
    waiting.wait().exits(0);
}

/// Asserts the exit code and the cause, and that the refused write was sent only once.
#[track_caller]
fn assert_final(namespace: &Namespace, line: &str, code: i32, cause: &str) {
    let proxy = Proxy::start(namespace, |_| None);
    let failed = proxy.run(namespace.keystrap(line)).exits(code).says(cause);
    assert!(
        !failed.stderr.contains("not allowed to")
            && proxy.seen().iter().filter(|seen| seen.is_write()).count() <= 1,
        "{failed}"
    );
}

#[test]
fn what_cannot_succeed_is_named_and_not_retried() {
    let prepared = || with_plan(&pki(""));
    let refuses = |namespace: &Namespace, cause: &str| {
        let probe = json!({"metadata": {"name": "probe"}});
        eventually("Secrets are refused", || {
            namespace
                .plane
                .api
                .call("POST", &namespace.url("secrets?dryRun=All"), &probe)
                .1
                .to_string()
                .contains(cause)
        });
    };
    assert_final(
        &prepared(),
        "deploy -n absent",
        1,
        "the namespace does not exist",
    );

    let terminating = prepared();
    terminating.post(
        "configmaps",
        json!({"metadata": {"name": "hold", "finalizers": ["example.com/hold"]}}),
    );
    terminating.delete("/api/v1/namespaces/$NS");
    refuses(&terminating, "terminated");
    assert_final(&terminating, "deploy", 1, "the namespace is terminating");

    let full = prepared();
    full.post(
        "resourcequotas",
        json!({"metadata": {"name": "none"}, "spec": {"hard": {"secrets": "0"}}}),
    );
    refuses(&full, "exceeded quota");
    assert_final(&full, "deploy", 1, "exceeded quota: none");

    let policed = prepared();
    policed.apply(
        "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $NS}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: 'false', reason: Forbidden, message: use the vault}]
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {policyName: $NS, validationActions: [Deny]}}",
    );
    refuses(&policed, "use the vault");
    assert_final(&policed, "deploy", 1, "use the vault");

    let frozen = prepared();
    frozen.keystrap("deploy").ok();
    frozen.patch("secrets/server", json!({"immutable": true}));
    frozen.keystrap("deploy").ok();
    assert_final(
        &frozen,
        "rotate --authority",
        3,
        "secret/server in namespace",
    );
    assert_final(&frozen, "rotate", 3, "is immutable");

    let crowded = prepared();
    crowded.put_secret("ca", &[("ballast", &"x".repeat((1 << 20) - 100))]);
    assert_final(&crowded, "deploy", 1, "1 MiB");
}

#[test]
fn no_proxy_is_used_for_loopback_or_in_a_pod() {
    let namespace = Namespace::create();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    namespace.plan(&pki(""));
    namespace.write(
        "by-name",
        namespace
            .read("kubeconfig")
            .replace("127.0.0.1", "localhost"),
    );
    for (kubeconfig, no_proxy) in [
        ("kubeconfig", "a.example,127.0.0.1"),
        ("kubeconfig", "127.0.0.0/8"),
        ("by-name", "localhost"),
    ] {
        namespace
            .keystrap(&format!("deploy --kubeconfig {kubeconfig}"))
            .env("HTTPS_PROXY", &proxy)
            .env("NO_PROXY", no_proxy)
            .ok();
    }

    namespace.least_account("job", "");
    namespace.write("account/token", namespace.read("job.token"));
    namespace.write("account/namespace", &namespace.name);
    namespace.write(
        "account/ca.crt",
        testbed::text(&namespace.get("configmaps/kube-root-ca.crt").unwrap()["data"]["ca.crt"]),
    );
    let mount = format!(
        "--tmpfs /run --ro-bind {} /run/secrets/kubernetes.io/serviceaccount",
        namespace.path("account").display()
    );
    let in_cluster = keystrap()
        .arg("deploy")
        .arg("-f")
        .arg(namespace.path("plan.yaml"))
        .env("KUBECONFIG", "");
    let in_cluster = in_cluster
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", namespace.plane.port.to_string());
    in_cluster
        .env("HTTPS_PROXY", &proxy)
        .env("NO_PROXY", "127.0.0.0/8")
        .sandboxed(&mount)
        .ok()
        .says("no changes");
    namespace.keystrap("deploy").env("HTTPS_PROXY", &proxy).ok();
    assert!(listener.accept().is_err());
}
