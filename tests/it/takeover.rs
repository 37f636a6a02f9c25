//! Running releases that move to keystrap by one `helm upgrade`.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use testbed::node::Node;
use testbed::service::{Kind, Service};
use testbed::{Namespace, Reply, documents, eventually, items, repo, text, tls, tool};

use crate::fixtures::*;
use crate::webhook::{self, Webhook};

const GEN_CA: &str = r#"{{- $ca := genCA "old" 365 }}
{{- $server := genSignedCert "nginx" nil (list "nginx") 365 $ca }}
{{- $client := genSignedCert "app" nil nil 365 $ca }}
"#;

fn secret_template(name: &str, variable: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, data: {{{{ with (lookup \"v1\" \"Secret\" .Release.Namespace \"{name}\").data }}}}{{{{ toJson . }}}}{{{{ else }}}}\
        {{{{ toJson (dict \"tls.crt\" (b64enc ${variable}.Cert) \"tls.key\" (b64enc ${variable}.Key) \"ca.crt\" (b64enc $ca.Cert)) }}}}{{{{ end }}}} }}\n"
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    /// With `lookup`, as such charts have it so that an upgrade keeps the CA.
    GenCaWithKey,
    GenCaWithoutKey,
    CfsslJob,
}

/// What a chart's cfssl Job leaves behind.
fn run_cfssl(namespace: &Namespace) {
    crate::cfssl::write_config(namespace);
    crate::cfssl::cfssl(namespace, "ca", json!({"CN": "old"}), "");
    crate::cfssl::cfssl(
        namespace,
        "server",
        json!({"CN": "nginx", "hosts": ["nginx"]}),
        "both",
    );
    crate::cfssl::cfssl(namespace, "client", json!({"CN": "app"}), "client");
    for name in ["ca", "server", "client"] {
        let files = format!(
            "--from-file=tls.crt={name}.pem --from-file=tls.key={name}-key.pem --from-file=ca.crt=ca.pem"
        );
        namespace
            .kubectl(&format!("create secret generic nginx-{name} {files}"))
            .ok();
    }
}

fn moves_over(origin: Origin, helm: &str) {
    let namespace = Namespace::create();
    let nginx = format!(
        "---\n{}",
        fs::read_to_string(repo("tests/servers/nginx.yaml")).unwrap()
    );
    let leaves = GEN_CA.to_owned()
        + &secret_template("nginx-server", "server")
        + &secret_template("nginx-client", "client");
    let secrets = match origin {
        Origin::GenCaWithKey => leaves + &secret_template("nginx-ca", "ca"),
        Origin::GenCaWithoutKey => leaves,
        Origin::CfsslJob => {
            run_cfssl(&namespace);
            String::new()
        }
    };
    chart(&namespace, "app", "1.0.0", &(secrets + &nginx));
    let service = Service {
        node: Node::start(&namespace),
        namespace,
        kind: Kind::Nginx,
    };
    let namespace = &service.namespace;
    namespace.tool(helm, "install app app --wait").ok();
    let old = service.client();
    let pods = service.pods();
    let caller = service.caller();

    let stored = if origin == Origin::GenCaWithoutKey {
        ""
    } else {
        "secret/nginx-ca"
    };
    let printed = namespace
        .keystrap(&format!(
            "init --from secret/nginx-server secret/nginx-client {stored}"
        ))
        .ok()
        .stdout;
    let mut components = documents(&printed).remove(0)["components"].take();
    components[0]["pki"]["consumers"] =
        json!([{"object": "deploy/nginx", "probes": [{"port": "https", "serverName": "nginx"}]}]);
    chart_on_keystrap(
        namespace,
        &(including(&format!("  {components:#}").replace('\n', "\n  ")) + &nginx),
    );
    namespace.tool(helm, "upgrade app app --wait").ok();

    let new = service.client();
    assert!(pair(&new) == pair(&old) && new["ca.crt"].contains(old["ca.crt"].trim()));
    if origin == Origin::GenCaWithoutKey {
        assert_eq!(tls::certificates(&new["ca.crt"]).len(), 2);
        namespace
            .keystrap("rotate --authority --overlap 0s --release app")
            .env("KEYSTRAP_FILE", "")
            .ok();
        assert!(!service.client()["ca.crt"].contains(old["ca.crt"].trim()));
    } else {
        assert!(new == old && service.pods() == pods);
        assert!(namespace.secret("nginx-ca").contains_key("tls.key"));
    }
    caller.finish_unharmed();
    assert_eq!(
        service.call(&service.client()),
        [Reply::Served, Reply::Served]
    );

    // What docs/migrating.md says of going back.
    let before = service.client();
    let rollback = namespace.tool(helm, "rollback app 1").run();
    match (origin, helm) {
        (Origin::CfsslJob, _) | (_, "helm") => rollback.exits(0),
        _ => rollback.exits(1).says("no Secret with the name"),
    };
    let goes_back = origin == Origin::GenCaWithoutKey && helm == "helm";
    assert!(service.client() == if goes_back { old } else { before.clone() });
    if goes_back {
        return;
    }
    namespace.tool(helm, "upgrade app app --wait").ok();
    namespace.tool(helm, "uninstall app").ok();
    assert!(service.client() == before);
}

#[test]
fn from_gen_ca_with_a_stored_key() {
    side_by_side(some_of(HELMS), |helm| {
        moves_over(Origin::GenCaWithKey, helm)
    });
}

#[test]
fn from_gen_ca_without_a_stored_key() {
    side_by_side(some_of(HELMS), |helm| {
        moves_over(Origin::GenCaWithoutKey, helm)
    });
}

#[test]
fn from_a_cfssl_job() {
    side_by_side(some_of(HELMS), |helm| moves_over(Origin::CfsslJob, helm));
}

/// Its leaf must change, so the whole switch happens inside the upgrade.
const WEBHOOK_PLAN: &str = "- name: certs
  pki:
    authority: {secretName: ca, ifMissing: rotate}
    certificates: [{secretName: hook, profile: server, ipAddresses: [127.0.0.1], dnsNames: [added], keys: KEYS}]
    trust: [{object: validatingwebhookconfiguration/$NS}]
    consumers: [{object: sts/hook}]";

/// Upgrades while the API server calls a webhook with `failurePolicy: Fail`, which loads its Secret whenever its pod restarts.
fn upgrade_under_calls(
    namespace: &Namespace,
    node: &Node,
    hook: &Webhook,
    helm: &str,
    [cert, key]: [&str; 2],
) {
    let load = || {
        let secret = namespace.secret("hook");
        hook.load((&secret[cert], &secret[key]));
    };
    load();
    eventually("the webhook is called", || {
        webhook::call(namespace).ends_with("reviewed")
    });
    let old = webhook::injected_bundle(namespace);
    let is_over = AtomicBool::new(false);
    let (upgrades, answers) = std::thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let mut answers = Vec::new();
            let mut pods = node.slot("hook-0").pods;
            while !is_over.load(Ordering::Relaxed) {
                if std::mem::replace(&mut pods, node.slot("hook-0").pods) != pods {
                    load();
                }
                answers.push(webhook::call(namespace));
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            answers
        });
        let upgrades = [0; 2].map(|_| namespace.tool(helm, "upgrade app app --wait").run());
        is_over.store(true, Ordering::Relaxed);
        (upgrades, caller.join().unwrap())
    });
    for upgrade in upgrades {
        upgrade.exits(0);
    }
    assert_eq!(
        answers.iter().find(|answer| !answer.ends_with("reviewed")),
        None
    );
    assert!(answers.len() > 20 && node.slot("hook-0").pods == 3);
    assert!(webhook::injected_bundle(namespace).contains(old.trim()));
    assert!(x509(&namespace.secret("hook")[cert], "-ext subjectAltName").contains("added"));
}

#[test]
fn a_webhook_from_certgen() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let hook = Webhook::start();
        let node = Node::start(&namespace);
        let objects = webhook::configuration("Validating", hook.server.port, "")
            + &workload("StatefulSet", "hook", "hook", "");
        let flags = format!("--namespace {} --secret-name hook", namespace.name);
        namespace
            .keystrap(&format!("create --host 127.0.0.1 {flags}"))
            .ok();
        chart(&namespace, "app", "1.0.0", &objects);
        namespace.tool(helm, "install app app --wait").ok();
        namespace
            .keystrap(&format!(
                "patch --webhook-name {} --patch-mutating=false {flags}",
                namespace.name
            ))
            .ok();

        chart_on_keystrap(
            &namespace,
            &(including(&WEBHOOK_PLAN.replace("KEYS", "{cert: cert, key: key, ca: ca}"))
                + &objects),
        );
        upgrade_under_calls(&namespace, &node, &hook, helm, ["cert", "key"]);
    });
}

