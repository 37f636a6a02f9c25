//! What can't be made again outlasts deletions, renames, restores and other owners.

use std::time::Duration;

use serde_json::json;
use testbed::node::Node;
use testbed::proxy::{Fault, Proxy};
use testbed::{Cmd, Namespace, eventually, free_port, tls};

use crate::fixtures::*;

const STATE: &str = "keystrap.test";

fn password(item: &str, beside: &str, more: &str) -> String {
    format!(
        "- {{name: passwords, secrets: {{items: [{{secretName: db, {item} data: {{password: {{random: {{}}, {beside}}}, uri: 'x:$(password)'}}}}], {more}}}}}\n"
    )
}

fn claim(namespace: &Namespace, name: &str) {
    namespace.apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Mi}}}}}}}}"
    ));
}

/// Until a claim counts as one of an earlier install.
fn let_the_claim_age() {
    std::thread::sleep(Duration::from_secs(5));
}

/// The StatefulSet `db`, which mounts the Secret `db` and has a claim.
fn database() -> String {
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]";
    workload("StatefulSet", "db", "db", claims)
}

/// What a backup prints, which unlike any other output has keys.
fn printed(backup: Cmd) -> String {
    let run = backup.run();
    assert_eq!(run.code, 0, "{}", run.stderr);
    run.stdout
}

fn holds(namespace: &Namespace, value: &str) -> bool {
    namespace
        .secrets()
        .values()
        .any(|secret| secret.values().any(|other| other == value))
}

#[test]
fn a_certificate_does_not_take_the_place_of_someone_elses_ca() {
    let theirs = deployed(&pki("")).secret("ca");
    let namespace = with_plan(&pki(""));
    namespace.put_secret(
        "server",
        &[
            ("tls.crt", &theirs["tls.crt"]),
            ("tls.key", &theirs["tls.key"]),
        ],
    );
    namespace.keystrap("deploy").run().exits(3);
    assert!(namespace.secret("server") == theirs);

    let namespace = deployed(&pki("").replace("secretName: client", "secretName: first"));
    namespace.put_secret(
        "client",
        &[
            ("tls.crt", &theirs["tls.crt"]),
            ("tls.key", &theirs["tls.key"]),
        ],
    );
    namespace.plan(&pki(""));
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("is a CA's key");
    assert!(namespace.secret("client") == theirs);
}

