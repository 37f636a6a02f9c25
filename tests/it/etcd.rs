//! The `etcd` component, on the example plan's certificates.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;
use testbed::etcd::Etcd;

use crate::fixtures::*;

/// The chart's StatefulSet with no hooks, on certificates from `examples/etcd.yaml`.
fn without_auth() -> Etcd {
    let etcd = Etcd::prepare();
    use_example(&etcd.namespace, "etcd");
    edit(
        &etcd.namespace,
        "plan.yaml",
        "commonName: etcd\n",
        "commonName: 'etcd:peer'\n",
    );
    etcd.namespace
        .least_account("job", "")
        .keystrap("deploy --hook pre")
        .ok();
    etcd.helm("helm", "install", "--no-hooks").ok();
    etcd
}

#[test]
fn auth_that_would_lock_the_plan_out_waits_until_its_user_is_root() {
    let etcd = without_auth();
    etcd.edit_plan(|plan| {
        let app = json!({"secretName": "app", "profile": "client", "commonName": "app"});
        plan["components"][0]["pki"]["certificates"]
            .as_array_mut()
            .unwrap()
            .push(app);
        plan["components"][2]["etcd"]["clientSecret"] = json!("app");
    });
    etcd.keystrap("deploy")
        .run()
        .exits(3)
        .says("give that user the role root");
    etcd.edit_plan(|plan| {
        plan["components"][2]["etcd"]["auth"]["users"] = json!([{"name": "app", "roles": ["root"]}])
    });
    etcd.keystrap("deploy").ok();
}

#[test]
fn slow_auth_is_completed_from_wherever_a_run_died() {
    let etcd = without_auth();
    let root = |line: &str| etcd.etcdctl(&etcd.root(), line).ok();
    testbed::eventually("etcd serves", || {
        etcd.etcdctl(&etcd.root(), "put before auth").run().code == 0
    });
    etcd.keystrap("status")
        .run()
        .exits(1)
        .says("authentication is not as planned");
    etcd.edit_plan(|plan| {
        let app = json!({"secretName": "app", "profile": "client", "commonName": "app"});
        plan["components"][0]["pki"]["certificates"]
            .as_array_mut()
            .unwrap()
            .push(app);
        plan["components"][2]["etcd"]["auth"] = json!({
            "enabled": true, "users": [{"name": "app", "roles": ["app"]}],
            "roles": [{"name": "app", "permissions": [{"prefix": "/app/", "access": "readwrite"}]}],
        });
    });
    let steps = [
        "user add root --no-password",
        "role add root",
        "user grant-role root root",
        "role add app",
        "role grant-permission app --prefix readwrite /app/",
        "user add app --no-password",
        "user grant-role app app",
    ];
    for done in 0..=steps.len() {
        steps[..done].iter().for_each(|step| drop(root(step)));
        let report = etcd.keystrap("deploy").ok().json();
        assert_eq!(
            testbed::items(&report["components"][2]["changes"]).len(),
            steps.len() + 1 - done,
            "{report:#}"
        );
        assert_eq!(etcd.keystrap("deploy").ok().changes(), NONE);
        if done < steps.len() {
            for undo in [
                "auth disable",
                "user delete root",
                "role delete root",
                "user delete app",
                "role delete app",
            ] {
                root(undo);
            }
        }
    }
    etcd.keystrap("destroy").ok();
    let app = etcd.namespace.secret("app");
    etcd.etcdctl(&app, "put /app/key value").ok();
    etcd.etcdctl(&app, "put /other value")
        .run()
        .exits(1)
        .says("permission denied");
    let log = etcd.node.slot("etcd-0").log;
    assert!(!log.contains("incompatible key usage"), "{log}");
}

#[test]
fn health_names_a_wrong_member_count_and_an_alarm() {
    let etcd = Etcd::install("--set extraArgs={--quota-backend-bytes=262144}");
    etcd.keystrap("status -o table")
        .ok()
        .says("leader, etcd 3.");
    let plan = etcd.namespace.read("plan.yaml");
    etcd.edit_plan(|plan| plan["components"][2]["etcd"]["members"]["replicas"] = 2.into());
    etcd.keystrap("status")
        .run()
        .exits(1)
        .says("etcd has 3 voting members")
        .says("the plan expects 2");

    etcd.namespace.write("plan.yaml", plan);
    etcd.etcdctl(&etcd.root(), "put large")
        .stdin("x".repeat(300_000))
        .run()
        .exits(1)
        .says("space exceeded");
    etcd.keystrap("status").run().exits(1).says("NOSPACE");
    let pod = etcd.namespace.get("pods/etcd-0").unwrap();
    let path = testbed::text(&pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"]);
    let answer = |path: &str| {
        let mut socket =
            TcpStream::connect((etcd.node.slot("etcd-0").address.unwrap(), 2381)).unwrap();
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(socket).unwrap()[9..12].to_owned()
    };
    assert_eq!([path, "/health"].map(answer), ["200", "503"]);
}
