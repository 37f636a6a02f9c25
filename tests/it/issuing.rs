//! Issuing into Secrets, and what a rerun leaves alone.

use serde_json::json;
use testbed::{Namespace, items, tls};

use crate::fixtures::*;

#[test]
fn the_least_account_issues_and_a_rerun_writes_nothing() {
    let namespace = Namespace::create();
    use_example(&namespace, "etcd");
    let account = namespace.least_account("job", "--only certs");
    let first = account.keystrap("deploy --only certs").ok();
    assert_eq!(
        first.changes(),
        ["ca", "peer", "root", "server"].map(|name| format!("created secret/etcd-{name} Missing"))
    );
    assert_eq!(
        first.changes_in_order()[0],
        "created secret/etcd-ca Missing"
    );
    assert_eq!(
        namespace.get("secrets/etcd-peer").unwrap()["type"],
        "kubernetes.io/tls"
    );
    assert_eq!(account.writes(), ["create secrets"; 4]);

    for line in [
        "deploy --only certs",
        "deploy --hook pre",
        "status --only certs",
        "rotate --dry-run",
    ]
    .repeat(3)
    {
        account.keystrap(line).ok();
    }
    assert_eq!(account.keystrap("deploy --only certs").ok().changes(), NONE);
    assert_eq!(account.writes(), ["create secrets"; 4]);
    assert!(!account.requests().contains(&"list secrets".to_owned()));
}

#[test]
fn more_replicas_reissue_only_the_certificates_that_list_members() {
    let namespace = Namespace::create();
    use_example(&namespace, "etcd");
    edit(
        &namespace,
        "plan.yaml",
        "      consumers:",
        "        - {secretName: any, profile: server, dnsNames: ['*.etcd.ns.svc']}\n      consumers:",
    );
    namespace.keystrap("deploy --only certs").ok();
    let before = namespace.secret("etcd-ca");
    edit(&namespace, "plan.yaml", "replicas: 3", "replicas: 5");
    let scaled = namespace
        .keystrap("deploy --only certs")
        .ok()
        .says("lacks the name etcd-3");
    assert_eq!(
        scaled.changes(),
        [
            "updated secret/etcd-peer SpecChanged",
            "updated secret/etcd-server SpecChanged"
        ]
    );
    let host = format!(
        "-verify_hostname etcd-4.etcd.{}.svc.cluster.local",
        namespace.name
    );
    verify(
        &namespace,
        &before["tls.crt"],
        &namespace.secret("etcd-peer")["tls.crt"],
        &host,
    )
    .ok();
}

#[test]
fn eight_runs_at_once_agree_on_one_ca() {
    for _ in 0..3 {
        let namespace = with_plan(&pki(""));
        let runs: Vec<_> = (0..8)
            .map(|_| namespace.keystrap("deploy").spawn())
            .collect();
        let changes: Vec<String> = runs
            .into_iter()
            .flat_map(|run| run.wait().exits(0).changes())
            .collect();
        assert_eq!(changes.len(), 3, "{changes:?}");
        assert_one_ca(&namespace);
    }
}

#[test]
fn a_leaf_is_reissued_for_its_own_reason_under_the_same_ca() {
    let namespace = deployed(&pki(""));
    let stranger = deployed(&pki(""));
    let ca = namespace.secret("ca");
    let foreign = stranger.secret("server");
    let damages: [(&dyn Fn(), &str, i32); 5] = [
        (
            &|| namespace.delete("secrets/server"),
            "created secret/server Missing",
            1,
        ),
        (
            &|| namespace.put_secret("server", &[("tls.crt", "junk")]),
            "updated secret/server Unreadable",
            1,
        ),
        (
            &|| namespace.put_secret("server", &[("tls.key", &foreign["tls.key"])]),
            "updated secret/server KeyMismatch",
            1,
        ),
        (
            &|| redate(&namespace, "server", "ca", [-100, 10]),
            "updated secret/server Due",
            0,
        ),
        (
            &|| redate(&namespace, "server", "ca", [-100, -1]),
            "updated secret/server Due",
            1,
        ),
    ];
    for (damage, change, status) in damages {
        damage();
        namespace.keystrap("status").run().exits(status);
        assert_eq!(
            namespace.keystrap("deploy --dry-run").ok().changes(),
            [change]
        );
        assert_eq!(namespace.keystrap("deploy").ok().changes(), [change]);
        assert_one_ca(&namespace);
    }
    namespace.put_secret(
        "server",
        &[("tls.crt", pair(&foreign).0), ("tls.key", pair(&foreign).1)],
    );
    follow_advice(
        &namespace,
        &namespace
            .keystrap("deploy")
            .run()
            .exits(3)
            .says("of another CA"),
    );
    assert_one_ca(&namespace);
    assert_eq!(
        namespace.keystrap("rotate").ok().changes(),
        [
            "updated secret/client Requested",
            "updated secret/server Requested"
        ]
    );
    assert!(namespace.secret("ca") == ca);
}

