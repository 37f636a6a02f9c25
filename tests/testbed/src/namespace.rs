//! A test's own namespace and folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Cmd, ControlPlane, eventually, items, keystrap, text, tool};

/// A Secret's data, decoded.
pub type Secret = BTreeMap<String, String>;

pub struct Namespace {
    pub name: String,
    pub plane: Arc<ControlPlane>,
    folder: TempDir,
}

impl Namespace {
    pub fn create() -> Self {
        Self::on(ControlPlane::shared())
    }

    pub fn on(plane: Arc<ControlPlane>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self::new(
            plane,
            format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
        )
    }

    /// For stored objects that name their namespace.
    pub fn named(name: &str) -> Self {
        Self::new(ControlPlane::shared(), name.to_owned())
    }

    pub fn new(plane: Arc<ControlPlane>, name: String) -> Self {
        let namespace = Self {
            name,
            plane,
            folder: tempfile::tempdir().unwrap(),
        };
        namespace.plane.api.must(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": namespace.name}}),
        );
        namespace.write(
            "kubeconfig",
            namespace.plane.kubeconfig(
                namespace.plane.port,
                json!({"token": namespace.plane.token}),
                &namespace.name,
            ),
        );
        eventually("the namespace has its account", || {
            namespace.get("serviceaccounts/default").is_some()
        });
        namespace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `plan.yaml`, which `keystrap` reads from then on. `$NS` stands for this namespace.
    pub fn plan(&self, components: &str) {
        self.write(
            "plan.yaml",
            format!(
                "apiVersion: keystrap/v1\nname: test\ncomponents:\n{}\n",
                components.replace("$NS", &self.name)
            ),
        );
    }

    /// Runs in this folder, as the administrator, in this namespace.
    pub fn admin(&self, command: Cmd) -> Cmd {
        command
            .dir(self.folder.path())
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("KUBECACHEDIR", self.plane.path("cache"))
    }

    /// On `plan.yaml`, with a JSON report unless the line says otherwise.
    pub fn keystrap(&self, line: &str) -> Cmd {
        self.admin(keystrap().line(line))
            .env("KEYSTRAP_FILE", "plan.yaml")
            .env("KEYSTRAP_OUTPUT", "json")
    }

    pub fn tool(&self, name: &str, line: &str) -> Cmd {
        self.admin(tool(name).line(line))
    }

    pub fn kubectl(&self, line: &str) -> Cmd {
        self.tool("kubectl", line)
    }

    /// `$NS` stands for this namespace.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        self.kubectl("apply --server-side --validate=false -f -")
            .stdin(yaml.replace("$NS", &self.name))
            .ok();
    }

    /// The URL of `resource` or `resource/name` here. A path that starts with a slash stays as it is.
    pub fn url(&self, path: &str) -> String {
        let root = match path.split(['/', '?']).next().unwrap() {
            "" => return path.replace("$NS", &self.name),
            "statefulsets" | "deployments" | "daemonsets" => "apis/apps/v1",
            "jobs" | "cronjobs" => "apis/batch/v1",
            "leases" => "apis/coordination.k8s.io/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "roles" | "rolebindings" => "apis/rbac.authorization.k8s.io/v1",
            _ => "api/v1",
        };
        format!("/{root}/namespaces/{}/{path}", self.name)
    }

    pub fn get(&self, path: &str) -> Option<Value> {
        self.plane.api.get(&self.url(path))
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.plane.api.list(&self.url(path))
    }

    pub fn names(&self, path: &str) -> Vec<String> {
        self.list(path)
            .iter()
            .map(|object| text(&object["metadata"]["name"]).to_owned())
            .collect()
    }

    #[track_caller]
    pub fn uid(&self, path: &str) -> String {
        text(
            &self
                .get(path)
                .unwrap_or_else(|| panic!("{path} does not exist"))["metadata"]["uid"],
        )
        .to_owned()
    }

    #[track_caller]
    pub fn post(&self, path: &str, object: Value) -> Value {
        self.plane.api.must("POST", &self.url(path), &object)
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.plane.api.must("PATCH", &self.url(path), &patch)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.plane.api.must("DELETE", &self.url(path), &Value::Null);
    }

    #[track_caller]
    pub fn secret(&self, name: &str) -> Secret {
        decode(
            &self
                .get(&format!("secrets/{name}"))
                .unwrap_or_else(|| panic!("secret/{name} does not exist")),
        )
    }

    /// Writes each key of the Secret into the folder of its name, byte for byte.
    pub fn mount(&self, name: &str) {
        let secret = self.get(&format!("secrets/{name}")).unwrap();
        for (key, value) in secret["data"].as_object().unwrap() {
            let path = self.write(
                &format!("{name}/{key}"),
                BASE64_STANDARD.decode(text(value)).unwrap(),
            );
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        }
    }

    pub fn secrets(&self) -> BTreeMap<String, Secret> {
        self.list("secrets")
            .iter()
            .map(|secret| (text(&secret["metadata"]["name"]).to_owned(), decode(secret)))
            .collect()
    }

