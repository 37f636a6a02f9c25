//! A bundle as the owner of objects.

use std::rc::Rc;

use super::claims::{self, PlanClaims};
use super::inventory;
use crate::objects::Address;
use crate::plan::BundleSpec;

/// On each object: the bundle that owns it, as `namespace/plan/component`.
pub(super) const OWNER: &str = "keystrap/bundle";

pub(crate) struct Bundle {
    pub(super) spec: BundleSpec,
    pub(super) id: String,
    pub(super) inventory: Address,
    pub(super) claims: Rc<PlanClaims>,
}

impl Bundle {
    pub(crate) fn new(
        spec: BundleSpec,
        plan: &str,
        component: &str,
        claims: Rc<PlanClaims>,
    ) -> Self {
        Self {
            id: claims::bundle_id(&spec.namespace, plan, component),
            inventory: inventory::address(&spec.namespace, plan, component),
            spec,
            claims,
        }
    }

    /// Whether an object with this mark is the bundle's, or has been given up by another bundle of the plan.
    pub(super) fn owns(&self, mark: &str, object: &Address) -> bool {
        mark == self.id || self.claims.former_inventory(mark, object).is_some()
    }
}
