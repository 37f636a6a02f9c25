//! Intermediates, path lengths, literal subjects and kept keys.

use testbed::service::{Kind, Service};
use testbed::{Namespace, Reply, tls};

use crate::dry_run::foretold;
use crate::fixtures::*;

/// A root, whose intermediate `ca` signs the leaves of `pki`.
fn under_a_root(root: &str, intermediate: &str) -> String {
    let own = format!(
        "- {{name: root, pki: {{authority: {{secretName: root, overlap: 0s, {root}}}, certificates: [{{secretName: ca, isCA: true, {intermediate}}}]}}}}\n"
    );
    own + &pki("").replace("overlap: 0s", "external: true")
}

#[track_caller]
fn assert_chain(namespace: &Namespace) {
    let [root, server, client] = ["root", "server", "client"].map(|name| namespace.secret(name));
    assert_eq!(server["ca.crt"], root["tls.crt"]);
    verify(
        namespace,
        &server["ca.crt"],
        &server["tls.crt"],
        "-purpose sslserver",
    )
    .ok();
    tls::handshake(&client["ca.crt"], pair(&server), "localhost", pair(&client)).unwrap();
}

#[test]
fn openssl_verifies_the_chain_and_enforces_its_path_length() {
    let namespace = with_plan(&under_a_root("maxPathLen: 2", "maxPathLen: 0"));
    assert_eq!(foretold(&namespace, "deploy").len(), 4);
    assert_chain(&namespace);

    namespace.mount("ca");
    let new = "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -x509";
    openssl(
        &namespace,
        &format!(
            "{new} -subj /CN=sub -CA ca/tls.crt -CAkey ca/tls.key -keyout sub.key -out sub.crt -addext keyUsage=keyCertSign"
        ),
    );
    let leaf = openssl(
        &namespace,
        &format!(
            "{new} -subj /CN=leaf -CA sub.crt -CAkey sub.key -keyout leaf.key -addext basicConstraints=CA:FALSE"
        ),
    );
    let chain = leaf + &namespace.read("sub.crt") + &namespace.read("ca/tls.crt");
    verify(&namespace, &namespace.secret("root")["tls.crt"], &chain, "")
        .run()
        .exits(2)
        .says("path length constraint exceeded");

    edit(&namespace, "plan.yaml", "profile: client,", "isCA: true,");
    namespace
        .keystrap("deploy")
        .run()
        .exits(2)
        .says("a CA above it has the maxPathLen 0, and this chain needs 1");
    edit(&namespace, "plan.yaml", "maxPathLen: 0", "maxPathLen: 1");
    namespace.keystrap("deploy").ok();

    // A successor keeps the limit, also where the plan no longer states it.
    edit(&namespace, "plan.yaml", "maxPathLen: 2", "");
    namespace.keystrap("rotate --authority").ok();
    assert!(x509(&namespace.secret("root")["tls.crt"], "-text").contains("pathlen:2"));
}

#[test]
fn usages_of_an_intermediate_that_rule_out_its_leaves_are_refused_before_any_write() {
    with_plan(&under_a_root("", "usages: [client auth]"))
        .keystrap("validate")
        .run()
        .exits(2)
        .says("rule out those of server");
}

#[test]
fn a_root_and_the_components_under_it_rotate_as_one() {
    let on_the_root =
        under_a_root("", "").replace("secretName: ca, external", "secretName: root, external");
    for plan in [under_a_root("", ""), on_the_root] {
        let namespace = deployed(&plan);
        let key = namespace.secret("ca")["tls.key"].clone();
        namespace
            .keystrap("rotate --authority --only certs")
            .run()
            .exits(3)
            .says("--only root");
        for line in ["--until trust --only root", "--until switch", ""] {
            let before = namespace.secret("client");
            foretold(&namespace, &format!("rotate --authority {line}"));
            let server = namespace.secret("server");
            verify(&namespace, &before["ca.crt"], &server["tls.crt"], "").ok();
            verify(&namespace, &server["ca.crt"], &before["tls.crt"], "").ok();
        }
        assert_chain(&namespace);
        assert_eq!(namespace.secret("ca")["tls.key"], key);
        namespace
            .keystrap("rotate --authority --force")
            .ok()
            .says("rotate --key ca/tls.key");
        assert_chain(&namespace);

        namespace
            .keystrap("rotate --key root/tls.key")
            .run()
            .exits(2)
            .says("--authority");
        namespace.keystrap("rotate --key ca/tls.key").ok();
        assert_ne!(namespace.secret("ca")["tls.key"], key);
        assert_chain(&namespace);
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    }
}

