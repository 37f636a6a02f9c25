//! The main job beside cfssl with kubectl, and beside its own requests with no program around them.

use serde_json::{Value, json};
use testbed::{Api, Cmd, Namespace, keystrap};

use crate::measure::{medians, memory, row, run, time};

const SECRETS: [&str; 4] = ["ca", "peer", "server", "root"];
/// As many requests as keystrap sends side by side.
const AT_ONCE: usize = 50;
/// The Job that the script stands for runs before the chart's workloads exist.
const PRE_HOOK: &str = "deploy --hook pre";

/// As the Kamaji charts do it: four runs of cfssl, and two Secrets.
const SCRIPT: &str = "set -euo pipefail
cfssl gencert -initca ca.json | cfssljson -bare ca
for name in peer server root; do
  cfssl gencert -ca ca.pem -ca-key ca-key.pem -config config.json $name.json | cfssljson -bare $name
done
kubectl create secret generic ca --from-file={ca,peer,server}{,-key}.pem
kubectl create secret tls root --cert root.pem --key root-key.pem";

fn prepared(our_key: &str, their_key: Value) -> Namespace {
    let namespace = Namespace::create();
    let members = "profile: peer, commonName: etcd, members: {statefulSet: etcd, replicas: 3}";
    namespace.plan(&format!(
        "- name: certs
  pki:
    privateKey: {{{our_key}}}
    authority: {{secretName: ca}}
    certificates: [{{secretName: peer, {members}}}, {{secretName: server, {members}}}, {{secretName: root, profile: client, commonName: root}}]"
    ));
    let hosts = ["etcd-0", "etcd-1", "etcd-2"]
        .map(|pod| format!("{pod}.etcd.{}.svc.cluster.local", namespace.name));
    for name in SECRETS {
        namespace.write(
            &format!("{name}.json"),
            json!({"CN": name, "key": their_key, "hosts": hosts}).to_string(),
        );
    }
    namespace.write(
        "config.json",
        json!({"signing": {"default": {"expiry": "8760h", "usages": ["signing", "server auth", "client auth"]}}})
            .to_string(),
    );
    namespace
}

pub(crate) fn afresh(namespace: &Namespace, work: impl FnOnce() -> f64) -> f64 {
    namespace.delete("secrets");
    // The controllers react to the deletions.
    std::thread::sleep(std::time::Duration::from_millis(200));
    work()
}

/// The stored Secrets, ready to be created again. The CA's comes first.
fn bodies(namespace: &Namespace) -> Vec<Value> {
    let mut secrets = namespace.list("secrets");
    secrets.sort_by_key(|secret| secret["metadata"]["name"] != "ca");
    for secret in &mut secrets {
        secret["metadata"]
            .as_object_mut()
            .unwrap()
            .retain(|key, _| ["name", "labels", "annotations"].contains(&key.as_str()));
    }
    secrets
}

/// What keystrap sends for a first issue, from a process that is running already, on new connections.
fn bare_requests(namespace: &Namespace, secrets: &[Value]) -> f64 {
    requests_by(&namespace.plane.new_client(), namespace, secrets)
}

fn requests_by(api: &Api, namespace: &Namespace, secrets: &[Value]) -> f64 {
    let read = |secret: &Value| {
        (
            "GET",
            namespace.url(&format!(
                "secrets/{}",
                testbed::text(&secret["metadata"]["name"])
            )),
            Value::Null,
        )
    };
    let mut reads: Vec<_> = secrets.iter().map(read).collect();
    let writes: Vec<_> = secrets
        .iter()
        .map(|secret| ("POST", namespace.url("secrets"), secret.clone()))
        .collect();
    let pods = namespace.url("pods?fieldSelector=status.phase%3DRunning&limit=100");
    reads.insert(0, ("GET", pods, Value::Null));
    time(|| {
        let statuses = api.call_all(&reads, AT_ONCE);
        assert_eq!(
            statuses.iter().filter(|status| **status == 404).count(),
            secrets.len()
        );
        assert!(
            [&writes[..1], &writes[1..]]
                .iter()
                .flat_map(|batch| api.call_all(batch, AT_ONCE))
                .all(|status| status == 201)
        );
    })
}

