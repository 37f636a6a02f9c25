//! Whose a stored key is, and the marks that say so.

use std::collections::{BTreeMap, BTreeSet};

use super::command::Command;
use super::component::Component;
use super::error::{Conflict, EngineError};
use super::objects::Objects;
use super::parsed::Parsed;
use super::stored::marks::{MARKED_IN, Marks, OWNER, PLANS, cert_manager_claim, controller_claim};
use super::stored::migrate;
use super::stored::state::State;
use crate::objects::{Address, Record, names};
use crate::plan::WrittenKey;
use crate::x509::Certificate;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Free,
    Ours,
    /// It has the plan's name and no home that holds, and nothing in it is this plan's. `--force` may take it.
    Unproven(Conflict),
    Taken(Conflict),
}

/// The claim on each key that carries a mark, by its object.
pub(super) struct Claims(BTreeMap<Address, BTreeMap<String, Claim>>);

impl Claims {
    pub(super) fn load(
        component: &Component,
        objects: &Objects,
        state: &State,
        parsed: Option<&Parsed>,
    ) -> Self {
        let mut claims: BTreeMap<Address, BTreeMap<String, Claim>> = BTreeMap::new();
        for key in component.keys.iter().filter(|key| key.carries_mark()) {
            let claim = match claim(component, key, objects) {
                Claim::Unproven(_)
                    if holds_own_material(component, key, objects, state, parsed) =>
                {
                    Claim::Ours
                }
                other => other,
            };
            claims
                .entry(key.object.clone())
                .or_default()
                .insert(key.key.clone(), claim);
        }
        for secret in &component.state_secrets {
            let conflict = objects
                .record(secret)
                .and_then(|record| other_writer(secret, record, true));
            claims.extend(conflict.map(|conflict| {
                (
                    secret.clone(),
                    BTreeMap::from([(String::new(), Claim::Taken(conflict))]),
                )
            }));
        }
        Self(claims)
    }

    pub(super) fn on(&self, object: &Address, key: &str) -> &Claim {
        let claim = self.0.get(object).and_then(|claims| claims.get(key));
        claim.unwrap_or(&Claim::Free)
    }

    pub(super) fn is_ours(&self, object: &Address, key: &str) -> bool {
        *self.on(object, key) == Claim::Ours
    }

    /// Refuses, all at once, what cert-manager or another plan would write to as well.
    pub(super) fn refuse_conflicts(
        &self,
        takes_unproven: bool,
        command: &Command,
    ) -> Result<(), EngineError> {
        let mut conflicts: Vec<Conflict> = Vec::new();
        for claim in self.0.values().flat_map(BTreeMap::values) {
            match claim {
                Claim::Unproven(_) if takes_unproven => {}
                Claim::Unproven(conflict) | Claim::Taken(conflict) => {
                    conflicts.push(conflict.clone())
                }
                Claim::Free | Claim::Ours => {}
            }
        }
        conflicts.dedup();
        match (conflicts.first(), &command.chart) {
            (None, _) => Ok(()),
            (Some(Conflict::OtherPlan { theirs, .. }), Some(chart)) => {
                let parents: String = chart
                    .split("/charts/")
                    .skip(1)
                    .map(|name| format!("{name}."))
                    .collect();
                Err(EngineError::OtherRelease {
                    setting: format!("{parents}planName={theirs}"),
                    conflicts,
                })
            }
            _ => Err(EngineError::NotOurs(conflicts)),
        }
    }
}

/// By the marks alone.
fn claim(component: &Component, key: &WrittenKey, objects: &Objects) -> Claim {
    let object = key.object.clone();
    let Some((record, marks)) = objects.record(&object).zip(objects.marks(&object)) else {
        return Claim::Free;
    };
    if let Some(mark) = cert_manager_claim(record) {
        return Claim::Taken(Conflict::CertManager { object, mark });
    }
    let is_irreplaceable = component.irreplaceable.contains(&object);
    if let Some(conflict) = other_writer(&object, record, is_irreplaceable)
        .filter(|_| is_irreplaceable || !key.is_shared)
    {
        return Claim::Taken(conflict);
    }
    let is_copy = match marks.homes.get(MARKED_IN) {
        Some(namespace) => *namespace != object.namespace,
        None => key.is_shared && object.namespace == component.home(),
    };
    let ours = component.plan.name.clone();
    let is_by_key = key.is_shared && marks.owner.as_ref().is_none_or(|owner| *owner == ours);
    let (mark, plan) = if is_by_key {
        (PLANS, marks.plans.get(&key.key))
    } else {
        (OWNER, marks.owner.as_ref())
    };
    match plan.cloned() {
        None => return Claim::Free,
        Some(theirs) if theirs != ours => {
            return Claim::Taken(Conflict::OtherPlan {
                object,
                theirs,
                ours,
                mark,
            });
        }
        Some(_) => {}
    }
    let namesake = |home: Option<&String>| Conflict::Namesake {
        object,
        key: key.key.clone(),
        plan: ours,
        home: home.cloned(),
        mark,
    };
    match marks.homes.get(&key.key) {
        Some(home) if home == component.home() => Claim::Ours,
        Some(home) if is_copy || objects.vacated.contains(home) => {
            Claim::Unproven(namesake(Some(home)))
        }
        Some(home) => Claim::Taken(namesake(Some(home))),
        None if is_at_home(component, key) => Claim::Ours,
        None => Claim::Unproven(namesake(None)),
    }
}

