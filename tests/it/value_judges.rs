//! What other programs make of the generated values.

use testbed::{Namespace, eventually, free_port};

use crate::fixtures::*;

/// Takes a password, and the folders of a server and a client.
const JAVA_HANDSHAKE: &str = r#"
import java.security.KeyStore;
import javax.net.ssl.*;
class Shake {
    static SSLContext context(String folder, char[] password) throws Exception {
        var keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(KeyStore.getInstance(new java.io.File(folder, "keystore.p12"), password), password);
        // As servers do that know only the older type.
        var store = KeyStore.getInstance("JKS");
        store.load(new java.io.FileInputStream(folder + "/truststore.p12"), password);
        var trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
        return context;
    }

    public static void main(String[] arguments) throws Exception {
        var loopback = java.net.InetAddress.getLoopbackAddress();
        for (int place = 1; place < arguments.length; place += 2) {
            var server = (SSLServerSocket) context(arguments[place], arguments[0].toCharArray()).getServerSocketFactory().createServerSocket(0, 1, loopback);
            server.setNeedClientAuth(true);
            new Thread(() -> { try (var peer = server.accept()) { peer.getOutputStream().write(1); } catch (Exception refused) {} }).start();
            try (var client = context(arguments[place + 1], arguments[0].toCharArray()).getSocketFactory().createSocket(loopback, server.getLocalPort())) {
                System.out.println(client.getInputStream().read() == 1 ? "trusted" : "refused");
            } catch (java.io.IOException refused) {
                System.out.println("refused");
            }
        }
    }
}"#;

const PYTHON_TOKENS: &str = "
import json, jwt, pathlib
read = lambda key: pathlib.Path('supabase-jwt', key).read_text()
for key, asymmetric, role in [('anonKey', 'anonKeyAsymmetric', 'anon'), ('serviceKey', 'serviceRoleKeyAsymmetric', 'service_role')]:
    claims = jwt.decode(read(key), read('secret'), ['HS256'], issuer='supabase')
    assert claims['role'] == role and claims['exp'] - claims['iat'] == 1825 * 86400 + 300
    token = read(asymmetric)
    public = jwt.PyJWKSet.from_json(read('jwtJwks'))[jwt.get_unverified_header(token)['kid']]
    assert jwt.decode(token, public, ['ES256'])['role'] == role
assert read('publishableKey').startswith('sb_publishable_') and read('secretKey').startswith('sb_secret_')
# Supabase's auth server starts only if exactly one key is marked for signing.
assert ['sign' in key.get('key_ops', []) for key in json.loads(read('jwtKeys'))] == [True, False]
assert jwt.PyJWK(json.loads(read('jwtKeys'))[1]).key == read('secret').encode()
for folder in pathlib.Path().glob('key-*'):
    token, private = (folder / 'token').read_text(), jwt.PyJWK.from_json((folder / 'jwk').read_text())
    for signed in [token, jwt.encode({'sub': 'a'}, private.key, private.algorithm_name)]:
        assert jwt.decode(signed, (folder / 'public.pem').read_text(), [private.algorithm_name])['sub'] == 'a'
    print(private.algorithm_name)
";

const KEY_TYPES: [&str; 4] = ["algorithm: Ed25519", "size: 256", "size: 384", "size: 2048"];

#[test]
fn postgresql_logs_in_by_a_generated_url() {
    let namespace = Namespace::create();
    let port = free_port();
    namespace.plan(&format!(
        "- {{name: p, secrets: {{items: [{{secretName: db, data: {{password: {{random: {{length: 90, characters: '@:/?# %'}}}},
            uri: 'postgresql://app:$(password | url)@127.0.0.1:{port}/postgres'}}}}]}}}}"
    ));
    namespace.keystrap("deploy").ok();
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
    let query = || {
        run("psql", "-wAtc")
            .arg("select user")
            .arg(&namespace.secret("db")["uri"])
            .run()
    };
    assert_eq!(query().exits(0).stdout, "app\n");
    namespace.keystrap("rotate --key db/password").ok();
    query().exits(2).says("password authentication failed");
    server.terminate_wrapped();
    eventually("PostgreSQL has stopped", || server.code().is_some());
}

