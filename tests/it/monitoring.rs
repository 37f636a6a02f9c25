//! Metrics through a real Pushgateway, and the chart's alerts.

use std::io::{Read, Write};
use std::net::TcpStream;

use testbed::node::Node;
use testbed::service::{Kind, Service};
use testbed::{Namespace, Running, documents, eventually, free_port, items, repo, text, tool};

use crate::fixtures::*;

struct Pushgateway {
    port: u16,
    _process: Running,
}

impl Pushgateway {
    fn start() -> Self {
        let port = free_port();
        let process = tool("prometheus-pushgateway")
            .line(&format!(
                "--web.listen-address 127.0.0.1:{port} --persistence.file="
            ))
            .daemon();
        eventually("the Pushgateway listens", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self {
            port,
            _process: process,
        }
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// The values of the samples that have this name, and this text among their labels.
    fn values(&self, name: &str, label: &str) -> Vec<f64> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let mut page = String::new();
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut page).unwrap();
        let samples = page
            .lines()
            .filter(|line| line.starts_with(&format!("keystrap_{name}{{")) && line.contains(label));
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .collect()
    }
}

#[test]
fn each_run_replaces_the_plans_metrics_also_when_it_fails() {
    let gateway = Pushgateway::start();
    let service = Service::start(Kind::Nats);
    let namespace = &service.namespace;
    let run = |line: &str| {
        namespace
            .keystrap(line)
            .env("KEYSTRAP_PUSHGATEWAY", gateway.url())
    };
    run("rotate --authority --until trust").ok();
    assert_eq!(
        gateway.values(
            "healthy",
            &format!("instance=\"{}.nats\",job=\"keystrap\"", namespace.name)
        ),
        [1.0]
    );
    assert_eq!(
        gateway.values("consumer_evidence", "evidence=\"Proven\""),
        [1.0]
    );
    assert_eq!(
        gateway.values(
            "served_certificate_expiration_timestamp_seconds",
            "pod=\"nats-1\""
        ),
        gateway.values(
            "certificate_expiration_timestamp_seconds",
            "name=\"nats-server\""
        )
    );
    assert_eq!(
        (
            gateway
                .values("rotation_phase_age_seconds", "phase=\"trust\"")
                .len(),
            gateway.values("rotation_overdue_seconds", "")
        ),
        (1, vec![0.0])
    );
    tool("promtool")
        .line("check metrics")
        .stdin(namespace.keystrap("status -o prometheus").ok().stdout)
        .ok();

    run("rotate --abort").ok();
    assert_eq!(gateway.values("rotation_phase_age_seconds", ""), [0.0; 0]);
    namespace.delete("secrets/nats-ca");
    run("deploy --dry-run").run().exits(3);
    assert_eq!(gateway.values("healthy", ""), [1.0]);
    run("deploy").run().exits(3);
    assert_eq!(gateway.values("healthy", ""), [0.0]);
}

#[test]
fn a_pushgateway_that_is_away_is_a_warning_without_its_password() {
    let namespace = with_plan(&pki(""));
    namespace
        .keystrap("deploy --pushgateway me:sesame@gateway")
        .run()
        .exits(2)
        .says("must be an http:// or https:// URL");
    let run = namespace
        .keystrap(&format!(
            "deploy --pushgateway http://me:sesame@127.0.0.1:{}/",
            free_port()
        ))
        .ok();
    assert!(
        !run.says("warning: cannot push the metrics")
            .to_string()
            .split_once('\n')
            .unwrap()
            .1
            .contains("sesame")
    );
}

#[test]
fn the_charts_cron_job_feeds_the_rules_that_the_chart_renders() {
    let gateway = Pushgateway::start();
    let namespace = Namespace::create();
    let _node = Node::start(&namespace);
    namespace.plan(&pki(""));
    let helm = |verb: &str| {
        let flags = format!(
            "--set-file plan=plan.yaml --set metrics.pushgateway={}",
            gateway.url()
        );
        namespace
            .tool("helm", &format!("{verb} app {flags}"))
            .arg(repo("charts/keystrap"))
    };
    helm("install").ok();
    namespace
        .kubectl("create job now --from=cronjob/app-keystrap-renew")
        .ok();
    namespace.keystrap("wait job/now").ok();

    let rendered = documents(
        &helm("template")
            .line("--set metrics.rules.enabled=true")
            .ok()
            .stdout,
    );
    let rules = &rendered
        .iter()
        .find(|object| object["kind"] == "PrometheusRule")
        .unwrap()["spec"];
    tool("promtool")
        .line("check rules")
        .arg(namespace.write("rules.json", rules.to_string()))
        .ok()
        .says("10 rules found");
    let instance = format!("instance=\"{}.test\"", namespace.name);
    for rule in items(&rules["groups"])
        .iter()
        .flat_map(|group| items(&group["rules"]))
    {
        assert!(
            [&instance, "cronjob=\"app-keystrap-renew\""]
                .iter()
                .any(|own| text(&rule["expr"]).contains(own)),
            "{rule}"
        );
    }
    assert_eq!(gateway.values("certificate_valid", &instance), [1.0; 3]);
}