/// A plain owner only deletes the object, which matters if it can't be made again.
fn other_writer(object: &Address, record: &Record, is_irreplaceable: bool) -> Option<Conflict> {
    let object = object.clone();
    match record
        .owners
        .iter()
        .find(|owner| owner.is_controller || is_irreplaceable)
    {
        Some(owner) => Some(Conflict::Owned {
            object,
            owner: owner.name.clone(),
        }),
        None => controller_claim(record).map(|mark| Conflict::Controlled { object, mark }),
    }
}

/// For each other home that a mark names: a Secret that is there as long as the plan is.
pub(crate) fn former_homes(component: &Component, objects: &Objects) -> BTreeSet<Address> {
    let mut at_home = component
        .irreplaceable
        .iter()
        .filter(|object| object.namespace == component.home());
    let Some(own) = at_home.find(|object| objects.exists(object)) else {
        return BTreeSet::new();
    };
    let home_of = |key: &WrittenKey| {
        let marks = objects.marks(&key.object)?;
        marks
            .homes
            .get(&key.key)
            .filter(|_| marks.plan_of(&key.key) == Some(&component.plan.name))
    };
    let homes = component.keys.iter().filter_map(home_of);
    let others = homes.filter(|home| *home != component.home() && names::label(home).is_ok());
    others
        .map(|home| Address::new(own.kind, home, &own.name))
        .collect()
}

/// For a key whose mark names no home, or one that it has left.
fn holds_own_material(
    component: &Component,
    key: &WrittenKey,
    objects: &Objects,
    state: &State,
    parsed: Option<&Parsed>,
) -> bool {
    let (Some(spec), Some(parsed), Some(record)) =
        (component.spec.pki(), parsed, objects.record(&key.object))
    else {
        return true;
    };
    let texts = record
        .data
        .iter()
        .filter(|(name, _)| record.object.is_some() || **name == key.key);
    let found: Vec<Certificate> = texts
        .flat_map(|(_, text)| Certificate::parse_all(text.expose()).unwrap_or_default())
        .collect();
    let mut known = Vec::from_iter(parsed.bundle(&spec.authority.secret, &spec.authority.cert_key));
    for (leaf, stored) in spec.leaves.iter().zip(&parsed.leaves) {
        if leaf.secret.namespace == component.home() {
            known.extend(stored.chain());
            known.extend(
                leaf.bundle_key
                    .iter()
                    .flat_map(|key| parsed.bundle(&leaf.secret, key)),
            );
        }
    }
    migrate::is_of_this_plan(&found, state, &known)
}

pub(super) fn mark(component: &Component, key: &WrittenKey, marks: &mut Marks) {
    let plan = component.plan.name.clone();
    if key.is_shared {
        marks.plans.insert(key.key.clone(), plan);
    } else {
        marks.owner = Some(plan);
    }
    if is_at_home(component, key) {
        marks.homes.remove(&key.key);
    } else {
        marks
            .homes
            .insert(key.key.clone(), component.home().to_owned());
    }
    let namespace = &key.object.namespace;
    if namespace.is_empty() || namespace == component.home() {
        forget_place(marks);
    } else {
        marks.homes.insert(MARKED_IN.to_owned(), namespace.clone());
    }
}

pub(super) fn unmark(key: &str, marks: &mut Marks) {
    marks.plans.remove(key);
    marks.homes.remove(key);
    forget_place(marks);
}

fn forget_place(marks: &mut Marks) {
    if marks.homes.keys().eq([MARKED_IN]) {
        marks.homes.clear();
    }
}

fn is_at_home(component: &Component, key: &WrittenKey) -> bool {
    !key.is_shared && key.object.namespace == component.home()
}
