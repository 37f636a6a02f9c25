//! Every running pod that names the material counts, whether or not the plan lists it.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::etcd::Etcd;
use testbed::node::Node;
use testbed::{Namespace, Output, eventually, items, repo, text};

use crate::fixtures::*;

/// Loads its files once. It serves mutual TLS, and calls the server over and over.
const PARTY: &str = r#"
import os, socket, ssl, sys, threading, time
def context(purpose):
    made = ssl.create_default_context(purpose, cafile='/tls/ca.crt')
    made.load_cert_chain('/tls/tls.crt', '/tls/tls.key')
    made.verify_mode = ssl.CERT_REQUIRED
    return made
def answer(connection):
    try:
        with server.wrap_socket(connection, server_side=True) as stream: stream.send(b'.')
    except OSError: pass
if sys.argv[1] == 'serve':
    server = context(ssl.Purpose.CLIENT_AUTH)
    listener = socket.create_server((os.environ['IP'], 8443))
    while True: threading.Thread(target=answer, args=[listener.accept()[0]]).start()
client = context(ssl.Purpose.SERVER_AUTH)
while not os.path.exists('/signal/end'):
    for pod in range(2):
        try:
            with client.wrap_socket(socket.create_connection((f'server-{pod}.server.{sys.argv[1]}', 8443), 2), server_hostname='localhost') as stream:
                if stream.recv(1): print('served', flush=True)
        except ssl.SSLError as error:
            if 'CERTIFICATE' in str(error) or 'ALERT' in str(error): print('REFUSED', error, flush=True)
        except OSError: pass
    time.sleep(0.3)
"#;

fn party(name: &str, secret: &str, argument: &str) -> Value {
    let container = json!({
        "name": "main", "image": "python", "command": ["python3.13", "-c", PARTY, argument],
        "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}, {"name": "signal", "mountPath": "/signal"}],
    });
    let volumes = json!([{"name": "tls", "secret": {"secretName": secret}}, {"name": "signal", "configMap": {"name": format!("end-{name}"), "optional": true}}]);
    json!({"metadata": {"labels": {"app": name, "part-of": "shop"}}, "spec": {"terminationGracePeriodSeconds": 0, "containers": [container], "volumes": volumes}})
}

fn deployment(namespace: &Namespace, name: &str, template: Value) {
    namespace.post("deployments", json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}}));
}

/// Two servers that the plan lists, and four clients that it doesn't. None of them ever reloads.
struct Shop {
    nodes: [Node; 2],
    home: Namespace,
    far: Namespace,
}

