//! The stand-in node treats a pod as a kubelet would.

use std::fs;

use serde_json::{Value, json};
use testbed::node::Node;
use testbed::{Namespace, eventually, text, wait_for};

/// A namespace with a node.
fn start() -> (Namespace, Node) {
    let namespace = Namespace::create();
    let node = Node::start(&namespace);
    (namespace, node)
}

/// A container that runs a script, in an image that the node doesn't know.
fn shell(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "example.com/tools:1", "command": ["sh", "-ec", script]})
}

fn create_pod(namespace: &Namespace, name: &str, spec: Value) {
    namespace.post("pods", json!({"metadata": {"name": name}, "spec": spec}));
}

/// The pod's status, once it has this value at this pointer.
#[track_caller]
fn status_with(namespace: &Namespace, pod: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    wait_for(&format!("{pointer} of {pod} is {value}"), || {
        let status = namespace.get(&format!("pods/{pod}"))?["status"].take();
        (status.pointer(pointer) == Some(&value)).then_some(status)
    })
}

fn log(node: &Node, pod: &str, container: &str) -> String {
    let path = node.folder().join(format!("logs/{pod}.{container}.log"));
    fs::read_to_string(path).unwrap_or_default()
}

#[test]
fn init_containers_run_in_turn_before_the_others() {
    let (namespace, node) = start();
    let mounting = |name: &str, script: &str| {
        let mut container = shell(name, script);
        container["volumeMounts"] =
            json!([{"name": "work", "mountPath": "/work"}, {"name": "go", "mountPath": "/go"}]);
        container
    };
    let first = "until [ -e /go/on ]; do sleep 0.1; done; echo first >>/work/order";
    let second = "echo second >>/work/order; [ -e /work/tried ] || { touch /work/tried; exit 1; }";
    let spec = json!({
        "initContainers": [mounting("first", first), mounting("second", second)],
        "containers": [mounting("main", "cat /work/order; exec sleep infinity")],
        "volumes": [{"name": "work", "emptyDir": {}}, {"name": "go", "secret": {"secretName": "go", "optional": true}}],
    });
    create_pod(&namespace, "app", spec);
    let held = status_with(&namespace, "app", "/initContainerStatuses/0/ready", true);
    assert_eq!(held["phase"], "Pending");
    let state = &held["containerStatuses"][0]["state"];
    assert_eq!(state["waiting"]["reason"], "PodInitializing");

    namespace.put_secret("go", &[("on", "")]);
    let running = status_with(&namespace, "app", "/phase", "Running");
    assert_eq!(running["initContainerStatuses"][1]["restartCount"], 1);
    eventually("the log of the running container is in its file", || {
        log(&node, "app", "main") == "first\nsecond\nsecond\n"
    });
}

#[test]
fn a_failed_init_container_fails_a_pod_that_never_restarts() {
    let (namespace, node) = start();
    let spec = json!({"restartPolicy": "Never", "initContainers": [shell("init", "echo no >&2; exit 3")], "containers": [shell("main", "echo ran")]});
    create_pod(&namespace, "app", spec);
    let status = status_with(&namespace, "app", "/phase", "Failed");
    let state = &status["initContainerStatuses"][0]["state"];
    assert_eq!(state["terminated"]["exitCode"], 3);
    assert_eq!(log(&node, "app", "init"), "no\n");
    assert_eq!(log(&node, "app", "main"), "");
}

#[test]
fn env_from_gives_every_key_and_env_overrides_it() {
    let (namespace, node) = start();
    namespace.put_secret("login", &[("USER", "app"), ("PASSWORD", "stored")]);
    namespace.post(
        "configmaps",
        json!({"metadata": {"name": "db"}, "data": {"HOST": "db"}}),
    );
    let mut container = shell("main", "echo $USER $PASSWORD $DB_HOST $URL ${SPARE-unset}");
    container["envFrom"] = json!([
        {"secretRef": {"name": "login"}},
        {"configMapRef": {"name": "db"}, "prefix": "DB_"},
        {"secretRef": {"name": "absent", "optional": true}},
    ]);
    container["env"] = json!([
        {"name": "PASSWORD", "value": "stated"},
        {"name": "URL", "value": "$(USER)@$(DB_HOST)"},
        {"name": "SPARE", "valueFrom": {"secretKeyRef": {"name": "login", "key": "absent", "optional": true}}},
    ]);
    create_pod(
        &namespace,
        "app",
        json!({"restartPolicy": "Never", "containers": [container]}),
    );
    status_with(&namespace, "app", "/phase", "Succeeded");
    assert_eq!(log(&node, "app", "main"), "app stated db app@db unset\n");
}

