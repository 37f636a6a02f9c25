//! Orphans: keys that have left the plan and are still stored. They are named until they are gone.
//!
//! A component's inventory stands on two of its Secrets, and so outlasts the renaming of either.

use std::collections::BTreeSet;

use super::component::Component;
use super::objects::Objects;
use super::stored::marks::{Inventory, Marks, cert_manager_claim};
use crate::objects::Address;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::plan::{Content, KeyAddress, WrittenKeys};

/// Enough for some 500 certificates. All of an object's annotations share 256 KiB.
const MOST_BYTES: usize = 32 << 10;
/// Among an object's keys: it has got a leaf, which no phase of a rotation may pass over.
/// Format version 2 lacks it, and its rotations go on past what had left the plan by then.
const LEAF: &str = "(leaf)";

/// The keys that an inventory lists and the plan no longer does. Their objects are yet to be read.
pub(crate) fn departed(component: &Component, objects: &Objects) -> WrittenKeys {
    let mut departed = WrittenKeys::new();
    for holder in &component.written {
        let is_ours = |marks: &&Marks| marks.owner.as_ref() == Some(&component.plan.name);
        let inventories = objects
            .marks(holder)
            .filter(is_ours)
            .map(|marks| &marks.inventories);
        for (name, inventory) in inventories.into_iter().flatten() {
            // One that doesn't list the Secret that it stands on came with a copy of that Secret.
            if !inventory.contains_key(&id(holder)) || !is_own(component, name, inventory) {
                continue;
            }
            for (object, keys) in inventory
                .iter()
                .filter_map(|(id, keys)| Some((address(id)?, keys)))
            {
                let planned = component.plan.keys.get(&object);
                let left = keys.iter().filter(|key| {
                    *key != LEAF && planned.is_none_or(|planned| !planned.contains(*key))
                });
                departed.entry(object).or_default().extend(left.cloned());
            }
        }
    }
    departed.retain(|_, keys| !keys.is_empty());
    departed
}

/// Whether a stored inventory lists the key as written.
pub(super) fn is_listed(component: &Component, objects: &Objects, place: &KeyAddress) -> bool {
    let marks = component
        .written
        .iter()
        .filter_map(|holder| objects.marks(holder));
    marks
        .flat_map(|marks| marks.inventories.values())
        .any(|inventory| {
            inventory
                .get(&id(&place.object))
                .is_some_and(|keys| keys.contains(&place.key))
        })
}

/// The orphans that hold a leaf.
pub(super) fn leaves<'a>(
    component: &Component,
    objects: &Objects,
    orphans: &'a WrittenKeys,
) -> Vec<&'a Address> {
    let marks = component
        .written
        .iter()
        .filter_map(|holder| objects.marks(holder));
    let entries = marks.flat_map(|marks| marks.inventories.values().flatten());
    let ids: BTreeSet<&String> = entries
        .filter(|(_, keys)| keys.contains(LEAF))
        .map(|(id, _)| id)
        .collect();
    orphans
        .keys()
        .filter(|object| ids.contains(&id(object)))
        .collect()
}

/// Those of them that are still there, and still this plan's.
pub(super) fn find(component: &Component, objects: &Objects) -> WrittenKeys {
    let mut orphans = departed(component, objects);
    orphans.retain(|object, keys| {
        let Some((record, marks)) = objects.record(object).zip(objects.marks(object)) else {
            // In a namespace that the plan has nothing to do with, an unseen object may be a namesake's.
            let mut planned = component.plan.keys.keys();
            return objects.forbidden.contains(object)
                && planned.any(|other| other.namespace == object.namespace);
        };
        let is_plan = |name: Option<&String>| name == Some(&component.plan.name);
        keys.retain(|key| record.get(key).is_some() && is_plan(marks.plan_of(key)));
        let homes: BTreeSet<&String> = keys.iter().filter_map(|key| marks.homes.get(key)).collect();
        let is_at_home = match homes.first() {
            Some(home) => homes.len() == 1 && *home == component.home(),
            None => object.namespace == component.home(),
        };
        let is_taken = cert_manager_claim(record).is_some()
            || marks.owner.is_some() && !is_plan(marks.owner.as_ref());
        !keys.is_empty() && is_at_home && !is_taken
    });
    orphans
}

