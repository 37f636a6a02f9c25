//! A `pki` component as the plan gives it. It never changes during a run.

use std::rc::Rc;

use crate::consumers::{Consumer, Layout, Piece};
use crate::material::owner::Owner;
use crate::plan::PkiSpec;

pub(super) struct Definition {
    pub(super) plan: String,
    pub(super) spec: PkiSpec,
    pub(super) consumers: Vec<Consumer>,
    pub(super) layout: Rc<Layout>,
}

impl Definition {
    pub(super) fn new(plan: &str, spec: PkiSpec, consumers: Vec<Consumer>) -> Self {
        let (mut layout, authority) = (Layout::default(), &spec.authority);
        layout.add(&authority.secret, &authority.cert_key, Piece::Trust);
        layout.add(&authority.secret, &authority.key_key, Piece::AuthorityKey);
        for leaf in &spec.leaves {
            layout.add(&leaf.secret, &leaf.cert_key, Piece::Leaves);
            layout.add(&leaf.secret, &leaf.key_key, Piece::Leaves);
            if let Some(key) = &leaf.bundle_key {
                layout.add(&leaf.secret, key, Piece::Trust);
            }
        }
        for target in &spec.trust {
            if let Some(key) = &target.key {
                layout.add(&target.object, key, Piece::Trust);
            }
        }
        Self {
            plan: plan.to_owned(),
            spec,
            consumers,
            layout: Rc::new(layout),
        }
    }

    pub(super) fn owner(&self) -> Owner<'_> {
        Owner {
            plan: &self.plan,
            home: &self.spec.authority.secret.namespace,
        }
    }
}
