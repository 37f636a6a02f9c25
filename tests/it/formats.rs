//! What keystrap writes, its real reader can load. What that reader would choke on is refused before any write.

use testbed::Namespace;

use crate::fixtures::*;

const WEB_CRYPTO: &str = "
import {readFileSync} from 'fs';
for (const [name, algorithm] of Object.entries({ec: {name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256'}, ed: {name: 'Ed25519'}, rsa: {name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256'}})) {
  const load = file => { const jwk = JSON.parse(readFileSync(`s/${name}.${file}`)); return crypto.subtle.importKey('jwk', jwk, algorithm, false, jwk.key_ops); };
  const text = new Uint8Array(3);
  console.log(await crypto.subtle.verify(algorithm, await load('public'), await crypto.subtle.sign(algorithm, await load('private'), text), text));
}";

/// Prints each alias with the length of its chain. With no second argument it gives no password.
const JAVA_LIST: &str = r#"
class List {
    public static void main(String[] arguments) throws Exception {
        var store = java.security.KeyStore.getInstance(new java.io.File(arguments[0]), arguments.length > 1 ? arguments[1].toCharArray() : null);
        for (var alias : new java.util.TreeSet<>(java.util.Collections.list(store.aliases())))
            System.out.println(alias + " " + (store.isKeyEntry(alias) ? store.getCertificateChain(alias).length : 0));
    }
}"#;

fn item(data: &str) -> String {
    format!("- {{name: s, secrets: {{items: [{{secretName: s, data: {{{data}}}}}]}}}}\n")
}

fn leaf(data: &str) -> String {
    pki("").replace(
        "profile: client,",
        &format!("profile: client, data: {{{data}}},"),
    )
}

fn java_lists(namespace: &Namespace, arguments: &str) -> String {
    namespace.write("List.java", JAVA_LIST);
    namespace.mount("client");
    namespace
        .tool(
            "java",
            &format!("-XX:TieredStopAtLevel=1 List.java client/{arguments}"),
        )
        .ok()
        .stdout
}

#[test]
fn nothing_is_built_from_what_echo_or_an_editor_has_left_around_a_password() {
    for (stored, words) in [
        ("secret\n", "ends in a newline"),
        ("secret\r\n", "ends in a newline"),
        ("\u{feff}secret", "byte-order mark"),
    ] {
        let namespace = Namespace::create();
        namespace.put_secret("s", &[("password", stored)]);
        for built in [
            "'x://a:$(password | url)@b'",
            "{bcrypt: {of: $(password), cost: 4}}",
            "{once: {text: 'a=$(copy);'}}",
        ] {
            namespace.plan(&item(&format!(
                "password: {{random: {{}}}}, copy: $(password), built: {built}"
            )));
            namespace
                .keystrap("deploy")
                .run()
                .exits(3)
                .says(words)
                .says("| trim)");
            assert_eq!(namespace.secret("s").len(), 1);
        }
        namespace.plan(&item(
            "password: {random: {}}, built: {bcrypt: {of: $(password | trim), user: a, cost: 4}}",
        ));
        namespace.keystrap("deploy").ok();
        namespace.mount("s");
        namespace
            .tool("htpasswd", "-vi s/built a")
            .stdin("secret")
            .ok();
        assert_eq!(namespace.secret("s")["password"], stored);
    }
    let given = with_plan(&item(
        r#"password: {value: "secret\n"}, uri: 'a:$(password)@b'"#,
    ));
    given
        .keystrap("deploy")
        .run()
        .exits(3)
        .says("ends in a newline");
}

