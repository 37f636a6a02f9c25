//! Material that other tools made, and CAs that someone else owns.

use testbed::{Namespace, documents, text, tls};

use crate::fixtures::*;

const CA_EXTENSIONS: &str = "-addext keyUsage=critical,keyCertSign,cRLSign";

/// A root CA from OpenSSL for the key in `ca.key`, in `ca.crt` and in the Secret `ca`.
fn openssl_ca(namespace: &Namespace, flags: &str) {
    openssl(
        namespace,
        &format!("req -x509 -days 3000 -key ca.key -out ca.crt {CA_EXTENSIONS} {flags}"),
    );
    namespace.put_secret(
        "ca",
        &[
            ("tls.crt", &namespace.read("ca.crt")),
            ("tls.key", &namespace.read("ca.key")),
        ],
    );
}

/// Issues under the CA in the Secret `ca`, which must stay byte for byte and satisfy OpenSSL, rustls and Go.
#[track_caller]
fn assert_signs(namespace: &Namespace, strictness: &str) {
    namespace.plan(&pki(""));
    let ca = namespace.secret("ca");
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        [
            "created secret/client Missing",
            "created secret/server Missing",
            "updated secret/ca Adopted"
        ]
    );
    assert!(namespace.secret("ca") == ca);
    let [server, client] = ["server", "client"].map(|name| namespace.secret(name));
    tls::handshake(&server["ca.crt"], pair(&server), "localhost", pair(&client)).unwrap();
    namespace.write("roots.pem", &server["ca.crt"]);
    namespace.write("leaf.pem", &server["tls.crt"]);
    openssl(
        namespace,
        &format!("verify {strictness} -purpose sslserver -CAfile roots.pem leaf.pem"),
    );

    // kubectl verifies with Go's crypto/x509, as etcd does.
    let config = tls::server(pair(&server), None);
    let hello = |_| std::future::ready(Some(testbed::server::respond(200, "verified")));
    let https = testbed::server::Server::start(Box::new(move || Some(config.clone())), hello);
    namespace
        .kubectl(&format!(
            "get --raw /hello --server https://127.0.0.1:{} --certificate-authority roots.pem",
            https.port
        ))
        .ok()
        .says("verified");
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
}

#[test]
fn a_ca_key_signs_in_any_encoding() {
    for generate in [
        "genrsa -traditional 2048",
        "genrsa 4096",
        // With a block of EC PARAMETERS before the key.
        "ecparam -genkey -name prime256v1",
        "ecparam -genkey -name secp384r1 -noout",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384",
        "genpkey -algorithm ED25519",
    ] {
        let namespace = Namespace::create();
        namespace.write("ca.key", openssl(&namespace, generate));
        openssl_ca(&namespace, "-subj /CN=theirs");
        assert_signs(&namespace, "-x509_strict");
    }
}

#[test]
fn a_ca_signs_whatever_its_subject_and_however_it_was_saved() {
    for (mask, flags, strictness) in [
        (
            "nombstr",
            "-subj /C=DE/O=a/OU=z/OU=b/CN=printable",
            "-x509_strict",
        ),
        ("pkix", "-utf8 -subj /O=Grüße/CN=字", "-x509_strict"),
        (
            "utf8only",
            "-subj /DC=com/DC=example/O=a+OU=b/emailAddress=ca@example.com",
            "-x509_strict",
        ),
        (
            "utf8only",
            "-subj /CN=no-identifier -addext subjectKeyIdentifier=none -addext authorityKeyIdentifier=none",
            "",
        ),
    ] {
        let namespace = Namespace::create();
        namespace.write(
            "ca.key",
            openssl(&namespace, "ecparam -genkey -name prime256v1"),
        );
        namespace.write(
            "request.cnf",
            format!("[req]\nstring_mask = {mask}\ndistinguished_name = name\n[name]\n"),
        );
        openssl_ca(
            &namespace,
            &format!("-config request.cnf -addext basicConstraints=critical,CA:TRUE {flags}"),
        );
        let [certificate, key] = [
            openssl(&namespace, "x509 -text -in ca.crt"),
            format!("Bag Attributes\n{}\nthe end", namespace.read("ca.key")),
        ]
        .map(|text| text.replace('\n', "\r\n"));
        namespace.put_secret("ca", &[("tls.crt", &certificate), ("tls.key", &key)]);
        assert_signs(&namespace, strictness);
    }
}

#[test]
fn helms_gen_ca_is_adopted_with_its_leaf() {
    let namespace = Namespace::create();
    let secret = |name: &str, value: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{tls.crt: {{{{ toJson {value}.Cert }}}}, tls.key: {{{{ toJson {value}.Key }}}} }} }}\n"
        )
    };
    let generate = r#"{{ $ca := genCA "helm-ca" 3650 }}{{ $leaf := genSignedCert "web" nil (list "web.ns.svc") 365 $ca }}"#;
    chart(
        &namespace,
        "old",
        "1.0.0",
        &format!(
            "{generate}\n{}{}",
            secret("ca", "$ca"),
            secret("web", "$leaf")
        ),
    );
    let rendered = namespace.tool("helm", "template old old").ok().stdout;
    namespace.apply(&rendered);
    assert_signs(&namespace, "");

    edit(
        &namespace,
        "plan.yaml",
        "certificates:",
        "certificates:\n      - {secretName: web, profile: peer, commonName: web, dnsNames: [web.ns.svc], keys: {ca: ''}}",
    );
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        ["updated secret/web Adopted"]
    );
    assert_eq!(
        namespace.secret("web")["tls.crt"],
        text(&documents(&rendered)[1]["stringData"]["tls.crt"])
    );
}

