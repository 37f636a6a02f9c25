//! charts/etcd through changes of size, lost volumes, restores and revocations, with a client that keeps writing.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use testbed::etcd::{Etcd, PODS};
use testbed::proxy::{Proxy, kill_at};
use testbed::{Cmd, eventually, items, repo, sample, text};

use crate::fixtures::*;

fn ctl(etcd: &Etcd, pod: &str, line: &str) -> Cmd {
    etcd.etcdctl_at(&[pod], &etcd.root(), line)
}

/// The cluster's ID and its voters' names, as this pod tells them.
fn roster(etcd: &Etcd, pod: &str) -> Option<(Value, BTreeSet<String>)> {
    let run = ctl(
        etcd,
        pod,
        "member list -w json --dial-timeout 1s --command-timeout 2s",
    )
    .run();
    let list = (run.code == 0).then(|| run.json())?;
    let voters = items(&list["members"])
        .iter()
        .filter(|member| member["isLearner"] != true && member["clientURLs"].is_array());
    Some((
        list["header"]["cluster_id"].clone(),
        voters
            .map(|member| text(&member["name"]).to_owned())
            .collect(),
    ))
}

/// Waits until so many pods are ready voters of one cluster, and gives its ID.
#[track_caller]
fn await_size(etcd: &Etcd, size: usize) -> Value {
    let pods = BTreeSet::from_iter((0..size).map(|ordinal| format!("etcd-{ordinal}")));
    testbed::wait_for(&format!("etcd has {size} members"), || {
        (etcd.namespace.get("statefulsets/etcd")?["status"]["readyReplicas"] == size)
            .then_some(())?;
        let rosters: Vec<_> = pods
            .iter()
            .map(|pod| roster(etcd, pod))
            .collect::<Option<_>>()?;
        rosters
            .iter()
            .all(|(id, voters)| *id == rosters[0].0 && *voters == pods)
            .then(|| rosters[0].0.clone())
    })
}

fn lose_volumes(etcd: &Etcd, pods: &[&str]) {
    for pod in pods {
        etcd.node.set(pod, |slot| slot.is_down = true);
        eventually("the member is down", || !etcd.node.slot(pod).is_running);
        let claim = etcd
            .namespace
            .uid(&format!("persistentvolumeclaims/data-{pod}"));
        for entry in fs::read_dir(etcd.node.folder().join("claims").join(claim))
            .unwrap()
            .flatten()
        {
            fs::remove_dir_all(entry.path())
                .or_else(|_| fs::remove_file(entry.path()))
                .unwrap();
        }
    }
    pods.iter()
        .for_each(|pod| etcd.node.set(pod, |slot| slot.is_down = false));
}

fn await_log(etcd: &Etcd, pod: &str, words: &str, count: usize) {
    let log = || {
        fs::read_to_string(etcd.node.folder().join(format!("logs/{pod}.etcd.log")))
            .unwrap_or_default()
    };
    eventually(&format!("{pod} logs `{words}`"), || {
        log().matches(words).count() >= count
    });
}

fn leader(etcd: &Etcd) -> &'static str {
    let leads = |pod: &&str| {
        let status = ctl(etcd, pod, "endpoint status -w json").ok().json()[0]["Status"].take();
        status["leader"] == status["header"]["member_id"]
    };
    testbed::wait_for("there is a leader", || PODS.into_iter().find(leads))
}