#[test]
fn ssh_keygen_and_a_jwt_library_take_each_key_type() {
    let namespace = Namespace::create();
    let data = "id.pub: $(id | ssh), public.pem: $(id | publicKey), jwk: $(id | jwk), token: {jwt: {key: $(id), claims: {sub: a}}}";
    let item = |(place, key): (usize, &&str)| {
        format!(
            "{{secretName: key-{place}, data: {{id: {{privateKey: {{{key}, encoding: OpenSSH}}}}, {data}}}}}"
        )
    };
    let items: Vec<String> = KEY_TYPES.iter().enumerate().map(item).collect();
    namespace.plan(&format!("- {{name: k, secrets: {{items: [{}, {{secretName: key-4, data: {{id: {{privateKey: }}, {data}}}}}]}}}}", items.join(", ")));
    namespace
        .tool("ssh-keygen", "-q -t rsa -b 2048 -C root@host -f theirs -N")
        .arg("")
        .ok();
    namespace.put_secret(
        "key-4",
        &[
            ("id", &namespace.read("theirs")),
            ("id.pub", &namespace.read("theirs.pub")),
        ],
    );
    namespace.keystrap("deploy").ok();
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    for secret in (0..5).map(|place| format!("key-{place}")) {
        namespace.mount(&secret);
        let public = namespace
            .tool("ssh-keygen", &format!("-y -f {secret}/id"))
            .ok()
            .stdout;
        assert_eq!(public.trim(), namespace.secret(&secret)["id.pub"].trim());
        // Signing uses the private numbers, which reading alone leaves unchecked.
        let signature = namespace
            .tool("ssh-keygen", &format!("-Y sign -n test -f {secret}/id"))
            .stdin("text")
            .ok()
            .stdout;
        namespace.write("signature", signature);
        namespace
            .tool("ssh-keygen", "-Y check-novalidate -n test -s signature")
            .stdin("text")
            .ok();
    }

    use_example(&namespace, "supabase");
    namespace.keystrap("deploy").ok();
    namespace.mount("supabase-jwt");
    let judged = namespace
        .tool("python3.13", "-")
        .stdin(PYTHON_TOKENS)
        .ok()
        .stdout;
    let mut algorithms: Vec<&str> = judged.lines().collect();
    algorithms.sort_unstable();
    assert_eq!(algorithms, ["ES256", "ES384", "EdDSA", "RS256", "RS256"]);
}

#[test]
fn java_shakes_hands_with_the_stores_through_a_rotation() {
    let stores = "data: {keystore.p12: {keyStore: {password: $(db/password)}}, truststore.p12: {trustStore: {password: $(db/password)}}}, profile:";
    let plan = pki("").replace("profile:", stores).replace(
        "commonName: client",
        "commonName: client, privateKey: {algorithm: RSA, encoding: PKCS1}",
    );
    let namespace = deployed(&(passwords("") + &plan));
    let moments = [
        "deploy",
        "rotate --authority --until trust",
        "rotate --authority --until switch",
        "rotate --authority",
    ];
    for (moment, line) in moments.into_iter().enumerate() {
        namespace.keystrap(line).ok();
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
        for secret in ["server", "client"] {
            namespace.mount(secret);
            std::fs::rename(
                namespace.path(secret),
                namespace.path(&format!("{secret}{moment}")),
            )
            .unwrap();
        }
    }
    // Parties are at most one phase apart, but for the last pair.
    let pairs = [
        (0, 0),
        (0, 1),
        (1, 0),
        (1, 2),
        (2, 1),
        (2, 3),
        (3, 2),
        (3, 3),
        (3, 1),
    ];
    let folders = pairs
        .map(|(server, client)| format!("server{server} client{client}"))
        .join(" ");
    namespace.write("Shake.java", JAVA_HANDSHAKE);
    let line = format!(
        "-XX:TieredStopAtLevel=1 Shake.java {} {folders}",
        agreed_password(&namespace)
    );
    assert_eq!(
        namespace.tool("java", &line).ok().stdout,
        "trusted\n".repeat(8) + "refused\n"
    );
}

#[test]
fn kubectl_logs_in_with_the_kubeconfig() {
    let namespace = Namespace::create();
    let plane = &namespace.plane;
    namespace.put_secret(
        "ca",
        &[
            ("tls.crt", &plane.read("ca.crt")),
            ("tls.key", &plane.read("ca.key")),
        ],
    );
    namespace.plan(&format!(
        "- {{name: k, pki: {{authority: {{secretName: ca, external: true}}, certificates: [{{secretName: admin, profile: client, commonName: ann,
            subject: {{organizations: [a, b]}}, data: {{kubeconfig: {{kubeconfig: {{server: 'https://127.0.0.1:{}'}}}}}}}}]}}}}",
        plane.port
    ));
    namespace.keystrap("deploy").ok();
    namespace.mount("admin");
    let user = namespace
        .kubectl("--kubeconfig admin/kubeconfig auth whoami -o json")
        .ok()
        .json();
    assert_eq!(user["status"]["userInfo"]["username"], "ann");
    assert_eq!(
        user["status"]["userInfo"]["groups"],
        serde_json::json!(["a", "b", "system:authenticated"])
    );
}

