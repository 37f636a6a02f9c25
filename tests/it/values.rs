//! Passwords, keys and what follows from them: made once, adopted, replaced on request, and never lost quietly.

use serde_json::json;
use testbed::node::Node;
use testbed::{Namespace, items};

use crate::dry_run::foretold;
use crate::fixtures::*;

/// The certificates of `pki`, with a key store beside `client` that opens with the password in `db`.
fn with_key_store(more: &str) -> String {
    let data = "commonName: client, data: {keystore.p12: {keyStore: {password: $(db/password)}}}";
    pki(more).replace("commonName: client", data)
}

/// With its copy.
fn remove_key(namespace: &Namespace, secret: &str, key: &str) {
    namespace.patch(&format!("secrets/{secret}"), json!({"data": {key: null}}));
    namespace.delete("secrets/keystrap.test");
}

#[test]
fn values_are_made_under_the_least_role_and_never_shown() {
    let namespace = with_plan(&passwords("deletionPolicy: Delete").replace(
        "secretName: db",
        "secretName: db\n        type: kubernetes.io/basic-auth",
    ));
    let account = namespace.least_account("job", "--with destroy");
    account
        .keystrap("status")
        .run()
        .exits(1)
        .says("not made yet");
    let mut outputs = vec![account.keystrap("deploy -v --hook pre").ok()];
    assert_eq!(
        outputs[0].changes_in_order(),
        ["created secret/db Missing", "created secret/app Missing"]
    );
    assert_eq!(
        namespace.get("secrets/db").unwrap()["type"],
        "kubernetes.io/basic-auth"
    );
    let first = agreed_password(&namespace);
    assert!(first.len() == 32 && first.bytes().all(|byte| byte.is_ascii_alphanumeric()));

    let writes = account.writes();
    for line in [
        "deploy -v",
        "status -o table",
        "status -o prometheus",
        "wait",
    ] {
        outputs.push(account.keystrap(line).ok());
    }
    assert_eq!(account.writes(), writes);
    assert!(
        outputs[3]
            .stdout
            .contains("key=\"password\",generator=\"random\"} 1")
    );
    account.keystrap("rotate").run().exits(2).says("--key");
    account
        .keystrap("rotate --key db/pasword")
        .run()
        .exits(2)
        .says("the nearest is `db/password`");
    outputs.push(account.keystrap("rotate -v --key db/password").ok());
    let second = agreed_password(&namespace);
    assert_ne!(first, second);

    let metadata = namespace
        .list("secrets")
        .iter()
        .map(|secret| secret["metadata"].to_string())
        .collect::<String>();
    let shown = outputs.iter().map(ToString::to_string).collect::<String>() + &metadata;
    assert!(!shown.contains(&first) && !shown.contains(&second) && !shown.contains("$2a$"));
    let notes = &namespace.get("secrets/db").unwrap()["metadata"]["annotations"]["keystrap/values"];
    let mut notes: serde_json::Value = serde_json::from_str(notes.as_str().unwrap()).unwrap();
    notes["revisions"].take();
    notes["salts"]["htpasswd"].take();
    assert_eq!(
        notes,
        json!({"generated": {"password": 0}, "derived": ["htpasswd", "uri", "username"], "revisions": null, "salts": {"htpasswd": null}, "stated": {"htpasswd": ["cost"]}})
    );

    namespace.put_secret("app", &[("theirs", "kept")]);
    assert_eq!(
        account.keystrap("destroy").ok().changes(),
        [
            "deleted secret/db Destroyed",
            "deleted secret/keystrap.test Destroyed",
            "updated secret/app Destroyed"
        ]
    );
    assert_eq!(Vec::from_iter(namespace.secret("app").keys()), ["theirs"]);
}

