//! Copies, quoting policies, requests and other people's lines: what a run must neither harm, show nor drop.

use serde_json::json;
use testbed::{Namespace, eventually, text};

use crate::fixtures::*;

/// As a backup tool restores them: with their labels and annotations.
fn copy_secrets(from: &Namespace, to: &Namespace) {
    for mut secret in from.list("secrets") {
        let metadata = &secret["metadata"];
        secret["metadata"] = json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
        to.post("secrets", secret);
    }
}

#[test]
fn a_run_on_copied_secrets_neither_touches_the_originals_nor_advises_it() {
    let plan = passwords("deletionPolicy: Delete") + &pki("deletionPolicy: Delete");
    let original = deployed(&plan);
    let stored = original.list("secrets");
    for deploys_first in [true, false] {
        let copy = with_plan(&plan);
        copy_secrets(&original, &copy);
        let mut runs = Vec::new();
        if deploys_first {
            runs.push(copy.least_account("job", "").keystrap("status").ok());
            runs.push(copy.keystrap("deploy").ok());
        }
        runs.push(copy.keystrap("destroy").ok());
        for run in runs {
            let place = format!("in namespace {}", original.name);
            assert!(!run.to_string().contains(&place), "{run}");
        }
        assert_eq!(copy.names("secrets"), NONE);
        assert!(original.list("secrets") == stored);
    }
}

/// A run of 08d5f6f on a copy has listed the originals beside the copy's own Secrets.
#[test]
fn an_inventory_that_lists_another_namespaces_plan_gives_no_right_to_it() {
    let plan = pki("deletionPolicy: Delete");
    let original = deployed(&plan);
    let copy = deployed(&plan);
    let stored = original.list("secrets");
    let mut inventory = json!({});
    for namespace in [&original, &copy] {
        inventory[format!("secret/{}/ca", namespace.name)] = json!(["tls.crt", "tls.key"]);
    }
    let annotations = json!({"keystrap/wrote": json!({"certs": inventory}).to_string()});
    copy.patch(
        "secrets/ca",
        json!({"metadata": {"annotations": annotations}}),
    );
    let status = copy.least_account("job", "").keystrap("status").ok();
    assert!(!status.to_string().contains("left the plan"), "{status}");
    copy.keystrap("destroy").ok();
    assert!(original.list("secrets") == stored);
}

#[test]
fn a_change_in_another_namespace_names_it() {
    let other = Namespace::create();
    let namespace = with_plan(&pki("").replace(
        "secretName: client,",
        &format!("secretName: client, namespace: {},", other.name),
    ));
    for line in ["deploy -o table --dry-run", "deploy"] {
        let run = namespace
            .keystrap(line)
            .ok()
            .says(&format!("secret/client in namespace {}", other.name));
        assert!(!run.to_string().contains("secret/server in namespace"));
    }
}

