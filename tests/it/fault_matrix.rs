//! Every fault at every request of every command. Outside a full run, a seeded sample of them.
//!
//! A run must get past any fault by itself, except a kill, after which its rerun must. A case counts
//! only once its fault has fired.

use std::sync::Mutex;

use serde_json::json;
use testbed::etcd::Etcd;
use testbed::node::Node;
use testbed::proxy::{Fault, Proxy, Seen, kill_at};
use testbed::{Cmd, Namespace, is_full, sample, tls};

use crate::fixtures::*;
use crate::webhook::{configuration, injected_bundle};

/// How many runs of one case may pass without its fault.
const MAX_MISSES: usize = 4;

/// A fault, and the request that it is aimed at.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Case {
    fault: Fault,
    /// Counts from 0 among the requests that this fault can hit.
    index: usize,
    misses: usize,
}

fn can_hit(fault: Fault, seen: &Seen) -> bool {
    seen.is_ours && (fault != Fault::ExpireWatch || seen.is_watch())
}

/// The cases that one worker has yet to go through.
struct Trials<'a> {
    /// None until a run without faults has shown the requests.
    cases: &'a Mutex<Option<Vec<Case>>>,
    round: usize,
}

/// Stalls and dead Leases are waited out, so in a full run several workers share the cases.
/// Each sets up a namespace of its own, and calls `suffer` for as long as there are more.
fn matrix(workers: usize, scenario: impl Fn(&mut Trials<'_>) + Sync) {
    let cases = Mutex::new(None);
    side_by_side(0..if is_full() { workers } else { 1 }, |_| {
        scenario(&mut Trials {
            cases: &cases,
            round: 0,
        })
    });
    assert_eq!(cases.into_inner().unwrap(), Some(Vec::new()));
}

impl Trials<'_> {
    fn more(&mut self) -> Option<usize> {
        self.round += 1;
        self.cases
            .lock()
            .unwrap()
            .as_ref()
            .is_none_or(|cases| !cases.is_empty())
            .then_some(self.round)
    }

    fn suffer(&self, namespace: &Namespace, command: Cmd) {
        self.suffer_and_look(namespace, command, || ());
    }

    /// Gives what `look` finds before any rerun.
    fn suffer_and_look<T>(&self, namespace: &Namespace, command: Cmd, look: impl Fn() -> T) -> T {
        let Some(case) = self.cases.lock().unwrap().as_mut().and_then(Vec::pop) else {
            self.learn(namespace, command);
            return look();
        };
        let Case { fault, index, .. } = case;
        eprintln!("{}: {fault:?} at request {index}", namespace.name);
        let mut count = 0..;
        let mut is_hit = move |seen: &Seen| can_hit(fault, seen) && count.next() == Some(index);
        let proxy = match fault {
            Fault::Kill => Proxy::start(namespace, kill_at(is_hit)),
            _ => Proxy::start(namespace, move |seen| is_hit(seen).then_some(fault)),
        };
        let run = proxy.run(command.clone());
        let seen = proxy.seen();
        let was_injected = seen.iter().any(|request| request.fault == Some(fault));
        let was_killed = run.code == 137;
        assert!(!was_killed || fault == Fault::Kill, "{run}");
        if !was_injected || fault == Fault::Kill && !was_killed {
            self.aim_again(case, &seen);
        }
        for secret in namespace
            .secrets()
            .values()
            .filter(|secret| secret.contains_key("tls.crt"))
        {
            // This refuses a key that is not the certificate's.
            tls::server(pair(secret), None);
        }
        let found = look();
        let last = if was_killed { command.run() } else { run };
        last.exits(0);
        found
    }

    /// Puts back a case whose fault did not fire. Polls and renewals make runs differ in length, so
    /// it is aimed at an earlier request, which the last run did make.
    fn aim_again(&self, case: Case, seen: &[Seen]) {
        assert!(case.misses < MAX_MISSES, "{case:?} never fired: {seen:#?}");
        let made = seen.iter().filter(|seen| can_hit(case.fault, seen)).count();
        eprintln!("{case:?} did not fire in a run of {made} such requests");
        let again = Case {
            fault: case.fault,
            index: case.index.min(made).saturating_sub(1),
            misses: case.misses + 1,
        };
        self.cases.lock().unwrap().as_mut().unwrap().push(again);
    }

    fn learn(&self, namespace: &Namespace, command: Cmd) {
        let proxy = Proxy::start(namespace, |_| None);
        proxy.run(command).exits(0);
        let seen = proxy.seen();
        let mut cases = Vec::new();
        for fault in Fault::ALL {
            let made = seen.iter().filter(|seen| can_hit(fault, seen)).count();
            cases.extend((0..made).map(|index| Case {
                fault,
                index,
                misses: 0,
            }));
        }
        assert!(!cases.is_empty(), "no request of keystrap's came by");
        self.cases
            .lock()
            .unwrap()
            .get_or_insert_with(|| sample(cases, 5));
    }
}

