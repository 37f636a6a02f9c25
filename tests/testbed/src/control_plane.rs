//! etcd, kube-apiserver with RBAC and an audit log, and kube-controller-manager, on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Cmd, Running, eventually, free_port, tool};

pub struct ControlPlane {
    pub api: Api,
    pub port: u16,
    pub(crate) token: String,
    api_server: Cmd,
    /// The API server is the last.
    processes: Mutex<Vec<Running>>,
    folder: TempDir,
}

impl ControlPlane {
    /// The one that all tests in this process share, each in a namespace of its own.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<ControlPlane>> = LazyLock::new(ControlPlane::start);
        SHARED.clone()
    }

    pub fn start() -> Arc<Self> {
        let folder = tempfile::Builder::new()
            .prefix("control-plane-")
            .tempdir()
            .unwrap();
        let port = free_port();
        let token = format!("{:x}", fastrand::u128(..));
        write_credentials(folder.path(), &token);
        let [store, peer] = [0; 2].map(|_| format!("http://127.0.0.1:{}", free_port()));
        let etcd = component("etcd").dir(&folder).line(&format!(
            "--data-dir etcd --listen-client-urls {store} --advertise-client-urls {store}
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        ));
        // Service addresses lie in the loopback range too, so no call of a webhook can leave this machine.
        let api_server = component("kube-apiserver").dir(&folder).line(&format!(
            "--etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
             --endpoint-reconciler-type none --service-cluster-ip-range 127.96.0.0/16 --authorization-mode RBAC
             --tls-cert-file api.crt --tls-private-key-file api.key --token-auth-file tokens.csv --client-ca-file ca.crt
             --service-account-key-file accounts.key --service-account-signing-key-file accounts.key --service-account-issuer https://127.0.0.1
             --audit-policy-file audit.json --audit-log-path audit.log --audit-log-maxsize 2000"
        ));
        let api = Api::new(
            port,
            &fs::read_to_string(folder.path().join("ca.crt")).unwrap(),
            &token,
        );
        let plane = Self {
            api,
            port,
            token,
            api_server,
            processes: Mutex::new(vec![etcd.daemon()]),
            folder,
        };
        fs::write(
            plane.path("kubeconfig"),
            plane.kubeconfig(port, json!({"token": plane.token}), "default"),
        )
        .unwrap();
        plane.start_api_server();
        // No kubelet reports here, so nodes must not be given up on; and Endpoints can't hold loopback addresses.
        let controllers = component("kube-controller-manager").dir(&plane.folder).line(
            "--kubeconfig kubeconfig --leader-elect=false --secure-port 0 --kube-api-qps 500 --kube-api-burst 1000
             --service-account-private-key-file accounts.key --root-ca-file ca.crt --controllers=*,-nodelifecycle,-endpoint,-endpointslice",
        );
        plane
            .processes
            .lock()
            .unwrap()
            .insert(1, controllers.daemon());
        eventually("the controllers run", || {
            plane
                .api
                .get("/api/v1/namespaces/default/serviceaccounts/default")
                .is_some()
        });
        Arc::new(plane)
    }

    pub fn kill_api_server(&self) {
        self.processes.lock().unwrap().pop();
        eventually("the API server is gone", || {
            std::net::TcpStream::connect(("127.0.0.1", self.port)).is_err()
        });
    }

    pub fn start_api_server(&self) {
        let mut server = self.api_server.clone().daemon();
        eventually("the API server is ready", || {
            assert!(
                server.code().is_none(),
                "the API server ended:\n{}",
                server.log()
            );
            self.api.get("/readyz").is_some()
        });
        self.processes.lock().unwrap().push(server);
    }

    /// A client of the administrator's with no connection yet.
    pub fn new_client(&self) -> Api {
        Api::new(self.port, &self.read("ca.crt"), &self.token)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn kubeconfig(&self, port: u16, user: Value, namespace: &str) -> String {
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.path("ca.crt")});
        let context = json!({"cluster": "test", "user": "test", "namespace": namespace});
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}], "users": [{"name": "test", "user": user}], "contexts": [{"name": "test", "context": context}],
        })
        .to_string()
    }
}

/// It spends memory to spare the few cores its garbage collection.
fn component(name: &str) -> Cmd {
    tool(name).env("GOGC", "400")
}

fn write_credentials(folder: &Path, token: &str) {
    let openssl = |line: &str| tool("openssl").dir(folder).line(line).ok();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 7";
    openssl(&format!(
        "{request} -subj /CN=test-ca -keyout ca.key -out ca.crt"
    ));
    openssl(&format!(
        "{request} -subj /CN=api -CA ca.crt -CAkey ca.key -keyout api.key -out api.crt -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    ));
    openssl("ecparam -genkey -name prime256v1 -noout -out accounts.key");
    fs::write(
        folder.join("tokens.csv"),
        format!("{token},admin,admin,system:masters\n"),
    )
    .unwrap();
    let rules =
        json!([{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}, {"level": "None"}]);
    // A request is logged as it arrives, so its line is there before its answer is.
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted", "ResponseComplete"], "rules": rules});
    fs::write(folder.join("audit.json"), policy.to_string()).unwrap();
}
