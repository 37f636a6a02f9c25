//! Ports that misbehave or can't be reached, at pods that no node runs.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::{Arc, Barrier};

use testbed::etcd::Etcd;
use testbed::{Namespace, items, tls};

use crate::fixtures::*;

/// The StatefulSet `db` with a probe of a free port on each pod's own address. Gives a listener for each pod.
fn placed(replicas: u8, probe: &str) -> (Namespace, Vec<TcpListener>) {
    let network = fastrand::u8(..);
    let first = TcpListener::bind((IpAddr::from([127, 90, network, 1]), 0)).unwrap();
    let port = first.local_addr().unwrap().port();
    let others = (2..=replicas)
        .map(|host| TcpListener::bind((IpAddr::from([127, 90, network, host]), port)).unwrap());
    let listeners: Vec<TcpListener> = std::iter::once(first).chain(others).collect();
    let namespace = deployed(&pki(&format!(
        "consumers: [{{object: sts/db, probes: [{{port: {port}, {probe}}}]}}]"
    )));
    namespace.apply(&workload(
        "StatefulSet",
        "db",
        "server",
        &format!("replicas: {replicas}\n  podManagementPolicy: Parallel"),
    ));
    for (ordinal, listener) in listeners.iter().enumerate() {
        namespace.place(
            &format!("db-{ordinal}"),
            listener.local_addr().unwrap().ip(),
        );
    }
    (namespace, listeners)
}

#[test]
fn a_port_that_misbehaves_is_named_with_its_cause() {
    type Behaviour = fn(TcpStream);
    let silent: Behaviour = |mut socket| drop(socket.read_to_end(&mut Vec::new()));
    let plain: Behaviour = |mut socket| {
        drop(
            socket
                .write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                .map(|()| socket.read_to_end(&mut Vec::new())),
        )
    };
    let cases = [
        ("tls", silent, "gives no answer within 2s"),
        ("nats", silent, "gives no answer within 2s"),
        ("tls", plain, "speaks plain text"),
        ("postgres", plain, "does not answer as PostgreSQL does"),
        ("tls", drop, "closes the connection"),
        ("mysql", drop, "closes the connection"),
    ];
    side_by_side(cases, |(protocol, behave, cause)| {
        let (namespace, mut listeners) = placed(1, &format!("protocol: {protocol}"));
        let listener = listeners.remove(0);
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || listener.incoming().flatten().for_each(behave));
        let named = format!("db-0 failed the proof at {address}");
        namespace
            .keystrap("status")
            .run()
            .exits(1)
            .says(&named)
            .says(cause);
        let run = namespace
            .keystrap("rotate --authority --timeout 3s")
            .run()
            .exits(1)
            .says(&named)
            .says(cause);
        assert_eq!(run.says("has not started").changes(), NONE);
    });
}

#[test]
fn a_hundred_pods_are_probed_side_by_side() {
    let (namespace, listeners) = placed(100, "serverName: localhost");
    let server = namespace.secret("server");
    let config = Arc::new(tls::server(pair(&server), Some(&server["ca.crt"])));
    // No pod answers before all have been called, so probes in a row would each run into their limit.
    let all_called = Arc::new(Barrier::new(listeners.len()));
    for listener in listeners {
        let config = config.clone();
        let all_called = all_called.clone();
        std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            all_called.wait();
            let _ = rustls::ServerConnection::new(config)
                .unwrap()
                .complete_io(&mut socket);
        });
    }
    let status = namespace.keystrap("status").ok();
    assert_eq!(
        (
            evidence(&status),
            items(&status.json()["components"][0]["served"]).len()
        ),
        (vec!["Proven".to_owned()], 100)
    );
}

#[test]
fn where_no_pod_can_be_reached_nothing_restarts_and_status_assumes() {
    side_by_side([1, 2], |replicas| {
        let (namespace, listeners) = placed(replicas, "");
        drop(listeners);
        let way_on = "run keystrap in the cluster";
        for line in ["status", "deploy"] {
            assert_eq!(
                evidence(&namespace.keystrap(line).ok().says(way_on)),
                ["Assumed"]
            );
        }
        assert_eq!(
            namespace
                .keystrap("rotate --authority")
                .run()
                .exits(1)
                .says("Run keystrap in the cluster")
                .changes(),
            NONE
        );
        assert_eq!(
            namespace
                .keystrap("rotate")
                .run()
                .exits(1)
                .says("can be reached from here")
                .changes()
                .len(),
            2
        );
        namespace
            .keystrap("status -o table")
            .ok()
            .says("Assumed")
            .says("still to restart: db-0");
    });
}

