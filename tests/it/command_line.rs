//! The commands that need no cluster, the output formats, and the limits on input.

use std::fs;

use testbed::{Cmd, documents, keystrap, repo, tool};

use crate::fixtures::*;

#[test]
fn slow_every_starter_plan_is_valid_and_issues() {
    for name in [
        "etcd",
        "kamaji",
        "webhook",
        "postgresql",
        "mysql",
        "redis",
        "nats",
        "nginx",
        "cockroachdb",
        "password",
        "gitlab",
        "harbor",
        "istio",
        "kafka",
        "karmada",
        "linkerd",
        "supabase",
        "mtls",
    ] {
        let plan = keystrap().line(&format!("init {name}")).ok().stdout;
        assert_eq!(
            plan,
            fs::read_to_string(repo(&format!("examples/{name}.yaml"))).unwrap()
        );
        assert_eq!(
            keystrap()
                .line("validate -f -")
                .stdin(plan.as_str())
                .ok()
                .says("is valid")
                .stderr,
            ""
        );
        keystrap()
            .line("deploy -f - --dir out")
            .stdin(plan)
            .ok()
            .says("healthy");
    }
}

#[test]
fn schema_and_completions_are_printed() {
    assert!(keystrap().arg("schema").ok().json()["properties"]["components"].is_object());
    let script = keystrap()
        .line("completions bash")
        .ok()
        .says("--authority")
        .stdout;
    Cmd::new("/bin/bash").arg("-n").stdin(script).ok();
}

#[test]
fn wrong_arguments_are_exit_2_with_a_json_report() {
    for (line, cause) in [
        ("deploy", "name the plan with -f"),
        ("deploy -f absent.yaml", "cannot read absent.yaml"),
        (
            "deploy -f - --dir out --only nobody",
            "no component `nobody`",
        ),
        ("deploy -f - --timeout 5", "not a duration"),
        ("rotate -f - --until trust", "--authority"),
        ("wait etcd", "KIND/NAME"),
    ] {
        let plan = fs::read(repo("examples/etcd.yaml")).unwrap();
        let report = keystrap()
            .line(line)
            .line("-o json")
            .stdin(plan)
            .run()
            .exits(2)
            .json();
        assert!(
            report["healthy"] == false && testbed::text(&report["error"]).contains(cause),
            "{line}: {report}"
        );
    }
}

#[test]
fn health_comes_as_a_table_as_metrics_and_as_a_termination_message() {
    let namespace = with_plan(&pki("").replace(
        "{secretName: client,",
        r#"{secretName: client, name: "a\"b\\c\nd","#,
    ));
    namespace
        .keystrap("status -o table")
        .run()
        .exits(1)
        .says("NOT healthy");
    let log = namespace
        .keystrap("deploy --log-format json")
        .env("KEYSTRAP_TERMINATION_LOG", "message")
        .ok()
        .stderr;
    assert!(
        log.lines().count() == 3
            && log
                .lines()
                .all(|line| documents(line)[0]["level"] == "info"),
        "{log}"
    );
    assert!(
        namespace
            .read("message")
            .starts_with("test: healthy, 3 changes\n")
    );

    let table = namespace.keystrap("status -o table").ok().stdout;
    let rows: Vec<String> = table
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        (rows.len(), rows[0].as_str()),
        (10, "COMPONENT WHAT STATE AGE EXPIRES IN RENEWS IN"),
        "{table}"
    );
    // Within the second of its issue, the whole year is left.
    let row = rows[2].replace(" 365d ", " 364d ");
    assert!(
        row.starts_with("certs server Valid ") && row.ends_with(" 364d 243d"),
        "{table}"
    );

    let metrics = namespace
        .keystrap("status -o prometheus")
        .ok()
        .says("keystrap_healthy{plan=\"test\"} 1")
        .says(r#"name="a\"b\\c\nd""#);
    tool("promtool")
        .line("check metrics")
        .stdin(metrics.stdout)
        .ok();
}

#[test]
fn the_namespace_comes_from_the_nearest_place_that_names_one() {
    let plan = |top: &str, component: &str, object: &str| {
        format!(
            "{{apiVersion: keystrap/v1, name: p, namespace: '{top}', components: [{{name: c, namespace: '{component}', pki: {{authority: {{secretName: ca, namespace: '{object}'}}}}}}]}}"
        )
    };
    for (plan, flags, expected) in [
        (plan("plan", "component", "object"), "-n flag", "object"),
        (plan("plan", "component", ""), "-n flag", "component"),
        (plan("plan", "", ""), "-n flag", "flag"),
        (plan("plan", "", ""), "", "plan"),
        (plan("", "", ""), "", "default"),
    ] {
        let report = keystrap()
            .line("deploy -f - --dir out -o json")
            .line(flags)
            .stdin(plan)
            .ok()
            .json();
        assert_eq!(report["components"][0]["changes"][0]["namespace"], expected);
    }
}

#[test]
fn printed_roles_keep_odd_names_as_text() {
    let names = ["no", "1e3", "010", "null"];
    let leaves = names
        .map(|name| format!("{{secretName: '{name}', profile: client, commonName: a}}"))
        .join(", ");
    let namespace = with_plan(&format!(
        "- {{name: c, pki: {{authority: {{secretName: 'true'}}, certificates: [{leaves}]}}}}"
    ));
    assert_eq!(
        namespace
            .least_account("on", "")
            .keystrap("deploy")
            .ok()
            .changes()
            .len(),
        5
    );
}

#[test]
fn input_past_a_limit_is_refused_within_64_mib() {
    let head = "apiVersion: keystrap/v1\nname: p\ncomponents:\n- name: c\n";
    let values =
        |values: &str| format!("{head}  release: {{chart: 'oci://r.example/a', values: {values}}}");
    let leaves = |leaves: &str| {
        format!("{head}  pki: {{authority: {{secretName: ca}}, certificates: [{leaves}]}}")
    };
    let bomb: String = (1..12)
        .map(|level| {
            format!(
                ", k{level}: &a{level} [{}]",
                format!("*a{},", level - 1).repeat(9)
            )
        })
        .collect();
    let members = |index| {
        format!(
            "{{secretName: s{index}, profile: peer, members: {{statefulSet: a, replicas: 1000, perMember: true}}}},"
        )
    };
    for (plan, cause) in [
        ("#".repeat(9 << 20), "limit of 8 MiB"),
        (values(&"[".repeat(100_000)), "limit"),
        (values(&format!("{{k: &a0 x{bomb}}}")), "limit"),
        (
            values(&format!("{{k: [{}]}}", "1,".repeat(1_000_000))),
            "limit of 150000 nodes",
        ),
        (
            leaves(&(0..6).map(members).collect::<String>()),
            "limit of 5000",
        ),
        (
            leaves("{secretName: a, profile: peer, members: {statefulSet: a, replicas: 300}}"),
            "limit of 1000",
        ),
    ] {
        keystrap()
            .line("validate -f -")
            .under(within_64_mib())
            .stdin(plan)
            .run()
            .exits(2)
            .says(cause);
    }
}