#[test]
fn an_expired_ca_is_renewed_with_its_key_before_it_signs() {
    let namespace = deployed(&pki("trust: [{object: configmap/roots}]"));
    let key = namespace.secret("ca")["tls.key"].clone();
    let client = namespace.secret("client");
    redate(&namespace, "ca", "ca", [-1000, -24]);
    namespace.delete("secrets/server");
    namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("expired on");
    assert_eq!(
        namespace.keystrap("deploy").ok().changes_in_order()[0],
        "updated secret/ca Due"
    );
    assert_one_ca(&namespace);
    assert!(
        namespace.secret("ca")["tls.key"] == key
            && pair(&namespace.secret("client")) == pair(&client)
    );
    assert_eq!(
        namespace.get("configmaps/roots").unwrap()["data"]["ca.crt"],
        namespace.secret("ca")["tls.crt"]
    );
}

#[test]
fn a_ca_that_is_gone_unreadable_or_swapped_is_refused() {
    let namespace = deployed(&pki(""));
    let stranger = deployed(&pki(""));
    let other = stranger.secret("ca");
    let damages: [(&dyn Fn(), &str); 3] = [
        (
            &|| namespace.put_secret("ca", &[("tls.key", "junk")]),
            "can't sign",
        ),
        (
            &|| {
                namespace.put_secret(
                    "ca",
                    &[("tls.crt", pair(&other).0), ("tls.key", pair(&other).1)],
                )
            },
            "not the one that the stored bundles trust",
        ),
        (&|| namespace.delete("secrets/ca"), "is gone from secret/ca"),
    ];
    for (damage, cause) in damages {
        damage();
        let before = namespace.secrets();
        assert_eq!(
            namespace
                .keystrap("deploy")
                .run()
                .exits(3)
                .says(cause)
                .says("keystrap rotate")
                .json()["healthy"],
            false
        );
        assert!(namespace.secrets() == before);
    }
    namespace.keystrap("rotate --force").run().exits(3);
    namespace.keystrap("rotate --authority --force").ok();
    assert_one_ca(&namespace);
}

#[test]
fn what_is_not_its_own_stays_or_is_refused() {
    let namespace = with_plan(&pki("deletionPolicy: Delete"));
    namespace.post(
        "secrets",
        json!({"metadata": {"name": "server", "labels": {"team": "a"}}, "stringData": {"password": "sesame"}}),
    );
    namespace.keystrap("deploy").ok();
    namespace.keystrap("rotate").ok();
    assert_eq!(
        namespace.get("secrets/server").unwrap()["metadata"]["labels"]["team"],
        "a"
    );

    namespace.write(
        "other.yaml",
        namespace
            .read("plan.yaml")
            .replace("name: test", "name: other"),
    );
    for command in ["deploy", "destroy"] {
        namespace
            .keystrap(&format!("{command} -f other.yaml"))
            .run()
            .exits(3)
            .says("belongs to the plan `test`");
    }
    let mark = |value| {
        namespace.patch(
            "secrets/client",
            json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": value}}}),
        )
    };
    mark(json!("client"));
    namespace
        .keystrap("rotate")
        .run()
        .exits(3)
        .says("belongs to cert-manager");
    mark(json!(null));

    namespace
        .least_account("job", "--with destroy")
        .keystrap("destroy")
        .ok();
    assert_eq!(
        json!(namespace.secrets()),
        json!({"server": {"password": "sesame"}})
    );
}

#[test]
fn destroy_keeps_the_secrets_by_default() {
    let namespace = deployed(&pki(""));
    assert_eq!(namespace.keystrap("destroy").ok().changes(), NONE);
    assert_one_ca(&namespace);
}

