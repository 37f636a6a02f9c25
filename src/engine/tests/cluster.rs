//! Stored objects and pods in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::core::v1 as api;
use serde_json::{Value, json};

use super::logins::Database;
use crate::clock::{SECOND, Time};
use crate::engine::readers::consumer::{Consumer, Selector};
use crate::engine::readers::material::Material;
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::probe::{Greeting, Origin, Probe};
use crate::engine::readers::workloads::Workloads;
use crate::engine::stored::state::{self, State};
use crate::engine::{Component, Objects, Spec, WholePlan, World};
use crate::objects::kind::SECRET;
use crate::objects::{Address, Edit, Pod, Record, Workload};
use crate::plan::tests::plan;
use crate::plan::{Body, Protocol};
use crate::secret::SecretBytes;
use crate::x509::Certificate;
use crate::x509::fixtures::NOW;

#[derive(Clone)]
pub(super) struct Cluster {
    pub(super) components: Vec<Rc<Component>>,
    pub(super) store: BTreeMap<Address, Record>,
    pub(super) now: Time,
    pub(super) parties: Vec<Party>,
    /// The workloads whose restarts get nowhere.
    pub(super) sick: BTreeSet<&'static str>,
    /// The annotations that restarts have left on each workload.
    pub(super) annotations: BTreeMap<Address, BTreeMap<String, String>>,
    pub(super) restarts: usize,
    pub(super) database: Database,
    /// For versions and UIDs.
    counter: u64,
}

/// A pod. It mounts the Secret that is named as its workload, and `dsn` if there is one.
#[derive(Clone)]
pub(super) struct Party {
    pub(super) uid: String,
    pub(super) workload: &'static str,
    /// Whether it rereads nothing, whatever its kind should.
    pub(super) is_stuck: bool,
    /// Whether it reads its bundle from the environment.
    pub(super) has_env: bool,
    pub(super) started_at: Time,
    pub(super) trusts: Vec<Certificate>,
    pub(super) chain: Vec<Certificate>,
    pub(super) uri: Option<SecretBytes>,
}

pub(super) fn secret(name: &str) -> Address {
    Address::new(SECRET, "ns", name)
}

impl Cluster {
    pub(super) fn new(components: &str) -> Self {
        let empty = Self {
            components: Vec::new(),
            store: BTreeMap::new(),
            now: NOW,
            parties: Vec::new(),
            sick: BTreeSet::new(),
            annotations: BTreeMap::new(),
            restarts: 0,
            database: Database::default(),
            counter: 0,
        };
        empty.with_plan(components)
    }

    pub(super) fn with_plan(mut self, components: &str) -> Self {
        self.set_plan(components);
        self
    }

    pub(super) fn set_plan(&mut self, components: &str) {
        let plan = plan(components).unwrap_or_else(|error| panic!("{error}"));
        let whole = Rc::new(WholePlan::of(&plan));
        self.components.clear();
        for component in plan.components {
            let consumer = |spec: &_| Consumer {
                spec: Clone::clone(spec),
                has_gate: false,
                has_implied_probes: false,
                hosts_members: false,
                found_by: None,
            };
            let consumers = component.body.consumers().iter().map(consumer).collect();
            let selector = |spec: &_| Selector {
                spec: Clone::clone(spec),
                has_gate: false,
                has_implied_probes: false,
            };
            let selectors = component.body.selectors().iter().map(selector).collect();
            let spec = match component.body {
                Body::Pki(pki) => Spec::Pki(pki),
                Body::Secrets(secrets) => Spec::Secrets(secrets),
                _ => unreachable!(),
            };
            self.components.push(Rc::new(Component::new(
                &component.name,
                spec,
                consumers,
                selectors,
                whole.clone(),
            )));
        }
    }

    pub(super) fn observe(&self, components: &[Rc<Component>]) -> World {
        let mut objects = Objects::default();
        for (address, record) in &self.store {
            objects.insert(address.clone(), record.clone());
        }
        let mut workloads = Workloads {
            running: self.parties.iter().map(Party::pod).collect(),
            ..Workloads::default()
        };
        // Each selector finds every pod.
        for selector in components.iter().flat_map(|component| &component.selectors) {
            workloads.selected.insert(
                selector.spec.labels.clone(),
                self.parties.iter().map(|party| party.uid.clone()).collect(),
            );
        }
        let consumers: Vec<Consumer> = components
            .iter()
            .flat_map(|component| {
                [component.consumers.clone(), component.selected(&workloads)].concat()
            })
            .collect();
        for workload in consumers.iter().map(Consumer::object) {
            let spec = json!({"replicas": 2, "template": {"spec": {"containers": [], "volumes": volumes(&workload.name)}}});
            workloads.found.insert(
                workload.clone(),
                Workload::parse(workload.kind.kind, &json!({"spec": spec})).unwrap(),
            );
            let annotations = self.annotations.get(workload).cloned().unwrap_or_default();
            workloads
                .annotations
                .insert(workload.clone(), annotations.into_iter().collect());
        }
        World::new(components, objects, Some(workloads), self.now)
    }

    pub(super) fn version(&self, object: &Address) -> Option<&str> {
        self.store.get(object).map(|record| record.version.as_str())
    }

