//! A consumer with the gate that it names, and what a run remembers of its answers.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;

use super::probe::Prober;
use super::steadiness::Steadiness;
use crate::cluster::lease;
use crate::engine::readers::consumer::Consumer;
use crate::engine::readers::probe::Probe;
use crate::error::Result;
use crate::lifecycle::{Context, Gate, Needs, Permissions};
use crate::objects::kind::{BUDGET, DAEMON_SET, DEPLOYMENT, POD, REPLICA_SET};
use crate::objects::{Address, Pod, Subject, Workload, WorkloadBody};
use crate::plan::ConsumerSpec;

/// A component that knows its members' ports, and so implies probes for the consumers that it gates.
#[async_trait(?Send)]
pub(crate) trait Members {
    fn may_run_in(&self, workload: &Address) -> bool;

    async fn probes(
        &self,
        workload: &Address,
        pods: &[Pod],
        context: &Context,
    ) -> Result<Vec<Probe>>;
}

pub(crate) struct GatedConsumer {
    consumer: Consumer,
    pub(super) gate: Option<Rc<dyn Gate>>,
    pub(super) members: Option<Rc<dyn Members>>,
    pub(super) prober: Prober,
    pub(super) steadiness: Steadiness,
    /// From the last look at the workload.
    subject: RefCell<Option<Subject>>,
    pub(super) grace_period: Cell<Duration>,
    /// The most pods that a look has found.
    most_pods: Cell<i32>,
}

impl GatedConsumer {
    pub(crate) fn new(
        spec: ConsumerSpec,
        gate: Option<Rc<dyn Gate>>,
        members: Option<Rc<dyn Members>>,
    ) -> Self {
        let consumer = Consumer {
            has_gate: gate.is_some(),
            found_by: None,
            has_implied_probes: members.is_some(),
            hosts_members: members
                .as_ref()
                .is_some_and(|members| members.may_run_in(&spec.object)),
            spec,
        };
        Self {
            consumer,
            gate,
            members,
            prober: Prober::default(),
            steadiness: Steadiness::default(),
            subject: RefCell::default(),
            grace_period: Cell::default(),
            most_pods: Cell::default(),
        }
    }

    pub(crate) fn permissions(&self, needs: Needs, permissions: &mut Permissions) {
        let object = self.object();
        permissions.on(object, &["get"]);
        permissions.over(POD, &object.namespace, &["list"]);
        if object.kind.is_undiscovered() {
            permissions.over(REPLICA_SET, &object.namespace, &["get"]);
        }
        if self.spec.refresh {
            permissions.over(POD, &object.namespace, &["patch"]);
        }
        if self.is_left_alone() {
            return;
        }
        if self.may_be_evicted() {
            self.permissions_to_evict(permissions);
            permissions.over(BUDGET, &object.namespace, &["list"]);
        }
        if self.has_restartable_template() {
            permissions.on(object, &["patch"]);
        }
        if needs.rotate {
            permissions.over(POD, &object.namespace, &["delete"]);
        }
    }

    pub(super) fn permissions_to_evict(&self, permissions: &mut Permissions) {
        permissions.allow(
            &self.object().namespace,
            "",
            "pods/eviction",
            None,
            &["create"],
        );
        permissions.lease(&lease_of(self.object()));
    }

    pub(super) fn record_eviction(&self, pod: &str, reason: &'static str, context: &Context) {
        let object = self.object();
        let pod = Address::new(POD, &object.namespace, pod);
        self.steadiness.forget();
        context.changed("restarted", &pod, reason, format!("evicted, for {object}"));
        self.announce(context);
    }

    /// Gives the workload an Event for the change that was recorded last.
    pub(super) fn announce(&self, context: &Context) {
        if let Some(subject) = self.subject.borrow().clone() {
            context.announce_on(subject);
        }
    }

    /// Whether keystrap ever patches the workload itself.
    pub(super) fn has_restartable_template(&self) -> bool {
        [DEPLOYMENT, DAEMON_SET].contains(&self.object().kind)
    }

    /// Takes in a look. A workload that doesn't say how many pods it wants is taken to want as many as it has had.
    pub(super) fn note(&self, workload: &mut Workload, pods: &[Pod]) {
        let living = pods.iter().filter(|pod| !pod.is_terminating).count() as i32;
        self.most_pods.set(self.most_pods.get().max(living));
        self.subject.replace(Some(workload.subject.clone()));
        self.grace_period.set(workload.grace_period());
        if let WorkloadBody::Other(other) = &mut workload.body {
            other.replicas.get_or_insert(self.most_pods.get());
        }
    }
}

impl Deref for GatedConsumer {
    type Target = Consumer;

    fn deref(&self) -> &Consumer {
        &self.consumer
    }
}

/// The Lease under which a workload's pods are evicted.
pub(super) fn lease_of(workload: &Address) -> Address {
    lease::address(
        &workload.kind.to_string(),
        &workload.namespace,
        &workload.name,
    )
}