#[test]
fn a_secret_that_something_else_owns_or_rewrites_is_refused_until_it_is_handed_over() {
    let namespace = with_plan(&password("", "", ""));
    namespace.apply(&config_map("owner", ""));
    namespace.put_secret("db", &[("password", "typed")]);
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": namespace.uid("configmaps/owner")});
    namespace.patch(
        "secrets/db",
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("ConfigMap/owner")
        .says("--cascade=orphan");
    namespace
        .kubectl("delete configmap owner --cascade=orphan")
        .ok();

    let mark = "reflector.v1.k8s.emberstack.com/reflects";
    namespace
        .kubectl(&format!("annotate secret db {mark}=a/b"))
        .ok();
    namespace.keystrap("deploy").run().exits(3).says(mark);
    namespace
        .kubectl(&format!("annotate secret db {mark}-"))
        .ok();
    namespace.keystrap("deploy").ok();
    assert_eq!(namespace.secret("db")["uri"], "x:typed");
}

#[test]
fn a_deleted_secret_is_put_back_under_the_least_role_and_restarts_nobody() {
    let namespace = with_plan(&password(
        "",
        "previous: old",
        "consumers: [{object: sts/db}], deletionPolicy: Delete",
    ));
    let node = Node::start(&namespace);
    let account = namespace.least_account("job", "--with destroy");
    account.keystrap("deploy").ok();
    account.keystrap("rotate --key db/password").ok();
    namespace.apply(&workload("StatefulSet", "db", "db", ""));
    namespace.keystrap("wait sts/db").ok();
    account.keystrap("deploy").ok();
    let before = namespace.secret("db");

    namespace.delete("secrets/db");
    assert_eq!(
        account.keystrap("deploy").ok().changes(),
        ["created secret/db Restored"]
    );
    assert!(namespace.secret("db") == before);
    assert_eq!(node.slot("db-0").pods, 1);

    namespace.patch("secrets/db", json!({"data": {"old": null}}));
    account.keystrap("deploy").ok();
    assert!(!holds(&namespace, &before["old"]));

    namespace.put_secret("db", &[("password", "typed")]);
    account
        .keystrap("deploy")
        .ok()
        .says("someone else has changed password");
    assert!(holds(&namespace, &before["password"]));
    assert_eq!(node.slot("db-0").pods, 2);

    namespace.delete(&format!("secrets/{STATE}"));
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
    assert_eq!(namespace.secret(STATE)["copy_db_password"], "typed");
    account.keystrap("destroy").ok();
    assert!(namespace.secrets().is_empty());
}

#[test]
fn a_role_without_the_new_rules_fails_before_any_write_and_names_them() {
    let namespace = with_plan(&password("", "", "consumers: [{object: sts/db}]"));
    let rules = "{apiGroups: [''], resources: [secrets], verbs: [create]}, {apiGroups: [''], resources: [pods], verbs: [list]},
        {apiGroups: [apps], resources: [statefulsets], verbs: [get]}";
    let claims = "{apiGroups: [''], resources: [persistentvolumeclaims], verbs: [list]}";
    for (names, more, lacking) in [
        ("db", claims, STATE),
        ("db, keystrap.test", "", "persistentvolumeclaims"),
    ] {
        let account = namespace.account(&lacking.replace('.', "-"));
        account.grant(&format!("[{rules}, {{apiGroups: [''], resources: [secrets], resourceNames: [{names}], verbs: [get, patch]}}, {more}]"));
        eventually("the role is in force", || {
            account
                .keystrap("deploy --timeout 2s")
                .run()
                .exits(1)
                .stderr
                .contains(lacking)
        });
        assert!(namespace.secrets().is_empty());
    }
}

#[test]
fn a_renamed_key_or_secret_is_refused_or_carried_over_and_back() {
    let first = password("", "", "");
    for (renamed, formerly, secret, key) in [
        (
            first
                .replace("password:", "pass:")
                .replace("$(password)", "$(pass)"),
            ("random: {},", "random: {}, formerly: password,"),
            "db",
            "pass",
        ),
        (
            first.replace("secretName: db", "secretName: new"),
            ("new,", "new, formerly: db,"),
            "new",
            "password",
        ),
    ] {
        let namespace = deployed(&first);
        let value = namespace.secret("db")["password"].clone();
        let before = namespace.secrets();
        namespace.plan(&renamed);
        namespace
            .keystrap("deploy --hook pre")
            .run()
            .exits(3)
            .says("`formerly: db/password`");
        assert!(namespace.secrets() == before);

        namespace.plan(&renamed.replace(formerly.0, formerly.1));
        let account = namespace.least_account("job", "");
        account.keystrap("deploy --hook pre").ok();
        assert_eq!(
            [
                &namespace.secret(secret)[key],
                &namespace.secret("db")["password"]
            ],
            [&value; 2]
        );
        account.keystrap("deploy --hook post").ok();
        assert!(!namespace.secret("db").contains_key("password"));

        account
            .keystrap(&format!("rotate --key {secret}/{key}"))
            .ok();
        namespace.plan(&first);
        namespace.keystrap("deploy --hook pre").ok();
        assert_eq!(
            namespace.secret("db")["password"],
            namespace.secret(secret)[key]
        );
        assert_ne!(namespace.secret("db")["password"], value);
    }
}

#[test]
fn a_renamed_key_stays_while_a_pod_reads_it() {
    let namespace = deployed(&password("", "", ""));
    let _node = Node::start(&namespace);
    namespace.apply(&workload("StatefulSet", "db", "db", ""));
    namespace.keystrap("wait sts/db").ok();
    namespace.plan(&password("formerly: db,", "", "").replacen(
        "secretName: db",
        "secretName: new",
        1,
    ));
    namespace.keystrap("deploy").ok();
    assert_eq!(
        namespace.secret("db")["password"],
        namespace.secret("new")["password"]
    );
}

#[test]
fn a_second_rotate_finishes_the_first() {
    let copy =
        "- {name: app, secrets: {items: [{secretName: app, data: {login: $(db/password)}}]}}\n";
    let between = "- {name: other, bundle: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}]}}\n";
    for plan in [copy.to_owned(), format!("{between}{copy}")] {
        let namespace = deployed(&(password("", "previous: old", "") + &plan));
        let first = namespace.secret("db")["password"].clone();
        let proxy = Proxy::start(&namespace, |seen| {
            (seen.is_write() && seen.url.contains("/secrets/app")).then_some(Fault::Status(400))
        });
        proxy
            .run(namespace.keystrap("rotate --key db/password"))
            .exits(1);
        let second = namespace.secret("db")["password"].clone();

        namespace
            .keystrap("rotate --key db/password")
            .ok()
            .says("goes on with that");
        let db = namespace.secret("db");
        assert_eq!(
            [
                &db["old"],
                &db["password"],
                &namespace.secret("app")["login"]
            ],
            [&first, &second, &second]
        );
        namespace.keystrap("rotate --key db/password").ok();
        assert_eq!(namespace.secret("db")["old"], second);
    }
}

#[test]
fn a_password_is_not_replaced_while_another_component_could_not_follow() {
    let namespace = deployed(
        &(password("", "", "")
            + "- {name: app, secrets: {items: [{secretName: app, data: {login: $(db/password)}}]}}"),
    );
    namespace.patch("secrets/app", json!({"immutable": true}));
    let before = namespace.secrets();
    namespace
        .keystrap("rotate --key db/password")
        .run()
        .exits(3)
        .says("immutable");
    assert!(namespace.secrets() == before);
}

#[test]
fn a_value_that_a_server_has_stored_is_replaced_only_on_the_users_word() {
    let plan = |beside: &str| {
        password(
            "",
            beside,
            "consumers: [{object: sts/db, restartOn: never}]",
        )
    };
    let namespace = deployed(&plan(""));
    namespace.apply(&database());
    let stored = || namespace.secret("db")["password"].clone();
    let first = stored();
    let backup = namespace.get("secrets/db").unwrap();

    namespace
        .keystrap("rotate --key db/password")
        .run()
        .exits(3)
        .says("disposable");
    namespace.plan(&plan("generation: 1"));
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("confirmed");
    assert_eq!(stored(), first);
    namespace.plan(&plan("generation: 1, confirmed: 1"));
    namespace.keystrap("deploy").ok();
    assert!(stored() != first && holds(&namespace, &first));

    // The Secret and the database go back to before that generation.
    namespace.patch("secrets/db", json!({"data": backup["data"], "metadata": {"annotations": backup["metadata"]["annotations"]}}));
    namespace.keystrap("deploy").ok();
    assert_eq!(stored(), first);

    namespace.plan(&plan("generation: 2, confirmed: 1"));
    namespace.keystrap("deploy").run().exits(3);
    namespace.plan(&plan("generation: 2, disposable: true"));
    namespace.keystrap("deploy").ok();
    let second = stored();
    namespace.plan(&plan(""));
    namespace
        .keystrap("rotate --key db/password --no-wait")
        .ok();
    assert!(second != first && stored() != second);
}

#[test]
fn owed_restarts_outlast_the_first_item_and_the_components_name() {
    let plan = password("", "", "consumers: [{object: sts/db}]");
    let namespace =
        deployed(&plan.replace("items: [", "items: [{secretName: first, data: {a: b}}, "));
    let node = Node::start(&namespace);
    namespace.apply(&workload("StatefulSet", "db", "db", ""));
    namespace.keystrap("wait sts/db").ok();
    namespace
        .keystrap("rotate --key db/password --no-wait")
        .ok();
    namespace.plan(&plan.replace("name: passwords", "name: renamed"));
    namespace.keystrap("deploy").ok();
    assert_eq!(node.slot("db-0").pods, 2);
}

#[test]
fn a_claim_refuses_only_an_install_that_comes_after_it() {
    let plan = password("", "", "consumers: [{object: sts/db, restartOn: never}]");
    side_by_side(
        [
            "kept",
            "deleted",
            "applied together",
            "another set's",
            "added later",
        ],
        |case| {
            let namespace = with_plan(&plan);
            match case {
                "applied together" => namespace.apply(&database()),
                "another set's" => claim(&namespace, "data-mydb-0"),
                _ => claim(&namespace, "data-db-0"),
            }
            let_the_claim_age();
            match case {
                "deleted" => namespace.delete("persistentvolumeclaims/data-db-0"),
                "added later" => namespace.apply(&workload("StatefulSet", "db", "", "")),
                _ => {}
            }
            if case == "kept" {
                namespace
                    .keystrap("deploy --hook pre")
                    .run()
                    .exits(3)
                    .says("data-db-0")
                    .says("formerly: none");
                assert!(namespace.secrets().is_empty());
                namespace.plan(&plan.replace("random: {},", "random: {}, formerly: none,"));
            }
            namespace.keystrap("deploy --hook pre").ok();
        },
    );
}

#[test]
fn a_cron_job_makes_no_first_value_but_puts_one_back() {
    let namespace = with_plan(&password("", "", ""));
    let cron_job = || namespace.keystrap("deploy").env("KEYSTRAP_RENEWAL", "true");
    cron_job().run().exits(3).says("CronJob");
    namespace.keystrap("deploy").ok();
    let before = namespace.secret("db");
    namespace.delete("secrets/db");
    cron_job().ok();
    assert!(namespace.secret("db") == before);
}

#[test]
fn two_charts_of_one_release_share_a_state_secret_and_touch_only_their_own() {
    let namespace = Namespace::create();
    let run = |chart: &str, line: &str| {
        namespace.plan(
            &password("", "", "deletionPolicy: Delete")
                .replace("secretName: db", &format!("secretName: {chart}")),
        );
        namespace.keystrap(line).env("KEYSTRAP_CHART", chart).ok()
    };
    run("one", "deploy");
    run("two", "deploy");
    let state = namespace.get(&format!("secrets/{STATE}"));
    run("one", "deploy");
    namespace.keystrap("deploy").ok();
    assert!(namespace.get(&format!("secrets/{STATE}")) == state);
    run("one", "destroy");
    assert_eq!(
        Vec::from_iter(namespace.secret(STATE).into_keys()),
        ["copy_two_password", "keystrap.json"]
    );
}

#[test]
fn an_external_secret_is_only_read_and_its_absence_rewrites_nothing() {
    let plan = password("", "", "").replace(
        "'x:$(password)'}}",
        "'$(password):$(theirs/token)'}}, {secretName: theirs, external: true}",
    );
    let namespace = with_plan(&plan);
    let account = namespace.least_account("job", "");
    account.keystrap("deploy --hook pre").ok().says("Pending");
    account
        .keystrap("deploy --hook post")
        .run()
        .exits(3)
        .says("theirs/token");

    namespace.put_secret("theirs", &[("token", "typed")]);
    let theirs = namespace.get("secrets/theirs");
    account.keystrap("deploy").ok();
    let db = namespace.secret("db");
    assert_eq!(db["uri"], format!("{}:typed", db["password"]));
    assert!(namespace.get("secrets/theirs") == theirs);

    namespace.put_secret("theirs", &[("token", "")]);
    account.keystrap("deploy --hook pre").ok();
    account.keystrap("deploy").run().exits(3);
    let ca = deployed(&pki("")).secret("ca");
    namespace.put_secret(
        "theirs",
        &[("token", &ca["tls.key"]), ("crt", &ca["tls.crt"])],
    );
    account.keystrap("deploy").run().exits(3).says("a CA's key");
    assert!(namespace.secret("db") == db);

    namespace.plan(&plan.replace("theirs", STATE));
    namespace
        .keystrap("validate")
        .run()
        .exits(2)
        .says("state Secret");
}

#[test]
fn a_value_is_read_across_namespaces() {
    let apps = Namespace::create();
    let namespace = Namespace::create();
    let copy = format!(
        ", {{secretName: db, namespace: {}, data: {{password: $({}/db/password)}}}}]",
        apps.name, namespace.name
    );
    namespace.plan(&password("", "", "").replacen(']', &copy, 1));
    let account = namespace.least_account("job", "");
    for line in ["deploy", "rotate --key $NS/db/password"] {
        account.keystrap(&line.replace("$NS", &namespace.name)).ok();
        assert_eq!(
            apps.secret("db")["password"],
            namespace.secret("db")["password"]
        );
    }
    namespace.kubectl("delete secrets --all").ok();
    account
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("was made from it");
}

#[test]
fn a_killed_destroy_leaves_no_key_in_a_folder() {
    let namespace = with_plan(&pki("deletionPolicy: Delete"));
    namespace.keystrap("deploy --dir out -n ns").ok();
    let hidden = namespace.path("out/ns/.0123456789abcdef.new");
    std::fs::rename(namespace.path("out/ns/ca"), &hidden).unwrap();
    namespace.keystrap("destroy --dir out -n ns").ok();
    assert_eq!(
        std::fs::read_dir(namespace.path("out/ns")).unwrap().count(),
        0
    );
}

#[test]
fn an_older_plan_retires_no_ca_of_a_leaf_that_a_newer_one_has_added() {
    let newer = pki("").replace(
        "certificates:",
        "certificates:\n      - {secretName: added, profile: client, commonName: added}",
    );
    let namespace = deployed(&newer);
    namespace.keystrap("rotate --authority --until trust").ok();
    namespace.plan(&pki(""));
    let older = namespace.least_account("job", "");
    for run in [
        namespace.keystrap("rotate --authority"),
        older.keystrap("rotate --authority"),
    ] {
        assert_eq!(phase(&run.run().exits(3).says("secret/added")), "trust");
    }
    namespace.plan(&newer);
    namespace.keystrap("rotate --authority").ok();
    assert_one_ca(&namespace);
}

#[test]
fn a_successor_has_the_name_constraints_of_its_ca() {
    let namespace = with_plan(&pki(""));
    openssl(
        &namespace,
        "req -x509 -newkey ed25519 -noenc -subj /CN=ca -days 3650 -keyout key -out crt -addext nameConstraints=critical,excluded;DNS:example.com",
    );
    namespace.put_secret(
        "ca",
        &[
            ("tls.crt", &namespace.read("crt")),
            ("tls.key", &namespace.read("key")),
        ],
    );
    namespace.keystrap("rotate --authority").ok();
    let successor = &namespace.secret("ca")["tls.crt"];
    assert!(
        *successor != namespace.read("crt")
            && x509(successor, "-ext nameConstraints").contains("DNS:example.com")
    );
    assert_one_ca(&namespace);
}

#[test]
fn a_rotation_is_not_dropped_by_calling_its_ca_external() {
    let namespace = deployed(&pki(""));
    namespace.keystrap("rotate --authority --until trust").ok();
    namespace.plan(&pki("").replace("overlap: 0s", "external: true"));
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("is being rotated");
}

#[test]
fn a_wrong_clock_writes_nothing_and_a_ca_from_the_future_is_renewed_with_its_key() {
    let namespace = with_plan(&pki(""));
    let proxy = Proxy::start(&namespace, |_| {
        Some(Fault::Date("Mon, 01 Jan 2024 00:00:00 GMT"))
    });
    proxy
        .run(namespace.keystrap("deploy"))
        .exits(1)
        .says("clock");
    assert!(namespace.secrets().is_empty());

    namespace.keystrap("deploy").ok();
    let key = namespace.secret("ca")["tls.key"].clone();
    redate(&namespace, "ca", "ca", [24_000, 111_600]);
    redate(&namespace, "server", "ca", [24_000, 32_760]);
    namespace.keystrap("deploy").ok();
    assert!(namespace.secret("ca")["tls.key"] == key);
    assert_one_ca(&namespace);
}

#[test]
fn entries_of_others_stay_in_a_store_and_a_file() {
    let trust =
        "trust: [{object: secret/roots, data: {store: {trustStore: {password: changeit}}}}]";
    let namespace = deployed(&(pki(trust) + &passwords("deletionPolicy: Delete")));
    namespace.write("theirs.crt", &deployed(&pki("")).secret("ca")["tls.crt"]);
    namespace.mount("roots");
    namespace.tool("keytool", "-importcert -noprompt -alias theirs -file theirs.crt -keystore roots/store -storepass changeit").ok();
    let patch = "create secret generic roots --from-file=roots/store --dry-run=client -o json";
    namespace.patch(
        "secrets/roots",
        json!({"data": namespace.kubectl(patch).ok().json()["data"]}),
    );
    let before = namespace.get("secrets/roots");
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("holds entries");
    assert!(namespace.get("secrets/roots") == before);

    namespace.put_secret(
        "db",
        &[(
            "htpasswd",
            &format!("you:x\n{}", namespace.secret("db")["htpasswd"]),
        )],
    );
    namespace.keystrap("destroy").ok();
    assert_eq!(
        Vec::from_iter(namespace.secret("db").into_values()),
        ["you:x\n"]
    );
}

#[test]
fn a_backup_or_a_copy_works_in_another_namespace_and_touches_the_original_nowhere() {
    let plan = pki("trust: [{object: configmap/roots}]\n    deletionPolicy: Delete")
        + &passwords("deletionPolicy: Delete");
    let original = deployed(&plan);
    original.keystrap("rotate --authority --until trust").ok();
    let before = [original.list("secrets"), original.list("configmaps")];
    let backup = printed(
        original
            .least_account("job", "")
            .keystrap("backup -o table"),
    );
    assert!(!backup.contains("\"name\": \"server\""));
    let mut copy = original.kubectl("get secret/ca secret/server secret/client secret/db secret/app secret/keystrap.test configmap/roots -o json").ok().json();
    for object in copy["items"].as_array_mut().unwrap() {
        object["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
    }

    for objects in [backup, copy.to_string()] {
        let restored = with_plan(&plan);
        restored
            .kubectl("apply --server-side -f -")
            .stdin(objects.as_str())
            .ok();
        assert_eq!(phase(&restored.keystrap("deploy").ok()), "trust");
        assert_eq!(agreed_password(&restored), agreed_password(&original));
        let bundle = &original.secret("server")["ca.crt"];
        tls::handshake(
            bundle,
            pair(&original.secret("server")),
            "localhost",
            pair(&restored.secret("client")),
        )
        .unwrap();
        restored.keystrap("rotate --authority").ok();
        restored.keystrap("destroy").ok();
    }
    assert!([original.list("secrets"), original.list("configmaps")] == before);
}

#[test]
fn a_backup_is_not_printed_to_a_terminal() {
    let namespace = deployed(&passwords(""));
    let on_terminal =
        "import pty, sys, os; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
    let run = namespace
        .keystrap("backup")
        .under(testbed::tool("python3.13").arg("-c").arg(on_terminal))
        .run();
    assert!(
        !run.exits(2)
            .says("terminal")
            .stdout
            .contains("copy_db_password")
    );
}

#[test]
fn a_target_elsewhere_follows_a_restored_plan_only_once_the_original_is_gone() {
    let third = Namespace::create();
    let plan = pki(&format!(
        "trust: [{{object: configmap/roots, namespace: {}}}]",
        third.name
    ));
    let original = deployed(&plan);
    let restored = with_plan(&plan);
    restored
        .kubectl("apply --server-side -f -")
        .stdin(printed(original.keystrap("backup")).as_str())
        .ok();
    restored
        .keystrap("deploy")
        .run()
        .exits(3)
        .says(&original.name);
    original.kubectl("delete secrets --all").ok();
    restored.keystrap("deploy").ok();
}

#[test]
fn a_bundle_spares_a_namespace_or_a_definition_while_it_holds_what_is_someone_elses() {
    let namespace = Namespace::create();
    let inner = format!("{}-inner", namespace.name);
    let containers =
        format!("{WIDGETS}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {inner}}}}}\n")
            .replace("$NS", &namespace.name);
    namespace.write(
        "all.yaml",
        format!("{containers}{}", config_map("stays", "")),
    );
    namespace.plan("- {name: b, bundle: {paths: [all.yaml]}}");
    namespace.keystrap("deploy").ok();
    namespace.apply("{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: theirs}}");
    namespace
        .kubectl(&format!(
            "create deployment theirs --image busybox -n {inner}"
        ))
        .ok();
    let exists = |object: &str| {
        namespace
            .kubectl(&format!("get {object}"))
            .run()
            .stderr
            .is_empty()
    };
    let definition = format!("crd/widgets.{}.example.com", namespace.name);
    let inner = format!("namespace/{inner}");

    namespace
        .keystrap("destroy")
        .ok()
        .says("deployment/theirs")
        .says("theirs in namespace");
    assert!(exists(&inner) && exists(&definition));
    namespace.keystrap("deploy").ok();
    namespace.write("all.yaml", config_map("stays", ""));
    for line in ["deploy", "deploy", "status"] {
        namespace
            .keystrap(line)
            .ok()
            .says(&format!("{inner} stays"));
    }

    namespace
        .kubectl(&format!(
            "delete widgets.{}.example.com theirs",
            namespace.name
        ))
        .ok();
    namespace
        .kubectl(&format!("annotate {inner} keystrap/delete-contents=true"))
        .ok();
    namespace.keystrap("deploy").ok();
    assert!(!exists(&inner) && !exists(&definition));
}

#[test]
fn postgresql_takes_the_login_or_keystrap_refuses_before_any_write_and_its_advice_mends_that() {
    let port = free_port();
    let plan = password("", "", "consumers: [{object: sts/db, restartOn: never}]").replace(
        "x:$(password)",
        &format!("postgresql://app:$(password)@127.0.0.1:{port}/postgres"),
    );
    let namespace = deployed(&plan);
    claim(&namespace, "data-db-0");
    namespace.mount("db");
    let run = |program: &str, line: &str| as_postgres(&namespace, program, line);
    run(
        "initdb",
        "--no-sync --auth scram-sha-256 --pwfile db/password -D data",
    )
    .ok();
    let mut server = run(
        "postgres",
        &format!("-D data -h 127.0.0.1 -p {port} -c unix_socket_directories="),
    )
    .spawn();
    server.wait_for_log("ready to accept connections");
    let log_in = |from: &Namespace, secret: &str| {
        run("psql", "-wAtc")
            .arg("select 1")
            .arg(&from.secret(secret)["uri"])
            .ok()
    };
    let backup = printed(namespace.keystrap("backup"));

    namespace.delete("secrets/db");
    namespace.keystrap("deploy").ok();
    log_in(&namespace, "db");

    let_the_claim_age();
    namespace.kubectl("delete secrets --all").ok();
    namespace
        .keystrap("deploy --hook pre")
        .run()
        .exits(3)
        .says("restore it");
    assert!(namespace.secrets().is_empty());
    namespace
        .kubectl("apply --server-side -f -")
        .stdin(backup.as_str())
        .ok();
    namespace.keystrap("deploy --hook pre").ok();
    log_in(&namespace, "db");

    let renamed = plan.replace("secretName: db", "secretName: new");
    namespace.plan(&renamed);
    namespace
        .keystrap("deploy --hook pre")
        .run()
        .exits(3)
        .says("`formerly: db/password`");
    assert!(namespace.get("secrets/new").is_none());
    namespace.plan(&renamed.replace("random: {},", "random: {}, formerly: db/password,"));
    namespace.keystrap("deploy").ok();
    log_in(&namespace, "new");

    let restored = with_plan(&renamed);
    claim(&restored, "data-db-0");
    restored
        .kubectl("apply --server-side -f -")
        .stdin(printed(namespace.keystrap("backup")).as_str())
        .ok();
    restored.keystrap("deploy").ok();
    log_in(&restored, "new");

    server.terminate_wrapped();
    eventually("PostgreSQL has stopped", || server.code().is_some());
}

#[test]
fn a_bundle_spares_a_namespace_that_it_may_not_look_into() {
    let namespace = Namespace::create();
    let inner = format!("{}-inner", namespace.name);
    namespace.plan(&format!("- {{name: b, bundle: {{objects: [{{apiVersion: v1, kind: Namespace, metadata: {{name: {inner}}}}}]}}}}"));
    namespace.keystrap("deploy").ok();
    let account = namespace.account("job");
    account.grant_cluster_wide("[{apiGroups: ['', coordination.k8s.io], resources: [namespaces, configmaps, leases], verbs: ['*']}]");
    account
        .keystrap("destroy")
        .ok()
        .says(&format!("namespace/{inner} stays"));
    assert!(
        namespace
            .get(&format!("/api/v1/namespaces/{inner}"))
            .unwrap()["metadata"]["deletionTimestamp"]
            .is_null()
    );
}

#[test]
fn slow_a_first_install_of_two_charts_is_not_refused_by_helm_or_by_kubectl() {
    side_by_side(some_of(["helm", "kubectl"]), |installer| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        let plan = password("", "", "consumers: [{object: sts/db}]");
        chart_on_keystrap(&namespace, &(including(&plan) + &database()));
        let other = including(&password("", "", "").replace("secretName: db", "secretName: other"))
            .replace("\"plan\" }}", "\"other\" }}");
        chart(
            &namespace,
            "sub",
            "1.0.0",
            &other.replace("(include \"plan\"", "(include \"other\""),
        );
        depend(
            &namespace.path("sub"),
            &testbed::repo("charts/keystrap"),
            "",
        );
        depend(&namespace.path("app"), &namespace.path("sub"), "");
        if installer == "helm" {
            namespace.tool("helm", "install app app").ok();
            namespace.tool("helm", "upgrade app app").ok();
        } else {
            namespace.apply(&namespace.tool("helm", "template app app").ok().stdout);
            let jobs = Vec::from_iter(
                namespace
                    .names("jobs")
                    .iter()
                    .map(|job| format!("job/{job}")),
            );
            namespace.keystrap(&format!("wait {}", jobs.join(" "))).ok();
        }
        let state = namespace.secret("keystrap.app");
        for secret in ["db", "other"] {
            assert_eq!(
                state[&format!("copy_{secret}_password")],
                namespace.secret(secret)["password"]
            );
        }
    });
}

#[test]
fn a_consumer_restarts_when_a_whole_backup_is_put_back_under_it() {
    let namespace = with_plan(&password("", "", "consumers: [{object: sts/db}]"));
    let node = Node::start(&namespace);
    namespace.keystrap("deploy").ok();
    namespace.apply(&workload("StatefulSet", "db", "db", ""));
    namespace.keystrap("wait sts/db").ok();
    namespace.keystrap("deploy").ok();
    let backup = printed(namespace.keystrap("backup"));
    let pause = || std::thread::sleep(std::time::Duration::from_millis(1100));
    pause();
    namespace.keystrap("rotate --key db/password").ok();
    pause();
    namespace.kubectl("replace --force -f -").stdin(backup).ok();
    assert!(
        !namespace
            .keystrap("status")
            .ok()
            .stdout
            .contains("has the current material")
    );
    for _ in 0..2 {
        namespace.keystrap("deploy").ok();
        assert_eq!(node.slot("db-0").pods, 3);
    }
}

#[test]
fn a_rename_takes_along_the_guard_of_a_stored_password_and_the_lines_of_others() {
    let plan = password("", "", "consumers: [{object: sts/db}]").replace(
        "uri:",
        "users: {bcrypt: {of: $(password), user: app, cost: 4}}, uri:",
    );
    let namespace = deployed(&plan);
    namespace.apply(&database());
    namespace.put_secret(
        "db",
        &[(
            "users",
            &format!("{}\nbob:hash\n", namespace.secret("db")["users"].trim()),
        )],
    );
    let renamed = plan.replacen("secretName: db,", "secretName: new, formerly: db,", 1);
    namespace.plan(&renamed.replace("random: {},", "random: {}, generation: 1,"));
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("has a claim");
    assert_eq!(
        namespace.secret("new")["password"],
        namespace.secret("db")["password"]
    );
    assert!(namespace.secret("new")["users"].contains("bob:hash"));
}

#[test]
fn a_surviving_secret_shows_that_its_sibling_was_renamed_or_lost() {
    let plan = "- {name: one, secrets: {consumers: [{object: sts/db}], items: [{secretName: db, data: {password: {random: {}}}}, {secretName: app, data: {a: b}}]}}";
    let namespace = deployed(plan);
    namespace.plan(
        &plan
            .replace("name: one", "name: two")
            .replace("secretName: db", "secretName: new"),
    );
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("formerly: db/password");

    namespace.plan(plan);
    claim(&namespace, "data-db-0");
    let_the_claim_age();
    for name in ["db", STATE] {
        namespace.delete(&format!("secrets/{name}"));
    }
    namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("data-db-0");
}
