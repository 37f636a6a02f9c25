//! Which `pki` components sign with a CA that another one makes, and so rotate together with it.

use super::pki_spec::{Lineage, PkiSpec};

/// Takes each component with its name.
pub(super) fn trace(mut components: Vec<(&str, &mut PkiSpec)>) {
    let parents: Vec<Option<usize>> = components
        .iter()
        .map(|(_, child)| {
            components
                .iter()
                .position(|(_, parent)| signs_with(child, parent))
        })
        .collect();
    for place in 0..components.len() {
        let line = std::iter::successors(parents[place], |parent| parents[*parent]);
        // External CAs may name each other in a circle, which has no root.
        let Some((depth, top)) = line.take(components.len()).enumerate().last() else {
            continue;
        };
        let (root, spec) = &components[top];
        if !spec.authority.external {
            let root = (*root).to_owned();
            components[place].1.lineage = Some(Lineage { root, depth });
        }
    }
}

fn signs_with(child: &PkiSpec, parent: &PkiSpec) -> bool {
    let wanted = (&child.authority.secret, &child.authority.key_key);
    let is_its_own = !parent.authority.external
        && wanted == (&parent.authority.secret, &parent.authority.key_key);
    let mut intermediates = parent.leaves.iter().filter(|leaf| leaf.is_ca());
    child.authority.external
        && (is_its_own || intermediates.any(|leaf| wanted == (&leaf.secret, &leaf.key_key)))
}
