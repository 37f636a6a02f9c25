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
