//! What happened last week, and what happens next: the history, Events, and the hourly run.

use serde_json::json;
use testbed::etcd::Etcd;
use testbed::{items, text};

use crate::fixtures::*;

#[test]
fn status_has_the_last_changes_and_each_object_has_its_events() {
    let (namespace, _node) = running("");
    namespace.plan(&(pki("consumers: [{object: sts/db}]") + &passwords("")));
    let account = namespace.least_account("job", "");
    account.keystrap("deploy --hook pre").ok();
    account.keystrap("rotate --no-wait").ok();
    account
        .keystrap("deploy")
        .env("KEYSTRAP_RENEWAL", "true")
        .ok();

    let report = account.keystrap("status").ok().json();
    let lines = Vec::from_iter(items(&report["history"]).iter().map(|row| {
        ["action", "object", "reason", "by"]
            .map(|field| text(&row[field]))
            .join(" ")
    }));
    for line in [
        "created secret/ca Missing deploy",
        "created secret/db Missing pre hook",
        "updated secret/server Requested rotate",
    ] {
        assert!(lines.contains(&line.to_owned()), "{lines:?}");
    }
    assert_eq!(
        lines.last().unwrap(),
        "restarted statefulset/db NewMaterial CronJob"
    );
    let since = |place: usize| text(&report["components"][0]["certificates"][place]["since"]);
    assert!(!since(0).is_empty() && since(0) <= since(1));
    assert!(report["components"][1]["values"][0]["since"].is_string());
    account
        .keystrap("status -o table")
        .ok()
        .says("AGE")
        .says("ago: restarted statefulset/db");
    account
        .keystrap("status -o prometheus")
        .ok()
        .says("keystrap_value_age_seconds{")
        .says("keystrap_warnings{plan=\"test\",component=\"certs\",kind=\"pki\"} 1");

    let events = |object: &str| {
        let found = namespace.list(&format!(
            "events?fieldSelector=source%3Dkeystrap,involvedObject.uid%3D{}",
            namespace.uid(object)
        ));
        Vec::from_iter(found.iter().map(|event| text(&event["reason"]).to_owned()))
    };
    assert!(events("secrets/server").contains(&"Requested".to_owned()));
    assert_eq!(events("statefulsets/db"), ["NewMaterial"; 3]);
    assert_eq!(
        events("secrets/ca")
            .iter()
            .filter(|reason| *reason == "Warning")
            .count(),
        2
    );
}

#[test]
fn the_hourly_run_judges_the_whole_plan_and_status_says_when_it_runs() {
    let etcd = Etcd::install("");
    let namespace = &etcd.namespace;
    etcd.etcdctl(&etcd.root(), "auth disable").ok();
    namespace
        .kubectl("create job now --from=cronjob/etcd-keystrap-renew")
        .ok();
    namespace.keystrap("wait job/now").ok();
    let status = || {
        etcd.keystrap("status --release etcd")
            .env("KEYSTRAP_FILE", "")
    };
    let renewal = status().ok().json()["renewal"].take();
    assert!(
        text(&renewal["nextRun"]).ends_with(":17:00Z") && renewal["suspended"] == false,
        "{renewal}"
    );
    namespace.patch(
        "cronjobs/etcd-keystrap-renew",
        json!({"spec": {"suspend": true}}),
    );
    status()
        .env("KEYSTRAP_OUTPUT", "table")
        .ok()
        .says("SUSPENDED");
}

#[test]
fn the_hourly_run_only_looks_at_a_bundle_and_renews_what_comes_after_it() {
    let bundle = "- {name: b, bundle: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}]}}\n";
    let namespace = with_plan(&(bundle.to_owned() + &pki("")));
    let run = namespace
        .keystrap("deploy")
        .env("KEYSTRAP_RENEWAL", "true")
        .run()
        .exits(1);
    assert!(
        run.condition(0, "Healthy").starts_with("False") && namespace.get("configmaps/c").is_none()
    );
    assert_one_ca(&namespace);
}
