//! How soon a new leaf is served, and how long many probes take.

use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use testbed::service::{Kind, Service};
use testbed::{Namespace, tls};

use crate::measure::{medians, row, run};

/// `rotate` ends only once every pod serves the new leaf.
pub(crate) fn reload() {
    let seconds = |changes: &[(&str, &str)], rounds: usize| {
        let service = Service::start_with(Kind::Nats, changes);
        service.node.set_volume_delay(Duration::from_secs(60));
        let pods = service.pods();
        let [median] = medians(
            rounds,
            [&|| run(&service.namespace, &service.namespace.keystrap("rotate"))],
        );
        assert_eq!(service.pods(), pods);
        median / 1000.0
    };
    let times = [seconds(&[], 5), seconds(&[("refresh: true", "")], 1)];
    row(
        "From `rotate` until NATS serves the new leaf, with `refresh`",
        "Without it",
        times,
        "s",
    );
}

pub(crate) fn hundred_probes() {
    let namespace = Namespace::create();
    namespace.plan(
        "- {name: certs, pki: {authority: {secretName: ca}, certificates: [{secretName: server, profile: server, dnsNames: [db]}],
            consumers: [{object: sts/db, probes: [{port: 8443}]}]}}",
    );
    namespace.write(
        "silent.yaml",
        namespace.read("plan.yaml").replace("8443", "8444"),
    );
    namespace.keystrap("deploy").ok();
    let template = json!({"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "main", "image": "none"}]}});
    let spec = json!({"replicas": 100, "podManagementPolicy": "Parallel", "selector": {"matchLabels": {"app": "db"}}, "template": template});
    namespace.post(
        "statefulsets",
        json!({"metadata": {"name": "db"}, "spec": spec}),
    );
    let secret = namespace.secret("server");
    let config = Arc::new(tls::server(
        (&secret["tls.crt"], &secret["tls.key"]),
        Some(&secret["ca.crt"]),
    ));
    let mut silent = Vec::new();
    for ordinal in 0..100 {
        let address = IpAddr::from([127, 91, 0, ordinal + 1]);
        let config = config.clone();
        let listener = TcpListener::bind((address, 8443)).unwrap();
        silent.push(TcpListener::bind((address, 8444)).unwrap());
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let _ = rustls::ServerConnection::new(config.clone())
                    .unwrap()
                    .complete_io(&mut socket);
            }
        });
        namespace.place(&format!("db-{ordinal}"), address);
    }
    let answering = || run(&namespace, &namespace.keystrap("status"));
    let never_answering = || {
        crate::measure::time(|| drop(namespace.keystrap("status -f silent.yaml").run().exits(1)))
    };
    row(
        "`status` with probes of 100 pods",
        "If none ever answers",
        medians(5, [&answering, &never_answering]),
        "ms",
    );
}
