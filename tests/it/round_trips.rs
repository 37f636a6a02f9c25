//! What keeps a run short on a slow network, and that no safety check is lost to it.

use std::time::Duration;

use serde_json::json;
use testbed::proxy::{Fault, Proxy, Seen};
use testbed::relay::{COUNTING_DELAY, Relay};
use testbed::{Namespace, eventually, several};

const CERTIFICATES: &str =
    "- {name: certs, pki: {authority: {secretName: ca}, consumers: [{object: sts/db}],
    certificates: [{secretName: server, profile: server, services: [db]}]}}";

fn bundle_of(count: usize) -> Namespace {
    let namespace = Namespace::create();
    let object = |index| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("object-{index}")}});
    let objects = Vec::from_iter((0..count).map(object));
    namespace.plan(&format!(
        "- {}",
        json!({"name": "all", "bundle": {"objects": objects}})
    ));
    namespace
}

fn methods_for(name: &str, proxy: &Proxy) -> Vec<String> {
    let is_for_it = |seen: &Seen| seen.url.split('?').next().unwrap().ends_with(name);
    proxy
        .seen()
        .into_iter()
        .filter(is_for_it)
        .map(|seen| seen.method)
        .collect()
}

/// The round trips of a pre hook that takes itself for a pod's, and so sends its Events.
fn round_trips_of_pre_hook(namespace: &Namespace) -> usize {
    let relay = Relay::start(namespace, COUNTING_DELAY);
    let command = namespace
        .keystrap("deploy --hook pre")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    relay.front(command).ok();
    relay.round_trips()
}

/// Asserts at most 6 round trips on the first pre hook of so many components, and 3 on a rerun.
fn assert_few_round_trips(components: usize) {
    let namespace = Namespace::create();
    several::write_plan(&namespace, components);
    let first = round_trips_of_pre_hook(&namespace);
    several::create_consumers(&namespace, components);
    namespace.keystrap("deploy").ok();
    let rerun = round_trips_of_pre_hook(&namespace);
    assert!(
        (1..=6).contains(&first) && (1..=3).contains(&rerun),
        "{first} round trips at first, and {rerun} on the rerun"
    );
}

#[test]
fn one_component_takes_six_round_trips_at_first_and_three_on_a_rerun() {
    assert_few_round_trips(1);
}

#[test]
fn six_components_take_no_more_round_trips_than_one_may() {
    assert_few_round_trips(6);
}

#[test]
fn the_handshake_takes_one_round_trip() {
    let namespace = Namespace::create();
    namespace.plan("- {name: one, rollout: {objects: [configmap/absent]}}");
    let relay = Relay::start(&namespace, Duration::ZERO);
    relay.front(namespace.keystrap("status")).run().exits(1);
    assert!(relay.round_trips() > 0);
    assert_eq!(relay.hello_retries(), 0);

    // This client knows the post-quantum exchange too, but sends a share only for its first choice.
    let line = format!(
        "s_client -connect 127.0.0.1:{} -groups X25519:X25519MLKEM768",
        relay.port
    );
    namespace.tool("openssl", &line).run();
    assert_eq!(relay.hello_retries(), 1);
}

#[test]
fn a_first_pre_hook_writes_each_secret_once() {
    let namespace = Namespace::create();
    namespace.plan(CERTIFICATES);
    let proxy = Proxy::start(&namespace, |_| None);
    proxy.run(namespace.keystrap("deploy --hook pre")).exits(0);
    assert_eq!(proxy.seen().into_iter().filter(Seen::is_write).count(), 2);
}

#[test]
fn no_read_of_a_rerun_waits_for_another() {
    let namespace = Namespace::create();
    namespace.plan(CERTIFICATES);
    namespace.keystrap("deploy --hook pre").ok();
    let answering = Proxy::start(&namespace, |_| None);
    answering
        .run(namespace.keystrap("deploy --hook pre"))
        .exits(0);

    let silent = Proxy::start(&namespace, |_| Some(Fault::Stall));
    let _running = silent
        .front(namespace.keystrap("deploy --hook pre"))
        .spawn();
    eventually("every read has been sent with no answer in", || {
        let sent = silent.seen();
        answering
            .seen()
            .iter()
            .all(|read| sent.iter().any(|other| other.url == read.url))
    });
}

#[test]
fn a_leaf_that_is_older_than_its_record_restarts_nothing() {
    let namespace = Namespace::create();
    namespace.plan(&CERTIFICATES.replace("sts/db", "deploy/db"));
    namespace.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {app: db}},
          template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: none}]}}}}",
    );
    namespace.keystrap("deploy").ok();

    // The leaf is read, another run replaces it, and only then the record is read.
    let (release, released) = std::sync::mpsc::channel::<()>();
    let proxy = Proxy::start(&namespace, move |seen| {
        let is_held = seen.url.ends_with("secrets/ca")
            && released.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty);
        is_held.then_some(Fault::Status(503))
    });
    let late = proxy.front(namespace.keystrap("deploy")).spawn();
    eventually("the leaf has been read", || {
        methods_for("secrets/ca", &proxy).len() > 3
    });
    namespace.keystrap("rotate").ok();
    drop(release);
    late.wait().exits(0);
    let writes = Vec::from_iter(proxy.seen().into_iter().filter(Seen::is_write));
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
fn a_bundle_reads_each_object_once() {
    let namespace = bundle_of(3);
    for (line, methods) in [
        ("deploy", &["GET", "PATCH"][..]),
        ("deploy", &["GET"]),
        ("status", &["GET"]),
    ] {
        let proxy = Proxy::start(&namespace, |_| None);
        let report = proxy.run(namespace.keystrap(line)).exits(0).json();
        assert_eq!(methods_for("object-1", &proxy), methods, "{line}");
        assert_eq!(report["components"][0]["objects"][1]["state"], "Ready");
    }
}

#[test]
fn a_throttled_run_sends_no_further_requests() {
    let namespace = bundle_of(120);
    let proxy = Proxy::start(&namespace, |seen| {
        seen.url.contains("object-").then_some(Fault::Throttle)
    });
    let _running = proxy.front(namespace.keystrap("deploy")).spawn();
    eventually("it has tried again twice", || {
        methods_for("object-0", &proxy).len() > 2
    });
    assert!(!methods_for("object-49", &proxy).is_empty());
    assert!(methods_for("object-50", &proxy).is_empty());
}
