//! A client of the kube-apiserver that runs as the Deployment `api` on the stand-in node: it writes, and watches what it writes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use crate::{Api, Namespace, eventually, text, wait_for};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

pub struct Watcher {
    stop: Arc<AtomicBool>,
    writer: JoinHandle<BTreeSet<String>>,
    seen: Arc<Mutex<BTreeSet<String>>>,
}

impl Watcher {
    pub fn start(namespace: &Namespace) -> Self {
        let outer = namespace.plane.api.clone();
        let bundle = namespace.plane.read("ca.crt");
        let pods = namespace.url("pods?labelSelector=app%3Dapi");
        let connect = Arc::new(move || {
            let addresses = outer
                .list(&pods)
                .into_iter()
                .filter_map(|pod| pod["status"]["podIP"].as_str()?.parse().ok());
            let mut servers = addresses.map(|address| Api::at(address, 6443, &bundle, "inner"));
            servers.find(|server| server.get("/api/v1/namespaces/default").is_some())
        });
        let list = wait_for("the inner API server answers", || connect()?.get(MAPS));
        let mut version = text(&list["metadata"]["resourceVersion"]).to_owned();

        let stop = Arc::new(AtomicBool::new(false));
        let seen: Arc<Mutex<BTreeSet<String>>> = Arc::default();
        let (reconnect, names) = (connect.clone(), Arc::downgrade(&seen));
        std::thread::spawn(move || {
            while let Some(names) = names.upgrade() {
                let Some(server) = reconnect() else {
                    std::thread::sleep(Duration::from_millis(200));
                    continue;
                };
                // It goes on from the last event that it has seen, and never lists again.
                for event in server.events(&format!(
                    "{MAPS}?watch=true&timeoutSeconds=5&resourceVersion={version}"
                )) {
                    assert_eq!(event["type"], "ADDED", "{event}");
                    version = text(&event["object"]["metadata"]["resourceVersion"]).to_owned();
                    names
                        .lock()
                        .unwrap()
                        .insert(text(&event["object"]["metadata"]["name"]).to_owned());
                }
            }
        });
        let is_stopped = stop.clone();
        let writer = std::thread::spawn(move || {
            let mut written = BTreeSet::new();
            for count in (0..).take_while(|_| !is_stopped.load(Ordering::Relaxed)) {
                let name = format!("map-{count}");
                let object: Value = json!({"metadata": {"name": name}});
                written.extend(
                    connect()
                        .is_some_and(|server| server.call("POST", MAPS, &object).0 == 201)
                        .then_some(name),
                );
                std::thread::sleep(Duration::from_millis(300));
            }
            written
        });
        Self { stop, writer, seen }
    }

    pub fn finish_with_no_event_missed(self) {
        self.stop.store(true, Ordering::Relaxed);
        let written = self.writer.join().unwrap();
        assert!(written.len() > 10, "only {} writes", written.len());
        eventually("the watch has brought every write", || {
            self.seen.lock().unwrap().is_superset(&written)
        });
    }
}
