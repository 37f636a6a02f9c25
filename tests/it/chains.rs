//! A chain that others made counts as a whole.

use testbed::Namespace;

use crate::fixtures::*;

const IS_CA: &str = "-addext basicConstraints=critical,CA:TRUE";

/// A certificate for `NAME.key`, which is made if it is missing. The last one made is in `NAME.crt`.
fn certify(namespace: &Namespace, name: &str, issuer: &str, flags: &str) -> String {
    if !namespace.path(&format!("{name}.key")).exists() {
        openssl(
            namespace,
            &format!("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {name}.key"),
        );
    }
    let signer = if issuer == name {
        String::new()
    } else {
        format!("-CA {issuer}.crt -CAkey {issuer}.key")
    };
    let pem = openssl(
        namespace,
        &format!("req -config /dev/null -x509 -subj /CN={name} -key {name}.key {signer} {flags}"),
    );
    namespace.write(&format!("{name}.crt"), &pem);
    pem
}

fn store_middle(namespace: &Namespace, roots: &str) {
    namespace.plan(&pki("").replace("overlap: 0s", "external: true"));
    namespace.put_secret(
        "ca",
        &[
            ("tls.crt", &namespace.read("middle.crt")),
            ("tls.key", &namespace.read("middle.key")),
            ("ca.crt", roots),
        ],
    );
}

#[test]
fn nothing_is_signed_under_a_root_that_rules_it_out() {
    for (flags, cause) in [
        (format!("{IS_CA},pathlen:0"), "path length 0"),
        (
            format!("{IS_CA} {}", date_flags([48, 96])),
            "not valid before",
        ),
        (
            format!("{IS_CA} -addext extendedKeyUsage=emailProtection"),
            "extended key usage",
        ),
        (
            "-addext basicConstraints=CA:FALSE".to_owned(),
            "not marked as a CA",
        ),
    ] {
        let namespace = Namespace::create();
        let root = certify(&namespace, "root", "root", &flags);
        certify(&namespace, "middle", "root", IS_CA);
        store_middle(&namespace, &root);
        for line in ["deploy", "deploy --dry-run", "status"] {
            namespace.keystrap(line).run().exits(1).says(cause);
        }
        assert_eq!(namespace.names("secrets"), ["ca"]);
        store_middle(
            &namespace,
            &certify(&namespace, "root", "root", &format!("{IS_CA},pathlen:1")),
        );
        namespace.keystrap("deploy").ok();
    }
}

#[test]
fn of_several_paths_the_sound_one_is_taken() {
    let namespace = Namespace::create();
    let expired = format!("{IS_CA} {}", date_flags([-48, -24]));
    let old = certify(&namespace, "old", "old", &expired);
    let crossed = certify(&namespace, "root", "old", IS_CA);
    let earlier = certify(&namespace, "root", "root", &expired);
    let root = certify(&namespace, "root", "root", IS_CA);
    certify(&namespace, "middle", "root", IS_CA);
    store_middle(&namespace, &[crossed, old, earlier, root].concat());
    namespace.keystrap("deploy").ok();
    namespace.write("chain.pem", &namespace.secret("server")["tls.crt"]);
    namespace
        .tool(
            "openssl",
            "verify -CAfile root.crt -untrusted chain.pem chain.pem",
        )
        .ok();
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
}

#[test]
fn a_renewal_keeps_all_of_an_adopted_subject() {
    let namespace = deployed(&pki(""));
    namespace.write("ca.crt", &namespace.secret("ca")["tls.crt"]);
    namespace.write("ca.key", &namespace.secret("ca")["tls.key"]);
    let subject = "-subj /DC=org/OU=a/OU=b/CN=client/UID=7/emailAddress=a@example.org";
    let adopted = certify(&namespace, "client", "ca", subject);
    namespace.put_secret(
        "client",
        &[
            ("tls.crt", &adopted),
            ("tls.key", &namespace.read("client.key")),
        ],
    );
    namespace.keystrap("rotate").ok();
    let renewed = &namespace.secret("client")["tls.crt"];
    let shown = "-subject -nameopt RFC2253,show_type";
    assert!(*renewed != adopted);
    assert_eq!(x509(renewed, shown), x509(&adopted, shown));
}

