//! A `pki` or `secrets` component, with its consumers' gates and its followers.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::engine::{self, Spec, WholePlan};
use crate::objects::Address;
use crate::pods::GatedConsumer;

pub(crate) struct Issuer {
    pub(super) component: Rc<engine::Component>,
    /// Its place in the whole plan.
    pub(super) position: usize,
    pub(super) consumers: Vec<GatedConsumer>,
    /// The components that sign with its CA, or with one below it.
    pub(super) followers: Vec<Rc<Issuer>>,
    /// The consumers that this run has seen to exist.
    pub(super) found: RefCell<BTreeSet<Address>>,
}

impl Issuer {
    pub(crate) fn new(
        name: &str,
        position: usize,
        spec: Spec,
        consumers: Vec<GatedConsumer>,
        followers: Vec<Rc<Self>>,
        plan: Rc<WholePlan>,
    ) -> Self {
        let plain = consumers
            .iter()
            .map(|consumer| (**consumer).clone())
            .collect();
        let component = Rc::new(engine::Component::new(name, spec, plain, plan));
        Self {
            component,
            position,
            consumers,
            followers,
            found: RefCell::default(),
        }
    }

    /// What a wait for it is called.
    pub(super) fn subject(&self) -> String {
        let component = &self.component;
        let authority = component.spec.pki().map(|pki| &pki.authority.secret);
        authority
            .or(component.spec.data().first().map(|data| &data.object))
            .map_or(component.name.clone(), Address::to_string)
    }
}