#[test]
fn what_exists_is_adopted_whatever_its_shape_and_only_missing_keys_are_added() {
    let namespace = with_plan(&passwords(""));
    let odd = "a,$(uri) \"b\"\t";
    namespace
        .tool("htpasswd", "-cBb -C 4 theirs app")
        .arg(odd)
        .ok();
    let hash = namespace.read("theirs");
    let uri = "postgresql://app:a%2C%24%28uri%29%20%22b%22%09@db/app";
    namespace.put_secret(
        "db",
        &[
            ("password", odd),
            ("uri", uri),
            ("htpasswd", &hash),
            ("other", "x"),
        ],
    );
    let mut expected = namespace.secret("db");
    expected.insert("username".into(), "app".into());
    foretold(&namespace, "deploy");
    assert_eq!(namespace.secret("db"), expected);
    assert_eq!(namespace.secret("app")["login"], format!("app={odd}"));

    // No edit of the plan replaces it.
    edit(&namespace, "plan.yaml", "{random: {}}", "{uuid: }");
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    edit(&namespace, "plan.yaml", "{uuid: }", "hunter2");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("password of secret/db");
    assert_eq!(namespace.secret("db"), expected);
}

#[test]
fn text_that_keystrap_did_not_write_may_hold_the_only_copy() {
    let namespace = with_plan(&passwords(""));
    namespace.put_secret("app", &[("login", "app=sesame")]);
    let before = namespace.list("secrets");
    let refusal = namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("only copy");
    assert!(namespace.list("secrets") == before && !refusal.to_string().contains("sesame"));
    namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("only copy");

    namespace.put_secret("db", &[("password", "sesame")]);
    namespace.keystrap("deploy").ok();
    assert_eq!(agreed_password(&namespace), "sesame");
    // From then on it follows.
    namespace.put_secret("db", &[("password", "other")]);
    namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("InputChanged");
    namespace.keystrap("deploy").ok();
    assert_eq!(agreed_password(&namespace), "other");

    namespace.delete("secrets");
    namespace.put_secret(
        "db",
        &[
            ("uri", "postgresql://app:old@db/app"),
            ("htpasswd", "app:x"),
        ],
    );
    follow_advice(&namespace, &namespace.keystrap("deploy").run().exits(3));
    agreed_password(&namespace);
}

#[test]
fn eight_runs_at_once_agree_on_one_value() {
    let namespace = with_plan(&(passwords("") + &with_key_store("")));
    let mut last = None;
    for generation in 1..4 {
        let generator = format!("{{random: {{}}, previous: old, generation: {generation}}}");
        namespace.plan(&(passwords("").replace("{random: {}}", &generator) + &with_key_store("")));
        let runs: Vec<_> = (0..8)
            .map(|_| namespace.keystrap("deploy").spawn())
            .collect();
        let changes: Vec<String> = runs
            .into_iter()
            .flat_map(|run| run.wait().exits(0).changes())
            .collect();
        assert_eq!(
            changes
                .iter()
                .filter(|change| change.contains("secret/db"))
                .count(),
            1
        );
        assert_eq!(namespace.secret("db").get("old"), last.as_ref());
        last = Some(agreed_password(&namespace));
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    }
    edit(&namespace, "plan.yaml", "generation: 3", "generation: 2");
    assert_eq!(
        namespace
            .keystrap("deploy")
            .ok()
            .says("since 3 is stored")
            .changes(),
        NONE
    );
}

