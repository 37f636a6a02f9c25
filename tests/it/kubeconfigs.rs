//! Whatever kubectl connects with, keystrap connects with, and it is no more trusting.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use testbed::proxy::Proxy;
use testbed::server::{Server, respond};
use testbed::{Cmd, Namespace};

use crate::fixtures::*;

const NEW: &str = "req -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
const NAME: &str = "-addext subjectAltName=IP:127.0.0.1";
const IS_CA: &str = "-addext basicConstraints=critical,CA:TRUE";

fn usual(namespace: &Namespace) -> Value {
    serde_json::from_str(&namespace.read("kubeconfig")).unwrap()
}

/// Writes the file `other`: the usual kubeconfig with these fields added, and this user if one is given.
fn write_other(namespace: &Namespace, cluster: Value, user: Option<Value>) {
    let mut config = usual(namespace);
    for (name, value) in cluster.as_object().unwrap() {
        config["clusters"][0]["cluster"][name] = value.clone();
    }
    if let Some(user) = user {
        config["users"][0]["user"] = user;
    }
    namespace.write("other", config.to_string());
}

fn both(namespace: &Namespace, files: &str) -> [Cmd; 2] {
    [
        namespace.kubectl("get sa/default"),
        namespace.keystrap("wait sa/default --timeout 10s"),
    ]
    .map(|command| command.env("KUBECONFIG", files))
}

#[track_caller]
fn assert_both_connect(namespace: &Namespace, files: &str) {
    for command in both(namespace, files) {
        command.ok();
    }
}

/// `NAME.crt` and `NAME.key`, signed by `issuer` or by itself.
fn certify(namespace: &Namespace, name: &str, issuer: &str, flags: &str) {
    let signer = if issuer.is_empty() {
        String::new()
    } else {
        format!("-CA {issuer}.crt -CAkey {issuer}.key")
    };
    openssl(
        namespace,
        &format!(
            "{NEW} -x509 -subj /CN={name} -keyout {name}.key -out {name}.crt {signer} {flags}"
        ),
    );
}

#[test]
fn a_servers_certificate_is_judged_as_kubectl_judges_it() {
    let expired = date_flags([-48, -24]);
    let old_leaf = format!("{NAME} {expired}");
    let old_ca = format!("{IS_CA} {expired}");
    let named_ca = format!("{NAME} {IS_CA}");
    let any = format!("{NAME} -addext extendedKeyUsage=anyExtendedKeyUsage");
    let for_clients = |flags: &str| format!("{flags} -addext extendedKeyUsage=clientAuth");
    let client_leaf = for_clients(NAME);
    let client_ca = for_clients(IS_CA);
    let constrained =
        format!("{IS_CA} -addext nameConstraints=permitted;IP:192.0.2.0/255.255.255.0");
    let misnamed = "-addext subjectAltName=IP:127.0.0.2";
    // The CA's flags, the server's issuer and flags, what the kubeconfig lists, and whether that connects.
    let cases = [
        (IS_CA, "ca", NAME, "ca", true),
        (IS_CA, "ca", NAME, "server", true),
        (IS_CA, "", &named_ca, "server", true),
        (IS_CA, "ca", &named_ca, "ca", true),
        (IS_CA, "ca", &any, "ca", true),
        (IS_CA, "ca", &old_leaf, "server", false),
        (IS_CA, "ca", &old_leaf, "ca", false),
        (IS_CA, "ca", misnamed, "server", false),
        (IS_CA, "ca", misnamed, "ca", false),
        (IS_CA, "ca", &client_leaf, "server", false),
        (IS_CA, "", NAME, "ca", false),
        (IS_CA, "", &named_ca, "ca", false),
        (&constrained, "ca", &named_ca, "ca", false),
        (&old_ca, "ca", NAME, "ca", false),
        (&client_ca, "ca", NAME, "ca", false),
        ("-addext basicConstraints=CA:FALSE", "ca", NAME, "ca", false),
    ];
    let namespace = Namespace::create();
    for case @ (of_ca, issuer, of_server, listed, connects) in cases {
        certify(&namespace, "ca", "", of_ca);
        certify(&namespace, "server", issuer, of_server);
        let proxy = Proxy::serving(
            (&namespace.read("server.crt"), &namespace.read("server.key")),
            &namespace,
            |_| None,
        );
        let server = format!("https://127.0.0.1:{}", proxy.server.port);
        write_other(
            &namespace,
            json!({"server": server, "certificate-authority": format!("{listed}.crt")}),
            None,
        );
        for command in both(&namespace, "other") {
            let output = command.run();
            assert!(
                (output.code == 0) == connects
                    && (connects || output.to_string().contains("certificate")),
                "{case:?}: {output}"
            );
        }
        assert_eq!(proxy.seen().is_empty(), !connects);
    }
}