    pub(super) fn edit(&mut self, object: &Address, edit: &Edit) -> Record {
        self.counter += 1;
        let mut record = edit.applied_to(self.store.get(object));
        record.version = self.counter.to_string();
        record.created_at.get_or_insert(self.now);
        self.store.insert(object.clone(), record.clone());
        record
    }

    pub(super) fn put(&mut self, name: &str, key: &str, bytes: impl Into<SecretBytes>) {
        let mut edit = Edit::default();
        edit.put(key, bytes);
        self.edit(&secret(name), &edit);
        self.record(name).touched_at = Some(self.now);
    }

    pub(super) fn record(&mut self, name: &str) -> &mut Record {
        self.store.entry(secret(name)).or_default()
    }

    pub(super) fn value(&self, name: &str, key: &str) -> Option<SecretBytes> {
        self.store.get(&secret(name))?.get(key).cloned()
    }

    pub(super) fn text(&self, name: &str, key: &str) -> String {
        String::from_utf8(self.value(name, key).unwrap_or_default().expose().to_vec()).unwrap()
    }

    pub(super) fn certificates(&self, name: &str, key: &str) -> Vec<Certificate> {
        Certificate::parse_all(self.value(name, key).unwrap_or_default().expose())
            .unwrap_or_default()
    }

    /// Of the CA in the Secret of this name.
    pub(super) fn state(&self, name: &str) -> State {
        let text = self
            .store
            .get(&secret(name))
            .and_then(|record| record.annotation(state::ANNOTATION));
        let mut states: BTreeMap<String, State> =
            serde_json::from_str(text.unwrap_or("{}")).unwrap();
        states.remove("tls.key").unwrap_or_default()
    }

    /// A pod as it would start now.
    pub(super) fn party(&mut self, workload: &'static str) -> Party {
        self.counter += 1;
        Party {
            uid: format!("{workload}-{}", self.counter),
            workload,
            is_stuck: false,
            has_env: false,
            started_at: self.now,
            trusts: self.certificates(workload, "ca.crt"),
            chain: self.certificates(workload, "tls.crt"),
            uri: self.value("dsn", "uri"),
        }
    }

    pub(super) fn start(&mut self, workload: &'static str) {
        let party = self.party(workload);
        self.parties.push(party);
        self.now = self.now + SECOND;
    }

    pub(super) fn replace(&mut self, index: usize) {
        self.restarts += 1;
        let old = self.parties[index].clone();
        self.parties[index] = Party {
            has_env: old.has_env,
            ..self.party(old.workload)
        };
    }

    pub(super) fn parties_of<'a>(
        &'a self,
        workload: &'a Address,
    ) -> impl Iterator<Item = &'a Party> {
        self.parties
            .iter()
            .filter(|party| party.workload == workload.name)
    }

    pub(super) fn pod_list(&self, consumer: &Consumer, material: &Material) -> PodList {
        let parties = || self.parties_of(consumer.object());
        let probed = parties().filter(|_| consumer.has_probes());
        let judge = |party: &Party| {
            let expected = material.expected.as_ref()?;
            Some(expected.judge(
                &probe(&party.uid, Origin::Stated),
                Ok(party.greeting()),
                self.now,
            ))
        };
        PodList {
            pods: parties().map(Party::pod).collect(),
            results: Some(probed.filter_map(judge).collect()),
            must_be_reachable: true,
        }
    }
}

impl Party {
    pub(super) fn pod(&self) -> Pod {
        let (kind, owner) = match self.workload {
            "trust" | "stale" | "never" => ("StatefulSet", self.workload.to_owned()),
            other => ("ReplicaSet", format!("{other}-1")),
        };
        let bundle = json!({"name": "CA", "valueFrom": {"secretKeyRef": {"name": self.workload, "key": "ca.crt"}}});
        let env = Vec::from_iter(self.has_env.then_some(bundle));
        let running = json!({"running": {"startedAt": self.started_at}});
        let pod = json!({
            "metadata": {"name": self.uid, "uid": self.uid, "namespace": "ns", "labels": {"pod-template-hash": "1"}, "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner}]},
            "spec": {"containers": [{"name": "main", "env": env}], "volumes": volumes(self.workload)},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [{"name": "main", "state": running}]},
        });
        serde_json::from_value::<api::Pod>(pod).unwrap().into()
    }

    pub(super) fn greeting(&self) -> Greeting {
        Greeting {
            leaf: self.chain[0].clone(),
            chain: self.chain[1..].to_vec(),
            accepts: Some(
                self.trusts
                    .iter()
                    .map(|ca| ca.raw_subject.clone())
                    .collect(),
            ),
        }
    }
}

pub(super) fn probe(pod: &str, origin: Origin) -> Probe {
    Probe {
        pod: pod.to_owned(),
        host: String::new(),
        port: 1,
        protocol: Protocol::Tls,
        server_name: None,
        origin,
    }
}

fn volumes(workload: &str) -> Value {
    json!([{"name": "tls", "secret": {"secretName": workload}}, {"name": "dsn", "secret": {"secretName": "dsn", "optional": true}}])
}