#[test]
fn first_issue() {
    matrix(4, |trials| {
        let namespace = with_plan(&pki(
            "trust: [{object: configmap/roots}]\n    deletionPolicy: Delete",
        ));
        while trials.more().is_some() {
            trials.suffer(&namespace, namespace.keystrap("deploy"));
            assert_one_ca(&namespace);
            assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
            namespace.keystrap("destroy").ok();
        }
    });
}

#[test]
fn leaf_rotation_and_status() {
    for line in ["rotate", "status", "rotate --authority --force"] {
        matrix(3, |trials| {
            let namespace = deployed(&pki(""));
            while trials.more().is_some() {
                let before = namespace.secrets();
                trials.suffer(&namespace, namespace.keystrap(line));
                assert_one_ca(&namespace);
                let changed = ["ca", "server", "client"]
                    .map(|name| namespace.secret(name)["tls.key"] != before[name]["tls.key"]);
                assert_eq!(
                    changed,
                    [
                        line.contains("authority"),
                        line != "status",
                        line != "status"
                    ]
                );
            }
        });
    }
}

#[test]
fn values_are_made_once_and_replaced_once() {
    for is_replacement in [false, true] {
        matrix(4, |trials| {
            let namespace = with_plan(&passwords("deletionPolicy: Delete"));
            while let Some(round) = trials.more() {
                let mut seen = Vec::new();
                if is_replacement {
                    namespace.keystrap("deploy").ok();
                    seen.push(agreed_password(&namespace));
                    let raised = format!("{{random: {{}}, generation: {round}, previous: old}}");
                    namespace.plan(&passwords("").replace("{random: {}}", &raised));
                }
                let read = || {
                    namespace
                        .secrets()
                        .remove("db")
                        .map(|db| db["password"].clone())
                };
                let between =
                    trials.suffer_and_look(&namespace, namespace.keystrap("deploy"), read);
                let password = agreed_password(&namespace);
                assert!(!seen.contains(&password));
                assert_eq!(namespace.secret("db").get("old"), seen.first());
                assert!(between.is_none_or(|read| read == password || seen.contains(&read)));
                assert_eq!(namespace.keystrap("deploy").ok().changes(), NONE);
                if !is_replacement {
                    namespace.keystrap("destroy").ok();
                }
            }
        });
    }
}

#[test]
fn ca_rotation() {
    matrix(8, |trials| {
        let namespace = Namespace::create();
        namespace.apply(&configuration("Validating", 1, ""));
        let plan = |generation: usize| {
            pki("trust: [{object: validatingwebhookconfiguration/$NS}]")
                .replace("overlap:", &format!("generation: {generation}, overlap:"))
        };
        namespace.plan(&plan(0));
        namespace.keystrap("deploy").ok();
        while let Some(round) = trials.more() {
            let before = namespace.secret("ca");
            namespace.plan(&plan(round));
            trials.suffer(&namespace, namespace.keystrap("deploy"));
            assert_one_ca(&namespace);
            assert!(namespace.secret("ca")["tls.key"] != before["tls.key"]);
            assert_eq!(
                injected_bundle(&namespace),
                namespace.secret("ca")["tls.crt"]
            );
        }
    });
}