#[test]
fn a_version_1_client_certificate_connects_from_a_file_or_a_plugin() {
    let namespace = Namespace::create();
    for name in ["ca.crt", "ca.key"] {
        namespace.write(name, namespace.plane.read(name));
    }
    openssl(
        &namespace,
        &format!(
            "{NEW} -x509v1 -subj /CN=me/O=system:masters -keyout me.key -out me.crt -CA ca.crt -CAkey ca.key"
        ),
    );
    assert!(x509(&namespace.read("me.crt"), "-text").contains("Version: 1"));
    write_other(
        &namespace,
        json!({}),
        Some(json!({"client-certificate": "me.crt", "client-key": "me.key"})),
    );
    assert_both_connect(&namespace, "other");
    write_other(
        &namespace,
        json!({}),
        Some(json!({"client-certificate": "me.crt", "client-key": "ca.key"})),
    );
    let [_, ours] = both(&namespace, "other");
    ours.run().exits(1).says("not the certificate's");

    let token = &usual(&namespace)["users"][0]["user"]["token"];
    for status in [
        json!({"clientCertificateData": namespace.read("me.crt"), "clientKeyData": namespace.read("me.key")}),
        json!({"token": token, "clientCertificateData": "", "clientKeyData": ""}),
    ] {
        let version = "client.authentication.k8s.io/v1";
        let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        let plugin = namespace.write("plugin", "#!/bin/sh\necho >>runs; printf %s \"$ANSWER\"\n");
        std::fs::set_permissions(&plugin, PermissionsExt::from_mode(0o755)).unwrap();
        let variables = json!([{"name": "ANSWER", "value": answer.to_string()}]);
        let exec = json!({"apiVersion": version, "command": plugin, "interactiveMode": "Never", "env": variables});
        write_other(
            &namespace,
            json!({}),
            Some(json!({"token": "", "exec": exec})),
        );
        namespace.write("runs", "");
        assert_both_connect(&namespace, "other");
        assert_eq!(namespace.read("runs"), "\n\n", "once for each of the two");
    }
}

#[test]
fn a_file_as_tools_and_people_write_it_connects() {
    let namespace = Namespace::create();
    let token = testbed::text(&usual(&namespace)["users"][0]["user"]["token"]).to_owned();
    namespace.write("token", format!("{token}\n"));
    let mut wrapped = BASE64_STANDARD.encode(namespace.plane.read("ca.crt"));
    wrapped.insert(64, '\n');
    for (cluster, user) in [
        (
            json!({"certificate-authority-data": "", "tls-server-name": "", "proxy-url": ""}),
            None,
        ),
        (
            json!({"certificate-authority": "", "certificate-authority-data": wrapped}),
            None,
        ),
        (
            json!({}),
            Some(json!({"tokenFile": "token", "token": "stale"})),
        ),
        (
            json!({}),
            Some(json!({"token": token, "client-key": "token", "client-certificate-data": ""})),
        ),
    ] {
        write_other(&namespace, cluster, user);
        assert_both_connect(&namespace, "other");
    }
    namespace.write(
        "blank",
        "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\n",
    );
    assert_both_connect(&namespace, "missing:blank:kubeconfig");

    for (cluster, user) in [
        (json!({"insecure-skip-tls-verify": true}), None),
        (json!({}), Some(json!({"token": "a\nb"}))),
    ] {
        write_other(&namespace, cluster, user);
        let [theirs, ours] = both(&namespace, "other");
        theirs.run().exits(1);
        ours.run().exits(2).says("kubeconfig");
    }
}

#[test]
fn no_token_is_sent_in_the_clear() {
    let namespace = Namespace::create();
    let (sender, headers) = mpsc::channel();
    let server = Server::start(Box::new(|| None), move |request| {
        sender
            .send(request.headers().contains_key("authorization"))
            .unwrap();
        std::future::ready(Some(respond(400, "no")))
    });
    write_other(
        &namespace,
        json!({"server": format!("http://127.0.0.1:{}", server.port)}),
        None,
    );
    let [_, ours] = both(&namespace, "other");
    ours.run().exits(1);
    assert!(!headers.recv().unwrap());
}

/// A proxy that takes every tunnel to this port on loopback, whatever it is asked for. Gives its own port.
fn tunnel_to(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    let serve = move |mut client: TcpStream| -> std::io::Result<u64> {
        let mut reader = BufReader::new(client.try_clone()?);
        if reader.fill_buf()?.starts_with(&[5]) {
            for answer in [&[5, 0][..], &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]] {
                assert!(reader.read(&mut [0; 300])? > 0);
                client.write_all(answer)?;
            }
        } else {
            while reader.read_line(&mut String::new())? > 2 {}
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        let mut upstream = server.try_clone()?;
        std::thread::spawn(move || std::io::copy(&mut reader, &mut upstream));
        std::io::copy(&mut server, &mut client)
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            std::thread::spawn(move || serve(client));
        }
    });
    own_port
}

#[test]
fn a_stated_proxy_is_used_whatever_no_proxy_says() {
    let namespace = Namespace::create();
    let port = tunnel_to(namespace.plane.port);
    for scheme in ["http", "socks5"] {
        // Nothing listens there, so only the proxy leads to the API server.
        let server = format!("https://127.0.0.1:{}", testbed::free_port());
        write_other(
            &namespace,
            json!({"server": server, "proxy-url": format!("{scheme}://127.0.0.1:{port}")}),
            None,
        );
        for command in both(&namespace, "other") {
            command.env("NO_PROXY", "127.0.0.1,").ok();
        }
    }
}