#[test]
fn secrets_are_shared_spread_over_namespaces_and_split_by_member() {
    let namespace = Namespace::create();
    let apps = Namespace::create();
    namespace.plan(&format!(
        "- name: certs
  pki:
    authority: {{secretName: all, keys: {{cert: ca.crt, key: ca.key}}, overlap: 0s}}
    certificates:
      - {{secretName: all, profile: peer, members: {{statefulSet: db, replicas: 2, perMember: true}}}}
      - {{secretName: app, namespace: {apps}, profile: client, commonName: app, keys: {{ca: ''}}, secretTemplate: {{labels: {{a: b}}}}}}
    trust: [{{object: configmap/roots, namespace: {apps}}}, {{object: secret/roots, key: roots.pem}}]",
        apps = apps.name
    ));
    let account = namespace.least_account("job", "");
    account.keystrap("deploy").ok();
    assert_eq!(account.writes().len(), 4);
    assert_eq!(namespace.get("secrets/all").unwrap()["type"], "Opaque");
    assert_eq!(
        apps.get("secrets/app").unwrap()["metadata"]["labels"]["a"],
        "b"
    );
    for line in ["deploy", "rotate --authority"] {
        account.keystrap(line).ok();
        let all = namespace.secret("all");
        let app = apps.secret("app");
        assert_eq!(
            Vec::from_iter(all.keys()),
            [
                "ca.crt", "ca.key", "db-0.crt", "db-0.key", "db-1.crt", "db-1.key"
            ]
        );
        assert_eq!(Vec::from_iter(app.keys()), ["tls.crt", "tls.key"]);
        assert_eq!(
            apps.get("configmaps/roots").unwrap()["data"]["ca.crt"],
            all["ca.crt"]
        );
        assert_eq!(namespace.secret("roots")["roots.pem"], all["ca.crt"]);
        let shake = |name| {
            tls::handshake(
                &all["ca.crt"],
                (&all["db-1.crt"], &all["db-1.key"]),
                name,
                pair(&app),
            )
        };
        assert!(shake("db-1.db").is_ok() && shake("db-0.db").is_err());
    }
}

#[test]
fn a_missing_permission_is_told_with_verb_and_object() {
    let namespace = with_plan(&pki(""));
    let account = namespace.account("job");
    account.grant("[{apiGroups: [''], resources: [secrets], verbs: [get]}]");
    account
        .keystrap("deploy --timeout 2s")
        .run()
        .exits(1)
        .says(&format!(
            "not allowed to create secret/ca in namespace {}",
            namespace.name
        ));
}

#[test]
fn a_wrong_plan_writes_nothing() {
    let namespace = with_plan(&format!(
        "{}- name: web\n  rollout: {{objets: [deploy/web]}}",
        pki("")
    ));
    let failed = namespace.keystrap("deploy").run().exits(2);
    assert_eq!(
        failed.json()["error"],
        "plan.yaml:12:13: components[1].rollout.objets: unknown field `objets`; did you mean `objects`?"
    );
    assert_eq!(namespace.names("secrets"), NONE);
}

#[test]
fn generation_overlap_and_until_pace_a_rotation() {
    let namespace =
        deployed(&pki("privateKey: {algorithm: RSA}").replace("overlap: 0s", "generation: 4"));
    let phase = |line: &str| {
        namespace.keystrap(line).ok().json()["components"][0]["rotation"]["phase"].clone()
    };
    let preview = namespace
        .keystrap("rotate --authority --overlap 0s --dry-run")
        .ok()
        .changes_in_order();
    assert_eq!(
        Vec::from_iter(
            preview
                .iter()
                .filter_map(|change| change.strip_prefix("updated secret/ca "))
        ),
        ["Trust", "Switch", "Retire", "Rotated"]
    );
    assert_eq!(preview.len(), 10, "{preview:?}");
    assert_eq!(phase("deploy"), json!(null));

    edit(&namespace, "plan.yaml", "generation: 4", "generation: 5");
    assert_eq!(phase("deploy --hook pre"), json!(null));
    assert_eq!(phase("deploy"), "trust");
    let waiting = namespace.keystrap("deploy").ok().says("overlap 24h");
    assert_eq!(
        (waiting.changes(), waiting.condition(0, "Progressing")),
        (vec![], "True Waiting".into())
    );
    assert_eq!(
        tls::certificates(&namespace.secret("client")["ca.crt"]).len(),
        2
    );

    assert_eq!(
        phase("rotate --authority --until switch --overlap 0s"),
        "switch"
    );
    edit(
        &namespace,
        "plan.yaml",
        "generation: 5",
        "generation: 5, overlap: 0s",
    );
    assert_eq!([phase("deploy"), phase("status")], ["switch", "switch"]);
    assert_eq!(phase("rotate --authority"), json!(null));
    assert_one_ca(&namespace);
    assert!(x509(&namespace.secret("ca")["tls.crt"], "-subject").contains("serialNumber"));
    for (generation, warnings) in [("generation: 5", 0), ("generation: 2", 1)] {
        edit(&namespace, "plan.yaml", "generation: 5", generation);
        let settled = namespace.keystrap("deploy").ok();
        assert!(
            settled.changes().is_empty()
                && items(&settled.json()["components"][0]["warnings"]).len() == warnings
        );
    }
}
