//! What other TLS implementations make of the certificates.

use std::collections::BTreeSet;

use testbed::{Namespace, eventually, free_port, tls};

use crate::fixtures::*;

const PYTHON_HANDSHAKE: &str = "
import socket, ssl, threading
server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile='server/ca.crt')
server.verify_mode = ssl.CERT_REQUIRED
server.load_cert_chain('server/tls.crt', 'server/tls.key')
client = ssl.create_default_context(cafile='client/ca.crt')
client.load_cert_chain('client/tls.crt', 'client/tls.key')
assert client.verify_flags & server.verify_flags & ssl.VERIFY_X509_STRICT
near, far = socket.socketpair()
threading.Thread(target=lambda: server.wrap_socket(far, server_side=True).send(b'trusted')).start()
print(client.wrap_socket(near, server_hostname='localhost').recv(7).decode())
";

const JAVA_KEY_FACTORY: &str = r#"
class Load {
    public static void main(String[] arguments) throws Exception {
        String body = java.nio.file.Files.readString(java.nio.file.Path.of(arguments[0])).replaceAll("-----.*", "");
        var spec = new java.security.spec.PKCS8EncodedKeySpec(java.util.Base64.getMimeDecoder().decode(body));
        System.out.print(java.security.KeyFactory.getInstance(arguments[1]).generatePrivate(spec).getFormat());
    }
}"#;

#[test]
fn every_key_type_satisfies_openssl_rustls_and_python() {
    let mut serials = BTreeSet::new();
    for (key, shown) in [
        ("", "P-256"),
        ("algorithm: ECDSA, size: 384", "P-384"),
        ("algorithm: RSA", "2048 bit"),
        ("algorithm: RSA, size: 3072, encoding: PKCS1", "3072 bit"),
        ("algorithm: RSA, size: 4096", "4096 bit"),
        ("algorithm: Ed25519", "ED25519"),
    ] {
        let namespace = deployed(&pki(&format!("privateKey: {{{key}}}")));
        assert_one_ca(&namespace);
        let [ca, server, client] = ["ca", "server", "client"].map(|name| namespace.secret(name));
        // As seen by a clock that runs four minutes behind.
        let earlier = jiff::Timestamp::now().as_second() - 240;
        verify(
            &namespace,
            &ca["tls.crt"],
            &server["tls.crt"],
            &format!("-purpose sslserver -verify_hostname localhost -attime {earlier}"),
        )
        .ok();
        verify(
            &namespace,
            &ca["tls.crt"],
            &client["tls.crt"],
            "-purpose sslclient",
        )
        .ok();
        verify(
            &namespace,
            &ca["tls.crt"],
            &client["tls.crt"],
            "-purpose sslserver",
        )
        .run()
        .exits(2)
        .says("unsuitable certificate purpose");
        assert!(tls::handshake(&ca["tls.crt"], pair(&server), "localhost", pair(&server)).is_err());
        for secret in [&ca, &server, &client] {
            let text = x509(&secret["tls.crt"], "-text");
            assert!(
                text.contains(shown)
                    && text.contains("Subject Key Identifier")
                    && !text.contains("Negative"),
                "{text}"
            );
            assert!(secret == &ca || text.contains("Authority Key Identifier"));
            let serial = x509(&secret["tls.crt"], "-serial");
            assert!(serial.trim().len() == "serial=".len() + 32 && serials.insert(serial));
        }
        ["server", "client"]
            .iter()
            .for_each(|secret| namespace.mount(secret));
        assert_eq!(
            namespace
                .tool("python3.13", "-")
                .stdin(PYTHON_HANDSHAKE)
                .ok()
                .stdout,
            "trusted\n"
        );
    }
}

#[test]
fn no_leaf_outlives_its_ca() {
    let namespace = with_plan(
        &pki("")
            .replace("overlap: 0s", "duration: 10d")
            .replace("profile: server", "profile: server, duration: 365d"),
    );
    namespace.keystrap("deploy").ok();
    let end = |name: &str| x509(&namespace.secret(name)["tls.crt"], "-enddate");
    assert_eq!(end("server"), end("ca"));
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
}

#[test]
fn java_loads_the_same_key_once_it_is_encoded_as_pkcs8() {
    for (algorithm, factory, label) in [
        ("ECDSA", "EC", "BEGIN EC PRIVATE"),
        ("RSA", "RSA", "BEGIN RSA PRIVATE"),
    ] {
        let namespace = with_plan(&pki("").replace(
            "profile: server",
            &format!("profile: server, privateKey: {{algorithm: {algorithm}, encoding: PKCS1}}"),
        ));
        namespace.keystrap("deploy").ok();
        let before = namespace.secret("server");
        assert!(before["tls.key"].contains(label));
        edit(&namespace, "plan.yaml", "PKCS1", "PKCS8");
        assert_eq!(
            namespace.keystrap("deploy").ok().changes(),
            ["updated secret/server SpecChanged"]
        );
        assert_eq!(namespace.secret("server")["tls.crt"], before["tls.crt"]);
        assert_one_ca(&namespace);
        namespace.mount("server");
        namespace.write("Load.java", JAVA_KEY_FACTORY);
        assert_eq!(
            namespace
                .tool("java", &format!("Load.java server/tls.key {factory}"))
                .ok()
                .stdout,
            "PKCS#8"
        );
    }
}

#[test]
fn postgresql_accepts_the_examples_client_under_verify_full() {
    let namespace = Namespace::create();
    let port = free_port();
    use_example(&namespace, "postgresql");
    namespace.keystrap("deploy --only certs").ok();
    ["postgresql-server", "postgresql-app"]
        .iter()
        .for_each(|secret| namespace.mount(secret));
    let run = |program: &str, line: &str| as_postgres(&namespace, program, line);
    run("initdb", "--no-sync --auth trust -D data").ok();
    namespace.write("data/pg_hba.conf", "hostssl all all all cert\n");
    let files = "-c ssl_cert_file=../postgresql-server/tls.crt -c ssl_key_file=../postgresql-server/tls.key -c ssl_ca_file=../postgresql-server/ca.crt";
    let mut server = run(
        "postgres",
        &format!("-D data -h 127.0.0.1 -p {port} -c unix_socket_directories= -c ssl=on {files}"),
    )
    .spawn();
    server.wait_for_log("ready to accept connections");

    let query = |host: &str, certificate: &str| {
        let tls = format!(
            "sslmode=verify-full sslrootcert=postgresql-app/ca.crt sslcert={certificate} sslkey=postgresql-app/tls.key"
        );
        run("psql", "-Atc")
            .arg("select client_dn from pg_stat_ssl where pid = pg_backend_pid()")
            .arg(format!(
                "host={host} port={port} dbname=postgres user=app {tls}"
            ))
            .run()
    };
    let service = format!("postgresql.{}.svc", namespace.name);
    assert_eq!(
        query(&service, "postgresql-app/tls.crt").exits(0).stdout,
        "/CN=app\n"
    );
    query(&service, "none")
        .exits(2)
        .says("requires a valid client certificate");
    query("elsewhere", "postgresql-app/tls.crt")
        .exits(2)
        .says("does not match host name");
    server.terminate_wrapped();
    eventually("PostgreSQL has stopped", || server.code().is_some());
}