#[test]
fn consumers_restart_once_all_that_follows_from_a_new_value_is_written() {
    let consumers = "consumers: [{object: sts/db}]";
    let namespace = with_plan(&(passwords(consumers) + &with_key_store("")));
    let node = Node::start(&namespace);
    assert_eq!(foretold(&namespace, "deploy --hook pre").len(), 5);
    namespace.apply(
        &(workload(
            "StatefulSet",
            "db",
            "db",
            "replicas: 3\n  podManagementPolicy: Parallel",
        ) + &workload("Deployment", "web", "app", "")),
    );
    namespace.keystrap("wait sts/db deploy/web").ok();
    let account = namespace.least_account("job", "");

    edit(
        &namespace,
        "plan.yaml",
        "username: app",
        "username: app\n          added: {uuid: {}}",
    );
    assert_eq!(
        account.keystrap("deploy").ok().changes(),
        ["updated secret/db Missing"]
    );
    account.keystrap("rotate").ok();
    assert_eq!(restarts(&node), [0; 3]);

    let preview = account.keystrap("rotate --key db/password --dry-run").ok();
    let run = account
        .keystrap("rotate --key db/password")
        .ok()
        .says("{object: deployment/web}");
    assert_eq!(preview.changes(), run.changes());
    let place = |phrase: &str| run.stderr.find(phrase).unwrap();
    assert!(place("secret/db (Requested)") < place("secret/app (InputChanged)"));
    assert!(place("secret/client (InputChanged)") < place("restarted pod/db-2"));
    assert_eq!(restarts(&node), [1; 3]);

    // The pending restart outlasts the hook that made it, and a new first item.
    edit(
        &namespace,
        "plan.yaml",
        "{random: {}}",
        "{random: {}, generation: 1}",
    );
    namespace
        .keystrap("deploy --hook pre")
        .ok()
        .says("still has to restart");
    edit(
        &namespace,
        "plan.yaml",
        "items:",
        "items:\n      - {secretName: first, data: {a: b}}",
    );
    namespace
        .keystrap("deploy")
        .run()
        .exits(1)
        .says("deployment/web");
    assert_eq!(restarts(&node), [2; 3]);
    namespace.delete("deployments/web");
    testbed::eventually("its pod is gone", || {
        namespace.names("pods?labelSelector=app%3Dweb").is_empty()
    });

    // With the Secret, its notes and the record of restarts all gone, the pods tell of the loss.
    namespace.delete("secrets/first");
    namespace.delete("secrets/db");
    namespace.delete("secrets/keystrap.test");
    let refusal = namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("the running pod db-");
    assert!(namespace.get("secrets/db").is_none());
    follow_advice(&namespace, &refusal);
    agreed_password(&namespace);
    assert_eq!(restarts(&node), [3; 3]);
}

#[test]
fn a_lost_value_holds_only_the_certificates_that_depend_on_it() {
    let namespace = deployed(&(passwords("") + &with_key_store("")));
    let password = agreed_password(&namespace);
    remove_key(&namespace, "db", "password");
    for leaf in ["server", "client"] {
        redate(&namespace, leaf, "ca", [-24 * 300, 24]);
    }
    let refusal = namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("Secret's own record");
    assert_eq!(refusal.changes(), ["updated secret/server Due"]);
    let status = namespace.keystrap("status").run().exits(1).json();
    let rows = items(&status["components"][0]["values"]);
    assert!(
        rows.iter()
            .any(|row| row["key"] == "password" && row["state"] == "Lost")
    );
    namespace
        .keystrap("rotate --authority")
        .run()
        .exits(1)
        .says("reads db/password");

    namespace.put_secret("db", &[("password", &password)]);
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        ["updated secret/client Due"]
    );
    remove_key(&namespace, "db", "password");
    follow_advice(&namespace, &refusal);
    assert_ne!(agreed_password(&namespace), password);
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
}

#[test]
fn a_value_beside_a_certificate_has_the_same_guarantees() {
    let data = "commonName: client, data: {token: {random: {}}, both.pem: $(tls.crt)$(tls.key)}";
    let trust = "trust: [{object: secret/chain, data: {chain.pem: $(ca.crt)$(client/tls.crt)}}]\n    deletionPolicy: Delete";
    let namespace = deployed(&pki(trust).replace("commonName: client", data));
    let token = namespace.secret("client")["token"].clone();
    for line in [
        "rotate",
        "rotate --authority --until trust",
        "rotate --authority --until switch",
        "rotate --abort",
    ] {
        foretold(&namespace, line);
        let client = namespace.secret("client");
        let chain = namespace.secret("chain");
        assert_eq!(
            client["both.pem"],
            client["tls.crt"].clone() + &client["tls.key"]
        );
        assert_eq!(
            chain["chain.pem"],
            client["ca.crt"].clone() + &client["tls.crt"]
        );
        assert_eq!(client["token"], token);
    }
    remove_key(&namespace, "client", "token");
    redate(&namespace, "client", "ca", [-24 * 300, 24]);
    let refusal = namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("secret/client (Due)");
    assert_eq!(
        follow_advice(&namespace, &refusal).changes(),
        ["updated secret/client Requested"]
    );
    namespace.keystrap("destroy").ok();
    assert_eq!(namespace.names("secrets"), NONE);
}