#[test]
fn a_webhook_whose_template_rendered_the_only_copy_of_its_ca() {
    side_by_side(some_of(HELMS), |helm| {
        let namespace = Namespace::create();
        let hook = Webhook::start();
        let node = Node::start(&namespace);
        let objects = |bundle: &str| {
            webhook::configuration("Validating", hook.server.port, bundle)
                + &workload("StatefulSet", "hook", "hook", "")
        };
        let secret = r#"{{- $ca := genCA "old" 365 }}{{ $leaf := genSignedCert "hook" (list "127.0.0.1") nil 365 $ca }}
{apiVersion: v1, kind: Secret, metadata: {name: hook}, data: {tls.crt: {{ b64enc $leaf.Cert }}, tls.key: {{ b64enc $leaf.Key }} } }
"#;
        chart(
            &namespace,
            "app",
            "1.0.0",
            &(secret.to_owned() + &objects("caBundle: {{ b64enc $ca.Cert }} ")),
        );
        namespace.tool(helm, "install app app --wait").ok();

        let live = r#"{{ include "keystrap.caBundle" (dict "object" "validatingwebhookconfiguration/$NS") }} "#;
        chart_on_keystrap(
            &namespace,
            &(including(&WEBHOOK_PLAN.replace("KEYS", "{}")) + &objects(live)),
        );
        upgrade_under_calls(&namespace, &node, &hook, helm, ["tls.crt", "tls.key"]);
    });
}

