//! What a component has written, so that keys which leave the plan are named until they are gone.
//!
//! The record stands on two of its Secrets, and so outlasts the renaming of either. This is a stored
//! format: a JSON map from each component's name to a map from `KIND/NAMESPACE/NAME` to keys.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::json;

use super::chore::Writes;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::material::Snapshot;
use crate::material::owner::{self, Claim, OWNER, Owner, Slot, WROTE};
use crate::objects::Address;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::plan::{Body, ComponentSpec, Plan, WrittenKeys};
use crate::store::{Edit, Record};

/// Enough for some 500 certificates. All of an object's annotations share 256 KiB.
const MOST_BYTES: usize = 32 << 10;

type Objects = BTreeMap<String, BTreeSet<String>>;
type Entries = BTreeMap<String, Objects>;

#[derive(Default)]
pub(crate) struct Footprint {
    entry: String,
    /// The namespace that tells its plan from another of that name.
    home: String,
    own: WrittenKeys,
    holders: Vec<Address>,
    of_plan: Rc<OfPlan>,
}

#[derive(Default)]
struct OfPlan {
    name: String,
    entries: BTreeSet<String>,
    keys: WrittenKeys,
}

/// Keys that have left the plan, and are still stored.
pub(crate) struct Leftover {
    pub(super) object: Address,
    pub(super) keys: BTreeSet<String>,
    /// None if the role no longer allows a look.
    pub(super) record: Option<Record>,
}

impl Footprint {
    /// For each component, by its name.
    pub(crate) fn all(plan: &Plan) -> BTreeMap<String, Self> {
        let mut keys = plan.written_keys();
        for spec in &plan.components {
            if let Body::Pki(pki) = &spec.body {
                // An external CA is not written, but it is in use.
                let of_authority = pki
                    .authority
                    .keys()
                    .into_iter()
                    .chain(pki.authority.root_key.clone());
                keys.entry(pki.authority.secret.clone())
                    .or_default()
                    .extend(of_authority);
            }
            for data in spec.body.data() {
                keys.entry(data.object.clone())
                    .or_default()
                    .extend(data.keys().cloned());
            }
        }
        let entries = plan
            .components
            .iter()
            .map(|spec| spec.name.clone())
            .collect();
        let of_plan = Rc::new(OfPlan {
            name: plan.name.clone(),
            entries,
            keys,
        });
        let footprint = |spec: &ComponentSpec| Self {
            entry: spec.name.clone(),
            home: match &spec.body {
                Body::Pki(pki) => pki.authority.secret.namespace.clone(),
                Body::Secrets(secrets) => secrets.namespace.clone(),
                _ => String::new(),
            },
            own: spec.body.written_keys(),
            holders: holders(&spec.body),
            of_plan: of_plan.clone(),
        };
        plan.components
            .iter()
            .map(|spec| (spec.name.clone(), footprint(spec)))
            .collect()
    }

    /// Reads nothing unless the plan has lost a key.
    pub(super) async fn leftovers(
        &self,
        snapshot: &Snapshot,
        context: &Context,
    ) -> Result<Vec<Leftover>> {
        let mut leftovers = Vec::new();
        for (object, mut keys) in self.departed(snapshot) {
            let record = match snapshot.record(&object) {
                Some(record) => record.clone(),
                None if is_hidden(&object, context).await? => {
                    if self
                        .of_plan
                        .keys
                        .keys()
                        .any(|planned| planned.namespace == object.namespace)
                    {
                        leftovers.push(Leftover {
                            object,
                            keys,
                            record: None,
                        });
                    }
                    continue;
                }
                None => context.store.read(&object).await?.unwrap_or_default(),
            };
            keys.retain(|key| {
                record.get(key).is_some()
                    && owner::plan_of(&record, key).as_ref() == Some(&self.of_plan.name)
            });
            let owner = Owner {
                plan: &self.of_plan.name,
                home: &self.home,
            };
            let is_taken = |key: &String| {
                matches!(
                    owner.claim(
                        Slot {
                            object: &object,
                            key,
                            is_shared: true
                        },
                        Some(&record)
                    ),
                    Claim::Taken(_)
                )
            };
            let is_ours = keys
                .iter()
                .any(|key| owner::home_of(&object, &record, key) == self.home);
            if is_ours && !keys.iter().any(is_taken) {
                leftovers.push(Leftover {
                    object,
                    keys,
                    record: Some(record),
                });
            }
        }
        Ok(leftovers)
    }

