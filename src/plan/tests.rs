use std::path::Path;

use super::yaml::Source;
use super::*;

pub(crate) fn plan(components: &str) -> Result<Plan> {
    whole(&format!(
        "apiVersion: keystrap/v1\nname: p\ncomponents:\n{components}\n"
    ))
}

pub(crate) fn pki(fields: &str) -> PkiSpec {
    match plan(&format!("- {{name: c, pki: {{{fields}}}}}"))
        .unwrap()
        .components
        .remove(0)
        .body
    {
        Body::Pki(spec) => *spec,
        _ => unreachable!(),
    }
}

fn whole(text: &str) -> Result<Plan> {
    Draft::parse(Source::new("plan.yaml", text), Path::new(""))?.resolve("ns")
}

fn problem(outcome: Result<Plan>) -> String {
    match outcome {
        Err(error) if error.class == Class::Invalid => error.to_string(),
        other => panic!("not refused as invalid: {:?}", other.err()),
    }
}

fn with_leaf(fields: &str) -> Result<Plan> {
    plan(&format!(
        "- name: c\n  pki:\n    authority: {{secretName: ca}}\n    certificates:\n    - secretName: a\n      {fields}"
    ))
}

fn names(fields: &str) -> Vec<String> {
    let spec = pki(&format!("authority: {{secretName: ca}}, {fields}"));
    spec.leaves[0]
        .identity
        .names
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn the_committed_schema_describes_the_plan() {
    let schema =
        serde_json::to_string_pretty(&schemars::schema_for!(format::PlanFile)).unwrap() + "\n";
    if std::env::var_os("KEYSTRAP_WRITE_SCHEMA").is_some() {
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/src/plan/schema.json"),
            &schema,
        )
        .unwrap();
    }
    assert!(
        schema == SCHEMA,
        "run this test once with KEYSTRAP_WRITE_SCHEMA=1"
    );
}

#[test]
fn a_mistake_is_told_with_file_line_and_field() {
    let at = "components[0].pki.certificates[0]";
    for (fields, expected) in [
        (
            "dnsName: [a]",
            format!(
                "plan.yaml:9:7: {at}.dnsName: unknown field `dnsName`; did you mean `dnsNames`?"
            ),
        ),
        (
            "profile: sever",
            format!("plan.yaml:9:7: {at}.profile: unknown value `sever`; did you mean `server`?"),
        ),
        (
            "dnsNames: a",
            format!("plan.yaml:9:17: {at}.dnsNames: expected a list"),
        ),
        (
            "dnsNames: [a, 'b c']",
            format!("plan.yaml:9:21: {at}.dnsNames[1]: `b c` is not a DNS name"),
        ),
        (
            "duration: 365",
            format!("plan.yaml:9:7: {at}.duration: `365` is not a duration"),
        ),
        (
            "privateKey: {size: -1}",
            format!("plan.yaml:9:26: {at}.privateKey.size: expected a whole number"),
        ),
        (
            "privateKey: {algorithm: RSA, size: 1024}",
            format!("plan.yaml:9:36: {at}.privateKey.size: size 1024 is not supported"),
        ),
        (
            "commonName: a",
            format!("plan.yaml:8:7: {at}.profile: is required"),
        ),
        (
            "profile: client",
            format!("plan.yaml:8:7: {at}: names nobody"),
        ),
        ("secretName: b", "plan.yaml:9:7: duplicate".to_owned()),
    ] {
        let message = problem(with_leaf(fields));
        assert!(message.starts_with(&expected), "{message}");
    }
}

#[test]
fn a_special_space_is_named_where_it_spoils_the_file() {
    for line in [
        "profile:\u{a0}client",
        "\u{a0}profile: client",
        "dnsNames:\u{3000}[a]",
        "-\u{202f}secretName: b",
    ] {
        let message = problem(with_leaf(line));
        assert!(
            message.contains("line 9 has a no-break or other special space"),
            "{message}"
        );
    }
    with_leaf("profile: client\n      commonName: 'a:\u{a0}b'").unwrap();
}

