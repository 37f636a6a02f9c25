//! A real server under mutual TLS on the stand-in node, deployed by its recipe in `examples/`.

use std::fs;
use std::net::SocketAddr;
use std::time::Duration;

use crate::caller::{self, Caller, Reply};
use crate::node::Node;
use crate::{Namespace, Secret, documents, eventually, repo, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Postgresql,
    Nats,
    Redis,
    Nginx,
    Mysql,
}

impl Kind {
    /// Of its example, its workload and its Service.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn port(self) -> u16 {
        match self {
            Self::Postgresql => 5432,
            Self::Nats => 4222,
            Self::Redis => 6379,
            Self::Nginx => 8443,
            Self::Mysql => 3306,
        }
    }

    pub(crate) fn client_secret(self) -> String {
        format!(
            "{}-{}",
            self.name(),
            if self == Self::Postgresql {
                "app"
            } else {
                "client"
            }
        )
    }
}

pub struct Service {
    // Dropped first, so that the pods end before their folder does.
    pub node: Node,
    pub namespace: Namespace,
    pub kind: Kind,
}

impl Service {
    /// With volumes that refresh three seconds late.
    pub fn start(kind: Kind) -> Self {
        Self::start_with(kind, &[])
    }

    /// Each change replaces a text in the plan or in the workload's manifest.
    pub fn start_with(kind: Kind, changes: &[(&str, &str)]) -> Self {
        let namespace = Namespace::create();
        let mut texts = ["examples", "tests/servers"].map(|folder| {
            fs::read_to_string(repo(&format!("{folder}/{}.yaml", kind.name()))).unwrap()
        });
        // These servers take only certificates, and a Service's name doesn't resolve here.
        if let Some((before, rest)) = texts[0].split_once("  - name: passwords\n") {
            texts[0] = format!(
                "{before}{}",
                &rest[rest.find("  - name: server\n").unwrap()..]
            );
        }
        for (from, to) in changes {
            assert!(
                texts.iter().any(|text| text.contains(from)),
                "`{from}` is in neither the plan nor the manifest"
            );
            texts = texts.map(|text| text.replace(from, to));
        }
        namespace.write("plan.yaml", &texts[0]);
        let service = Self {
            node: Node::start(&namespace),
            namespace,
            kind,
        };
        service.node.set_volume_delay(Duration::from_secs(3));
        service.namespace.keystrap("deploy --hook pre").ok();
        service.namespace.apply(&texts[1]);
        service.namespace.keystrap("wait").ok();
        eventually("every pod serves", || {
            let status = service.namespace.keystrap("status").run().json();
            let served = crate::items(&status["components"])
                .iter()
                .flat_map(|component| crate::items(&component["served"]));
            served.count() == service.addresses().len() || !texts[0].contains("probes:")
        });
        service
    }

    /// Changes the consumer in `plan.yaml`.
    pub fn edit_consumer(&self, edit: impl FnOnce(&mut serde_json::Value)) {
        let mut plan = documents(&self.namespace.read("plan.yaml")).remove(0);
        edit(&mut plan["components"][0]["pki"]["consumers"][0]);
        self.namespace.write("plan.yaml", plan.to_string());
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        addresses(&self.namespace.list("pods"), self.kind)
    }

    /// Each pod's UID.
    pub fn pods(&self) -> Vec<String> {
        self.namespace
            .list("pods")
            .iter()
            .map(|pod| text(&pod["metadata"]["uid"]).to_owned())
            .collect()
    }

    /// The client's certificate, key and bundle, as they are stored now.
    pub fn client(&self) -> Secret {
        self.namespace.secret(&self.kind.client_secret())
    }

    /// One request to each pod.
    pub fn call(&self, credentials: &Secret) -> Vec<Reply> {
        self.addresses()
            .into_iter()
            .map(|address| caller::call(self.kind, address, credentials))
            .collect()
    }

    pub fn caller(&self) -> Caller {
        Caller::start(&self.namespace, self.kind)
    }
}

pub(crate) fn addresses(pods: &[serde_json::Value], kind: Kind) -> Vec<SocketAddr> {
    let own = pods
        .iter()
        .filter(|pod| pod["metadata"]["labels"]["app"] == kind.name());
    own.filter_map(|pod| {
        Some(SocketAddr::new(
            pod["status"]["podIP"].as_str()?.parse().ok()?,
            kind.port(),
        ))
    })
    .collect()
}