#[test]
fn in_a_folder_text_stays_as_typed_and_each_shape_is_as_asked() {
    let namespace = Namespace::create();
    namespace.plan(
        "- name: all
  secrets:
    items:
      - secretName: s
        data:
          typed: &octal 010
          again: *octal
          flow: {once: {text: '$(a)', parts: {a: {random: {bytes: 32, encoding: base64url, padding: true}}}}}
          huge: 1234e567
          version: 1.10
          'no': no
          block: |
            $$(HOME) \"é\"
          empty:
          list: $(strong)$(old | prefix ,)
          strong: {random: {length: 4, require: [upper, lower, digit, symbol]}, previous: old}
          raw: {random: {bytes: 32, encoding: raw}}
          id: {uuid: {}}",
    );
    let run = |line: &str| namespace.keystrap(&format!("{line} --dir out -n a")).ok();
    let read = |key: &str| namespace.read(&format!("out/a/s/{key}"));
    run("deploy");
    assert_eq!(
        ["typed", "again", "huge", "version", "no", "block", "empty"].map(read),
        [
            "010",
            "010",
            "1234e567",
            "1.10",
            "no",
            "$(HOME) \"é\"\n",
            ""
        ]
    );
    let strong = read("strong");
    let id = read("id");
    assert!(
        strong.starts_with(char::is_alphanumeric)
            && strong.contains(['-', '_', '.', '~'])
            && strong.contains(char::is_numeric)
    );
    assert!(id.len() == 36 && &id[14..15] == "4" && "89ab".contains(&id[19..20]));
    assert!(read("flow").len() == 44 && read("flow").ends_with('='));
    let raw = std::fs::metadata(namespace.path("out/a/s/raw")).unwrap();
    assert_eq!(
        (
            raw.len(),
            std::os::unix::fs::MetadataExt::mode(&raw) & 0o777
        ),
        (32, 0o600)
    );
    assert_eq!(read("list"), strong);

    namespace.write("out/a/s/empty", "filled in by another");
    assert_eq!(run("deploy").changes(), NONE);
    run("rotate --key s/strong");
    assert_eq!(read("list"), format!("{},{strong}", read("strong")));
}

#[test]
fn a_token_is_renewed_when_it_is_due_or_its_claims_change() {
    let plan = "- {name: t, secrets: {items: [{secretName: s, data: {key: {random: {}}, token: {jwt: {key: $(key), duration: 30d, claims: {role: anon}}}}}]}}";
    let namespace = deployed(plan);
    let sign = "import jwt, sys, time; now = int(time.time()); print(jwt.encode({'role': 'anon', 'iat': now - 86400 * int(sys.argv[2]), 'exp': now + 86400 * (30 - int(sys.argv[2]))}, sys.argv[1]))";
    for (age, code, changes) in [
        ("19", 0, &[][..]),
        ("21", 0, &["updated secret/s Due"]),
        ("31", 1, &["updated secret/s Due"]),
    ] {
        let token = namespace
            .tool("python3.13", "-c")
            .arg(sign)
            .arg(&namespace.secret("s")["key"])
            .arg(age)
            .ok()
            .stdout;
        namespace.put_secret("s", &[("token", &token)]);
        namespace.keystrap("status").run().exits(code);
        assert_eq!(namespace.keystrap("deploy").ok().changes(), changes);
    }
    edit(&namespace, "plan.yaml", "anon", "admin");
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        ["updated secret/s InputChanged"]
    );
}

#[test]
fn a_write_that_an_admission_policy_undoes_ends_the_run() {
    let namespace = with_plan(&passwords(""));
    let proxy = testbed::proxy::Proxy::rewriting(&namespace, |body| {
        body.replace("\"username\":\"YXBw\"", "\"username\":\"eA==\"")
    });
    proxy
        .run(namespace.keystrap("deploy"))
        .exits(1)
        .says("admission policy");
}

#[test]
fn a_copy_in_another_secret_shows_that_a_password_was_there() {
    let namespace = deployed(&passwords(""));
    let login = namespace.secret("app");
    namespace.delete("secrets/db");
    namespace.delete("secrets/keystrap.test");
    let refusal = namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("a value in secret/app was made from it");
    assert_eq!(namespace.secret("app"), login);
    follow_advice(&namespace, &refusal);
    agreed_password(&namespace);
}

