//! cfssl's files and Secrets, beside the real cfssl.

use serde_json::{Value, json};
use testbed::etcd::{Etcd, PODS};
use testbed::{Namespace, repo, text};

use crate::fixtures::*;

pub(crate) fn write_config(namespace: &Namespace) {
    let profile = |usages: &[&str]| json!({"expiry": "8760h", "usages": ([&["signing", "key encipherment"], usages].concat())});
    let profiles = json!({"both": profile(&["server auth", "client auth"]), "client": profile(&["client auth"]), "brief": {"expiry": "90m", "usages": ["digital signature", "server auth"]}});
    namespace.write(
        "config.json",
        json!({"signing": {"default": {"expiry": "168h"}, "profiles": profiles}}).to_string(),
    );
}

/// Has cfssl make `NAME.pem` and `NAME-key.pem`: a CA, or with a profile a leaf of `ca.pem`.
pub(crate) fn cfssl(namespace: &Namespace, name: &str, request: Value, profile: &str) {
    namespace.write(&format!("{name}.json"), request.to_string());
    let how = if profile.is_empty() {
        "-initca".to_owned()
    } else {
        format!("-ca ca.pem -ca-key ca-key.pem -config config.json -profile {profile}")
    };
    let made = namespace
        .tool("cfssl", &format!("gencert {how} {name}.json"))
        .ok()
        .json();
    namespace.write(&format!("{name}.pem"), text(&made["cert"]));
    namespace.write(&format!("{name}-key.pem"), text(&made["key"]));
}

#[test]
fn the_same_files_give_the_same_certificates() {
    let rsa = json!({"algo": "rsa", "size": 2048});
    let names = json!([{"C": "IT", "ST": "Italy", "L": "Milan", "O": "system:masters", "OU": "b"}, {"O": "second", "OU": "a"}]);
    let hosts = json!([
        "db.example.com",
        "*.db.ns.svc",
        "127.0.0.1",
        "::1",
        "ops@example.com"
    ]);
    for authority in [
        json!({"CN": "ca", "key": rsa, "names": names}),
        json!({"cn": "ca", "ca": {"expiry": "87600h"}}),
    ] {
        let namespace = Namespace::create();
        write_config(&namespace);
        let requests = [
            ("ca", authority, ""),
            (
                "peer",
                json!({"CN": "etcd", "key": rsa, "hosts": hosts, "names": names}),
                "both",
            ),
            (
                "root",
                json!({"CN": "root", "key": rsa, "hosts": [""], "names": [{"O": "system:masters"}]}),
                "client",
            ),
            (
                "web",
                json!({"CN": "web", "key": {"algo": "ecdsa", "size": 384}, "hosts": ["web"]}),
                "brief",
            ),
        ];
        let leaves = requests[1..].iter().map(|(name, _, profile)| {
            format!("{{secretName: {name}, cfssl: {{csr: {name}.json, config: config.json, profile: {profile}}}}}")
        });
        namespace.plan(&format!(
            "- {{name: c, pki: {{authority: {{secretName: ca, cfssl: {{csr: ca.json}}}}, certificates: [{}]}}}}",
            Vec::from_iter(leaves).join(", ")
        ));
        requests
            .iter()
            .for_each(|(name, request, profile)| cfssl(&namespace, name, request.clone(), profile));
        namespace.keystrap("deploy").ok();

        let essentials = |pem: &str| {
            let printed = x509(
                pem,
                "-subject -nameopt RFC2253 -ext keyUsage,extendedKeyUsage,subjectAltName",
            );
            let key = x509(pem, "-text")
                .lines()
                .find(|line| line.contains("Public-Key"))
                .unwrap()
                .to_owned();
            let words = printed
                .lines()
                .flat_map(|line| line.split(", "))
                .map(|word| word.trim().to_owned());
            let [start, end] = validity(pem);
            (
                std::collections::BTreeSet::from_iter(words.filter(|word| {
                    !word.is_empty() && !word.starts_with("X509v3 Subject Alt") && word != "DNS:"
                })),
                key,
                end - start,
            )
        };
        for (name, ..) in requests {
            assert_eq!(
                essentials(&namespace.secret(name)["tls.crt"]),
                essentials(&namespace.read(&format!("{name}.pem"))),
                "{name}"
            );
        }
    }
}

#[test]
fn a_field_that_cannot_be_honoured_is_named() {
    let namespace = Namespace::create();
    namespace.write(
        "ca.json",
        "{\n  \"CN\": \"ca\",\n  \"ca\": {\"backdate\": \"1h\"}\n}",
    );
    namespace.plan("- {name: c, pki: {authority: {secretName: ca, cfssl: {csr: ca.json}}}}");
    namespace
        .keystrap("deploy")
        .run()
        .exits(2)
        .says("ca.json:3:10: ca.backdate");
    namespace.write(
        "ca.json",
        r#"{"CN": "ca", "key": {"algo": "ecdsa", "size": 256.5}}"#,
    );
    namespace
        .keystrap("deploy")
        .run()
        .exits(2)
        .says("key.size: must be a whole number of bits");
}

/// What the Kamaji charts' Job is allowed.
const KAMAJI_ROLE: &str = "
- {apiGroups: [''], resources: [secrets], verbs: [create]}
- {apiGroups: [''], resources: [secrets], resourceNames: [etcd-certs, root-client-certs], verbs: [get, patch, delete]}
- {apiGroups: [apps], resources: [statefulsets], resourceNames: [etcd], verbs: [get, list, watch, patch]}";

