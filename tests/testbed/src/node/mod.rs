//! A stand-in for the scheduler and the kubelet of one namespace.
//!
//! Each container's real command runs as a local process under bubblewrap, with the pod's mounts and
//! a private hosts file, and with no network namespace: a pod has an address of its own in
//! 127.0.0.0/8 and must listen on that. All that the node knows of a pod is its spec.

mod container;
mod containers;
mod environment;
mod image;
mod pod;
mod probe;
mod sandbox;
mod volumes;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{Server, respond};
use crate::{Api, Cmd, Namespace, text, tls};

/// What a test can do to the pod of a name, and see of it.
#[derive(Clone, Default)]
pub struct Slot {
    /// Its containers are killed, and stay down.
    pub is_down: bool,
    /// Its volumes aren't refreshed while it runs, whatever happens.
    pub is_late: bool,
    /// Its volumes keep their content even when it is replaced.
    pub is_stuck: bool,
    /// How many pods of this name there have been.
    pub pods: usize,
    pub is_running: bool,
    pub log: String,
    pub address: Option<Ipv4Addr>,
}

struct Shared {
    api: Api,
    api_port: u16,
    name: String,
    namespace: String,
    number: u8,
    folder: TempDir,
    /// The hosts files of other namespaces, in which this one's pods are listed too.
    other_hosts: Mutex<Vec<PathBuf>>,
    slots: Mutex<BTreeMap<String, Slot>>,
    /// The latest state of each pod, by UID.
    pods: Mutex<BTreeMap<String, Value>>,
    volume_delay: Mutex<Duration>,
    stop: AtomicBool,
}

pub struct Node {
    shared: Arc<Shared>,
    watcher: Option<JoinHandle<()>>,
    _logs: Server,
}

impl Node {
    /// Its label `for` names the namespace.
    pub fn start(namespace: &Namespace) -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(0);
        let shared = Arc::new(Shared {
            api: namespace.plane.api.clone(),
            api_port: namespace.plane.port,
            name: format!("stand-in-{}", namespace.name),
            namespace: namespace.name.clone(),
            number: COUNT.fetch_add(1, Ordering::Relaxed),
            folder: tempfile::tempdir().unwrap(),
            other_hosts: Mutex::default(),
            slots: Mutex::default(),
            pods: Mutex::default(),
            volume_delay: Mutex::new(Duration::ZERO),
            stop: AtomicBool::new(false),
        });
        fs::write(shared.path("hosts"), "127.0.0.1 localhost\n").unwrap();
        fs::write(shared.path("nsswitch.conf"), "hosts: files\n").unwrap();
        fs::create_dir(shared.path("logs")).unwrap();
        let logs = serve_logs(shared.clone(), namespace);
        let status = json!({"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "daemonEndpoints": {"kubeletEndpoint": {"Port": logs.port}}});
        shared.api.must(
            "POST",
            "/api/v1/nodes",
            &json!({"metadata": {"name": shared.name, "labels": {"for": shared.namespace}}, "status": status}),
        );
        Self {
            _logs: logs,
            shared: shared.clone(),
            watcher: Some(std::thread::spawn(move || shared.watch())),
        }
    }

    /// Lets a command outside any pod resolve the pods' names, and no others.
    pub fn resolving(&self, command: Cmd) -> Cmd {
        command.sandboxed(&self.shared.name_service())
    }

    /// The node's folder. It holds `hosts`, `nsswitch.conf` and `logs/POD.CONTAINER.log`.
    pub fn folder(&self) -> &Path {
        self.shared.folder.path()
    }

    /// Lets the other node's pods resolve the names of the pods that come to this one from now on.
    pub fn announce_to(&self, other: &Node) {
        let hosts = other.shared.path("hosts");
        self.shared.other_hosts.lock().unwrap().push(hosts);
    }

    /// How long a change takes to reach a running pod's volumes, on top of up to a second. A real
    /// kubelet takes 60 to 90 s, unless the pod's annotations change.
    pub fn set_volume_delay(&self, delay: Duration) {
        *self.shared.volume_delay.lock().unwrap() = delay;
    }

    pub fn slot(&self, pod: &str) -> Slot {
        self.shared.slot(pod, |slot| slot.clone())
    }

    pub fn set(&self, pod: &str, change: impl FnOnce(&mut Slot)) {
        self.shared.slot(pod, change);
    }

    /// Tells how many of these pods have running containers, also from another thread.
    pub fn counter(&self, pods: Vec<String>) -> impl Fn() -> usize + Send + use<> {
        let shared = self.shared.clone();
        move || {
            pods.iter()
                .filter(|pod| shared.slot(pod, |slot| slot.is_running))
                .count()
        }
    }
}

/// Answers the API server's /containerLogs/NAMESPACE/POD/CONTAINER with the log of the pod's ended containers.
fn serve_logs(node: Arc<Shared>, namespace: &Namespace) -> Server {
    let [chain, key] = ["api.crt", "api.key"].map(|name| namespace.plane.read(name));
    Server::start(
        Box::new(move || Some(tls::server((&chain, &key), None))),
        move |request| {
            let pod = request.uri().path().split('/').nth(3).unwrap_or_default();
            std::future::ready(Some(respond(200, node.slot(pod, |slot| slot.log.clone()))))
        },
    )
}

impl Drop for Node {
    fn drop(&mut self) {
        self.shared.stop.store(true, Ordering::Relaxed);
        let outcome = self.watcher.take().unwrap().join();
        if std::thread::panicking() {
            for (pod, slot) in self.shared.slots.lock().unwrap().iter() {
                let lines: Vec<&str> = slot.log.lines().collect();
                eprintln!(
                    "--- the end of the log of {pod}\n{}",
                    lines[lines.len().saturating_sub(8)..].join("\n")
                );
            }
        } else {
            outcome.expect("the stand-in node failed");
        }
    }
}

impl Shared {
    fn watch(self: Arc<Self>) {
        let mut workers = BTreeMap::new();
        self.api
            .watch(&self.url("pods"), &self.stop, |pod, is_gone| {
                let uid = text(&pod["metadata"]["uid"]).to_owned();
                if is_gone {
                    self.pods.lock().unwrap().remove(&uid);
                    return;
                }
                self.pods.lock().unwrap().insert(uid.clone(), pod.clone());
                workers.entry(uid).or_insert_with(|| {
                    let node = self.clone();
                    let address = self.admit(&pod);
                    std::thread::spawn(move || pod::Pod::new(&node, pod, address).run())
                });
            });
        workers
            .into_values()
            .for_each(|worker| worker.join().unwrap());
    }