#[test]
fn slow_it_grows_and_shrinks_by_replicas_and_back_by_a_rollback() {
    for helm in some_of(HELMS) {
        let etcd = Etcd::prepare();
        etcd.helm(helm, "install", "--set replicas=1").ok();
        let id = await_size(&etcd, 1);
        let resize = |size: usize| {
            etcd.helm(helm, "upgrade", &format!("--set replicas={size}"))
                .ok();
            assert_eq!(await_size(&etcd, size), id);
        };
        let throughout = etcd.writer();
        resize(3);
        let from_three_up = etcd.writer();
        resize(5);
        let last = ctl(&etcd, "etcd-4", "endpoint status -w json").ok().json()[0]["Status"]["header"]["member_id"].as_u64().unwrap();
        ctl(&etcd, leader(&etcd), &format!("move-leader {last:x}")).ok();
        resize(3);
        from_three_up.finish_unharmed();
        resize(1);
        assert_eq!(etcd.node.slot("etcd-0").pods, 1);

        // The volumes that the shrink has left behind are in nobody's way, and keep their data.
        etcd.namespace.tool(helm, "rollback etcd --wait").ok();
        assert_eq!(await_size(&etcd, 3), id);
        await_log(&etcd, "etcd-1", "data.removed-", 1);
        let writes = throughout.finish();
        assert!(writes.lost == 0 && writes.acknowledged > 100, "{writes:?}");
    }
}

#[test]
fn slow_a_lost_volume_is_mended_with_no_command_also_in_each_phase_of_a_rotation() {
    let etcd = Etcd::install("");
    let id = await_size(&etcd, 3);
    let writer = etcd.writer();
    let mut joins = [0; 3];
    let steps = [
        "status",
        "rotate --authority --until trust",
        "rotate --authority --until switch",
        "rotate --authority --no-wait",
    ];
    for (round, line) in steps.into_iter().enumerate() {
        etcd.keystrap(line).ok();
        for is_leader in [round % 2 == 0]
            .into_iter()
            .chain((round == 0 || testbed::is_full()).then_some(round % 2 == 1))
        {
            let leader = leader(&etcd);
            let place = PODS
                .iter()
                .position(|pod| (*pod == leader) == is_leader)
                .unwrap();
            lose_volumes(&etcd, &[PODS[place]]);
            joins[place] += 1;
            await_log(
                &etcd,
                PODS[place],
                "added this member as a learner",
                joins[place],
            );
            assert_eq!(await_size(&etcd, 3), id);
        }
    }
    assert_eq!(phase(&etcd.keystrap("deploy").ok()), "");
    assert_eq!(writer.finish().lost, 0);
}