/// The etcd chart's objects, changed to read the one Secret of that layout.
fn start_in_kamaji_layout(etcd: &Etcd) {
    let rendered = etcd
        .namespace
        .tool("helm", "template etcd --no-hooks --set keystrap.plan=null")
        .arg(repo("charts/etcd"))
        .ok()
        .stdout;
    let changes = [
        ("secretName: etcd-server", "secretName: etcd-certs"),
        ("secretName: etcd-peer", "secretName: etcd-certs"),
        ("server/tls.crt", "server/server.pem"),
        ("server/tls.key", "server/server-key.pem"),
        ("peer/tls.crt", "peer/peer.pem"),
        ("peer/tls.key", "peer/peer-key.pem"),
        ("etcd:peer", "etcd"),
    ];
    etcd.namespace.apply(
        &changes
            .iter()
            .fold(rendered, |text, (from, to)| text.replace(from, to)),
    );
}

#[test]
fn slow_kamajis_secrets_are_adopted_and_then_rotated_under_load() {
    let mut etcd = Etcd::prepare();
    etcd.client_secrets = ["root-client-certs", "etcd-certs"];
    let namespace = &etcd.namespace;
    let rsa = json!({"algo": "rsa", "size": 2048});
    let ns = &namespace.name;
    let peers = PODS.iter().flat_map(|pod| {
        [
            pod.to_string(),
            format!("{pod}.etcd"),
            format!("{pod}.etcd.{ns}.svc"),
            etcd.host(pod),
        ]
    });
    let servers = PODS.iter().map(|pod| etcd.host(pod)).chain(
        [
            "".into(),
            format!(".{ns}.svc"),
            format!(".{ns}.svc.cluster.local"),
        ]
        .map(|ending| format!("etcd-server{ending}")),
    );
    write_config(namespace);
    cfssl(
        namespace,
        "ca",
        json!({"CN": "Clastix CA", "key": rsa, "names": [{"C": "IT", "ST": "Italy", "L": "Milan"}]}),
        "",
    );
    cfssl(
        namespace,
        "peer",
        json!({"CN": "etcd", "key": rsa, "hosts": Vec::from_iter(peers.chain(["127.0.0.1".into()]))}),
        "both",
    );
    cfssl(
        namespace,
        "server",
        json!({"CN": "etcd", "key": rsa, "hosts": Vec::from_iter(servers.chain(["127.0.0.1".into()]))}),
        "both",
    );
    cfssl(
        namespace,
        "root",
        json!({"CN": "root", "key": rsa, "names": [{"O": "system:masters"}]}),
        "client",
    );
    let files = [
        "ca.crt=ca.pem",
        "ca.key=ca-key.pem",
        "peer.pem",
        "peer-key.pem",
        "server.pem",
        "server-key.pem",
    ]
    .join(" --from-file=");
    namespace
        .kubectl(&format!(
            "create secret generic etcd-certs --from-file={files}"
        ))
        .ok();
    namespace
        .kubectl("create secret tls root-client-certs --cert root.pem --key root-key.pem")
        .ok();
    start_in_kamaji_layout(&etcd);

    use_example(namespace, "kamaji");
    let before = namespace.secrets();
    let theirs = namespace.account("kamaji");
    theirs.grant(KAMAJI_ROLE);
    theirs.runs(etcd.keystrap("deploy")).ok().says("Adopted");
    assert!(namespace.secrets() == before && etcd.restarts() == [0; 3]);

    let writer = etcd.writer();
    namespace
        .least_account("job", "")
        .runs(etcd.keystrap("rotate --authority --overlap 0s"))
        .ok();
    writer.finish_unharmed();
    let after = namespace.secret("etcd-certs");
    assert!(
        after.keys().eq(before["etcd-certs"].keys())
            && after["ca.key"] != before["etcd-certs"]["ca.key"]
    );
    assert!(after["ca.key"].contains("BEGIN RSA PRIVATE") && etcd.restarts() == [2; 3]);
}

#[test]
fn the_kamaji_plan_issues_and_renews_under_the_role_of_those_charts() {
    let namespace = Namespace::create();
    use_example(&namespace, "kamaji");
    let account = namespace.account("kamaji");
    account.grant(KAMAJI_ROLE);
    account.keystrap("deploy --hook pre").ok();
    assert_eq!(
        Vec::from_iter(namespace.secret("root-client-certs").into_keys()),
        ["tls.crt", "tls.key"]
    );
    assert_eq!(
        Vec::from_iter(namespace.secret("etcd-certs").into_keys()),
        [
            "ca.crt",
            "ca.key",
            "peer-key.pem",
            "peer.pem",
            "server-key.pem",
            "server.pem"
        ]
    );
    namespace.apply(&workload("StatefulSet", "etcd", "etcd-certs", ""));
    namespace.set_ready("etcd-0", true);
    account.keystrap("deploy --only certs,members").ok();
    assert_eq!(account.keystrap("rotate").ok().changes().len(), 2);
}

#[test]
fn a_role_without_patch_adopts_nothing_and_the_error_names_the_verb() {
    let namespace = Namespace::create();
    use_example(&namespace, "kamaji");
    let account = namespace.account("kamaji");
    account.grant(&KAMAJI_ROLE.replace("[get, patch, delete]", "[get, delete]"));
    account.keystrap("deploy --hook pre").ok();
    namespace
        .kubectl("annotate secrets --all keystrap/owner- keystrap/state-")
        .ok();
    let before = namespace.secrets();
    account
        .keystrap("deploy --hook pre --timeout 5s")
        .run()
        .exits(1)
        .says("patch")
        .says("etcd-certs");
    assert!(namespace.secrets() == before);
}