    /// A name keeps its address, since Go reads the hosts file only every five seconds.
    fn admit(&self, pod: &Value) -> Ipv4Addr {
        let mut slots = self.slots.lock().unwrap();
        let taken =
            u8::try_from(slots.values().filter(|slot| slot.address.is_some()).count()).unwrap();
        let slot = slots
            .entry(text(&pod["metadata"]["name"]).to_owned())
            .or_default();
        slot.pods += 1;
        *slot.address.get_or_insert_with(|| {
            let address = Ipv4Addr::new(
                127,
                100 + (std::process::id() % 150) as u8,
                self.number,
                taken + 1,
            );
            if let (Some(host), Some(service)) = (
                pod["spec"]["hostname"].as_str(),
                pod["spec"]["subdomain"].as_str(),
            ) {
                let name = format!("{host}.{service}.{}", self.namespace);
                let line = format!("{address} {name}.svc.cluster.local {name}.svc {name}");
                add_host(&self.path("hosts"), &format!("{line} {host}.{service}\n"));
                for hosts in self.other_hosts.lock().unwrap().iter() {
                    add_host(hosts, &format!("{line}\n"));
                }
            }
            address
        })
    }

    fn slot<T>(&self, pod: &str, with: impl FnOnce(&mut Slot) -> T) -> T {
        with(
            self.slots
                .lock()
                .unwrap()
                .entry(pod.to_owned())
                .or_default(),
        )
    }

    fn url(&self, path: &str) -> String {
        format!("/api/v1/namespaces/{}/{path}", self.namespace)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn name_service(&self) -> String {
        ["hosts", "nsswitch.conf"]
            .map(|file| format!("--ro-bind {} /etc/{file}", self.path(file).display()))
            .join(" ")
    }
}

/// Appends in place, since running containers have this very file mounted.
fn add_host(hosts: &Path, line: &str) {
    let mut file = File::options().append(true).open(hosts).unwrap();
    file.write_all(line.as_bytes()).unwrap();
}