impl Shop {
    fn start() -> Self {
        let [home, far] = [0; 2].map(|_| Namespace::create());
        let nodes = [Node::start(&home), Node::start(&far)];
        nodes[0].announce_to(&nodes[1]);
        let shop = Self { nodes, home, far };
        let Self { home, far, .. } = &shop;
        shop.plan("");
        home.keystrap("deploy --hook pre").ok();

        let mut server = party("server", "server", "serve");
        server["spec"]["containers"][0]["readinessProbe"] =
            json!({"tcpSocket": {"port": 8443}, "periodSeconds": 1});
        let spec = json!({"replicas": 2, "serviceName": "server", "podManagementPolicy": "Parallel", "selector": {"matchLabels": {"app": "server"}}, "template": server});
        home.post(
            "statefulsets",
            json!({"metadata": {"name": "server"}, "spec": spec}),
        );
        home.keystrap("wait sts/server").ok();

        deployment(home, "web", party("web", "client", &home.name));
        deployment(far, "far", party("far", "client", &home.name));
        let mut copier = party("copier", "client", &home.name);
        copier["spec"]["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "copy", "emptyDir": {}}));
        copier["spec"]["containers"][0]["volumeMounts"][0]["name"] = "copy".into();
        copier["spec"]["initContainers"] = json!([{
            "name": "copy", "image": "shell", "command": ["sh", "-c", "cp /in/* /out"],
            "volumeMounts": [{"name": "tls", "mountPath": "/in"}, {"name": "copy", "mountPath": "/out"}],
        }]);
        deployment(home, "copier", copier);
        let mut job = party("job", "client", &home.name);
        job["spec"]["restartPolicy"] = "Never".into();
        home.post(
            "jobs",
            json!({"metadata": {"name": "job"}, "spec": {"template": job}}),
        );
        eventually("all four call", || {
            shop.logs()
                .iter()
                .filter(|log| log.contains("served"))
                .count()
                == 4
        });
        shop
    }

    fn plan(&self, consumers: &str) {
        let far = format!(
            "certificates:\n      - {{secretName: client, namespace: {}, profile: client, commonName: far}}",
            self.far.name
        );
        self.home.plan(
            &pki(&format!("consumers: [{{object: sts/server}}, {consumers}]"))
                .replace("certificates:", &far),
        );
    }

    fn logs(&self) -> Vec<String> {
        let files = self
            .nodes
            .iter()
            .flat_map(|node| std::fs::read_dir(node.folder().join("logs")).unwrap());
        files
            .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
            .collect()
    }

    fn raise_generation(&self) {
        edit(
            &self.home,
            "plan.yaml",
            "overlap: 0s",
            "overlap: 0s, generation: 1",
        );
    }

    fn end_job(&self) {
        self.home.apply(&config_map("end-job", "end: now"));
        self.home.keystrap("wait job/job").ok();
    }

    /// Under the least role.
    fn cron_job(&self, account: &testbed::Account<'_>) -> Output {
        account
            .keystrap("deploy")
            .env("KEYSTRAP_RENEWAL", "true")
            .run()
    }

    fn assert_no_request_failed(&self) {
        std::thread::sleep(Duration::from_secs(1));
        let logs = self.logs().concat();
        assert!(
            !logs.contains("REFUSED") && logs.matches("served").count() > 20,
            "{logs}"
        );
    }
}

fn stale(output: &Output) -> Vec<String> {
    let report = output.json();
    let mut names = Vec::from_iter(
        items(&report["components"][0]["staleReaders"])
            .iter()
            .map(|row| text(&row["object"]).to_owned()),
    );
    names.sort();
    names
}

#[test]
fn slow_a_rotation_holds_for_four_kinds_of_unlisted_reader_and_ends_once_they_are_seen_to() {
    let shop = Shop::start();
    let Shop { home, far, nodes } = &shop;
    let account = home.least_account("job", "");
    shop.cron_job(&account).exits(0);
    shop.raise_generation();
    let held = shop.cron_job(&account).exits(3).says(&format!(
        "{{object: deployment/far, namespace: {}}}",
        far.name
    ));
    assert_eq!(
        stale(&held),
        [
            "deployment/copier",
            "deployment/far",
            "deployment/web",
            "job/job"
        ]
    );
    home.keystrap("status -o prometheus")
        .run()
        .exits(1)
        .says("component=\"certs\"} 4")
        .says("object=\"deployment/web\",lacks=\"ca.crt of secret/client\"");

    // Its main container starts again, on the files that its init container has copied.
    let copier = home.names("pods?labelSelector=app%3Dcopier").remove(0);
    nodes[0].set(&copier, |slot| slot.is_down = true);
    eventually("the copier is down", || !nodes[0].slot(&copier).is_running);
    nodes[0].set(&copier, |slot| slot.is_down = false);
    eventually("the copier is back", || nodes[0].slot(&copier).is_running);
    home.kubectl("rollout restart deployment/web").ok();
    home.keystrap("wait deployment/web").ok();
    assert_eq!(
        stale(&shop.cron_job(&account).exits(3)),
        ["deployment/copier", "deployment/far", "job/job"]
    );

    shop.plan(&format!(
        "{{object: deploy/web}}, {{object: deploy/copier}}, {{object: deploy/far, namespace: {}}}",
        far.name
    ));
    shop.raise_generation();
    let account = home.least_account("wider", "");
    assert_eq!(
        phase(&shop.cron_job(&account).exits(0).says("is left to end")),
        "trust"
    );
    shop.end_job();
    shop.cron_job(&account).exits(0).says("Rotated");
    shop.assert_no_request_failed();
}

#[test]
fn slow_with_one_selector_a_rotation_ends_with_no_help() {
    let shop = Shop::start();
    shop.plan("{selector: part-of=shop}");
    let account = shop.home.least_account("job", "");
    assert_eq!(shop.cron_job(&account).exits(0).changes(), NONE);
    shop.raise_generation();
    let rehearsal = account
        .keystrap("deploy --dry-run")
        .ok()
        .says("found by its selector");
    assert!(
        rehearsal
            .changes()
            .contains(&"restarted deployment/far NewMaterial".to_owned())
    );
    assert_eq!(stale(&shop.cron_job(&account).exits(0)), ["job/job"]);
    shop.end_job();
    shop.cron_job(&account).exits(0).says("Rotated");
    shop.assert_no_request_failed();
}

fn reading(name: &str, secret: &str, key: &str) -> String {
    let variable = format!(
        "args: [infinity], env: [{{name: A, valueFrom: {{secretKeyRef: {{name: {secret}, key: {key}}}}}}}]"
    );
    workload("StatefulSet", name, "", "").replace("args: [infinity]", &variable)
}

#[test]
fn only_the_readers_of_a_changed_key_restart_whoever_has_changed_it() {
    let consumers =
        "consumers: [{object: sts/a}, {object: sts/b}, {object: sts/bundle}, {object: sts/leaf}]";
    let values = format!("- {{name: values, secrets: {{items: [{{secretName: db, data: {{a: {{random: {{}}}}, b: {{random: {{}}}}}}}}], {consumers}}}}}\n").replace(", {object: sts/bundle}, {object: sts/leaf}", "");
    let namespace =
        deployed(&(values + &pki(&consumers.replace("{object: sts/a}, {object: sts/b}, ", ""))));
    let node = Node::start(&namespace);
    namespace.apply(
        &[
            reading("a", "db", "a"),
            reading("b", "db", "b"),
            reading("bundle", "server", "ca.crt"),
            reading("leaf", "server", "tls.crt"),
        ]
        .concat(),
    );
    namespace
        .keystrap("wait sts/a sts/b sts/bundle sts/leaf")
        .ok();
    namespace.keystrap("deploy").ok();
    let restarts = || ["a-0", "b-0", "bundle-0", "leaf-0"].map(|pod| node.slot(pod).pods - 1);
    for (line, expected) in [
        ("rotate --key db/a", [1, 0, 0, 0]),
        ("rotate", [1, 0, 0, 1]),
        ("rotate --authority", [1, 0, 2, 2]),
    ] {
        namespace.keystrap(line).ok();
        assert_eq!(restarts(), expected, "{line}");
    }
    namespace.put_secret("db", &[("b", "typed")]);
    assert_eq!(stale(&namespace.keystrap("status").ok()), ["statefulset/b"]);
    namespace.keystrap("deploy").ok();
    assert_eq!(restarts(), [1, 1, 2, 2]);
}

#[test]
fn an_unlisted_pod_whose_leaf_has_expired_is_unhealthy_and_fails_no_upgrade() {
    let namespace =
        deployed(&pki("").replace("commonName: client", "commonName: client, duration: 5s"));
    let _node = Node::start(&namespace);
    namespace.apply(&mounting("Deployment", "web", "client", ""));
    namespace.keystrap("wait deploy/web").ok();
    namespace.plan(&pki("").replace("commonName: client", "commonName: client, duration: 1h"));
    namespace.keystrap("deploy --hook post").ok();
    eventually("its leaf has expired", || {
        namespace.keystrap("status").run().code == 1
    });
    namespace
        .keystrap("deploy")
        .run()
        .exits(1)
        .says("may hold a certificate that expired");
    for hook in ["pre", "post"] {
        namespace
            .keystrap(&format!("deploy --hook {hook}"))
            .ok()
            .says("deployment/web");
    }
    namespace.plan(&pki("consumers: [{object: deploy/web}]"));
    assert_eq!(evidence(&namespace.keystrap("deploy").ok()), ["Restarted"]);
}

#[test]
fn the_pods_decide_what_a_consumer_reads_and_whose_they_are() {
    let namespace = deployed(&pki("consumers: [{object: sts/etcd}, {object: sts/copy}]"));
    let node = Node::start(&namespace);
    // The template stops naming the client's Secret, as if a webhook had added it to the pod.
    let both = workload(
        "StatefulSet",
        "etcd",
        "client",
        "updateStrategy: {type: OnDelete}",
    )
    .replace(
        "volumes: [",
        "volumes: [{name: ca, secret: {secretName: ca}}, ",
    );
    namespace.put_secret("replica", &[("tls.crt", "old")]);
    namespace.apply(&(both + &workload("StatefulSet", "copy", "replica", "")));
    let mut bare = testbed::documents(&workload("StatefulSet", "a", "server", "")).remove(0)["spec"]["template"].take();
    bare["metadata"] = json!({"name": "etcd-client"});
    namespace.post("pods", bare);
    namespace
        .keystrap("wait sts/etcd sts/copy pod/etcd-client")
        .ok();
    namespace.patch("statefulsets/etcd", json!({"spec": {"template": {"spec": {"volumes": [{"name": "ca", "secret": {"secretName": "ca"}}]}}}}));

    let run = namespace
        .keystrap("rotate --no-wait")
        .ok()
        .says("pod/etcd-client in namespace");
    assert_eq!(
        stale(&run),
        ["pod/etcd-client", "statefulset/copy", "statefulset/etcd"]
    );
    edit(&namespace, "plan.yaml", "{object: sts/etcd}, ", "");
    let run = namespace
        .keystrap("deploy")
        .ok()
        .says("none of which its pods name");
    assert_eq!(
        (evidence(&run), node.slot("copy-0").pods),
        (vec!["Assumed".to_owned()], 2)
    );
}

#[test]
fn a_consumer_that_joins_as_an_external_cas_new_root_spreads_is_restarted_for_it() {
    let [old, new] = [0; 2].map(|_| deployed(&pki("")).secret("ca"));
    let plan = |consumers: &str| pki(consumers).replace("overlap: 0s", "external: true");
    let namespace = with_plan(&plan(""));
    let node = Node::start(&namespace);
    namespace.put_secret(
        "ca",
        &[("tls.crt", &old["tls.crt"]), ("tls.key", &old["tls.key"])],
    );
    namespace.keystrap("deploy").ok();
    namespace.apply(&workload("StatefulSet", "db", "server", ""));
    namespace.keystrap("wait sts/db").ok();
    namespace.put_secret(
        "ca",
        &[("ca.crt", &(old["tls.crt"].clone() + &new["tls.crt"]))],
    );
    namespace.plan(&plan("consumers: [{object: sts/db}]"));
    namespace.keystrap("deploy").ok();
    assert_eq!(node.slot("db-0").pods, 2);
}

#[test]
fn any_kind_that_owns_pods_is_named_and_restarted() {
    let namespace = deployed(&pki(""));
    let node = Node::start(&namespace);
    define_widgets(&namespace);
    let kind = json!({"apiVersion": format!("{}.example.com/v1", namespace.name), "kind": "Widget", "metadata": {"name": "api"}, "spec": {"replicas": 2}});
    let widget = namespace.post(WIDGET_URL, kind.clone());
    let mut set =
        testbed::documents(&workload("ReplicaSet", "api-5f6", "server", "replicas: 2")).remove(0);
    set["metadata"]["ownerReferences"] = json!([{"apiVersion": kind["apiVersion"], "kind": "Widget", "name": "api", "uid": widget["metadata"]["uid"], "controller": true}]);
    namespace.post("/apis/apps/v1/namespaces/$NS/replicasets", set);
    namespace.keystrap("wait rs/api-5f6").ok();

    let line = format!("{{object: widgets.{}.example.com/api}}", namespace.name);
    namespace.keystrap("status").ok().says(&line);
    for (account, consumer) in [("named", line.as_str()), ("", "{selector: app}")] {
        namespace.plan(&pki(&format!("consumers: [{consumer}]")));
        let before = namespace.names("pods");
        let rotate = if account.is_empty() {
            namespace.keystrap("rotate")
        } else {
            namespace.least_account(account, "").keystrap("rotate")
        };
        assert_eq!(evidence(&rotate.ok()), ["Restarted"]);
        let after = namespace.names("pods");
        assert!(
            after.len() == 2
                && after
                    .iter()
                    .all(|pod| !before.contains(pod) && node.slot(pod).is_running)
        );
    }
}

#[test]
fn slow_a_kube_apiserver_on_the_etcd_chart_keeps_its_watch_whole_through_a_ca_rotation() {
    let etcd = Etcd::prepare();
    let namespace = &etcd.namespace;
    namespace.write("values.yaml", "{authority: {overlap: 0s}, clients: [{name: api, roles: [root], consumers: [{object: deployment/api}]}], keystrap: {hooks: {post: {enabled: false}}}}");
    etcd.helm("helm", "install", "-f values.yaml").ok();
    etcd.read_plan();
    etcd.edit_plan(|plan| plan["strict"] = false.into());
    etcd.keystrap("deploy").ok();
    let plane = &namespace.plane;
    let files = ["api.crt", "api.key", "accounts.key"].map(|name| (name, plane.read(name)));
    namespace.put_secret(
        "api",
        &[
            files
                .each_ref()
                .map(|(name, text)| (*name, text.as_str()))
                .as_slice(),
            &[("tokens.csv", "inner,admin,1,system:masters")],
        ]
        .concat(),
    );
    let servers = testbed::etcd::PODS
        .map(|pod| format!("https://{}:2379", etcd.host(pod)))
        .join(",");
    namespace.apply(
        &std::fs::read_to_string(repo("tests/servers/kube-apiserver.yaml"))
            .unwrap()
            .replace("$SERVERS", &servers),
    );
    namespace.keystrap("wait deployment/api").ok();

    let watcher = testbed::inner_api::Watcher::start(namespace);
    etcd.keystrap("rotate --authority").ok().says("Rotated");
    watcher.finish_with_no_event_missed();
    let logs = std::fs::read_dir(etcd.node.folder().join("logs"))
        .unwrap()
        .map(|file| file.unwrap().path());
    let own: Vec<_> = logs
        .filter(|path| {
            path.file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with("api-")
        })
        .collect();
    assert_eq!(own.len(), 4);
    for log in own
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
    {
        assert!(
            !["x509:", "bad certificate", "unknown certificate"]
                .iter()
                .any(|words| log.contains(words)),
            "{log}"
        );
    }
}