#[test]
fn what_would_do_harm_is_refused() {
    let leaf = "secretName: a, profile: client, commonName: x";
    for (component, expected) in [
        (
            format!("pki: {{authority: {{secretName: a}}, certificates: [{{{leaf}}}]}}"),
            "the key tls.crt of secret/a is already written by components[0].pki.authority",
        ),
        (
            format!("pki: {{authority: {{secretName: c}}, certificates: [{{{leaf}}}, {{{leaf}}}]}}"),
            "is already written by",
        ),
        (
            format!("pki: {{authority: {{secretName: c}}, certificates: [{{{leaf}, keys: {{ca: tls.key}}}}]}}"),
            "is already written by",
        ),
        (
            format!("pki: {{authority: {{secretName: a, external: true}}, certificates: [{{{leaf}}}]}}"),
            "never written to",
        ),
        (
            format!("pki: {{authority: {{secretName: c}}, certificates: [{{{leaf}, duration: 1h, renewBefore: 1h}}]}}"),
            "must be shorter than the duration",
        ),
        (format!("pki: {{authority: {{secretName: c, commonName: {}}}}}", "x".repeat(65)), "at most 64 characters"),
        ("pki: {authority: {secretName: ../c}}".to_owned(), "not a valid name"),
        ("pki: {authority: {secretName: c, keys: {key: ../k}}}".to_owned(), "not a valid key"),
        (
            "pki: {authority: {secretName: c}, consumers: [{object: sts/a, gate: nobody}]}".to_owned(),
            "no component is named `nobody`",
        ),
        ("rollout: {selector: ' '}".to_owned(), "isn't empty"),
        (
            "migration: {release: a, hooks: [{version: 1, before: [{delete: {kind: pod, selector: ''}}]}]}".to_owned(),
            "would match everything",
        ),
        ("rollout: {objects: [sts/a]}, bundle: {paths: [x]}".to_owned(), "exactly one of"),
    ] {
        let message = problem(plan(&format!("- {{name: c, {component}}}")));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn members_and_services_give_every_dns_form() {
    let members = "certificates: [{secretName: a, profile: peer, services: [web.other], members: {statefulSet: db, service: h, replicas: 1, start: 5}}]";
    let expected = |domain: &str| {
        let pod = format!("db-5.h.ns.svc.{domain}");
        let service = format!("web.other.svc.{domain}");
        [
            "db-5",
            "db-5.h",
            "db-5.h.ns",
            "db-5.h.ns.svc",
            &pod,
            "web",
            "web.other",
            "web.other.svc",
            &service,
        ]
        .map(str::to_owned)
    };
    assert_eq!(names(members), expected("cluster.local"));
    for domain in ["corp.example", "Corp.Example."] {
        assert_eq!(
            names(&format!("clusterDomain: {domain}, {members}")),
            expected("corp.example")
        );
    }
}

#[test]
fn a_peer_certificate_with_addresses_alone_gets_a_warning() {
    let warnings = with_leaf("profile: peer\n      ipAddresses: [10.0.0.1]")
        .unwrap()
        .warnings;
    assert!(
        warnings.len() == 1 && warnings[0].contains("only IP addresses"),
        "{warnings:?}"
    );
}

#[test]
fn text_stays_as_typed_and_empty_counts_as_absent() {
    let leaf = "secretName: 010, profile: Client, commonName: 1.10, subject: {organizations: [no, '', ~]}, dnsNames: , keys: , duration: '', privateKey: {size: '384'}";
    let spec = pki(&format!(
        "authority: {{secretName: CA., subject: }}, trust: , certificates: [{{{leaf}}}]"
    ));
    let subject = &spec.leaves[0].identity.subject;
    assert_eq!(
        (
            spec.authority.secret.name.as_str(),
            spec.leaves[0].secret.name.as_str()
        ),
        ("ca", "010")
    );
    assert_eq!(
        [
            subject.values(crate::x509::Attribute::CommonName),
            subject.values(crate::x509::Attribute::Organization)
        ],
        [["1.10"], ["no"]]
    );
    assert_eq!(
        (spec.leaves[0].key.size, spec.leaves[0].lifetime.duration),
        (Some(384), None)
    );
}

#[test]
fn a_plan_reads_the_same_however_it_was_saved() {
    let clean = "apiVersion: keystrap/v1\nname: p\ncomponents:\n- &first\n  name: é\n"
        .replace('é', "a")
        + "  rollout: {objects: [sts/a]} # é\n- {<<: *first, name: b}\n";
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for bytes in [
        windows.clone().into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(&clean, u16::to_le_bytes),
        format!("---\n{clean}---\n").into_bytes(),
        format!("# only a comment\n---\n{clean}...\n").into_bytes(),
    ] {
        let plan = whole(&text::decode(&bytes).unwrap()).unwrap();
        assert_eq!(
            plan.components
                .iter()
                .map(|component| component.name.as_str())
                .collect::<Vec<_>>(),
            ["a", "b"]
        );
    }
    assert!(problem(whole(&format!("{clean}---\n{clean}"))).contains("holds 2 YAML documents"));
    assert_eq!(
        text::decode(b"a: 1\nb: caf\xe9").unwrap_err(),
        "line 2 is neither UTF-8 nor UTF-16; save the file as UTF-8"
    );
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    let with_values = |values: &str| {
        plan(&format!(
            "- {{name: c, release: {{chart: 'oci://r.example/a', values: {values}}}}}"
        ))
    };
    let bomb: String = (1..10)
        .map(|level| {
            format!(
                ", k{level}: &a{level} [{}]",
                format!("*a{},", level - 1).repeat(9)
            )
        })
        .collect();
    let members = |fields: &str| {
        with_leaf(&format!(
            "profile: peer\n      members: {{statefulSet: a, {fields}}}"
        ))
    };
    for (outcome, expected) in [
        (with_values(&format!("{{k: &a0 x{bomb}}}")), "limit"),
        (
            with_values(&format!("{}{}", "[".repeat(10_000), "]".repeat(10_000))),
            "limit",
        ),
        (members("replicas: 4000000000"), "past the limit of 1000"),
        (
            members("replicas: 201"),
            "has 1005 names, past the limit of 1000",
        ),
        (
            with_leaf(&format!("dnsNames: [{}]", "a,".repeat(5001))),
            "longer than the limit of 5000 items",
        ),
    ] {
        let message = problem(outcome);
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(
        text::read_from(std::io::repeat(b' '), "endless").unwrap_err(),
        "endless: larger than the limit of 8 MiB"
    );
}

#[test]
fn values_read_as_in_helm_and_manifests_keep_their_text() {
    let values: untyped::Untyped =
        Source::new("v", "on: yes\n12: 0755\na: 1\na: 1.10\nb: ~\nc: 1:30\n")
            .last_key_wins()
            .one()
            .unwrap();
    assert_eq!(
        values.0,
        serde_json::json!({"true": true, "12": 493, "a": 1.1, "b": null, "c": "1:30"})
    );
    let text = "kind: List\nitems:\n- {kind: ConfigMap, metadata: {name: 010, labels: {on: 1.10}}, data: {a: no}}\n---\n# empty\n--- {kind: A, spec: {mode: 0400}}\n";
    let config_map = serde_json::json!({"kind": "ConfigMap", "metadata": {"name": "010", "labels": {"on": "1.10"}}, "data": {"a": "no"}});
    assert_eq!(
        manifest::rendered(text).unwrap(),
        [
            config_map,
            serde_json::json!({"kind": "A", "spec": {"mode": 256}})
        ]
    );
}

#[test]
fn what_only_looks_like_something_else_is_read_as_it_is() {
    let custom = "apiVersion: a.example/v1\nkind: A\nspec: {é: 1234e567, metadata: {labels: [a]}, of: {kind: Secret, data: [1]}}";
    let spec = serde_json::json!({"é": "1234e567", "metadata": {"labels": ["a"]}, "of": {"kind": "Secret", "data": [1]}});
    assert_eq!(manifest::rendered(custom).unwrap()[0]["spec"], spec);
}

#[test]
fn no_damage_to_a_plan_makes_the_parser_panic() {
    let mut random = fastrand::Rng::with_seed(6);
    let example = include_bytes!("../../examples/etcd.yaml");
    let mut accepted = 0;
    for _ in 0..300 {
        let mut bytes = example.to_vec();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..bytes.len());
            bytes[place] = *random.choice(b"{}[]:,&*!|>'\"#- \n\t0.\xff").unwrap();
        }
        accepted += usize::from(text::decode(&bytes).is_ok_and(|text| whole(&text).is_ok()));
    }
    assert!((1..300).contains(&accepted), "{accepted}");
}

#[test]
fn a_value_that_could_leak_lag_or_never_be_made_is_refused() {
    let secrets = |data: &str| {
        format!("- {{name: s, secrets: {{items: [{{secretName: s, data: {{{data}}}}}]}}}}\n")
    };
    let pki = |leaf: &str, trust: &str| {
        format!(
            "- {{name: c, pki: {{authority: {{secretName: ca}}, certificates: [{{secretName: a, commonName: a, {leaf}}}], trust: [{{object: cm/m, data: {{{trust}}}}}]}}}}\n"
        )
    };
    let leaf = |data: &str| pki(&format!("profile: client, data: {{{data}}}"), "");
    let tenfold: Vec<String> = (1..=10)
        .map(|level| format!("k{level}: '{}'", format!("$(k{})", level - 1).repeat(10)))
        .collect();
    for (components, expected) in [
        (
            secrets(&format!("k0: x, {}", tenfold.join(", "))),
            "past the limit of 1 MiB",
        ),
        (
            secrets(&format!("a: x, b: '$(a{} | sha256)'", " | hex".repeat(80))),
            "past the limit of 64 MiB",
        ),
        (secrets("a: $(b), b: $(a)"), "in a circle among: a, b"),
        (
            secrets("a: {once: {text: $(old)}, previous: old}"),
            "in a circle",
        ),
        (
            secrets("password: x, b: $(pasword)"),
            "did you mean `password`?",
        ),
        (
            secrets("a: $(later/a)"),
            "nothing before it in the plan makes secret/later",
        ),
        (secrets("a: $(b"), "no `)` closes"),
        (
            secrets("a: x, b: $(a | urlquery)"),
            "unknown filter `urlquery`; did you mean `url`?",
        ),
        (
            secrets("a: {random: {lenght: 1}}"),
            "data.a.random.lenght: unknown field `lenght`; did you mean `length`?",
        ),
        (secrets("a: {random: {}, uuid: {}}"), "exactly one of"),
        (secrets("a: [x]"), "put quotes around"),
        (secrets("a: {random: {characters: a-z0-9}}"), "is no range"),
        (
            secrets("a: {random: {alphabet: hex, require: [upper]}}"),
            "no such character",
        ),
        (
            secrets("a: {random: {length: 1, require: [symbol]}}"),
            "at least 2",
        ),
        (secrets("a: {random: {length: 0}}"), "must be from 1"),
        (
            secrets("a: {random: {length: 73}}, b: {bcrypt: {of: $(a)}}"),
            "at most 72 bytes",
        ),
        (
            secrets("a: {bcrypt: {of: x}, generation: 1}"),
            "follows its inputs",
        ),
        (
            secrets("a: {uuid: {}, previous: b}, b: x"),
            "already written by",
        ),
        (
            secrets("a: {keyStore: {password: x}}"),
            "belongs under `data` of a certificate",
        ),
        (
            secrets("a: x") + &secrets("b: x").replace("name: s,", "name: t,"),
            "already filled by",
        ),
        (
            leaf("") + &secrets("a: $(a/tls.crt)"),
            "would lag in a CA rotation",
        ),
        (leaf("a: $(ca/tls.key)"), "a CA's key can't be read"),
        (leaf("tls.crt: x"), "already written by"),
        (
            leaf("a: {keyStore: {password: ''}}"),
            "password: is required",
        ),
        (
            pki("isCA: true, data: {a: {keyStore: {password: x}}}", ""),
            "a CA's key can't be read",
        ),
        (
            pki("profile: client", "a: $(a/tls.key)"),
            "a ConfigMap may not get a Secret's value",
        ),
        (
            pki("profile: client", "a: {privateKey: {}}"),
            "a ConfigMap may not get a private key",
        ),
        (
            pki("profile: client, maxPathLen: 1", ""),
            "needs `isCA: true`",
        ),
        (
            pki("profile: client, literalSubject: O=a", ""),
            "stands in place of commonName",
        ),
    ] {
        let message = problem(plan(&components));
        assert!(message.contains(expected), "{message}");
    }
}