    /// Creates the Secret, or sets these keys in it.
    pub fn put_secret(&self, name: &str, data: &[(&str, &str)]) {
        let data: BTreeMap<&str, String> = data
            .iter()
            .map(|(key, value)| (*key, BASE64_STANDARD.encode(value)))
            .collect();
        match self.get(&format!("secrets/{name}")) {
            Some(_) => self.patch(&format!("secrets/{name}"), json!({"data": data})),
            None => self.post("secrets", json!({"metadata": {"name": name}, "data": data})),
        };
    }

    /// Says that a pod is ready or not, where no node runs it.
    pub fn set_ready(&self, pod: &str, ready: bool) {
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}]}});
        eventually(&format!("the pod {pod} exists"), || {
            self.plane
                .api
                .call("PATCH", &self.url(&format!("pods/{pod}/status")), &status)
                .0
                == 200
        });
    }

    /// Says that a pod runs at this address and is ready, where no node runs it.
    pub fn place(&self, pod: &str, address: std::net::IpAddr) {
        self.set_ready(pod, true);
        self.patch(
            &format!("pods/{pod}/status"),
            json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}}),
        );
    }

    /// A service account with no role yet.
    pub fn account(&self, name: &str) -> Account<'_> {
        self.post("serviceaccounts", json!({"metadata": {"name": name}}));
        let account = Account {
            namespace: self,
            name: name.to_owned(),
        };
        account.write_token(Value::Null);
        self.write(
            &format!("{name}.kubeconfig"),
            self.plane.kubeconfig(
                self.plane.port,
                json!({"tokenFile": account.token_file()}),
                &self.name,
            ),
        );
        account
    }

    /// A service account that holds only what `keystrap rbac` prints for `plan.yaml`.
    pub fn least_account(&self, name: &str, flags: &str) -> Account<'_> {
        let account = self.account(name);
        self.apply(
            &self
                .keystrap(&format!("rbac -o table --service-account {name} {flags}"))
                .ok()
                .stdout,
        );
        account
    }
}

pub(crate) fn decode(secret: &Value) -> Secret {
    let entries = secret["data"].as_object().into_iter().flatten();
    entries
        .map(|(key, value)| {
            (
                key.clone(),
                String::from_utf8_lossy(&BASE64_STANDARD.decode(text(value)).unwrap()).into_owned(),
            )
        })
        .collect()
}

pub struct Account<'a> {
    namespace: &'a Namespace,
    name: String,
}

impl Account<'_> {
    pub fn runs(&self, command: Cmd) -> Cmd {
        command.env("KUBECONFIG", self.kubeconfig())
    }

    pub fn keystrap(&self, line: &str) -> Cmd {
        self.runs(self.namespace.keystrap(line))
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.namespace.path(&format!("{}.kubeconfig", self.name))
    }

    /// Binds a Role with these rules, given as YAML.
    pub fn grant(&self, rules: &str) {
        self.bind("Role", rules);
    }

    pub fn grant_cluster_wide(&self, rules: &str) {
        self.bind("ClusterRole", rules);
    }

    /// Replaces the token in the file. One that is bound to an object dies with that.
    pub fn write_token(&self, bound_to: Value) {
        let token = self.namespace.post(
            &format!("serviceaccounts/{}/token", self.name),
            json!({"spec": {"boundObjectRef": bound_to}}),
        );
        let fresh = self
            .namespace
            .write("token.new", text(&token["status"]["token"]));
        fs::rename(fresh, self.token_file()).unwrap();
    }

    /// Each request in the audit log, as `verb resource`.
    pub fn requests(&self) -> Vec<String> {
        let user = format!(
            "\"system:serviceaccount:{}:{}\"",
            self.namespace.name, self.name
        );
        let log = self.namespace.plane.read("audit.log");
        let events = log
            .lines()
            .filter(|line| line.contains(&user))
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        events
            .map(|event| {
                format!(
                    "{} {}",
                    text(&event["verb"]),
                    text(&event["objectRef"]["resource"])
                )
            })
            .collect()
    }

    /// Events aside, since each run repeats its warnings.
    pub fn writes(&self) -> Vec<String> {
        self.requests()
            .into_iter()
            .filter(|request| {
                !["get ", "list ", "watch ", "create events"]
                    .iter()
                    .any(|verb| request.starts_with(verb))
            })
            .collect()
    }

    fn bind(&self, kind: &str, rules: &str) {
        let rules = crate::documents(rules).remove(0);
        let namespace = &self.namespace.name;
        let group = "rbac.authorization.k8s.io";
        let name = format!("{namespace}-{}-{}", self.name, fastrand::u32(..));
        let collection = |ending: &str| {
            if kind == "Role" {
                format!("role{ending}")
            } else {
                format!("/apis/{group}/v1/clusterrole{ending}")
            }
        };
        assert!(!items(&rules).is_empty());
        self.namespace.post(
            &collection("s"),
            json!({"metadata": {"name": name}, "rules": rules}),
        );
        let subjects =
            json!([{"kind": "ServiceAccount", "name": self.name, "namespace": namespace}]);
        self.namespace.post(&collection("bindings"), json!({"metadata": {"name": name}, "roleRef": {"apiGroup": group, "kind": kind, "name": name}, "subjects": subjects}));
    }

    fn token_file(&self) -> PathBuf {
        Path::new(&self.kubeconfig()).with_extension("token")
    }
}