#[test]
fn slow_without_a_quorum_no_cluster_starts_and_the_runbook_brings_the_data_back() {
    let etcd = Etcd::install("");
    let namespace = &etcd.namespace;
    ctl(&etcd, "etcd-0", "put kept value").ok();
    let runbook = fs::read_to_string(repo("docs/etcd.md")).unwrap();
    let follow = |heading: &str, is_rescued: bool| {
        let block = runbook
            .split(heading)
            .nth(1)
            .unwrap()
            .split("```sh\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let edited = "sed s/check=false/check=true/ examples/etcd-snapshots/restore.yaml | kubectl apply -f -";
        let block = if is_rescued {
            block.replace(
                "kubectl apply -f examples/etcd-snapshots/restore.yaml",
                edited,
            )
        } else {
            block.to_owned()
        };
        namespace
            .admin(Cmd::new("/bin/sh").arg("-ec").arg(block))
            .dir(repo(""))
            .ok();
    };
    for (round, lost) in [&PODS[1..], &PODS].into_iter().enumerate() {
        lose_volumes(&etcd, lost);
        for pod in lost {
            await_log(
                &etcd,
                pod,
                "starts no second cluster",
                if *pod == "etcd-0" { 1 } else { round + 1 },
            );
            assert!(roster(&etcd, pod).is_none());
        }
        if round == 0 {
            // A survivor that has restarted answers nobody.
            namespace.delete("pods/etcd-0");
            await_log(&etcd, "etcd-0", "restarting ", 1);
            etcd.helm("helm", "upgrade", "--set newCluster=1")
                .run()
                .exits(1)
                .says("still answers");
            follow("## A lost quorum", false);
        }
        follow("## Restore a snapshot", round == 0);
        await_size(&etcd, 3);
        if round == 0 {
            follow("## Save a snapshot", false);
        }
        ctl(&etcd, "etcd-2", "get kept").ok().says("value");
        assert_eq!(etcd.keystrap("deploy").ok().changes(), NONE);
    }

    etcd.helm("helm", "upgrade", "--set newCluster=1")
        .run()
        .exits(1)
        .says("still answers");
    lose_volumes(&etcd, &PODS);
    etcd.helm("helm", "upgrade", "--set newCluster=1").ok();
    await_size(&etcd, 3);
    assert_eq!(ctl(&etcd, "etcd-0", "get kept").ok().stdout, "");
}

#[test]
fn slow_what_could_cost_the_quorum_is_refused_before_helm_applies_it() {
    let etcd = Etcd::install("");
    let namespace = &etcd.namespace;
    let id = await_size(&etcd, 3);
    let assert_refused = |flags: &str, words: &str| {
        let before = namespace.secrets().remove("etcd-peer");
        etcd.helm("helm", "upgrade", flags)
            .run()
            .exits(1)
            .says(words);
        assert!(
            namespace.get("statefulsets/etcd").unwrap()["spec"]["replicas"] == 3
                && namespace.secrets().remove("etcd-peer") == before
        );
    };
    assert_refused("--set clusterDomain=other.example", "know each other by");
    assert_refused(
        "--set replicas=1,keystrap.hooks.pre.enabled=false",
        "pre hook",
    );
    etcd.node.set("etcd-0", |slot| slot.is_down = true);
    assert_refused("--set replicas=1", "etcd-0 is to stay");
    etcd.node.set("etcd-0", |slot| slot.is_down = false);
    assert_eq!(await_size(&etcd, 3), id);

    namespace.kubectl("scale sts etcd --replicas 4").ok();
    await_log(&etcd, "etcd-3", "leaves this pod out", 1);
    namespace.kubectl("scale sts etcd --replicas 3").ok();

    // A member that is to go may be down.
    etcd.node.set("etcd-2", |slot| slot.is_down = true);
    etcd.helm("helm3", "upgrade", "--set replicas=1").ok();
    assert_eq!(await_size(&etcd, 1), id);

    namespace.tool("helm", "uninstall etcd --wait").ok();
    etcd.helm("helm", "install", "")
        .run()
        .exits(1)
        .says("Install it with `replicas: 1` first");
    namespace.tool("helm", "uninstall etcd").ok();
    namespace.kubectl("delete pvc --all").ok();
    etcd.helm("helm", "install", "--set replicas=1").ok();
    await_size(&etcd, 1);
}

#[test]
fn slow_a_shrink_or_a_join_that_is_killed_anywhere_ends_right() {
    let etcd = Etcd::install("--set replicas=2");
    let id = await_size(&etcd, 2);
    ctl(&etcd, "etcd-0", "put kept value").ok();
    let hook = || etcd.keystrap("deploy --hook pre --only db");
    let plan = etcd.namespace.read("plan.yaml");
    let mut joins = 0;
    let mut cycle = |suffer: &mut dyn FnMut(), delay: u64| {
        etcd.edit_plan(|plan| plan["components"][2]["etcd"]["members"]["replicas"] = 1.into());
        suffer();
        hook().ok();
        assert_eq!(roster(&etcd, "etcd-0").unwrap().1.len(), 1);
        etcd.namespace.write("plan.yaml", &plan);
        hook().ok();
        joins += 1;
        await_log(&etcd, "etcd-1", "data.removed-", joins);
        std::thread::sleep(std::time::Duration::from_millis(delay));
        etcd.node.set("etcd-1", |slot| slot.is_down = true);
        eventually("the member is down", || {
            !etcd.node.slot("etcd-1").is_running
        });
        etcd.node.set("etcd-1", |slot| slot.is_down = false);
        eventually("it has joined", || {
            roster(&etcd, "etcd-1").is_some_and(|(_, voters)| voters.len() == 2)
        });
        assert_eq!(await_size(&etcd, 2), id);
    };
    let mut requests = 0;
    cycle(
        &mut || {
            let proxy = Proxy::start(&etcd.namespace, |_| None);
            proxy.run(hook()).exits(0);
            requests = proxy.seen().len();
        },
        0,
    );
    // The credentials are read anew before each look and each call that changes the members, so these kills fall between all of those.
    for index in sample(0..requests, 2) {
        let mut count = 0..;
        let proxy = Proxy::start(
            &etcd.namespace,
            kill_at(move |_| count.next() == Some(index)),
        );
        cycle(
            &mut || assert!([0, 137].contains(&proxy.run(hook()).code)),
            150 * index as u64,
        );
    }
    ctl(&etcd, "etcd-1", "get kept").ok().says("value");
}

#[test]
fn what_leaves_the_values_is_revoked_and_what_others_have_made_stays() {
    let etcd = Etcd::prepare();
    let values = "{replicas: 1, clients: [{name: app, roles: [app]}, {name: job, roles: [app, wide]}],
  roles: [{name: app, permissions: [{prefix: /a/, access: readwrite}, {prefix: /b/, access: write}]}, {name: wide, permissions: [{prefix: /, access: write}]}]}";
    etcd.namespace.write("values.yaml", values);
    etcd.helm("helm", "install", "-f values.yaml").ok();
    let root = |line: &str| ctl(&etcd, "etcd-0", line).ok().stdout;
    for line in [
        "user add tenant --no-password",
        "role add tenant",
        "user grant-role tenant tenant",
        "role grant-permission app --prefix write /theirs/",
    ] {
        root(line);
    }
    let writes = |client: &str, key: &str| {
        let credentials = etcd.namespace.secret(&format!("etcd-client-{client}"));
        etcd.etcdctl_at(&["etcd-0"], &credentials, &format!("put {key} x"))
            .run()
            .code
            == 0
    };
    assert!(writes("job", "/c") && writes("app", "/b/1"));
    etcd.read_plan();

    etcd.namespace.write("values.yaml", "{replicas: 1, clients: [{name: app, roles: [app]}], roles: [{name: app, permissions: [{prefix: /a/, access: readwrite}]}]}");
    etcd.helm("helm", "upgrade", "-f values.yaml").ok();
    assert_eq!(
        [
            writes("job", "/a/1"),
            writes("app", "/b/1"),
            writes("app", "/a/1"),
            writes("app", "/theirs/1")
        ],
        [false, false, true, true]
    );
    assert_eq!(root("user list"), "app\nroot\ntenant\n");
    assert_eq!(
        Vec::from_iter(
            root("role list")
                .lines()
                .filter(|role| !role.starts_with("keystrap:"))
        ),
        ["app", "root", "tenant"]
    );

    // A CronJob with an older plan takes nothing back.
    etcd.edit_plan(|plan| {
        plan["components"][2]["etcd"]["auth"] = serde_json::json!({"enabled": true})
    });
    etcd.keystrap("deploy --only db")
        .env("KEYSTRAP_RENEWAL", "true")
        .ok();
    assert!(writes("app", "/a/1"));
}

#[test]
fn slow_a_release_of_the_last_released_chart_upgrades_with_no_failed_write() {
    let etcd = Etcd::prepare();
    etcd.namespace
        .tool("helm", "install etcd --wait")
        .arg(repo("tests/released/v2/charts/etcd"))
        .ok();
    let id = await_size(&etcd, 3);
    let writer = etcd.writer();
    etcd.helm("helm", "upgrade", "").ok();
    writer.finish_unharmed();
    assert_eq!(etcd.restarts(), [1; 3]);
    lose_volumes(&etcd, &["etcd-1"]);
    await_log(&etcd, "etcd-1", "added this member as a learner", 1);
    assert_eq!(await_size(&etcd, 3), id);
}
