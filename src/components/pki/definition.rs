//! A `pki` component as the plan gives it. It never changes during a run.

use std::collections::BTreeSet;
use std::rc::Rc;

use crate::components::footprint::Footprint;
use crate::consumers::{Consumer, Layout, Piece};
use crate::material::owner::Owner;
use crate::plan::PkiSpec;

pub(super) struct Definition {
    pub(super) plan: String,
    pub(super) spec: PkiSpec,
    pub(super) consumers: Vec<Consumer>,
    pub(super) layout: Rc<Layout>,
    pub(super) footprint: Footprint,
    /// The components that sign with its CA, or with one below it. Each stands after the one that makes its CA.
    pub(super) followers: Vec<Rc<Definition>>,
}

impl Definition {
    pub(super) fn new(
        plan: &str,
        spec: PkiSpec,
        consumers: Vec<Consumer>,
        followers: Vec<Rc<Self>>,
        footprint: Footprint,
    ) -> Self {
        let mut layout = Layout::default();
        let authority = &spec.authority;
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
        for data in &spec.data {
            for entry in &data.entries {
                // A value holds the pieces that it is made from.
                let mut pieces = BTreeSet::from([Piece::Values]);
                for input in &entry.inputs {
                    pieces.extend(layout.pieces_in(&input.object, &input.reference.key));
                }
                for (key, piece) in entry
                    .keys()
                    .flat_map(|key| pieces.iter().map(move |piece| (key, *piece)))
                {
                    layout.add(&data.object, key, piece);
                }
            }
        }
        Self {
            followers,
            footprint,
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
