//! A `selector` under `consumers`, with the gate that it names.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::consumer::{GatedConsumer, Members};
use crate::engine::readers::consumer::Selector;
use crate::lifecycle::{Gate, Needs, Permissions};
use crate::objects::Address;
use crate::objects::kind::{BUDGET, DAEMON_SET, DEPLOYMENT, LEASE, POD, REPLICA_SET};
use crate::plan::{RestartOn, SelectorSpec};

pub(crate) struct GatedSelector {
    pub(crate) selector: Selector,
    gate: Option<Rc<dyn Gate>>,
    members: Option<Rc<dyn Members>>,
    /// They are leaked: a run finds only a few, and keeps each to its end.
    found: RefCell<BTreeMap<Address, &'static GatedConsumer>>,
}

impl GatedSelector {
    pub(crate) fn new(
        spec: SelectorSpec,
        gate: Option<Rc<dyn Gate>>,
        members: Option<Rc<dyn Members>>,
    ) -> Self {
        let selector = Selector {
            spec,
            has_gate: gate.is_some(),
            has_implied_probes: members.is_some(),
        };
        Self {
            selector,
            gate,
            members,
            found: RefCell::default(),
        }
    }

    /// The same one for the same workload, with what the run remembers of it.
    pub(crate) fn consumer(&self, workload: &Address) -> &'static GatedConsumer {
        let make = || {
            let spec = self.selector.spec.consumer(workload);
            &*Box::leak(Box::new(GatedConsumer::new(
                spec,
                self.gate.clone(),
                self.members.clone(),
            )))
        };
        self.found
            .borrow_mut()
            .entry(workload.clone())
            .or_insert_with(make)
    }

    /// No rule can name what is yet to be found.
    pub(crate) fn permissions(&self, namespace: &str, needs: Needs, permissions: &mut Permissions) {
        let rules = &self.selector.spec.rules;
        permissions.over(POD, namespace, &["list"]);
        for kind in [DEPLOYMENT, DAEMON_SET, REPLICA_SET] {
            permissions.over(kind, namespace, &["get"]);
        }
        if rules.refresh {
            permissions.over(POD, namespace, &["patch"]);
        }
        if rules.restart_on == RestartOn::Never {
            return;
        }
        for kind in [DEPLOYMENT, DAEMON_SET] {
            permissions.over(kind, namespace, &["patch"]);
        }
        permissions.allow(namespace, "", "pods/eviction", None, &["create"]);
        permissions.over(LEASE, namespace, &["create", "get", "update"]);
        permissions.over(BUDGET, namespace, &["list"]);
        if needs.rotate {
            permissions.over(POD, namespace, &["delete"]);
        }
    }
}
