//! What a component must know of the others, whether or not they run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::objects::{Address, Pod};
use crate::plan::{self, Body, Input, KeyAddress, LoginSpec, Plan, Template, WrittenKeys};

pub(crate) struct WholePlan {
    pub(super) name: String,
    pub(super) components: BTreeSet<String>,
    /// Every key that is in use: also a placeholder, and an external CA's.
    pub(super) keys: WrittenKeys,
    /// For each Secret, all its `secretTemplate`s in one. The last has the last word.
    pub(super) templates: BTreeMap<Address, Template>,
    pub(super) originals: BTreeSet<KeyAddress>,
    /// Those of them that are a lone `value`, and empty.
    pub(super) withdrawn: BTreeSet<KeyAddress>,
    /// What `formerly` names.
    pub(super) formers: BTreeSet<KeyAddress>,
    /// The keys whose text is just one other key, by that key.
    copies: BTreeMap<KeyAddress, Vec<KeyAddress>>,
    /// The keys that follow from an external Secret.
    from_external: BTreeSet<KeyAddress>,
    /// For each value, the originals that it is or follows from.
    behind: BTreeMap<KeyAddress, BTreeSet<KeyAddress>>,
    logins: BTreeMap<KeyAddress, Arc<LoginSpec>>,
}

impl WholePlan {
    pub(crate) fn of(plan: &Plan) -> Self {
        let mut whole = Self {
            name: plan.name.clone(),
            components: plan.components.iter().map(|one| one.name.clone()).collect(),
            keys: WrittenKeys::new(),
            templates: BTreeMap::new(),
            originals: BTreeSet::new(),
            withdrawn: BTreeSet::new(),
            formers: BTreeSet::new(),
            copies: BTreeMap::new(),
            from_external: BTreeSet::new(),
            behind: BTreeMap::new(),
            logins: BTreeMap::new(),
        };
        for component in &plan.components {
            whole.add_keys(&component.body);
            whole.add_values(&component.body);
        }
        whole
    }

    fn add_keys(&mut self, body: &Body) {
        for written in body.written() {
            self.keys
                .entry(written.object)
                .or_default()
                .insert(written.key);
        }
        if let Body::Pki(pki) = body {
            let of_authority = self.keys.entry(pki.authority.secret.clone()).or_default();
            of_authority.extend(pki.authority.keys().into_iter().map(|written| written.key));
            of_authority.extend(pki.authority.root_key.clone());
        }
        for (secret, template) in body.templates() {
            let merged = self.templates.entry(secret.clone()).or_default();
            merged.labels.extend(template.labels.clone());
            merged.annotations.extend(template.annotations.clone());
        }
    }

    fn add_values(&mut self, body: &Body) {
        for data in body.data() {
            for entry in &data.entries {
                let place = KeyAddress::new(&data.object, &entry.key);
                self.formers.extend(entry.formerly.iter().cloned());
                self.logins
                    .extend(entry.login.clone().map(|login| (place.clone(), login)));
                if entry.is_withdrawn() {
                    self.withdrawn.insert(place.clone());
                }
                let behind = if entry.recipe.is_original() {
                    BTreeSet::from([place.clone()])
                } else {
                    entry
                        .inputs
                        .iter()
                        .flat_map(|input| self.originals_behind(&input.place()))
                        .cloned()
                        .collect()
                };
                self.behind.insert(place.clone(), behind);
                if let Some(key) = entry.user_key() {
                    self.behind.insert(
                        KeyAddress::new(&data.object, key),
                        BTreeSet::from([place.clone()]),
                    );
                }
                if entry.inputs.iter().any(|input| self.may_be_pending(input)) {
                    self.from_external.insert(place.clone());
                }
                if entry.recipe.is_original() {
                    self.originals.insert(place);
                } else if entry.recipe.is_copy() {
                    self.copies
                        .entry(entry.inputs[0].place())
                        .or_default()
                        .push(place);
                }
            }
        }
    }

    /// The one in this object's namespace.
    pub(super) fn state_secret(&self, beside: &Address) -> Address {
        plan::state_secret(&self.name, &beside.namespace)
    }

    pub(super) fn has_original(&self, place: &KeyAddress) -> bool {
        self.originals.contains(place)
    }

    pub(super) fn originals_behind<'a>(
        &'a self,
        place: &KeyAddress,
    ) -> impl Iterator<Item = &'a KeyAddress> + use<'a> {
        self.behind.get(place).into_iter().flatten()
    }

    pub(super) fn has_login(&self, place: &KeyAddress) -> bool {
        self.logins.contains_key(place)
    }

    pub(super) fn is_a_server(&self, pod: &Pod) -> bool {
        self.logins.values().any(|login| runs_server(pod, login))
    }

    /// Whether the pod is the server of every password that this key holds, and so reads it only to set up a new volume.
    pub(super) fn is_served_by(&self, place: &KeyAddress, pod: &Pod) -> bool {
        let mut originals = self.originals_behind(place).peekable();
        originals.peek().is_some()
            && originals.all(|original| {
                self.logins
                    .get(original)
                    .is_some_and(|login| runs_server(pod, login))
            })
    }

    /// Whether a pre hook may find it missing, since it is an external Secret's key or follows from one.
    pub(super) fn may_be_pending(&self, input: &Input) -> bool {
        input.is_external || self.from_external.contains(&input.place())
    }

    /// The key, and all that hold the same bytes by the plan.
    pub(super) fn copies_of(&self, place: &KeyAddress) -> Vec<KeyAddress> {
        let mut all = vec![place.clone()];
        let mut done = 0;
        while let Some(next) = all.get(done) {
            let copies = self.copies.get(next).cloned().unwrap_or_default();
            all.extend(copies);
            done += 1;
        }
        all
    }
}

/// By its name or address. Behind a Service it is known by a claim, and by its port or its workload's name.
fn runs_server(pod: &Pod, login: &LoginSpec) -> bool {
    login.endpoints().any(|endpoint| {
        let name = endpoint.host.split('.').next().unwrap_or_default();
        let is_behind_service = pod.ports.contains(&i32::from(endpoint.port))
            || pod.owner.as_ref().is_some_and(|owner| owner.name == name);
        pod.name == name
            || pod.ip.is_some() && pod.ip == endpoint.host.parse().ok()
            || pod.has_claim && is_behind_service
    })
}