#[test]
fn a_port_name_that_no_container_has_is_told() {
    let (namespace, _listeners) = placed(1, "}, {port: clsuter");
    namespace
        .keystrap("status")
        .run()
        .exits(1)
        .says("port clsuter")
        .says("none of its containers has a port of that name");
}

#[test]
fn etcd_is_proven_from_within_and_assumed_from_without() {
    let etcd = Etcd::install("");
    let status = etcd.keystrap("status").ok();
    assert_eq!(
        (
            evidence(&status),
            items(&status.json()["components"][0]["served"]).len()
        ),
        (vec!["Proven".to_owned()], 6)
    );

    // As on a workstation, the members' names don't resolve, and nothing answers at the pods' addresses.
    let (namespace, _) = placed(3, "");
    let hosts = namespace.write("nsswitch.conf", "hosts: files\n");
    let outside = |line: &str| {
        namespace
            .keystrap(line)
            .sandboxed(&format!("--ro-bind {} /etc/nsswitch.conf", hosts.display()))
    };
    let members =
        "- {name: etcd, etcd: {members: {statefulSet: db, replicas: 3}, clientSecret: client}}";
    namespace.plan(&(pki("consumers: [{object: sts/db, restartOn: trust, gate: etcd}]") + members));
    namespace.keystrap("wait sts/db").ok();
    let status = outside("status").ok();
    assert_eq!(
        (evidence(&status), status.condition(1, "Healthy")),
        (vec!["Assumed".to_owned()], "True Assumed".to_owned())
    );
    assert_eq!(outside("rotate").ok().changes().len(), 2);
    outside("rotate --authority")
        .run()
        .exits(1)
        .says("Run keystrap in the cluster")
        .says("nothing was restarted");
}

/// Serves what the Secret holds now, for good.
fn serve(namespace: &Namespace, secret: &str, listener: TcpListener) {
    let config = Arc::new(tls::server(pair(&namespace.secret(secret)), None));
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let _ = rustls::ServerConnection::new(config.clone())
                .unwrap()
                .complete_io(&mut socket);
        }
    });
}

#[test]
fn from_inside_the_cluster_a_port_that_nobody_listens_on_is_unhealthy() {
    let (namespace, listeners) = placed(1, "");
    drop(listeners);
    for line in ["status", "wait --timeout 1s", "deploy --timeout 1s"] {
        let in_pod = namespace
            .keystrap(line)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
        in_pod.run().exits(1).says("cannot connect");
    }
}

#[test]
fn a_pod_that_has_yet_to_mount_a_renamed_secret_is_not_restarted() {
    let (namespace, mut listeners) = placed(1, "serverName: localhost");
    serve(&namespace, "server", listeners.remove(0));
    edit(
        &namespace,
        "plan.yaml",
        "secretName: server",
        "secretName: renamed",
    );
    let run = namespace.keystrap("deploy --timeout 60s").ok();
    assert_eq!(
        run.says("not the stored certificate").changes(),
        ["created secret/renamed Missing"]
    );
}

#[test]
fn a_lone_pod_is_not_given_a_leaf_without_the_name_that_its_probe_asks_for() {
    let (namespace, _listeners) = placed(1, "serverName: localhost");
    edit(&namespace, "plan.yaml", "[localhost]", "[locahlost]");
    let run = namespace.keystrap("deploy").run().exits(3);
    assert_eq!(run.says("has the name localhost any more").changes(), NONE);
    edit(&namespace, "plan.yaml", "[locahlost]", "[localhost]");
    namespace.keystrap("deploy --no-wait").ok();
}

#[test]
fn a_pending_pod_of_a_workload_that_is_left_alone_holds_no_phase() {
    let (namespace, mut listeners) = placed(1, "serverName: localhost");
    serve(&namespace, "server", listeners.remove(0));
    edit(
        &namespace,
        "plan.yaml",
        "probes:",
        "restartOn: never, probes:",
    );
    namespace.kubectl("scale sts/db --replicas 2").ok();
    namespace
        .keystrap("rotate --authority --until trust --timeout 10s")
        .ok();
}
