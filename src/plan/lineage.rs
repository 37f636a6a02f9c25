//! Which `pki` components sign with a CA that another one makes, and so rotate together with it.

use std::collections::BTreeMap;

use super::field::{At, Checked};
use super::pki_spec::{LeafSpec, Lineage, PkiSpec};
use crate::objects::Address;
use crate::x509::{MOST_INTERMEDIATES, Role, Usage};

/// The component that makes a CA, and its place among the leaves there: None for that component's authority.
type Parent = (usize, Option<usize>);

/// Takes each component with its place in the file and its name.
pub(super) fn trace(mut components: Vec<(&At, &str, &mut PkiSpec)>) -> Checked<()> {
    let parents = parents(&Vec::from_iter(components.iter().map(|(.., spec)| &**spec)));
    for place in 0..components.len() {
        let line = std::iter::successors(parents[place], |(parent, _)| parents[*parent]);
        // External CAs may name each other in a circle, which has no root.
        let line = Vec::from_iter(line.take(2 * MOST_INTERMEDIATES));
        let Some((_, root, top)) = line.last().map(|(top, _)| &components[*top]) else {
            continue;
        };
        let (at, _, spec) = &components[place];
        let intermediate = |(maker, leaf): &Parent| Some(&components[*maker].2.leaves[(*leaf)?]);
        let above = Vec::from_iter(line.iter().filter_map(intermediate));
        at.check(check_depth(spec, &above, top))?;
        at.check(check_usages(spec, &above))?;
        if !top.authority.external {
            components[place].2.lineage = Some(Lineage {
                root: (*root).to_owned(),
                depth: line.len() - 1,
            });
        }
    }
    Ok(())
}

fn parents(specs: &[&PkiSpec]) -> Vec<Option<Parent>> {
    let mut makers: BTreeMap<(&Address, &String), Parent> = BTreeMap::new();
    for (place, spec) in specs.iter().enumerate() {
        if !spec.authority.external {
            makers.insert(
                (&spec.authority.secret, &spec.authority.key_key),
                (place, None),
            );
        }
        for (index, leaf) in spec
            .leaves
            .iter()
            .enumerate()
            .filter(|(_, leaf)| leaf.is_ca())
        {
            makers.insert((&leaf.secret, &leaf.key_key), (place, Some(index)));
        }
    }
    let maker = |spec: &&PkiSpec| {
        makers
            .get(&(&spec.authority.secret, &spec.authority.key_key))
            .copied()
            .filter(|_| spec.authority.external)
    };
    specs.iter().map(maker).collect()
}

fn check_usages(spec: &PkiSpec, above: &[&LeafSpec]) -> Result<(), String> {
    for purpose in [Usage::ServerAuth, Usage::ClientAuth] {
        let leaf = spec
            .leaves
            .iter()
            .find(|leaf| leaf.identity.usages.has(purpose));
        let ca = above.iter().find(|ca| !ca.identity.usages.allows(purpose));
        if let Some((leaf, ca)) = leaf.zip(ca) {
            return Err(format!(
                "the `usages` of the intermediate {} rule out those of {}",
                ca.name, leaf.name
            ));
        }
    }
    Ok(())
}

/// `above` goes upwards from the component's authority.
fn check_depth(spec: &PkiSpec, above: &[&LeafSpec], top: &PkiSpec) -> Result<(), String> {
    let mut limits: Vec<Option<u8>> = Vec::new();
    for ca in above {
        if let Role::Intermediate { max_path_len } = ca.identity.role {
            limits.push(max_path_len);
        }
    }
    if limits.len() > MOST_INTERMEDIATES {
        return Err(format!(
            "stands below more than the limit of {MOST_INTERMEDIATES} intermediates, and clients follow no such chain"
        ));
    }
    limits.push(top.authority.max_path_len);
    let makes_ca = spec.leaves.iter().any(|leaf| leaf.is_ca());
    for (needed, limit) in (u8::from(makes_ca)..).zip(limits) {
        if let Some(limit) = limit.filter(|limit| *limit < needed) {
            return Err(format!(
                "a CA above it has the maxPathLen {limit}, and this chain needs {needed}"
            ));
        }
    }
    Ok(())
}
