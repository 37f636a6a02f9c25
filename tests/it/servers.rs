//! Real PostgreSQL, NATS, Redis, nginx and MySQL, each by its recipe, on a node whose volumes are late.

use std::time::Duration;

use serde_json::json;
use testbed::proxy::{Proxy, kill_at};
use testbed::service::{Kind, Service};
use testbed::{Output, Reply, eventually, items, sample};

use crate::dry_run::foretold;
use crate::fixtures::*;

fn restarted(output: &Output) -> Vec<String> {
    output
        .changes()
        .into_iter()
        .filter(|change| change.starts_with("restarted"))
        .collect()
}

#[track_caller]
fn assert_refused(service: &Service, retired: testbed::Secret) {
    let mut stale = retired;
    stale.insert("ca.crt".into(), service.client()["ca.crt"].clone());
    let replies = service.call(&stale);
    assert!(
        !replies.is_empty()
            && replies
                .iter()
                .all(|reply| matches!(reply, Reply::Refused(_))),
        "{replies:?}"
    );
    assert!(
        service
            .call(&service.client())
            .iter()
            .all(|reply| *reply == Reply::Served)
    );
}

/// Gives how many pods have restarted.
fn rotates_and_aborts(kind: Kind, expected: &str) -> usize {
    let service = Service::start(kind);
    let account = service.namespace.least_account("job", "");
    let caller = service.caller();
    let mut restarts = 0;
    let mut run = |line: &str| {
        let output = account.keystrap(line).ok();
        assert_eq!(evidence(&output), [expected], "{line}");
        restarts += restarted(&output).len();
    };
    run("rotate");
    run("rotate --authority --until trust");
    run("rotate --abort");

    run("rotate --authority --overlap 0s --until switch");
    let abandoned = service.client();
    run("rotate --abort --overlap 0s");
    assert_refused(&service, abandoned);

    let retired = service.client();
    run("rotate --authority --overlap 0s");
    assert_refused(&service, retired);
    run("status");
    caller.finish_unharmed();
    restarts
}

#[test]
fn postgresql() {
    assert_eq!(rotates_and_aborts(Kind::Postgresql, "Proven"), 10);
}

#[test]
fn nats_reloads_through_it_all_with_no_restart() {
    assert_eq!(rotates_and_aborts(Kind::Nats, "Proven"), 0);
}

#[test]
fn slow_redis_lists_no_cas_and_is_never_called_proven() {
    assert_eq!(rotates_and_aborts(Kind::Redis, "Restarted"), 20);
}

#[test]
fn nginx() {
    assert_eq!(rotates_and_aborts(Kind::Nginx, "Proven"), 20);
}

#[test]
fn mysql_shows_its_leaf() {
    let service = Service::start(Kind::Mysql);
    let serial = |run: Output| {
        let report = run.json()["components"][0].clone();
        assert_eq!(
            report["served"][0]["serial"],
            report["certificates"][1]["serial"]
        );
        report["served"][0]["serial"].clone()
    };
    let first = serial(service.namespace.keystrap("status").ok());
    assert_ne!(
        serial(
            service
                .namespace
                .keystrap("rotate")
                .ok()
                .says("restarted pod/mysql-0")
        ),
        first
    );
    edit(
        &service.namespace,
        "plan.yaml",
        "protocol: mysql",
        "protocol: tls",
    );
    service
        .namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("mysql-0")
        .says("speaks plain text");
}

#[test]
fn only_the_pod_whose_reload_is_broken_restarts() {
    let service = Service::start_with(Kind::Nats, &[("refresh: true", "reloadTimeout: 10s")]);
    let namespace = &service.namespace;
    let caller = service.caller();
    assert_eq!(foretold(namespace, "rotate").len(), 2);
    service.node.set("nats-0", |slot| slot.is_late = true);
    let run = namespace
        .keystrap("rotate --authority --overlap 0s")
        .ok()
        .says("waiting for nats-0 to load the new CA bundle");
    assert_eq!(restarted(&run), ["restarted pod/nats-0 NewMaterial"; 3]);
    caller.finish_unharmed();
}

#[test]
fn refresh_gets_a_leaf_past_a_volume_that_is_an_hour_late() {
    let service = Service::start(Kind::Nats);
    service.node.set_volume_delay(Duration::from_secs(3600));
    let changes = foretold(&service.namespace, "rotate --timeout 60s");
    assert_eq!(
        changes[..2],
        ["updated pod/nats-0 Refresh", "updated pod/nats-1 Refresh"]
    );
    // Some of these may fall into one second.
    for _ in 0..6 {
        let run = service.namespace.keystrap("rotate --timeout 60s").ok();
        assert_eq!(run.changes()[..2], changes[..2]);
    }
    assert_eq!(service.namespace.keystrap("deploy").ok().changes(), NONE);

    // No handshake shows a CA that keeps its name.
    redate(
        &service.namespace,
        "nats-ca",
        "nats-ca",
        [-24 * 3000, 24 * 400],
    );
    assert_eq!(
        restarted(&service.namespace.keystrap("deploy").ok()).len(),
        2
    );
}

#[test]
fn a_server_that_does_not_reload_after_all_restarts() {
    let service = Service::start(Kind::Redis);
    for (mode, line, restarts) in [
        ("trust", "rotate", 2),
        ("stale", "rotate --authority --until trust", 2),
    ] {
        service.edit_consumer(|consumer| {
            consumer["restartOn"] = mode.into();
            consumer["reloadTimeout"] = if mode == "trust" { "2s" } else { "1h" }.into();
        });
        let run = service.namespace.keystrap(line).ok();
        assert_eq!(
            (restarted(&run).len(), evidence(&run)),
            (restarts, vec!["Restarted".to_owned()])
        );
    }
}

