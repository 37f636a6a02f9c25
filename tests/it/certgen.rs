//! `create` and `patch`, with the arguments and the RBAC that charts give kube-webhook-certgen.

use testbed::node::Node;
use testbed::{Account, Namespace, eventually};

use crate::fixtures::*;
use crate::webhook::{VALIDATING, Webhook, call, configuration, decoded};

fn stock_account(namespace: &Namespace) -> Account<'_> {
    let account = namespace.account("admission");
    account.grant("[{apiGroups: [''], resources: [secrets], verbs: [get, create]}]");
    account.grant_cluster_wide("[{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [get, update]}]");
    account
}

fn job(name: &str, arguments: &str) -> String {
    let container = format!(
        "{{name: main, image: keystrap, args: {:?}, env: [{{name: POD_NAMESPACE, valueFrom: {{fieldRef: {{fieldPath: metadata.namespace}}}}}}]}}",
        Vec::from_iter(arguments.split(' '))
    );
    let pod = format!(
        "{{restartPolicy: Never, serviceAccountName: admission, securityContext: {{runAsUser: 2000}}, containers: [{container}]}}"
    );
    format!(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{backoffLimit: 0, template: {{spec: {pod}}}}}}}\n"
    )
}

#[test]
fn the_jobs_of_ingress_nginx_and_kube_prometheus_stack_succeed() {
    let secret = "--namespace=$(POD_NAMESPACE) --secret-name=admission";
    for patch_flags in [
        "--patch-mutating=false --patch-failure-policy=Fail",
        "--patch-failure-policy=",
    ] {
        let namespace = Namespace::create();
        let webhook = Webhook::start();
        let _node = Node::start(&namespace);
        let account = stock_account(&namespace);
        namespace.apply(&configuration("Validating", webhook.server.port, ""));
        if !patch_flags.contains("mutating") {
            namespace.apply(&configuration("Mutating", webhook.server.port, ""));
        }
        // In a static manifest they start together.
        let create =
            format!("create --host=admission,admission.$(POD_NAMESPACE).svc,127.0.0.1 {secret}");
        namespace.apply(
            &(job(
                "patch",
                &format!("patch --webhook-name=$NS {secret} {patch_flags}"),
            ) + &job("create", &create)),
        );
        namespace.keystrap("wait job/create job/patch").ok();

        let stored = namespace.secret("admission");
        assert_eq!(Vec::from_iter(stored.keys()), ["ca", "cert", "key"]);
        assert!(validity(&stored["cert"])[1] > 36_499 * 86_400);
        verify(
            &namespace,
            &stored["ca"],
            &stored["cert"],
            "-purpose sslserver",
        )
        .ok();
        webhook.load((&stored["cert"], &stored["key"]));
        eventually("the webhook is called", || {
            call(&namespace).ends_with("reviewed")
        });

        let writes = account.writes();
        namespace.apply(
            &(job("again", &create)
                + &job(
                    "twice",
                    &format!("patch --webhook-name=$NS {secret} {patch_flags}"),
                )),
        );
        namespace.keystrap("wait job/again job/twice").ok();
        assert_eq!(account.writes(), writes);
    }
}

#[test]
fn a_stale_secret_is_repaired_where_rbac_allows_and_else_explained() {
    let namespace = Namespace::create();
    let account = stock_account(&namespace);
    let create = |hosts: &str| {
        account
            .keystrap(&format!(
                "create --namespace {} --secret-name admission --host {hosts}",
                namespace.name
            ))
            .run()
    };
    create("a").exits(0);
    create("a,b")
        .exits(0)
        .says("lacks the host b")
        .says("kubectl delete secret admission");
    create("b")
        .exits(1)
        .says("lacks the host b")
        .says("kubectl delete secret admission");

    account.grant("[{apiGroups: [''], resources: [secrets], verbs: [update]}]");
    let old = namespace.secret("admission");
    eventually("the binding is in effect", || create("b").code == 0);
    let new = namespace.secret("admission");
    verify(&namespace, &new["ca"], &new["cert"], "-verify_hostname b").ok();
    assert!(
        new["ca"].contains(&old["ca"]),
        "pods still serve the old certificate"
    );

    namespace.put_secret("admission", &[("key", "")]);
    assert_eq!(
        create("b").exits(0).changes(),
        ["updated secret/admission Missing"]
    );
    let dates = date_flags([-48, -1]);
    let expired = openssl(
        &namespace,
        &format!(
            "req -x509 -newkey ed25519 -noenc -keyout old.key -subj /CN=b -addext subjectAltName=DNS:b {dates}"
        ),
    );
    namespace.put_secret(
        "admission",
        &[
            ("ca", &expired),
            ("cert", &expired),
            ("key", &namespace.read("old.key")),
        ],
    );
    assert_eq!(
        create("b").exits(0).changes(),
        ["updated secret/admission Expired"]
    );
}

#[test]
fn patch_takes_cert_managers_layout_and_lists_the_keys_of_any_other() {
    let namespace = deployed(&pki(""));
    namespace.apply(&configuration("Validating", 1, "caBundle: Cg=="));
    let account = stock_account(&namespace);
    let patch = |secret: &str| {
        account.keystrap(&format!("patch --namespace={0} --webhook-name={0} --patch-mutating=F --patch-failure-policy=Ignore --secret-name={secret}", namespace.name)).run()
    };
    patch("server").exits(0);
    let patched = &namespace.get(VALIDATING).unwrap()["webhooks"][0];
    assert_eq!(
        (
            decoded(&patched["clientConfig"]["caBundle"]),
            patched["failurePolicy"].as_str()
        ),
        (namespace.secret("server")["ca.crt"].clone(), Some("Ignore"))
    );
    assert!(
        account
            .writes()
            .iter()
            .all(|write| write == "update validatingwebhookconfigurations")
    );
    patch("ca").exits(1).says("its keys are: tls.crt, tls.key");
    account.keystrap("patch --no-such-flag").run().exits(1);
}

#[test]
fn a_certgen_secret_moves_to_a_plan_without_losing_trust() {
    let namespace = Namespace::create();
    namespace
        .keystrap(&format!(
            "create --namespace {} --secret-name admission --host hook",
            namespace.name
        ))
        .ok();
    let old = namespace.secret("admission");
    namespace.plan("- {name: c, pki: {authority: {secretName: ca}, certificates: [{secretName: admission, profile: server, dnsNames: [hook], keys: {cert: cert, key: key, ca: ca}}]}}");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("rotate --authority");
    namespace
        .keystrap("rotate --authority --overlap 0s --until switch")
        .ok();
    let new = namespace.secret("admission");
    for served in [&old, &new] {
        verify(
            &namespace,
            &new["ca"],
            &served["cert"],
            "-verify_hostname hook",
        )
        .ok();
    }
    assert_ne!(old["cert"], new["cert"]);
}