#[test]
fn a_key_that_cannot_be_used_is_named_for_what_it_is() {
    for (convert, cause) in [
        (
            "rsa -in good.key -traditional -des3 -passout pass:sesame",
            "encrypted",
        ),
        (
            "pkcs8 -in good.key -topk8 -passout pass:sesame",
            "encrypted",
        ),
        ("genrsa 1024", "unsupported"),
        ("ecparam -genkey -name secp256k1", "unsupported"),
    ] {
        let namespace = with_plan(&pki(""));
        namespace.write("good.key", openssl(&namespace, "genrsa 2048"));
        namespace.write("ca.key", namespace.read("good.key"));
        openssl_ca(&namespace, "-subj /CN=theirs");
        let key = openssl(&namespace, convert);
        namespace.put_secret("ca", &[("tls.key", &key)]);
        let refused = namespace
            .keystrap("deploy -v")
            .run()
            .exits(3)
            .says(cause)
            .to_string();
        assert!(
            !key.lines()
                .any(|line| line.len() == 64 && refused.contains(line))
        );
        assert!(namespace.names("secrets") == ["ca"] && namespace.secret("ca")["tls.key"] == key);
    }
}

#[test]
fn renewal_keeps_the_serial_that_an_adopted_leaf_names() {
    let namespace = Namespace::create();
    namespace.write(
        "ca.key",
        openssl(&namespace, "ecparam -genkey -name prime256v1"),
    );
    openssl_ca(
        &namespace,
        &format!("-subj /CN=theirs {}", date_flags([-9000, 900])),
    );
    let extensions = "-addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth -addext keyUsage=digitalSignature -addext authorityKeyIdentifier=keyid,issuer:always";
    let leaf = openssl(
        &namespace,
        &format!(
            "req -x509 -newkey ed25519 -noenc -keyout leaf.key -CA ca.crt -CAkey ca.key -days 30 -subj /CN=client {extensions}"
        ),
    );
    namespace.put_secret(
        "client",
        &[("tls.crt", &leaf), ("tls.key", &namespace.read("leaf.key"))],
    );
    namespace.plan(&pki(""));
    namespace.keystrap("deploy").ok().says("renewed");
    assert_eq!(namespace.secret("client")["tls.crt"], leaf);
    verify(
        &namespace,
        &namespace.secret("ca")["tls.crt"],
        &leaf,
        "-purpose sslclient",
    )
    .ok();
}

#[test]
fn an_external_intermediate_signs_and_is_never_written_to() {
    let namespace = Namespace::create();
    let new_ca =
        format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc {CA_EXTENSIONS}");
    openssl(
        &namespace,
        &format!("{new_ca} -days 900 -subj /CN=root -keyout root.key -out root.crt"),
    );
    let middle = openssl(
        &namespace,
        &format!(
            "{new_ca} -days 10 -subj /CN=middle -keyout middle.key -CA root.crt -CAkey root.key"
        ),
    );
    namespace.plan(&pki("").replace("overlap: 0s", "external: true"));
    namespace
        .keystrap("deploy")
        .run()
        .exits(1)
        .says("not there yet");
    namespace.put_secret(
        "ca",
        &[
            ("tls.crt", &middle),
            ("tls.key", &namespace.read("middle.key")),
            ("ca.crt", &namespace.read("root.crt")),
        ],
    );
    let before = namespace.get("secrets/ca");

    let account = namespace.least_account("job", "");
    account.keystrap("deploy").ok();
    let [server, client] = ["server", "client"].map(|name| namespace.secret(name));
    assert_eq!(server["ca.crt"], namespace.read("root.crt"));
    assert!(
        server["tls.crt"].ends_with(&middle)
            && x509(&server["tls.crt"], "-enddate") == x509(&middle, "-enddate")
    );
    tls::handshake(&server["ca.crt"], pair(&server), "localhost", pair(&client)).unwrap();
    verify(
        &namespace,
        &server["ca.crt"],
        &server["tls.crt"],
        "-purpose sslserver",
    )
    .ok();
    assert_eq!(account.keystrap("deploy").ok().changes(), NONE);
    account
        .keystrap("rotate --authority")
        .run()
        .exits(3)
        .says("external");
    assert_eq!(namespace.get("secrets/ca"), before);

    let expired = openssl(
        &namespace,
        &format!("x509 -in root.crt -key root.key {}", date_flags([-48, -24])),
    );
    namespace.put_secret("ca", &[("ca.crt", &expired)]);
    account
        .keystrap("rotate")
        .run()
        .exits(3)
        .says("the CA in secret/ca")
        .says("expired on");
    namespace.put_secret("ca", &[("ca.crt", &namespace.read("root.crt"))]);
    account.keystrap("rotate").ok();
}