#[test]
fn a_policy_that_quotes_a_stored_value_shows_none_of_it() {
    let namespace = deployed(&(passwords("") + &pki("")));
    namespace.put_secret("db", &[("pin", "9713")]);
    let password = agreed_password(&namespace);
    let quotes = [
        "'pin ' + object.data.pin + ' or ' + '9713'".to_owned(),
        "object.data.password + ' ' + object.data.password.substring(5, 17)".to_owned(),
        format!("'{}' + ' {}'", &password[3..12], hex::encode(&password)),
        format!("'{}'", String::from_iter(password.chars().rev())),
    ];
    let message = format!(
        "'not on Fridays: ' + (has(object.data.pin) ? {} : object.data['tls.key'])",
        quotes.join(" + ' ' + ")
    );
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$NS"}}},
        "validations": [{"expression": "false", "messageExpression": message}],
    });
    let binding = json!({"policyName": "$NS", "validationActions": ["Deny"]});
    for (kind, spec) in [("Policy", policy), ("PolicyBinding", binding)] {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("ValidatingAdmission{kind}"), "metadata": {"name": "$NS"}, "spec": spec});
        namespace.apply(&object.to_string());
    }
    eventually("the policy is in force", || {
        let probe = "annotate secret db a=b --dry-run=server";
        namespace.kubectl(probe).run().code != 0
    });

    let stored = namespace.get("secrets/db").unwrap();
    let encoded = text(&stored["data"]["password"]);
    let hidden = [
        "9713",
        "OTcxMw",
        &encoded[6..14],
        &password[4..11],
        &hex::encode(&password)[..12],
        &String::from_iter(password.chars().rev())[..12],
    ];
    let labelled = "secretTemplate: {labels: {a: b}}";
    for (from, to) in [
        ("secretName: ca,", format!("secretName: ca, {labelled},")),
        (
            "secretName: db",
            format!("secretName: db\n        {labelled}"),
        ),
    ] {
        edit(&namespace, "plan.yaml", from, &to);
        let run = namespace
            .keystrap("deploy -v")
            .env("KEYSTRAP_TERMINATION_LOG", "message")
            .run()
            .exits(1)
            .says("not on Fridays");
        let shown = run.to_string() + &namespace.read("message");
        assert!(!hidden.iter().any(|form| shown.contains(form)), "{shown}");
    }
}

#[test]
fn a_request_for_text_that_comes_out_the_same_ends_with_a_warning() {
    let namespace = deployed(
        "- {name: s, secrets: {items: [{secretName: s, data: {password: {random: {}}, login: {once: {text: 'admin:$(password)'}}}}]}}",
    );
    for flag in ["--dry-run", ""] {
        let run = namespace
            .keystrap(&format!("rotate --key s/login {flag}"))
            .under(testbed::Cmd::new("/usr/bin/timeout").line("-s KILL 20"))
            .ok()
            .says("follows from s/password");
        assert_eq!(run.changes(), NONE);
    }
}

#[test]
fn a_leaf_that_cannot_be_signed_before_the_switch_is_refused_and_not_dropped() {
    let plan = pki("").replace("overlap: 0s", "ifMissing: rotate").replace(
        "profile: server",
        "profile: server, privateKey: {rotationPolicy: Never}",
    );
    let namespace = with_plan(&plan);
    let flags = "--secret-name server --ca-name ca.crt --cert-name tls.crt --key-name tls.key";
    namespace
        .keystrap(&format!(
            "create --host localhost,127.0.0.1 --namespace {} {flags}",
            namespace.name
        ))
        .ok();
    namespace.keystrap("deploy --hook pre").ok();
    let key = namespace.secret("server")["tls.key"].clone();
    let mut refusals = Vec::new();
    for line in ["rotate --key server/tls.key", "rotate"] {
        let refusal = namespace.keystrap(line).run().exits(3);
        assert_eq!(refusal.changes(), NONE);
        refusals.push(refusal.says("before the switch phase"));
    }
    follow_advice(&namespace, &refusals[0]);
    namespace.keystrap("rotate --key server/tls.key").ok();
    assert_ne!(namespace.secret("server")["tls.key"], key);
}

#[test]
fn other_users_lines_in_an_htpasswd_file_stay_byte_for_byte() {
    let namespace = with_plan(&passwords(""));
    let run = |line: &str| namespace.keystrap(&format!("{line} --dir out -n a")).ok();
    let read = || std::fs::read(namespace.path("out/a/db/htpasswd")).unwrap();
    run("deploy");
    let before = b"# staff \r\nj\xfcrgen:$apr1$a$b\r\n\n";
    let after = b"\r\nzo\xeb:x \n";
    namespace.write("out/a/db/htpasswd", [&before[..], &read(), after].concat());
    assert_eq!(run("deploy").changes(), NONE);
    run("rotate --key db/password");
    assert!(read().starts_with(before) && read().ends_with(after));
    namespace
        .tool("htpasswd", "-vi out/a/db/htpasswd app")
        .stdin(namespace.read("out/a/db/password").as_str())
        .ok();
}