#[test]
fn a_roll_waits_for_a_slow_starter_that_has_no_readiness_probe() {
    let changes = [
        ("exec redis-server", "sleep 7; exec redis-server"),
        (
            "readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}",
            "",
        ),
    ];
    let service = Service::start_with(Kind::Redis, &changes);
    let client = service.client();
    let mut run = service.namespace.keystrap("rotate").spawn();
    while run.code().is_none() {
        assert!(
            service.call(&client).contains(&Reply::Served),
            "{}",
            run.log()
        );
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(
        restarted(&run.wait().exits(0).says("cannot connect")).len(),
        2
    );
}

#[test]
fn a_typo_in_a_name_stops_a_roll_after_one_pod_and_is_kept_from_a_server_that_reloads() {
    side_by_side(
        [(Kind::Redis, 1, 1), (Kind::Nginx, 1, 1), (Kind::Nats, 3, 0)],
        |(kind, code, restarts)| {
            let service = Service::start(kind);
            let name = kind.name();
            let namespace = &service.namespace;
            edit(
                namespace,
                "plan.yaml",
                &format!("services: [{name}]"),
                "services: [typo]",
            );
            let run = namespace
                .keystrap("deploy")
                .run()
                .exits(code)
                .says("which no certificate of this component has");
            assert_eq!(restarted(&run).len(), restarts);
            if code == 1 {
                run.says(&format!("its leaf lacks the name {name}"));
                assert_eq!(
                    restarted(&namespace.keystrap("deploy").run().exits(1)),
                    NONE
                );
            }
            namespace.keystrap("status").run().exits(1);
            assert!(service.call(&service.client()).contains(&Reply::Served));

            edit(
                namespace,
                "plan.yaml",
                "services: [typo]",
                &format!("services: [{name}]"),
            );
            namespace.keystrap("deploy").ok();
            assert_eq!(
                service.call(&service.client()),
                [Reply::Served, Reply::Served]
            );
        },
    );
}

#[test]
fn a_pod_that_is_left_alone_holds_each_phase_by_name() {
    let service = Service::start_with(Kind::Nginx, &[("replicas: 2", "replicas: 1")]);
    let namespace = &service.namespace;
    service.edit_consumer(|consumer| {
        (consumer["restartOn"], consumer["reloadTimeout"]) = (json!("never"), json!("1s"))
    });
    for (held, cause) in [
        ("trust", "does not accept the new CA"),
        ("switch", "still serves a leaf of the old CA"),
        ("retire", "still accepts the old CA"),
    ] {
        let pod = namespace.names("pods").remove(0);
        let run = namespace
            .keystrap("rotate --authority --overlap 0s")
            .run()
            .exits(1);
        assert_eq!(
            phase(
                &run.says(&format!("{pod} failed the proof"))
                    .says(cause)
                    .says("the old CA is still trusted")
            ),
            held
        );
        namespace.kubectl(&format!("delete pod {pod}")).ok();
        // A successor that started only after the next write would already have that phase's material.
        eventually("its successor serves", || {
            !namespace.names("pods").contains(&pod)
                && service.call(&service.client()) == [Reply::Served]
        });
    }
    assert_eq!(
        restarted(&namespace.keystrap("deploy").ok().says("Rotated")),
        NONE
    );
}

#[test]
fn a_pod_that_serves_an_expired_leaf_is_unhealthy_until_deploy_restarts_it() {
    let service = Service::start(Kind::Redis);
    let namespace = &service.namespace;
    let good = service.namespace.secret("redis-server")["tls.crt"].clone();
    redate(namespace, "redis-server", "redis-ca", [-100, -1]);
    namespace.kubectl("delete pod redis-1").ok();
    eventually("the pod is back", || service.node.slot("redis-1").pods == 2);
    namespace.keystrap("wait sts/redis").ok();
    namespace.put_secret("redis-server", &[("tls.crt", &good)]);

    let status = namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("pod/redis-1");
    assert_eq!(status.condition(0, "Healthy"), "False Expired");
    assert!(
        items(&status.json()["components"][0]["certificates"])
            .iter()
            .all(|row| row["state"] == "Valid")
    );
    assert_eq!(
        foretold(namespace, "deploy"),
        ["restarted pod/redis-1 NewMaterial"]
    );
    namespace.keystrap("status").ok();
}

/// Each run dies at its first write, so between them they die after every write of the whole.
#[test]
fn a_rotation_by_reload_and_its_abort_survive_a_kill_after_each_write() {
    let service = Service::start(Kind::Nats);
    let namespace = &service.namespace;
    let caller = service.caller();
    let old = service.namespace.secret("nats-ca");
    let ways = [
        ["--authority --until trust", "--abort"],
        [
            "--authority --until switch --overlap 0s",
            "--abort --overlap 0s",
        ],
    ];
    for line in sample(ways, 1).into_iter().flatten() {
        let attempt = || {
            Proxy::start(namespace, kill_at(|seen| seen.is_write()))
                .run(namespace.keystrap(&format!("rotate {line}")))
        };
        let (kills, last) = (0..)
            .map(|kills| (kills, attempt()))
            .find(|(_, run)| run.code != 137)
            .unwrap();
        assert!(
            last.exits(0).changes().is_empty() && kills > 6,
            "{kills} kills"
        );
    }
    assert!(
        namespace.secret("nats-ca") == old
            && ["nats-0", "nats-1"]
                .iter()
                .all(|pod| service.node.slot(pod).pods == 1)
    );
    caller.finish_unharmed();
}
