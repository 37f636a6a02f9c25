//! Three real etcd members on the stand-in node.

use serde_json::json;

use crate::node::Node;
use crate::{Cmd, Namespace, Secret, Writer, documents, eventually, repo, text, tool};

pub const PODS: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];

/// The StatefulSet `etcd`, whose clients use the Secret `etcd-root` unless `client_secrets` says otherwise.
pub struct Etcd {
    // Dropped first, so that the pods end before their folder does.
    pub node: Node,
    pub namespace: Namespace,
    /// Where the root's certificate is, and where the bundle.
    pub client_secrets: [&'static str; 2],
}

impl Etcd {
    /// An empty namespace that enforces the `restricted` Pod Security level, with a node.
    pub fn prepare() -> Self {
        let namespace = Namespace::create();
        namespace.patch(
            "/api/v1/namespaces/$NS",
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
        );
        Self {
            node: Node::start(&namespace),
            namespace,
            client_secrets: ["etcd-root"; 2],
        }
    }

    /// `charts/etcd` by `helm install --wait`, with no overlap between the phases of a rotation.
    pub fn install(flags: &str) -> Self {
        let etcd = Self::prepare();
        etcd.helm(
            "helm",
            "install",
            &format!("--set authority.overlap=0s {flags}"),
        )
        .ok();
        etcd.read_plan();
        etcd
    }

    pub fn helm(&self, program: &str, verb: &str, flags: &str) -> Cmd {
        self.namespace
            .tool(program, &format!("{verb} etcd"))
            .arg(repo("charts/etcd"))
            .line("--wait")
            .line(flags)
    }

    /// Copies the plan that the chart rendered to `plan.yaml`.
    pub fn read_plan(&self) {
        self.namespace.write(
            "plan.yaml",
            text(
                &self
                    .namespace
                    .get("configmaps/etcd-keystrap-renew")
                    .unwrap()["data"]["plan.yaml"],
            ),
        );
    }

    /// Changes `plan.yaml`.
    pub fn edit_plan(&self, edit: impl FnOnce(&mut serde_json::Value)) {
        let mut plan = documents(&self.namespace.read("plan.yaml")).remove(0);
        edit(&mut plan);
        self.namespace.write("plan.yaml", plan.to_string());
    }

    /// From outside any pod, with the members' names resolving.
    pub fn keystrap(&self, line: &str) -> Cmd {
        self.node.resolving(self.namespace.keystrap(line))
    }

    pub fn host(&self, pod: &str) -> String {
        format!("{pod}.etcd.{}.svc.cluster.local", self.namespace.name)
    }

    /// `tls.crt`, `tls.key` and `ca.crt` of the root user, as they are stored now.
    pub fn root(&self) -> Secret {
        let [mut pair, bundle] = self.client_secrets.map(|name| self.namespace.secret(name));
        pair.insert("ca.crt".to_owned(), bundle["ca.crt"].clone());
        pair
    }

    /// The real etcdctl, with these credentials.
    pub fn etcdctl(&self, credentials: &Secret, line: &str) -> Cmd {
        self.etcdctl_at(&PODS, credentials, line)
    }

    pub fn etcdctl_at(&self, pods: &[&str], credentials: &Secret, line: &str) -> Cmd {
        let folder = format!("etcdctl-{}", fastrand::u32(..));
        let [cert, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|name| {
            self.namespace
                .write(&format!("{folder}/{name}"), &credentials[name])
                .display()
                .to_string()
        });
        let endpoints = Vec::from_iter(
            pods.iter()
                .map(|pod| format!("https://{}:2379", self.host(pod))),
        )
        .join(",");
        self.node.resolving(tool("etcdctl").line(&format!(
            "--endpoints {endpoints} --cert {cert} --key {key} --cacert {ca} {line}"
        )))
    }

    /// How often each pod has been replaced.
    pub fn restarts(&self) -> [usize; 3] {
        PODS.map(|pod| self.node.slot(pod).pods - 1)
    }

    pub fn await_running(&self) {
        eventually("etcd's members run", || {
            PODS.iter().all(|pod| self.node.slot(pod).is_running)
        });
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer::start(self)
    }
}