#[test]
fn what_a_reader_would_refuse_or_a_user_cannot_have_meant_is_exit_2() {
    let ssh = |key: &str| {
        item(&format!("ssh-privatekey: {{privateKey: {{{key}}}}}"))
            .replace("data:", "type: kubernetes.io/ssh-auth, data:")
    };
    for (plan, words) in [
        (item("password: random"), "{random: {}}"),
        (item("id: UUID"), "{uuid: {}}"),
        (
            item("t: {jwt: {key: k, claims: {exp: '2000000000'}}}"),
            "without quotes",
        ),
        (
            item("t: {jwt: {key: k, claims: {sub: 7}}}"),
            "text, in quotes",
        ),
        (
            item("t: {jwt: {key: 'ssh-ed25519 AAAA'}}"),
            "OpenSSH public key",
        ),
        (
            leaf("s: {keyStore: {password: pässword}}"),
            "printable ASCII",
        ),
        (leaf("s: {trustStore: {alias: 🔑}}"), "PKCS#12 can't"),
        (
            item("t: {jwt: {key: k, claims: {country: NO}}}"),
            "as false",
        ),
        (item("t: {jwt: {key: k, claims: {ids: [0123]}}}"), "as 83"),
        (
            item("t: {jwt: {key: k, claims: {app: {version: 1.10}}}}"),
            "as 1.1.",
        ),
        (item(r#"t: {jwt: {key: "-\0B\0E\0G\0I\0N\0"}}"#), "UTF-16"),
        (
            item("k: {privateKey: {}, value: /home/me/key}"),
            "--set-file",
        ),
        (
            item("p: {value: pässword}") + &leaf("s: {keyStore: {password: $(s/p)}}"),
            "printable ASCII",
        ),
        (
            item("o: {once: {text: $(t), parts: {t: {jwt: {key: short}}}}}"),
            "32 bytes",
        ),
        (
            item("o: {once: {text: $(t), parts: {t: {jwt: {key: 'ssh-ed25519 AAAA'}}}}}"),
            "OpenSSH public key",
        ),
        (
            item(
                "p: {random: {length: 73}}, o: {once: {text: $(h), parts: {h: {bcrypt: {of: $(p)}}}}}",
            ),
            "72 bytes",
        ),
        (leaf("s: {keyStore: {}}"), "password: is required"),
        (
            ssh("algorithm: Ed25519, encoding: PKCS8"),
            "only in the encoding OpenSSH",
        ),
    ] {
        with_plan(&plan)
            .keystrap("validate")
            .run()
            .exits(2)
            .says(words);
    }

    let namespace = deployed(&ssh("algorithm: Ed25519").replace(
        "data: {",
        "data: {policy: 'random', short: {random: {length: 016}}, ",
    ));
    namespace.mount("s");
    namespace.tool("ssh-keygen", "-y -f s/ssh-privatekey").ok();
    let stored = namespace.secret("s");
    assert_eq!(
        (stored["policy"].as_str(), stored["short"].len()),
        ("random", 16)
    );
}

#[test]
fn web_crypto_signs_and_verifies_with_each_json_web_key() {
    let key = |(name, algorithm)| {
        format!(
            "{name}: {{privateKey: {{algorithm: {algorithm}}}}}, {name}.private: $({name} | jwk), {name}.public: $({name} | publicJwk)"
        )
    };
    let namespace = deployed(&item(
        &[("ec", "ECDSA"), ("ed", "Ed25519"), ("rsa", "RSA")]
            .map(key)
            .join(", "),
    ));
    namespace.mount("s");
    namespace.write("check.mjs", WEB_CRYPTO);
    assert_eq!(
        namespace.tool("node", "check.mjs").ok().stdout,
        "true\n".repeat(3)
    );
}

#[test]
fn a_token_is_signed_by_its_keys_type_and_holds_on_a_slow_clock() {
    let token = |key: &str| {
        item(&format!(
            "key: {{privateKey: {{}}}}, public: $(key | publicKey), token: {{jwt: {{key: '{key}'}}}}"
        ))
    };
    for (key, words) in [
        ("$(key | base64)", "in base64"),
        ("$(key | der | base64url)", "in base64"),
        ("$(key | jwk)", "JSON Web Key"),
        ("$(public | der)", "no usable key"),
    ] {
        let namespace = with_plan(&token(key));
        namespace.keystrap("deploy").run().exits(1).says(words);
        assert!(namespace.get("secrets/s").is_none());
    }
    for key in ["$(key | der)", "$(key | base64 | unbase64)"] {
        let namespace = deployed(&token(key));
        namespace.mount("s");
        let check = "import jwt; jwt.decode(open('s/token').read(), open('s/public').read(), ['ES256'], leeway=-60)";
        namespace.tool("python3.13", "-c").arg(check).ok();
    }
}

#[test]
fn the_plan_makes_no_hs256_secret_under_32_bytes_and_a_stored_one_stays() {
    let plan = |key: &str| item(&format!("key: {key}, token: {{jwt: {{key: $(key)}}}}"));
    for key in [
        "{random: {length: 31}}",
        "{random: {bytes: 15, encoding: hex}}",
        "{random: {}, value: short}",
        "short",
    ] {
        let namespace = with_plan(&plan(key));
        namespace.keystrap("deploy").run().exits(2).says("32 bytes");
        assert!(namespace.get("secrets/s").is_none());
    }

    let namespace = deployed(&plan("{random: {length: 32}}"));
    namespace.mount("s");
    let check = "import jwt; jwt.decode(open('s/token').read(), open('s/key').read(), ['HS256'])";
    namespace.tool("python3.13", "-W error -c").arg(check).ok();

    let namespace = deployed(&item("key: {random: {length: 16}}"));
    let stored = namespace.secret("s")["key"].clone();
    namespace.plan(&plan("{random: {length: 32}}"));
    namespace.keystrap("deploy").ok();
    assert_eq!(namespace.secret("s")["key"], stored);
    namespace.mount("s");
    namespace.tool("python3.13", "-c").arg(check).ok();

    let theirs = "theirs: '', key: 'a$(theirs)', token: {jwt: {key: $(key)}}";
    with_plan(&item(theirs)).keystrap("validate").ok();
}

#[test]
fn a_key_follows_its_encoding_and_stays_the_same_key() {
    let plan = |encoding: &str| {
        item(&format!(
            "key: {{privateKey: {{{encoding}}}, previous: old}}, public: $(key | ssh)"
        ))
    };
    let namespace = deployed(&plan(""));
    let public = namespace.secret("s")["public"].clone();
    for (encoding, label) in [
        ("encoding: PKCS1", "EC PRIVATE"),
        ("encoding: OpenSSH", "OPENSSH PRIVATE"),
        ("", "PRIVATE"),
    ] {
        namespace.plan(&plan(encoding));
        assert_eq!(
            namespace.keystrap("deploy").ok().changes(),
            ["updated secret/s SpecChanged"]
        );
        assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
        namespace.mount("s");
        assert!(
            namespace
                .read("s/key")
                .contains(&format!("BEGIN {label} KEY"))
                && !namespace.secret("s").contains_key("old")
        );
        assert_eq!(
            namespace
                .tool("ssh-keygen", "-y -f s/key")
                .ok()
                .stdout
                .trim(),
            public
        );
    }
}

#[test]
fn java_reads_a_trust_store_with_no_password_and_signer_gives_the_ca_that_signs() {
    let plan = leaf("store: {trustStore: {}}, signer: $(ca.crt | signer)");
    let namespace = deployed(&plan.replace("certificates:", "trust: [{object: secret/ca, key: roots, data: {signer: $(roots | signer)}}]\n    certificates:"));
    for (line, aliases) in [
        ("rotate --authority --until trust", "ca 0\nca-2 0\n"),
        ("rotate --authority --until switch", "ca 0\nca-2 0\n"),
        ("rotate --authority", "ca 0\n"),
    ] {
        namespace.keystrap(line).ok();
        assert_eq!(java_lists(&namespace, "store"), aliases);
        let client = namespace.secret("client");
        assert!(
            client["signer"].matches("BEGIN").count() == 1
                && namespace.secret("ca")["signer"] == client["signer"]
        );
        verify(&namespace, &client["signer"], &client["tls.crt"], "").ok();
    }
}

#[test]
fn a_leaf_with_the_name_of_its_intermediate_gets_its_key_store() {
    let namespace = deployed(
        "- {name: root, pki: {authority: {secretName: root}, certificates: [{secretName: issuer, isCA: true, commonName: same}]}}
- {name: certs, pki: {authority: {secretName: issuer, external: true}, certificates: [{secretName: client, profile: client, commonName: same, data: {store: {keyStore: {password: changeit}}}}]}}",
    );
    assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
    assert_eq!(java_lists(&namespace, "store changeit"), "tls 2\n");
}

#[test]
fn a_line_of_ours_goes_when_its_user_and_its_password_both_change() {
    let plan = |user: &str| {
        item(&format!(
            "password: {{value: of-{user}}}, file: {{bcrypt: {{of: $(password), user: {user}, cost: 4}}}}"
        ))
    };
    let namespace = deployed(&plan("first"));
    namespace.put_secret(
        "s",
        &[(
            "file",
            &format!("{}\nother:x\n", namespace.secret("s")["file"]),
        )],
    );
    namespace.plan(&plan("second"));
    namespace.keystrap("deploy").ok();
    let file = &namespace.secret("s")["file"];
    assert_eq!(
        Vec::from_iter(file.lines().filter_map(|line| line.split(':').next())),
        ["other", "second"]
    );
}

#[test]
fn the_names_of_claims_stay_text() {
    let namespace = deployed(&item(
        "k: {random: {}}, t: {jwt: {key: $(k), claims: {n: 1, y: [true, 'NO', 1.5, ~], iat: 1}}}",
    ));
    namespace
        .tool("python3.13", "-c")
        .arg("import jwt, sys; print(jwt.decode(sys.stdin.read(), sys.argv[1], ['HS256']))")
        .arg(namespace.secret("s")["k"].as_str())
        .stdin(namespace.secret("s")["t"].as_str())
        .ok()
        .says("'n': 1")
        .says("'y': [True, 'NO', 1.5, None]");
}

#[test]
fn openssh_loads_a_given_key_however_it_was_saved() {
    let namespace = Namespace::create();
    namespace
        .tool("ssh-keygen", "-q -t ed25519 -f id -N")
        .arg("")
        .ok();
    let key = namespace.read("id");
    let deploy = |text: &str| {
        let data = format!(
            "id: {{privateKey: {{encoding: OpenSSH}}, value: {}}}",
            serde_json::json!(text)
        );
        namespace.plan(&item(&data).replace('\u{feff}', "\\uFEFF"));
        namespace.keystrap("deploy").run()
    };
    for saved in [
        key.trim().to_owned(),
        key.replace('\n', "\r\n"),
        format!("\u{feff}{key}"),
        key.replace('\n', " "),
    ] {
        deploy(&saved).exits(0);
        assert!(namespace.secret("s")["id"] == key);
    }
    deploy(&key[..200]).exits(2);
    deploy(&openssl(&namespace, "genpkey -algorithm ed25519"))
        .exits(2)
        .says("encoding OpenSSH");
    assert!(namespace.secret("s")["id"] == key);
}

#[test]
fn a_user_whom_htpasswd_has_glued_to_the_last_line_is_set_apart() {
    let namespace = deployed(&item("file: {bcrypt: {of: one, user: app, cost: 4}}"));
    namespace.write("file", &namespace.secret("s")["file"]);
    namespace.tool("htpasswd", "-bB -C 4 file bob two").ok();
    for mark in ["", "\u{feff}"] {
        namespace.put_secret(
            "s",
            &[("file", &format!("{mark}{}", namespace.read("file")))],
        );
        namespace.keystrap("deploy").ok();
        namespace.mount("s");
        for login in ["app one", "bob two"] {
            namespace
                .tool("htpasswd", &format!("-vb s/file {login}"))
                .ok();
        }
        assert_eq!(namespace.read("s/file").lines().count(), 2);
    }
}