#[test]
fn a_ca_that_keystrap_has_held_is_never_replaced_unasked() {
    let namespace =
        deployed(&pki("").replace("secretName: ca,", "secretName: ca, ifMissing: rotate,"));
    namespace.delete("secrets/ca");
    assert_eq!(namespace.keystrap("deploy").run().exits(3).changes(), NONE);
}

#[test]
fn a_new_leaf_does_not_wait_for_the_switch_of_a_takeover() {
    let namespace = with_plan(&pki("").replace("overlap: 0s", "ifMissing: rotate"));
    namespace.keystrap(&format!("create --host localhost,127.0.0.1 --namespace {} --secret-name server --ca-name ca.crt --cert-name tls.crt --key-name tls.key", namespace.name)).ok();
    let old = namespace.secret("server");
    assert_eq!(
        phase(&namespace.keystrap("deploy --hook pre").ok()),
        "trust"
    );
    let [server, client] = ["server", "client"].map(|name| namespace.secret(name));
    assert!(pair(&server) == pair(&old));
    tls::handshake(&server["ca.crt"], pair(&server), "localhost", pair(&client)).unwrap();
}

#[test]
fn argo_cds_secret_is_marked_in_the_write_that_adopts_it() {
    let namespace = with_plan("");
    run_cfssl(&namespace);
    let annotations = json!({"argocd.argoproj.io/tracking-id": "app", "argocd.argoproj.io/sync-options": "Replace=true, Prune=confirm"});
    namespace.patch(
        "secrets/nginx-ca",
        json!({"metadata": {"annotations": annotations}}),
    );
    namespace.write(
        "plan.yaml",
        namespace
            .keystrap("init --from secret/nginx-ca")
            .ok()
            .stdout,
    );
    let account = namespace.least_account("job", "");
    assert_eq!(
        account.keystrap("deploy").ok().changes(),
        ["updated secret/nginx-ca Adopted"]
    );
    let marks = &namespace.get("secrets/nginx-ca").unwrap()["metadata"]["annotations"];
    assert_eq!(
        ["sync", "compare"].map(|kind| text(&marks[format!("argocd.argoproj.io/{kind}-options")])),
        ["Replace=true,Prune=false,Delete=false", "IgnoreExtraneous"]
    );
    account.keystrap("deploy").ok();
    assert_eq!(account.writes().len(), 1);
}

#[test]
fn the_plan_that_init_prints_for_secrets_changes_none_of_them() {
    for example in ["kamaji", "cockroachdb", "etcd", "postgresql"] {
        let namespace = Namespace::create();
        use_example(&namespace, example);
        namespace.keystrap("deploy --hook pre").ok();
        let before = namespace.secrets();
        let with_certificates = before
            .iter()
            .filter(|(_, secret)| secret.values().any(|text| text.contains("CERTIFICATE")));
        let names =
            Vec::from_iter(with_certificates.map(|(name, _)| format!("secret/{name}"))).join(" ");
        tool("kubectl")
            .line("annotate secrets --all keystrap/owner- keystrap/state- keystrap/bundles-")
            .env("KUBECONFIG", namespace.path("kubeconfig"))
            .ok();
        namespace.write(
            "plan.yaml",
            namespace
                .keystrap(&format!("init --from {names}"))
                .ok()
                .stdout,
        );
        let report = namespace.keystrap("deploy").ok().json();
        assert!(namespace.secrets() == before, "{example}");
        let keys = before
            .values()
            .flat_map(|secret| secret.values())
            .filter(|text| text.contains("PRIVATE KEY"));
        let rows = items(&report["components"])
            .iter()
            .flat_map(|component| items(&component["certificates"]));
        assert_eq!(rows.count(), keys.count(), "{example}");
    }
    let namespace = with_plan("");
    namespace.put_secret("password", &[("password", "hunter2")]);
    namespace
        .keystrap("init --from secret/password")
        .run()
        .exits(2)
        .says("holds no certificate");
    namespace
        .keystrap("init --from secret/nothing")
        .run()
        .exits(2)
        .says("does not exist");
}

#[test]
fn a_secret_with_only_the_cas_certificate_becomes_a_trust_target() {
    let namespace = with_plan("");
    run_cfssl(&namespace);
    namespace.patch(
        "secrets/nginx-ca",
        json!({"data": {"tls.crt": null, "tls.key": null}}),
    );
    namespace.patch("secrets/nginx-server", json!({"data": {"ca.crt": null}}));
    let printed = namespace
        .keystrap("init --from secret/nginx-server,secret/nginx-ca")
        .ok();
    namespace.write("plan.yaml", printed.stdout);
    namespace.keystrap("deploy").ok();
    assert_eq!(
        tls::certificates(&namespace.secret("nginx-ca")["ca.crt"]).len(),
        2
    );
}
