//! Which components, and which keys, the flags mean.

use std::collections::{BTreeMap, BTreeSet};

use super::args::Shared;
use super::error::UsageError;
use crate::engine::RotateTarget;
use crate::lifecycle::Options;
use crate::objects::Address;
use crate::plan::{Body, ComponentSpec, Plan};
use crate::prose::nearest;

/// Their names.
pub(super) fn components(
    plan: &Plan,
    shared: &Shared,
    options: &Options,
) -> Result<BTreeSet<String>, UsageError> {
    let only: Vec<String> = shared
        .only
        .iter()
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    let mut specs: Vec<&ComponentSpec> = plan.components.iter().collect();
    if let Some(unknown) = only
        .iter()
        .find(|name| !specs.iter().any(|spec| spec.name == **name))
    {
        return Err(UsageError::UnknownComponent {
            name: unknown.clone(),
            known: names(&specs),
        });
    }
    specs.retain(|spec| only.is_empty() || only.contains(&spec.name));
    let asked = match options.rotate.map(|rotate| rotate.what) {
        None if options.with_dependents => specs,
        None => return Ok(names(&specs).into_iter().collect()),
        Some(RotateTarget::Keys | RotateTarget::AbortKeys) => owners(plan, &specs, &options.keys)?,
        Some(RotateTarget::Leaves) => issuing_certificates(specs)?,
        Some(RotateTarget::Authority | RotateTarget::Abort) => {
            roots(issuing_certificates(specs)?, only.is_empty())?
        }
    };
    let asked: BTreeMap<&String, &ComponentSpec> =
        asked.into_iter().map(|spec| (&spec.name, spec)).collect();
    let mut changing: BTreeSet<&Address> = BTreeSet::new();
    let mut selected = BTreeSet::new();
    for spec in &plan.components {
        let can_change_its_ca =
            |root: &&ComponentSpec| options.rotate.is_some() || issues_intermediates(root);
        let is_below = |root: &String| {
            asked.get(root).is_some_and(can_change_its_ca)
                || asked
                    .values()
                    .any(|other| root_of(other) == Some(root) && depth(spec) > depth(other))
        };
        if asked.contains_key(&spec.name)
            || root_of(spec).is_some_and(is_below)
            || spec.body.inputs().any(|object| changing.contains(object))
        {
            changing.extend(spec.body.outputs());
            selected.insert(spec.name.clone());
        }
    }
    Ok(selected)
}

/// The name of the component that makes the root above this one.
pub(super) fn root_of(spec: &ComponentSpec) -> Option<&String> {
    match &spec.body {
        Body::Pki(pki) => pki.lineage.as_ref().map(|lineage| &lineage.root),
        _ => None,
    }
}

pub(super) fn depth(spec: &ComponentSpec) -> Option<usize> {
    match &spec.body {
        Body::Pki(pki) => pki.lineage.as_ref().map(|lineage| lineage.depth),
        _ => None,
    }
}

fn issues_intermediates(spec: &ComponentSpec) -> bool {
    matches!(&spec.body, Body::Pki(pki) if pki.leaves.iter().any(|leaf| leaf.is_ca()))
}

fn names(specs: &[&ComponentSpec]) -> Vec<String> {
    specs.iter().map(|spec| spec.name.clone()).collect()
}

fn issuing_certificates(mut specs: Vec<&ComponentSpec>) -> Result<Vec<&ComponentSpec>, UsageError> {
    specs.retain(|spec| matches!(spec.body, Body::Pki(_)));
    if specs.is_empty() {
        Err(UsageError::NothingToRotate)
    } else {
        Ok(specs)
    }
}

fn roots(
    mut specs: Vec<&ComponentSpec>,
    is_whole_plan: bool,
) -> Result<Vec<&ComponentSpec>, UsageError> {
    let all = names(&specs);
    specs.retain(|spec| root_of(spec).is_none_or(|root| !all.contains(root)));
    if specs.len() > 1 && is_whole_plan {
        return Err(UsageError::SeveralAuthorities {
            components: names(&specs),
        });
    }
    let is_external =
        |spec: &&&ComponentSpec| matches!(&spec.body, Body::Pki(pki) if pki.authority.external);
    let Some(external) = specs.iter().find(is_external) else {
        return Ok(specs);
    };
    let component = external.name.clone();
    Err(match root_of(external) {
        Some(root) => UsageError::UnderRoot {
            component,
            root: root.clone(),
        },
        None => UsageError::ExternalAuthority { component },
    })
}

fn owners<'a>(
    plan: &'a Plan,
    allowed: &[&ComponentSpec],
    keys: &[(Address, String)],
) -> Result<Vec<&'a ComponentSpec>, UsageError> {
    let mut owners = Vec::new();
    for spec in &plan.components {
        let is_named = |(object, key): &(&Address, &String)| {
            keys.iter()
                .any(|named| (&named.0, &named.1) == (object, key))
        };
        if let Some((object, key)) = replaceable(spec).into_iter().find(is_named) {
            if !allowed.iter().any(|other| other.name == spec.name) {
                return Err(UsageError::KeyLeftOut {
                    name: format!("{}/{key}", object.name),
                    component: spec.name.clone(),
                });
            }
            owners.push(spec);
        }
    }
    Ok(owners)
}

fn replaceable(spec: &ComponentSpec) -> Vec<(&Address, &String)> {
    let mut keys = Vec::new();
    for data in spec.body.data() {
        keys.extend(data.entries.iter().map(|entry| (&data.object, &entry.key)));
    }
    if let Body::Pki(pki) = &spec.body {
        keys.extend(pki.leaves.iter().map(|leaf| (&leaf.secret, &leaf.key_key)));
    }
    keys
}

/// What `--key` names, as `SECRET/KEY` or `NAMESPACE/SECRET/KEY`.
pub(super) fn key(plan: &Plan, name: &str) -> Result<(Address, String), UsageError> {
    let name = name.trim().to_owned();
    let short = |(object, key): (&Address, &String)| format!("{}/{key}", object.name);
    let is_meant = |place: (&Address, &String)| {
        short(place) == name || format!("{}/{}", place.0.namespace, short(place)) == name
    };
    let all: Vec<(&Address, &String)> = plan.components.iter().flat_map(replaceable).collect();
    let is_its_ca = |spec: &ComponentSpec| matches!(&spec.body, Body::Pki(pki) if is_meant((&pki.authority.secret, &pki.authority.key_key)));
    match Vec::from_iter(all.iter().filter(|place| is_meant(**place))).as_slice() {
        [(object, key)] => Ok(((*object).clone(), (*key).clone())),
        [] if plan.components.iter().any(is_its_ca) => Err(UsageError::AuthorityKey { name }),
        [] => {
            let known: Vec<String> = all.into_iter().map(short).collect();
            let hint = nearest(&name, &known, String::as_str)
                .map_or("it has no keys to replace".to_owned(), |other| {
                    format!("the nearest is `{other}`")
                });
            Err(UsageError::UnknownKey { name, hint })
        }
        _ => Err(UsageError::AmbiguousKey { name }),
    }
}
