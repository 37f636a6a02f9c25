//! What passes `validate` fits the Job's memory, and ends at its time-out.

use testbed::{Cmd, Namespace};

use crate::fixtures::*;

fn items(count: usize, data: impl Fn(usize) -> String) -> String {
    let items = Vec::from_iter(
        (0..count).map(|place| format!("{{secretName: s{place}, data: {{{}}}}}", data(place))),
    );
    format!(
        "- {{name: s, secrets: {{items: [{}]}}}}\n",
        items.join(", ")
    )
}

/// Nearly 1 MiB.
fn large(_: usize) -> String {
    format!(
        "seed: {{random: {{length: 16384}}}}, text: '{}'",
        "$(seed)".repeat(60)
    )
}

fn tiny_manifests(namespace: &Namespace, files: usize) {
    for file in 0..files {
        let manifest = |place: usize| {
            format!(
                "---\n{{apiVersion: example.com/v1, kind: Widget, metadata: {{name: w{file}-{place}}}, spec: [{}]}}\n",
                "{a: 1}, ".repeat(200)
            )
        };
        namespace.write(
            &format!("manifests/{file}.yaml"),
            String::from_iter((0..100).map(manifest)),
        );
    }
    namespace.plan("- {name: b, bundle: {paths: [manifests]}}");
}

#[test]
fn what_would_not_fit_is_refused_in_plain_words_before_any_write() {
    let stores = String::from_iter(
        (0..500).map(|place| format!("s{place}: {{keyStore: {{password: changeit}}}}, ")),
    );
    let hash = |place: usize| format!("h: {{bcrypt: {{of: p{place}, cost: 16}}}}");
    let link = |place: usize| {
        format!(
            "k: {{once: {{text: 'x{}'}}}}",
            place
                .checked_sub(1)
                .map(|before| format!("$(s{before}/k)"))
                .unwrap_or_default()
        )
    };
    for (plan, words) in [
        (items(64, large), "Job's memory"),
        (items(20, |_| "k: {random: {length: 65536}}".to_owned()), "state Secret"),
        (pki("").replace("profile: client,", &format!("profile: client, data: {{{stores}}},")), "secret/client past the limit of 1 MiB"),
        (pki("").replace("profile: client,", "profile: client, privateKey: {size: 4096}, members: {statefulSet: a, replicas: 500, perMember: true},"), "secret/client past the limit of 1 MiB"),
        (items(17, hash), "hashes past the limit"),
        (items(102, link), "limit of 100 links"),
        (format!("- {{name: b, bundle: {{objects: [{}1{}]}}}}", "[".repeat(70), "]".repeat(70)), "nested past the limit of 64 levels"),
    ] {
        let namespace = with_plan(&plan);
        namespace.keystrap("deploy").run().exits(2).says(words);
        assert_eq!(namespace.names("secrets"), NONE);
    }
    let namespace = Namespace::create();
    tiny_manifests(&namespace, 30);
    namespace
        .keystrap("validate")
        .under(within(192))
        .run()
        .exits(2)
        .says("Job's memory");
}

/// A limit on data, which unlike the address space leaves the program's own text out.
fn within(mebibytes: usize) -> Cmd {
    Cmd::new("/bin/bash")
        .arg("-c")
        .arg(format!("ulimit -d {} && exec \"$@\"", mebibytes << 10))
        .arg("-")
}

#[test]
fn the_largest_values_that_pass_fit_the_jobs_memory() {
    let namespace = with_plan(&items(23, large));
    namespace.keystrap("validate").run().exits(2);
    namespace.plan(&items(22, large));
    for line in ["deploy", "deploy", "rotate --key s0/seed --dry-run"] {
        namespace
            .keystrap(&format!("{line} --dir out -n a"))
            .under(within(240))
            .ok();
    }
}

#[test]
fn hashing_gives_way_to_the_time_out_and_what_is_made_stays() {
    let hashes = String::from_iter(
        (0..3).map(|place| format!("h{place}: {{bcrypt: {{of: $(s0/password), cost: 16}}}}, ")),
    );
    let namespace = with_plan(&items(2, |place| {
        if place == 0 {
            "password: {random: {}}".to_owned()
        } else {
            hashes.clone()
        }
    }));
    namespace
        .keystrap("deploy --timeout 2s")
        .run()
        .exits(1)
        .says("secret/s1 are not made yet");
    let password = namespace.secret("s0");
    edit(&namespace, "plan.yaml", "cost: 16", "cost: 4");
    assert_eq!(
        namespace.keystrap("deploy").ok().changes(),
        ["created secret/s1 Missing"]
    );
    assert!(namespace.secret("s0") == password);
}

#[test]
fn a_chain_of_secrets_is_written_in_order_and_in_one_go() {
    let link = |place: usize| {
        place
            .checked_sub(1)
            .map_or("k: {random: {}}".to_owned(), |before| {
                format!("k: $(s{before}/k)")
            })
    };
    let namespace = with_plan(&items(120, link));
    let account = namespace.least_account("job", "");
    let in_order = Vec::from_iter((0..120).map(|place| format!("created secret/s{place} Missing")));
    assert_eq!(account.keystrap("deploy").ok().changes_in_order(), in_order);
    namespace.keystrap("rotate --key s0/k").ok();
    assert!(namespace.secret("s119") == namespace.secret("s0"));
}