#[test]
fn slow_real_servers_under_an_intermediate_lose_no_handshake_while_the_root_rotates() {
    side_by_side(testbed::sample([Kind::Nginx, Kind::Nats], 1), |kind| {
        let name = kind.name();
        let root = format!(
            "components:\n  - {{name: root, pki: {{authority: {{secretName: root, overlap: 0s}}, certificates: [{{secretName: {name}-ca, isCA: true}}]}}}}"
        );
        let own = format!("secretName: {name}-ca\n");
        let external = format!("secretName: {name}-ca\n        external: true\n");
        let service = Service::start_with(kind, &[(&own, &external), ("components:", &root)]);
        let account = service.namespace.least_account("job", "--only root");
        let caller = service.caller();
        let mut retired = service.client();
        for line in ["--authority --until switch", "--abort", "--authority"] {
            account.keystrap(&format!("rotate --only root {line}")).ok();
        }
        caller.finish_unharmed();
        retired.insert("ca.crt".into(), service.client()["ca.crt"].clone());
        assert!(
            service
                .call(&retired)
                .iter()
                .all(|reply| matches!(reply, Reply::Refused(_)))
        );
    });
}

#[test]
fn a_literal_subject_is_issued_exactly_and_a_kept_key_stays() {
    let subject = "CN=web+UID=a\\,b,OU=who?,DC=corp,DC=example,DC=org";
    let fields = format!("literalSubject: '{subject}', privateKey: {{rotationPolicy: Never}}");
    let namespace = deployed(&pki("").replace("commonName: client", &fields).replace(
        "overlap: 0s",
        "overlap: 0s, literalSubject: 'CN=ca, DC=org'",
    ));
    let before = namespace.secret("client");
    let shown = x509(&before["tls.crt"], "-subject -nameopt RFC2253,show_type");
    assert_eq!(shown.matches("DC=IA5STRING:").count(), 3);
    assert_eq!(
        shown
            .replace("IA5STRING:", "")
            .replace("PRINTABLESTRING:", "")
            .replace("UID=a\\,b+CN=web", "CN=web+UID=a\\,b"),
        format!("subject={subject}\n")
    );
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);

    namespace
        .keystrap("rotate --authority")
        .ok()
        .says("tls.key of secret/client");
    edit(
        &namespace,
        "plan.yaml",
        "rotationPolicy:",
        "algorithm: Ed25519, rotationPolicy:",
    );
    let run = namespace.keystrap("rotate").ok().says("is kept until");
    assert!(!run.stderr.contains("differs from the plan"));
    let after = namespace.secret("client");
    assert!(after["tls.key"] == before["tls.key"] && after["tls.crt"] != before["tls.crt"]);
    assert_eq!(
        namespace
            .keystrap("rotate --key client/tls.key")
            .ok()
            .changes(),
        ["updated secret/client Requested"]
    );
    assert!(x509(&namespace.secret("client")["tls.crt"], "-text").contains("ED25519"));

    namespace.put_secret("client", &[("tls.key", "")]);
    let refusal = namespace
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("is to be kept");
    assert_eq!(refusal.changes(), NONE);
    follow_advice(&namespace, &refusal);
    assert_one_ca(&namespace);
}

#[test]
fn cfssls_path_length_and_email_address_are_honoured() {
    let namespace =
        with_plan("- {name: c, pki: {authority: {secretName: ca, cfssl: {csr: ca.json}}}}");
    for (section, shown) in [
        (r#""pathlen": 2"#, "pathlen:2"),
        (r#""pathlen": 0, "pathlenzero": true"#, "pathlen:0"),
    ] {
        namespace.write("ca.json", format!(r#"{{"CN": "ca", "names": [{{"O": "o", "E": "a@example.org"}}], "ca": {{{section}}}}}"#));
        namespace.keystrap("rotate --authority --force").ok();
        let text = x509(&namespace.secret("ca")["tls.crt"], "-text");
        assert!(
            text.contains(shown) && text.contains("emailAddress=a@example.org"),
            "{text}"
        );
    }
}