#[test]
fn a_pod_waits_for_a_missing_object_or_key() {
    let (namespace, node) = start();
    let mut container = shell("main", "echo $HOST $PASSWORD");
    container["envFrom"] = json!([{"configMapRef": {"name": "db"}}]);
    container["env"] = json!([{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]);
    create_pod(
        &namespace,
        "app",
        json!({"restartPolicy": "Never", "containers": [container]}),
    );
    let waits_with = |message: &str| {
        let pointer = "/containerStatuses/0/state/waiting/message";
        let status = status_with(&namespace, "app", pointer, message);
        assert_eq!(status["phase"], "Pending");
        let state = &status["containerStatuses"][0]["state"];
        assert_eq!(state["waiting"]["reason"], "CreateContainerConfigError");
    };

    waits_with("configmap \"db\" not found");
    namespace.post(
        "configmaps",
        json!({"metadata": {"name": "db"}, "data": {"HOST": "db"}}),
    );
    waits_with("secret \"login\" not found");
    namespace.put_secret("login", &[("user", "app")]);
    waits_with(&format!(
        "couldn't find key password in Secret {}/login",
        namespace.name
    ));
    namespace.put_secret("login", &[("password", "late")]);
    status_with(&namespace, "app", "/phase", "Succeeded");
    assert_eq!(log(&node, "app", "main"), "db late\n");
}

#[test]
fn a_volume_waits_for_a_missing_key_unless_it_is_optional() {
    let (namespace, node) = start();
    namespace.put_secret("login", &[("user", "app")]);
    for (name, is_optional) in [("strict", false), ("lenient", true)] {
        let mut container = shell("main", "ls /login");
        container["volumeMounts"] = json!([{"name": "login", "mountPath": "/login"}]);
        let keys = ["password", "user"].map(|key| json!({"key": key, "path": key}));
        let volume = json!({"name": "login", "secret": {"secretName": "login", "items": keys, "optional": is_optional}});
        let spec =
            json!({"restartPolicy": "Never", "containers": [container], "volumes": [volume]});
        create_pod(&namespace, name, spec);
    }
    status_with(&namespace, "lenient", "/phase", "Succeeded");
    assert_eq!(log(&node, "lenient", "main"), "user\n");
    let event = wait_for("the mount has failed", || {
        namespace
            .list("events?fieldSelector=reason%3DFailedMount")
            .pop()
    });
    assert_eq!(text(&event["involvedObject"]["name"]), "strict");

    namespace.put_secret("login", &[("password", "late")]);
    status_with(&namespace, "strict", "/phase", "Succeeded");
    assert_eq!(log(&node, "strict", "main"), "password\nuser\n");
}

#[test]
fn exec_probes_see_the_containers_files_and_variables() {
    let (namespace, _node) = start();
    let probe = |script: &str| json!({"exec": {"command": ["sh", "-c", script]}, "periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1});
    let mut container = shell("main", "touch /tmp/started; exec sleep infinity");
    container["env"] = json!([{"name": "WANTED", "value": "ready"}]);
    container["volumeMounts"] = json!([{"name": "state", "mountPath": "/state"}]);
    container["readinessProbe"] = probe("[ -e /tmp/started ] && grep -qx $WANTED /state/word");
    container["livenessProbe"] = probe("! grep -qx dead /state/word");
    namespace.put_secret("state", &[("word", "ready")]);
    let volume = json!({"name": "state", "secret": {"secretName": "state"}});
    create_pod(
        &namespace,
        "app",
        json!({"restartPolicy": "Never", "containers": [container], "volumes": [volume]}),
    );
    status_with(&namespace, "app", "/containerStatuses/0/ready", true);

    namespace.put_secret("state", &[("word", "busy")]);
    let unready = status_with(&namespace, "app", "/containerStatuses/0/ready", false);
    assert_eq!(unready["phase"], "Running");

    namespace.put_secret("state", &[("word", "dead")]);
    let killed = status_with(&namespace, "app", "/phase", "Failed");
    let state = &killed["containerStatuses"][0]["state"];
    assert_eq!(state["terminated"]["exitCode"], 137);
}

#[test]
fn an_unknown_image_runs_only_with_a_command() {
    let (namespace, node) = start();
    let bare = json!({"name": "main", "image": "example.com/tools:1"});
    create_pod(&namespace, "bare", json!({"containers": [bare]}));
    let container = shell("main", "kubectl get serviceaccounts 2>&1 || true");
    create_pod(
        &namespace,
        "client",
        json!({"restartPolicy": "Never", "containers": [container]}),
    );

    let reason = "/containerStatuses/0/state/waiting/reason";
    status_with(&namespace, "bare", reason, "ErrImagePull");
    status_with(&namespace, "client", "/phase", "Succeeded");
    let account = format!("system:serviceaccount:{}:default", namespace.name);
    let log = log(&node, "client", "main");
    assert!(log.contains(&account), "{log}");
}