#[test]
fn the_examples_give_what_their_charts_expect() {
    let namespace = Namespace::create();
    for example in [
        "gitlab", "harbor", "istio", "kafka", "karmada", "linkerd", "password",
    ] {
        use_example(&namespace, example);
        // The size of a key changes nothing here but the time.
        namespace.write(
            "plan.yaml",
            namespace
                .read("plan.yaml")
                .replace("size: 4096", "size: 2048")
                .replace("size: 3072", "size: 2048"),
        );
        namespace.keystrap("deploy --dir out -n a").ok();
        assert_eq!(
            namespace.keystrap("deploy --dir out -n a").ok().changes(),
            NONE,
            "{example}"
        );
    }
    let secrets = std::fs::read_dir(namespace.path("out/a"))
        .unwrap()
        .flatten();
    assert_eq!(
        secrets
            .filter(|secret| secret.file_name().to_str().unwrap().starts_with("gitlab-"))
            .count(),
        28
    );
    let read = |path: &str| namespace.read(&format!("out/a/{path}"));
    let rails = &testbed::documents(&read("gitlab-rails-secret/secrets.yml"))[0]["production"];
    assert_eq!(testbed::text(&rails["db_key_base"]).len(), 128);
    assert_ne!(rails["db_key_base"], rails["otp_key_base"]);
    namespace
        .tool("openssl", "pkey -check -noout")
        .stdin(testbed::text(&rails["openid_connect_signing_key"]))
        .ok();
    assert_eq!(
        read("gitlab-gitlab-workhorse-secret/shared_secret").len(),
        44
    );

    let line = "-vi out/a/harbor-registry-secrets/REGISTRY_HTPASSWD harbor_registry_user";
    namespace
        .tool("htpasswd", line)
        .stdin(read("harbor-registry-secrets/REGISTRY_PASSWD"))
        .ok();
    assert!(read("harbor-registry-secrets/REGISTRY_HTPASSWD").contains(":$2a$10$"));
    assert!(read("harbor-token/tls.key").contains("BEGIN RSA PRIVATE"));

    assert_eq!(
        read("cacerts/cert-chain.pem"),
        read("cacerts/ca-cert.pem") + &read("istio-root/tls.crt")
    );
    let issuer = read("linkerd-identity-issuer/tls.crt");
    verify(
        &namespace,
        &read("_configmaps/linkerd-identity-trust-roots/ca-bundle.crt"),
        &issuer,
        "",
    )
    .ok();
    assert!(x509(&issuer, "-text").contains("CA:TRUE, pathlen:0"));

    assert_eq!(read("kafka-kraft/cluster-id").len(), 22);
    let opened = openssl(
        &namespace,
        "pkcs12 -in out/a/kafka-tls/kafka-controller-2.keystore.jks -passin file:out/a/kafka-passwords/store-password -nokeys",
    );
    assert!(opened.contains(&read("kafka-tls/kafka-controller-2.crt")));
}

#[test]
fn keys_from_ssh_keygen_are_adopted_byte_for_byte() {
    let namespace = Namespace::create();
    for (name, flags, passphrase) in [
        ("ed25519", "-t ed25519", ""),
        ("p256", "-t ecdsa -b 256", ""),
        ("p384", "-t ecdsa -b 384", ""),
        ("p521", "-t ecdsa -b 521", ""),
        ("rsa", "-t rsa -b 2048", ""),
        ("pem", "-t ecdsa -m PEM", ""),
        ("encrypted", "-t ed25519", "passphrase"),
        (
            "tagged",
            "-t ed25519 -Z aes256-gcm@openssh.com",
            "passphrase",
        ),
    ] {
        let line = format!("-q {flags} -C root@host -f {name} -N");
        namespace.tool("ssh-keygen", &line).arg(passphrase).ok();
        let stored = format!("A note.\n{}\n", namespace.read(name)).replace('\n', "\r\n");
        namespace.put_secret(name, &[("id", &stored)]);
        let deploy = |data: &str| {
            namespace.plan(&format!(
                "- {{name: keys, secrets: {{items: [{{secretName: {name}, data: {{id: {{privateKey: {{}}}}, {data}}}}}]}}}}"
            ));
            namespace.keystrap("deploy").run()
        };

        deploy("id.pub: $(id | ssh)").exits(0);
        let public = format!("{} root@host\n", namespace.secret(name)["id.pub"]);
        assert_eq!(public, namespace.read(&format!("{name}.pub")));
        let with_private_half = deploy("id.pub: $(id | ssh), jwk: $(id | jwk)");
        if passphrase.is_empty() {
            with_private_half.exits(0);
        } else {
            with_private_half.exits(1).says("the key is encrypted");
        }
        assert!(namespace.secret(name)["id"] == stored, "{name}");
    }
}