pub(super) fn warning(object: &Address, keys: &BTreeSet<String>, objects: &Objects) -> String {
    let name = object.located();
    if objects.forbidden.contains(object) {
        return format!(
            "{name} has left the plan, and this role may not read it. Delete it once nothing reads it, and then remove the annotation keystrap/wrote from this component's Secrets"
        );
    }
    let keys = Vec::from_iter(keys.iter().cloned()).join(", ");
    format!(
        "{name} still holds what has left the plan: {keys}. Nothing renews it, so delete it once nothing reads it"
    )
}

/// The inventory to store, and the Secrets that hold it: none if it is too large.
pub(super) fn inventory<'a>(
    component: &'a Component,
    objects: &Objects,
    orphans: &WrittenKeys,
) -> (Inventory, Vec<&'a Address>) {
    let mut with_leaf = leaves(component, objects, orphans);
    let written = component
        .keys
        .iter()
        .filter(|key| key.content != Content::Placeholder);
    let written = written.map(|key| (&key.object, &key.key));
    let orphans = orphans
        .iter()
        .flat_map(|(object, keys)| keys.iter().map(move |key| (object, key)));
    let mut inventory = Inventory::new();
    for (object, key) in written.chain(orphans) {
        // A webhook keeps its bundle whatever the plan says.
        if object.kind.is(SECRET) || object.kind.is(CONFIG_MAP) {
            inventory.entry(id(object)).or_default().insert(key.clone());
        }
    }
    let mut holders = holders(component);
    let stored = holders
        .iter()
        .find_map(|holder| objects.marks(holder)?.inventories.get(&component.name));
    for key in component
        .keys
        .iter()
        .filter(|key| key.content == Content::LeafCertificate)
    {
        if stored
            .and_then(|stored| stored.get(&id(&key.object)))
            .is_none_or(|keys| keys.contains(LEAF))
        {
            with_leaf.push(&key.object);
        }
    }
    for object in with_leaf {
        inventory
            .entry(id(object))
            .or_default()
            .insert(LEAF.to_owned());
    }
    for holder in &holders {
        inventory.entry(id(holder)).or_default();
    }
    if serde_json::json!(inventory).to_string().len() > MOST_BYTES {
        holders.clear();
    }
    (inventory, holders)
}

fn holders(component: &Component) -> Vec<&Address> {
    let whole_secrets = component.keys.iter().filter(|key| !key.is_shared);
    let mut holders: Vec<&Address> = whole_secrets.map(|key| &key.object).collect();
    holders.dedup();
    holders.truncate(2);
    holders
}

/// Takes the component's inventory out of an object's marks.
pub(super) fn forget(component: &Component, marks: &mut Marks) {
    marks
        .inventories
        .retain(|name, inventory| !is_own(component, name, inventory));
}

/// Whether the inventory is the component's, also from under an earlier name.
fn is_own(component: &Component, name: &str, inventory: &Inventory) -> bool {
    let shares_a_key = || {
        let mut keys = component.keys.iter();
        keys.any(|key| {
            inventory
                .get(&id(&key.object))
                .is_some_and(|keys| keys.contains(&key.key))
        })
    };
    name == component.name || !component.plan.components.contains(name) && shares_a_key()
}

fn id(object: &Address) -> String {
    format!("{}/{}/{}", object.kind, object.namespace, object.name)
}

/// None for a name that could leave a `--dir` folder.
fn address(id: &str) -> Option<Address> {
    let [kind, namespace, name] = Vec::from_iter(id.split('/'))[..] else {
        return None;
    };
    let kind = [SECRET, CONFIG_MAP]
        .into_iter()
        .find(|known| known.is_called(kind))?;
    let is_name = |text: &str| text.starts_with(|first: char| first.is_ascii_alphanumeric());
    (is_name(namespace) && is_name(name)).then(|| Address::new(kind, namespace, name))
}