#[test]
fn no_password_is_made_or_replaced_that_its_copies_could_not_follow() {
    let namespace =
        with_plan(&passwords("").replace("app=$(db/password)", "$(db/username)=$(db/password)"));
    namespace.put_secret("app", &[("login", "app=sesame")]);
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("only copy");
    assert_eq!(namespace.names("secrets"), ["app"]);

    namespace.put_secret("db", &[("password", "sesame")]);
    namespace.keystrap("deploy").ok();
    namespace.patch("secrets/app", json!({"immutable": true}));
    namespace
        .keystrap("rotate --key db/password")
        .run()
        .says("immutable");
    assert_eq!(agreed_password(&namespace), "sesame");
    namespace
        .keystrap("rotate --key db/uri")
        .ok()
        .says("follows from db/");
}

#[test]
fn only_brings_along_what_follows_from_a_component() {
    let namespace = deployed(&(passwords("") + &with_key_store("")));
    edit(
        &namespace,
        "plan.yaml",
        "{random: {}}",
        "{random: {}, generation: 1}",
    );
    let account = namespace.least_account("job", "--only passwords");
    let changes = account.keystrap("deploy --only passwords").ok().changes();
    assert!(changes.contains(&"updated secret/client InputChanged".to_owned()));
    namespace.keystrap("status").ok();
}

#[test]
fn a_value_that_cannot_be_made_holds_no_certificate_back() {
    let data = "commonName: client, data: {pw: {random: {}}, hash: {bcrypt: {of: $(pw)}}}";
    let namespace = with_plan(&pki("").replace("commonName: client", data));
    namespace.put_secret("client", &[("pw", &"x".repeat(100))]);
    namespace.keystrap("deploy").run().exits(1).says("72");
    assert_one_ca(&namespace);
}

#[test]
fn a_value_that_was_empty_counts_as_changed() {
    let namespace = with_plan(&passwords(""));
    namespace.put_secret("db", &[("password", "")]);
    namespace.keystrap("deploy").ok();
    let notes = &namespace.get("secrets/db").unwrap()["metadata"]["annotations"]["keystrap/values"];
    assert!(testbed::text(notes).contains("revisions"));
}

#[test]
fn references_are_filled_in_at_every_depth_of_a_claim() {
    use base64::Engine;
    let token = "{jwt: {key: $(key), claims: {aud: [$(NAMESPACE)], user: {name: $(name), id: 1}}}}";
    let namespace = deployed(&format!(
        "- {{name: tokens, secrets: {{items: [{{secretName: jwt, data: {{name: app, key: {{random: {{}}}}, token: {token}}}}}]}}}}"
    ));
    let token = &namespace.secret("jwt")["token"];
    let claims = base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap());
    let claims: serde_json::Value = serde_json::from_slice(&claims.unwrap()).unwrap();
    assert_eq!(claims["aud"], json!([namespace.name]));
    assert_eq!(claims["user"], json!({"name": "app", "id": 1}));
}

#[test]
fn a_config_map_keeps_bytes_that_are_not_text() {
    use base64::Engine;
    let namespace = Namespace::create();
    let plan = |text: &str| {
        pki(&format!(
            "trust: [{{object: configmap/roots, data: {{key: '{text}'}}}}]"
        ))
    };
    let deploy = |text: &str| {
        namespace.plan(&plan(text));
        namespace.keystrap("deploy").ok();
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
        namespace.get("configmaps/roots").unwrap()
    };
    let assert_holds_der = |stored: serde_json::Value| {
        let encoded = testbed::text(&stored["binaryData"]["key"]);
        let bytes = base64::prelude::BASE64_STANDARD.decode(encoded).unwrap();
        let ca = testbed::tls::certificates(&namespace.secret("ca")["tls.crt"]);
        assert_eq!(bytes, ca[0].as_ref());
        assert_eq!(stored["data"]["key"], json!(null));
    };

    assert_holds_der(deploy("$(ca.crt | der)"));
    let stored = deploy("tëxt");
    assert_eq!(stored["data"]["key"], "tëxt");
    assert_eq!(stored["binaryData"], json!(null));
    assert_holds_der(deploy("$(ca.crt | der)"));
}