#[test]
fn aborted_rotation() {
    for phase in ["trust", "switch"] {
        matrix(6, |trials| {
            let namespace = deployed(&pki("trust: [{object: configmap/roots}]"));
            let old = namespace.secret("ca");
            while trials.more().is_some() {
                namespace
                    .keystrap(&format!("rotate --authority --until {phase}"))
                    .ok();
                trials.suffer(&namespace, namespace.keystrap("rotate --abort"));
                assert_one_ca(&namespace);
                assert!(namespace.secret("ca") == old);
            }
        });
    }
}

#[test]
fn restarts() {
    matrix(10, |trials| {
        let plan = |round: usize| {
            pki("consumers: [{object: sts/db}, {object: deploy/web}]")
                .replace("[localhost]", &format!("[localhost, round-{round}]"))
        };
        let namespace = with_plan(&plan(0));
        let node = Node::start(&namespace);
        namespace.keystrap("deploy").ok();
        namespace.apply(
            &(workload("StatefulSet", "db", "server", "")
                + &workload("Deployment", "web", "server", "revisionHistoryLimit: 0")),
        );
        namespace.keystrap("wait sts/db deploy/web").ok();
        while let Some(round) = trials.more() {
            namespace.plan(&plan(round));
            trials.suffer(&namespace, namespace.keystrap("deploy"));
            assert_eq!(
                (
                    node.slot("db-0").pods,
                    &namespace.get("deployments/web").unwrap()["metadata"]["generation"]
                ),
                (round + 1, &json!(round + 1))
            );
        }
    });
}

#[test]
fn pki_destroy() {
    matrix(3, |trials| {
        let namespace = with_plan(&pki("deletionPolicy: Delete"));
        while trials.more().is_some() {
            namespace.keystrap("deploy").ok();
            trials.suffer(&namespace, namespace.keystrap("destroy"));
            assert_eq!(namespace.names("secrets"), NONE);
        }
    });
}

#[test]
fn waiting() {
    matrix(3, |trials| {
        let namespace = Namespace::create();
        let _node = Node::start(&namespace);
        while let Some(round) = trials.more() {
            let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox", "args": ["1"]}]});
            namespace.post(
                "jobs",
                json!({"metadata": {"name": format!("job-{round}")}, "spec": {"template": {"spec": pod}}}),
            );
            trials.suffer(
                &namespace,
                namespace.keystrap(&format!("wait job/job-{round}")),
            );
            assert_eq!(
                namespace.get(&format!("jobs/job-{round}")).unwrap()["status"]["succeeded"],
                1
            );
        }
    });
}

#[test]
fn etcd_health_and_auth() {
    matrix(1, |trials| {
        let etcd = Etcd::install("");
        while let Some(round) = trials.more() {
            etcd.edit_plan(|plan| {
                plan["components"][2]["etcd"]["auth"]["users"] =
                    json!([{"name": format!("user-{round}")}])
            });
            trials.suffer(&etcd.namespace, etcd.keystrap("deploy --only db"));
            etcd.etcdctl(&etcd.root(), &format!("user get user-{round}"))
                .ok();
        }
    });
}

#[test]
fn bundle_deploy_prune_and_destroy() {
    for line in ["deploy", "destroy"] {
        matrix(5, |trials| {
            let namespace = with_plan("- {name: base, bundle: {paths: [all.yaml]}}");
            while trials.more().is_some() {
                namespace.write(
                    "all.yaml",
                    config_map("changed", "a: old") + &config_map("pruned", ""),
                );
                namespace.keystrap("deploy").ok();
                namespace.write(
                    "all.yaml",
                    config_map("changed", "a: new") + &config_map("created", ""),
                );
                trials.suffer(&namespace, namespace.keystrap(line));
                let left =
                    namespace.names("configmaps?fieldSelector=metadata.name!%3Dkube-root-ca.crt");
                assert_eq!(
                    left,
                    if line == "deploy" {
                        &["changed", "created", "keystrap.test.base"][..]
                    } else {
                        &[]
                    }
                );
                assert!(line == "destroy" || namespace.keystrap("status").run().code == 0);
            }
        });
    }
}