    fn departed(&self, snapshot: &Snapshot) -> WrittenKeys {
        let mut recorded = Vec::new();
        for holder in self.own.keys() {
            let Some(record) = snapshot.record(holder) else {
                continue;
            };
            if record.annotation(OWNER) == Some(&self.of_plan.name) {
                // One that doesn't list the Secret that it stands on came with a copy.
                let is_at_home = |objects: &Objects| {
                    objects
                        .keys()
                        .any(|id| address(id).as_ref() == Some(holder))
                };
                recorded.extend(entries(record).into_iter().filter(|(entry, objects)| {
                    is_at_home(objects) && self.inherits(entry, objects)
                }));
            }
        }
        let mut departed = WrittenKeys::new();
        for (id, keys) in recorded.into_iter().flat_map(|(_, objects)| objects) {
            let Some(object) = address(&id) else { continue };
            let planned = self.of_plan.keys.get(&object);
            for key in keys
                .into_iter()
                .filter(|key| planned.is_none_or(|planned| !planned.contains(key)))
            {
                departed.entry(object.clone()).or_default().insert(key);
            }
        }
        departed
    }

    /// Its own entry, or the one that it had under another name.
    fn inherits(&self, entry: &str, objects: &Objects) -> bool {
        let is_shared = |(id, keys): (&String, &BTreeSet<String>)| {
            address(id)
                .and_then(|object| self.own.get(&object))
                .is_some_and(|own| !own.is_disjoint(keys))
        };
        entry == self.entry
            || !self.of_plan.entries.contains(entry) && objects.iter().any(is_shared)
    }

    /// Adds to the writes that mark the component's objects.
    pub(super) fn store(
        &self,
        leftovers: &[Leftover],
        snapshot: &Snapshot,
        writes: &mut Writes<'_>,
    ) {
        let mut objects = Objects::new();
        let left = leftovers.iter().map(|left| (&left.object, &left.keys));
        for (object, keys) in self.own.iter().chain(left) {
            let id = format!("{}/{}/{}", object.kind, object.namespace, object.name);
            if address(&id).is_some() {
                objects.entry(id).or_default().extend(keys.iter().cloned());
            }
        }
        let fits = json!(objects).to_string().len() <= MOST_BYTES;
        for (object, write) in writes {
            let mut all = self.others_in(snapshot.record(object));
            if fits && self.holders.contains(object) {
                all.insert(self.entry.clone(), objects.clone());
            }
            let plan = snapshot
                .record(object)
                .and_then(|record| record.annotation(OWNER));
            if plan.is_none_or(|plan| plan == self.of_plan.name) {
                annotate(&all, &mut write.edit);
            }
        }
    }

    /// For `destroy`.
    pub(super) fn erase(&self, record: &Record, edit: &mut Edit) {
        if record.annotation(OWNER) == Some(&self.of_plan.name) {
            annotate(&self.others_in(Some(record)), edit);
        }
    }

    fn others_in(&self, record: Option<&Record>) -> Entries {
        let mut all = record.map(entries).unwrap_or_default();
        all.retain(|entry, objects| !self.inherits(entry, objects));
        all
    }
}

fn holders(body: &Body) -> Vec<Address> {
    let mut secrets: Vec<&Address> = Vec::new();
    match body {
        Body::Pki(pki) => {
            secrets.extend(Some(&pki.authority.secret).filter(|_| !pki.authority.external));
            secrets.extend(pki.leaves.iter().map(|leaf| &leaf.secret));
        }
        other => secrets.extend(other.data().iter().map(|data| &data.object)),
    }
    secrets.dedup();
    secrets.into_iter().take(2).cloned().collect()
}

/// A damaged record only costs a warning, so it counts as none.
fn entries(record: &Record) -> Entries {
    serde_json::from_str(record.annotation(WROTE).unwrap_or("{}")).unwrap_or_default()
}

fn annotate(entries: &Entries, edit: &mut Edit) {
    let text = if entries.is_empty() {
        None
    } else {
        Some(json!(entries).to_string())
    };
    edit.annotations.insert(WROTE.to_owned(), text);
}

/// None for a webhook, which keeps its bundle whatever the plan says; and for a name that could leave a folder.
fn address(id: &str) -> Option<Address> {
    let [kind, namespace, name] = id.split('/').collect::<Vec<&str>>()[..] else {
        return None;
    };
    let kind = [SECRET, CONFIG_MAP]
        .into_iter()
        .find(|known| known.is_called(kind))?;
    let is_name = |text: &str| text.starts_with(|first: char| first.is_ascii_alphanumeric());
    (is_name(namespace) && is_name(name)).then(|| Address::new(kind, namespace, name))
}

async fn is_hidden(object: &Address, context: &Context) -> Result<bool> {
    let Ok(cluster) = context.cluster() else {
        return Ok(false);
    };
    match cluster.optional().get(object).await {
        Ok(_) => Ok(false),
        Err(failure) if failure.is_forbidden() => Ok(true),
        Err(failure) => Err(failure.into()),
    }
}
