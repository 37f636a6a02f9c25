//! A `pki` or `secrets` component, with its consumers' gates and its followers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::engine::readers::consumer::Consumer;
use crate::engine::{self, Spec, WholePlan};
use crate::objects::Address;
use crate::pods::{GatedConsumer, GatedSelector};

pub(crate) struct Issuer {
    pub(super) component: Rc<engine::Component>,
    /// Its place in the whole plan.
    pub(super) position: usize,
    pub(super) consumers: Vec<GatedConsumer>,
    pub(super) selectors: Vec<GatedSelector>,
    /// The components that sign with its CA, or with one below it.
    pub(super) followers: Vec<Rc<Issuer>>,
    /// The consumers that this run has seen to exist.
    pub(super) found: RefCell<BTreeSet<Address>>,
    /// Whether it keeps a value for a rollback of the upgrade under way.
    pub(super) has_displaced: Cell<bool>,
}

impl Issuer {
    pub(crate) fn new(
        name: &str,
        position: usize,
        spec: Spec,
        consumers: Vec<GatedConsumer>,
        selectors: Vec<GatedSelector>,
        followers: Vec<Rc<Self>>,
        plan: Rc<WholePlan>,
    ) -> Self {
        let plain = consumers
            .iter()
            .map(|consumer| (**consumer).clone())
            .collect();
        let selecting = selectors
            .iter()
            .map(|gated| gated.selector.clone())
            .collect();
        let component = Rc::new(engine::Component::new(name, spec, plain, selecting, plan));
        Self {
            component,
            position,
            consumers,
            selectors,
            followers,
            found: RefCell::default(),
            has_displaced: Cell::default(),
        }
    }

    /// One of the consumers that the world has for it, by its place among them, with its gate.
    pub(super) fn gated(&self, consumers: &[Consumer], place: usize) -> &GatedConsumer {
        match consumers[place].found_by {
            Some(selector) => self.selectors[selector].consumer(consumers[place].object()),
            None => &self.consumers[place],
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