pub(crate) fn main_job() {
    let rsa = json!({"algo": "rsa", "size": 2048});
    let ecdsa = json!({"algo": "ecdsa", "size": 256});
    for (work, our_key, their_key, beside) in [
        (
            "CA and three leaves, default keys",
            "",
            &rsa,
            "cfssl and kubectl, RSA-2048",
        ),
        (
            "The same, both with RSA-2048",
            "algorithm: RSA",
            &rsa,
            "cfssl and kubectl",
        ),
        (
            "The same, both with ECDSA",
            "algorithm: ECDSA",
            &ecdsa,
            "cfssl and kubectl",
        ),
    ] {
        let namespace = prepared(our_key, their_key.clone());
        let commands = [
            namespace.keystrap(PRE_HOOK),
            namespace.admin(Cmd::new("/bin/bash").arg("-c").arg(SCRIPT)),
        ];
        let fresh = |index: usize| afresh(&namespace, || run(&namespace, &commands[index]));
        row(
            work,
            beside,
            medians(41, [&|| fresh(0), &|| fresh(1)]),
            "ms",
        );
    }

    let namespace = prepared("", rsa);
    let deploy = namespace.keystrap(PRE_HOOK);
    let get = namespace.kubectl(&format!("get secret {}", SECRETS.join(" ")));
    run(&namespace, &deploy);
    let secrets = bodies(&namespace);
    let outside_a_hook = namespace.keystrap("deploy");
    let times = medians(
        41,
        [
            &|| afresh(&namespace, || bare_requests(&namespace, &secrets)),
            &|| afresh(&namespace, || run(&namespace, &keystrap().arg("version"))),
            &|| afresh(&namespace, || run(&namespace, &outside_a_hook)),
            &|| afresh(&namespace, || run(&namespace, &deploy)),
        ],
    );
    row(
        "CA and three leaves, default keys",
        "its bare requests, and the start of a process",
        [times[3], times[0] + times[1]],
        "ms",
    );
    row(
        "The same outside a hook, with the warning that the StatefulSet is missing",
        "the same",
        [times[2], times[0] + times[1]],
        "ms",
    );
    row(
        "A rerun with nothing to do",
        "`kubectl get` of the same Secrets",
        medians(
            41,
            [&|| run(&namespace, &deploy), &|| run(&namespace, &get)],
        ),
        "ms",
    );
    let peaks = medians(
        5,
        [
            &|| afresh(&namespace, || memory(&namespace, deploy.clone())),
            &|| memory(&namespace, get.clone()),
        ],
    );
    row(
        "Peak memory of the main job",
        "that `kubectl get`",
        peaks,
        "MiB",
    );
}

/// The main job, and each of its parts measured alone.
pub(crate) fn breakdown() {
    println!(
        "\n| Keys | Whole job | Process start | Job without a cluster | Requests on new connections | Requests on open connections |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for algorithm in ["ECDSA", "RSA"] {
        let namespace = prepared(&format!("algorithm: {algorithm}"), Value::Null);
        let deploy = namespace.keystrap(PRE_HOOK);
        let open = namespace.plane.new_client();
        run(&namespace, &deploy);
        let secrets = bodies(&namespace);
        let in_memory = || {
            let folder = tempfile::tempdir_in("/dev/shm").unwrap();
            run(&namespace, &deploy.clone().arg("--dir").arg(folder.path()))
        };
        let times = medians(
            41,
            [
                &|| afresh(&namespace, || run(&namespace, &deploy)),
                &|| afresh(&namespace, || run(&namespace, &keystrap().arg("version"))),
                &|| afresh(&namespace, in_memory),
                &|| afresh(&namespace, || bare_requests(&namespace, &secrets)),
                &|| afresh(&namespace, || requests_by(&open, &namespace, &secrets)),
            ],
        );
        println!(
            "| {algorithm} | {} |",
            times.map(|time| format!("{time:.1} ms")).join(" | ")
        );
    }
}

pub(crate) fn at_scale() {
    for count in [100, 1000] {
        let namespace = Namespace::create();
        let leaves: String = (0..count)
            .map(|index| {
                format!("\n      - {{secretName: s{index}, profile: server, services: [s{index}]}}")
            })
            .collect();
        namespace.plan(&format!(
            "- name: certs\n  pki:\n    authority: {{secretName: ca}}\n    certificates:{leaves}"
        ));
        let deploy = namespace.keystrap("deploy");
        let peak = memory(&namespace, deploy.clone());
        let secrets = bodies(&namespace);
        let times = medians(
            5,
            [&|| afresh(&namespace, || run(&namespace, &deploy)), &|| {
                afresh(&namespace, || bare_requests(&namespace, &secrets))
            }],
        );
        row(
            &format!("{count} certificates in {count} Secrets, in {peak:.1} MiB"),
            "its bare requests",
            times,
            "ms",
        );
        namespace.delete("secrets");
    }
}
