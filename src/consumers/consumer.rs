//! One workload of a component's `consumers`, with the gate that it names.

use std::rc::Rc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;

use super::layout::Piece;
use super::probe::{Prober, Target};
use super::steadiness::Steadiness;
use crate::cluster::lease;
use crate::error::Result;
use crate::lifecycle::{Context, Gate, Needs, Permissions};
use crate::objects::kind::{DEPLOYMENT, POD, STATEFUL_SET};
use crate::objects::{Address, Workload, WorkloadBody};
use crate::plan::{ConsumerSpec, RestartOn};

/// A component that knows its members' ports, and so implies probes for the consumers that it gates.
#[async_trait(?Send)]
pub(crate) trait Members {
    fn may_run_in(&self, workload: &Address) -> bool;

    async fn targets(
        &self,
        workload: &Address,
        pods: &[Pod],
        context: &Context,
    ) -> Result<Vec<Target>>;
}

pub(crate) struct Consumer {
    pub(crate) spec: ConsumerSpec,
    pub(super) gate: Option<Rc<dyn Gate>>,
    pub(super) members: Option<Rc<dyn Members>>,
    pub(super) prober: Prober,
    pub(super) steadiness: Steadiness,
}

impl Consumer {
    pub(crate) fn new(
        spec: ConsumerSpec,
        gate: Option<Rc<dyn Gate>>,
        members: Option<Rc<dyn Members>>,
    ) -> Self {
        Self {
            spec,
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
        permissions.lease(&self.lease());
    }

    pub(super) fn record_eviction(&self, pod: &str, reason: &'static str, context: &Context) {
        let object = self.object();
        let pod = Address::new(POD, &object.namespace, pod);
        self.steadiness.forget();
        context.changed("restarted", &pod, reason, format!("evicted, for {object}"));
    }

    pub(crate) fn object(&self) -> &Address {
        &self.spec.object
    }

    pub(super) fn is_left_alone(&self) -> bool {
        self.spec.restart_on == RestartOn::Never
    }

    pub(super) fn states_probes(&self) -> bool {
        !self.spec.probes.is_empty()
    }

    pub(super) fn has_probes(&self) -> bool {
        self.states_probes() || self.members.is_some()
    }

    /// The probes that a gate implies may all be of another workload's pods.
    pub(super) fn has_probed_pods(&self) -> bool {
        self.states_probes()
            || self
                .members
                .as_ref()
                .is_some_and(|members| members.may_run_in(self.object()))
    }

    /// What its pods are taken to load by themselves, unseen.
    pub(super) fn assumed_pieces(&self) -> &'static [Piece] {
        match self.spec.restart_on {
            RestartOn::Never => &[Piece::Trust, Piece::Leaves],
            RestartOn::Trust if !self.has_probed_pods() => &[Piece::Leaves],
            _ => &[],
        }
    }

    /// As far as the plan alone tells.
    pub(super) fn may_be_evicted(&self) -> bool {
        !self.is_left_alone() && (!self.object().kind.is(DEPLOYMENT) || self.states_probes())
    }

    /// Only evictions let keystrap choose the pods and set the pace. Elsewhere the controller rolls
    /// a changed template, which can start a lone pod's successor first.
    pub(super) fn is_evicted(&self, workload: &Workload) -> bool {
        match workload.body {
            WorkloadBody::StatefulSet(..) => true,
            WorkloadBody::DaemonSet(..) => workload.is_on_delete() || self.states_probes(),
            WorkloadBody::Deployment(..) => self.states_probes() && workload.desired_pods() > 1,
        }
    }

    pub(super) fn lease(&self) -> Address {
        let object = self.object();
        lease::address(&object.kind.to_string(), &object.namespace, &object.name)
    }
}
