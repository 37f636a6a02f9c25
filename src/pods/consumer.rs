//! A consumer with the gate that it names, and what a run remembers of its answers.

use std::ops::Deref;
use std::rc::Rc;

use async_trait::async_trait;

use super::probe::Prober;
use super::steadiness::Steadiness;
use crate::cluster::lease;
use crate::engine::readers::consumer::Consumer;
use crate::engine::readers::probe::Probe;
use crate::error::Result;
use crate::lifecycle::{Context, Gate, Needs, Permissions};
use crate::objects::kind::{POD, STATEFUL_SET};
use crate::objects::{Address, Pod};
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
}

impl GatedConsumer {
    pub(crate) fn new(
        spec: ConsumerSpec,
        gate: Option<Rc<dyn Gate>>,
        members: Option<Rc<dyn Members>>,
    ) -> Self {
        let consumer = Consumer {
            has_gate: gate.is_some(),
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
        }
    }

    pub(crate) fn permissions(&self, needs: Needs, permissions: &mut Permissions) {
        let object = self.object();
        permissions.on(object, &["get"]);
        permissions.over(POD, &object.namespace, &["list"]);
        if self.spec.refresh {
            permissions.over(POD, &object.namespace, &["patch"]);
        }
        if self.is_left_alone() {
            return;
        }
        if self.may_be_evicted() {
            self.permissions_to_evict(permissions);
        }
        if !object.kind.is(STATEFUL_SET) {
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