#[test]
fn release_upgrade_with_a_version_hook() {
    matrix(8, |trials| {
        let namespace = Namespace::create();
        chart(
            &namespace,
            "app",
            "0.0.0",
            &config_map("state", "version: '{{ .Chart.Version }}'"),
        );
        namespace.tool("helm3", "install app app").ok();
        while let Some(round) = trials.more() {
            edit(
                &namespace,
                "app/Chart.yaml",
                &format!("{}.0.0", round - 1),
                &format!("{round}.0.0"),
            );
            namespace.apply(&config_map(&format!("old-{round}"), "a: b"));
            let after = format!(
                "[{{patch: {{object: cm/old-{round}, patch: [{{op: remove, path: /data/a}}]}}}}]"
            );
            namespace.plan(&format!(
                "- {{name: app, release: {{chart: ./app, hooks: [{{version: {round}, after: {after}}}]}}}}"
            ));
            trials.suffer(&namespace, with_helm(&namespace, "helm3", "deploy"));
            assert_eq!(
                namespace.get("configmaps/state").unwrap()["data"]["version"],
                format!("{round}.0.0")
            );
            assert_eq!(
                namespace.get(&format!("configmaps/old-{round}")).unwrap()["data"],
                json!(null)
            );
        }
    });
}

#[test]
fn release_install_and_destroy() {
    for (before, line) in [("destroy", "deploy"), ("deploy", "destroy")] {
        matrix(5, |trials| {
            let namespace = with_plan("- {name: app, release: {chart: ./app}}");
            chart(&namespace, "app", "1.0.0", &config_map("state", ""));
            while trials.more().is_some() {
                with_helm(&namespace, "helm3", before).ok();
                trials.suffer(&namespace, with_helm(&namespace, "helm3", line));
                // A kill at a renewal of the Lease takes Helm along, which leaves a failed revision before the good one.
                let records = if line == "deploy" {
                    "secrets?labelSelector=status%20notin%20(failed,superseded)"
                } else {
                    "secrets"
                };
                assert_eq!(
                    (
                        namespace.names(records).len(),
                        namespace.get("configmaps/state").is_some()
                    ),
                    (usize::from(line == "deploy"), line == "deploy")
                );
            }
        });
    }
}

#[test]
fn migration() {
    matrix(2, |trials| {
        let namespace = with_plan(
            "- {name: move, migration: {release: app, hooks: [{version: 2, before: [{delete: {object: cm/old}}]}]}}",
        );
        chart(
            &namespace,
            "app",
            "1.0.0",
            &workload("Deployment", "web", "", "replicas: {{ .Release.Revision }}"),
        );
        namespace.tool("helm3", "install app app").ok();
        edit(&namespace, "app/Chart.yaml", "1.0.0", "2.0.0");
        let _upgrade = namespace
            .tool("helm3", "upgrade app app --wait --timeout 1h")
            .spawn();
        testbed::eventually("the upgrade is under way", || {
            namespace.names("secrets").len() == 2
        });
        while trials.more().is_some() {
            namespace.post("configmaps", json!({"metadata": {"name": "old"}}));
            trials.suffer(&namespace, namespace.keystrap("deploy --hook pre"));
            assert!(namespace.get("configmaps/old").is_none());
        }
    });
}

#[test]
fn certgen() {
    for faulty in [0, 1] {
        matrix(2, |trials| {
            let namespace = Namespace::create();
            namespace.apply(&configuration("Validating", 1, ""));
            while trials.more().is_some() {
                let lines = [
                    "create --host a".to_owned(),
                    format!(
                        "patch --patch-mutating=false --webhook-name {}",
                        namespace.name
                    ),
                ];
                for (index, line) in lines.iter().enumerate() {
                    let command = namespace.keystrap(&format!(
                        "{line} --namespace {} --secret-name admission",
                        namespace.name
                    ));
                    if index == faulty {
                        trials.suffer(&namespace, command)
                    } else {
                        drop(command.ok())
                    }
                }
                assert_eq!(
                    injected_bundle(&namespace),
                    namespace.secret("admission")["ca"]
                );
                namespace.delete("secrets/admission");
            }
        });
    }
}