#[test]
fn an_own_intermediate_that_has_expired_is_left_by_the_command_that_is_named() {
    let namespace = Namespace::create();
    let root = certify(&namespace, "root", "root", IS_CA);
    certify(
        &namespace,
        "middle",
        "root",
        &format!("{IS_CA} {}", date_flags([-48, -24])),
    );
    store_middle(&namespace, &root);
    namespace.plan(&pki(""));
    follow_advice(&namespace, &namespace.keystrap("deploy").run().exits(3));
    namespace.keystrap("status").ok();
}

#[test]
fn a_ca_is_due_by_the_end_of_its_chain() {
    let namespace = Namespace::create();
    let root = certify(&namespace, "root", "root", &format!("{IS_CA} -days 10"));
    certify(&namespace, "middle", "root", &format!("{IS_CA} -days 3000"));
    store_middle(&namespace, &root);
    let report = namespace
        .keystrap("deploy")
        .ok()
        .says("only its own issuer or owner can renew it")
        .json();
    let rows = &report["components"][0]["certificates"];
    assert_eq!(rows[0]["state"], "Due");
    assert!(rows[0]["renewAt"].as_str() < rows[0]["notAfter"].as_str());

    // An adopted leaf ends with its chain too.
    let adopted = certify(
        &namespace,
        "client",
        "middle",
        "-days 300 -addext extendedKeyUsage=clientAuth",
    );
    namespace.put_secret(
        "client",
        &[
            ("tls.crt", &adopted),
            ("tls.key", &namespace.read("client.key")),
        ],
    );
    assert_eq!(
        namespace.keystrap("status").run().json()["components"][0]["certificates"][2]["notAfter"],
        rows[0]["notAfter"]
    );
}

#[test]
fn a_leaf_of_a_cross_signed_ca_carries_each_path() {
    let namespace = Namespace::create();
    let roots = ["one", "two"].map(|name| certify(&namespace, name, name, IS_CA));
    let copies = ["one", "two"].map(|root| certify(&namespace, "middle", root, IS_CA));
    namespace.write("middle.crt", copies.concat());
    store_middle(&namespace, &roots.concat());
    namespace.keystrap("deploy").ok();
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    let server = namespace.secret("server");
    let client = namespace.secret("client");
    for root in &roots {
        testbed::tls::handshake(root, pair(&server), "localhost", pair(&client)).unwrap();
    }
}

#[test]
fn a_chain_that_clients_would_not_follow_is_refused_before_any_write() {
    let nested = |depth: usize, limit: &str| {
        let component = |place: usize| {
            let leaf = if place < depth {
                format!("isCA: true, {limit}")
            } else {
                "profile: client, commonName: a".to_owned()
            };
            format!(
                "- {{name: c{place}, pki: {{authority: {{secretName: s{place}, external: {}}}, certificates: [{{secretName: s{}, {leaf}}}]}}}}\n",
                place > 0,
                place + 1
            )
        };
        with_plan(&String::from_iter((0..=depth).map(component)))
    };
    nested(8, "")
        .keystrap("deploy")
        .run()
        .exits(2)
        .says("limit of 6 intermediates");
    nested(2, "maxPathLen: 0")
        .keystrap("deploy")
        .run()
        .exits(2)
        .says("maxPathLen 0");
    let namespace = nested(6, "");
    namespace.keystrap("deploy").ok();
    verify(
        &namespace,
        &namespace.secret("s0")["tls.crt"],
        &namespace.secret("s7")["tls.crt"],
        "",
    )
    .ok();
}

#[test]
fn an_intermediate_without_its_root_is_named_until_the_root_is_added() {
    let namespace = Namespace::create();
    let flags = format!("{IS_CA} -addext keyUsage=critical,keyCertSign");
    let root = certify(&namespace, "root", "root", &flags);
    let middle = certify(&namespace, "middle", "root", &flags);
    store_middle(&namespace, "");
    let words = "add the root after its certificate";
    namespace.keystrap("deploy").ok().says(words);

    namespace.write("middle.crt", middle + &root);
    store_middle(&namespace, "");
    assert!(!namespace.keystrap("deploy").ok().stdout.contains(words));
    let server = namespace.secret("server");
    verify(&namespace, &server["ca.crt"], &server["tls.crt"], "").ok();
}
