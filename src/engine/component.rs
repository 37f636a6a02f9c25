//! A `pki` or `secrets` component as the plan gives it. It never changes during a run.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::readers::consumer::{Consumer, Selector};
use super::readers::layout::Layout;
use super::readers::workloads::Workloads;
use super::stored::values::Writer;
use super::whole_plan::WholePlan;
use crate::objects::kind::STATEFUL_SET;
use crate::objects::{Address, Pod};
use crate::plan::{DataEntry, DataSpec, KeyAddress, PkiSpec, Schedule, SecretsSpec, WrittenKey};

pub(crate) struct Component {
    pub(crate) name: String,
    pub(crate) spec: Spec,
    /// Those that it names.
    pub(crate) consumers: Vec<Consumer>,
    pub(crate) selectors: Vec<Selector>,
    pub(super) plan: Rc<WholePlan>,
    pub(super) keys: Vec<WrittenKey>,
    pub(super) layout: Rc<Layout>,
    /// The place of each object's `data`.
    data_places: BTreeMap<Address, usize>,
    /// The objects that it may write to.
    pub(crate) written: BTreeSet<Address>,
    /// The objects in which it reads what others write: an external CA, and what its values are made from.
    pub(crate) inputs: BTreeSet<Address>,
    /// The further objects that `formerly` names.
    pub(crate) formers: BTreeSet<Address>,
    /// The further Secrets that its logins read.
    pub(crate) credentials: BTreeSet<Address>,
    pub(crate) state_secrets: BTreeSet<Address>,
    /// Those of its objects that hold something which the plan can't make again.
    pub(super) irreplaceable: BTreeSet<Address>,
}

pub(crate) enum Spec {
    Pki(Box<PkiSpec>),
    Secrets(SecretsSpec),
}

impl Component {
    pub(crate) fn new(
        name: &str,
        spec: Spec,
        consumers: Vec<Consumer>,
        selectors: Vec<Selector>,
        plan: Rc<WholePlan>,
    ) -> Self {
        let keys = match &spec {
            Spec::Pki(pki) => pki.written(),
            Spec::Secrets(secrets) => secrets.written(),
        };
        let authority = spec.pki().map(|pki| &pki.authority);
        let written: BTreeSet<Address> = keys.iter().map(|key| key.object.clone()).collect();
        let own: BTreeSet<(&Address, &String)> =
            keys.iter().map(|key| (&key.object, &key.key)).collect();
        let read = spec.data().iter().flat_map(DataSpec::inputs);
        let read = read.map(|input| (&input.object, &input.reference.key));
        let read = read.chain(authority.map(|authority| (&authority.secret, &authority.key_key)));
        let inputs = read
            .filter(|key| !own.contains(key))
            .map(|(object, _)| object.clone())
            .collect();
        let entries = spec.data().iter().flat_map(|data| &data.entries);
        let formers = entries
            .flat_map(|entry| &entry.formerly)
            .map(|former| &former.object);
        let (state_secrets, irreplaceable) = match &spec {
            Spec::Pki(pki) => (pki.state_secrets(&plan.name), pki.irreplaceable()),
            Spec::Secrets(secrets) => (secrets.state_secrets(&plan.name), secrets.irreplaceable()),
        };
        let logins = spec
            .data()
            .iter()
            .flat_map(|data| &data.entries)
            .flat_map(|entry| &entry.login);
        Self {
            credentials: logins
                .flat_map(|login| login.secrets())
                .filter(|secret| !written.contains(secret))
                .cloned()
                .collect(),
            formers: formers
                .filter(|object| !written.contains(object))
                .cloned()
                .collect(),
            data_places: spec
                .data()
                .iter()
                .map(|data| data.object.clone())
                .zip(0..)
                .collect(),
            state_secrets,
            irreplaceable,
            name: name.to_owned(),
            layout: Rc::new(Layout::new(&keys, authority, spec.data())),
            inputs,
            written,
            keys,
            spec,
            consumers,
            selectors,
            plan,
        }
    }

    pub(crate) fn data_of(&self, object: &Address) -> Option<&DataSpec> {
        self.spec.data().get(*self.data_places.get(object)?)
    }

    /// Every object that it reads.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &Address> {
        [
            &self.written,
            &self.inputs,
            &self.formers,
            &self.credentials,
            &self.state_secrets,
        ]
        .into_iter()
        .flatten()
    }

    pub(super) fn reads(&self, object: &Address) -> bool {
        self.written.contains(object)
            || self.inputs.contains(object)
            || self.formers.contains(object)
    }

    pub(super) fn reads_any(&self, objects: &BTreeSet<Address>) -> bool {
        [&self.written, &self.inputs, &self.formers]
            .iter()
            .any(|own| !own.is_disjoint(objects))
    }

    pub(super) fn originals(&self) -> impl Iterator<Item = (KeyAddress, &DataEntry)> {
        let entries = self
            .spec
            .data()
            .iter()
            .flat_map(|data| data.entries.iter().map(|entry| (&data.object, entry)));
        entries
            .filter(|(_, entry)| entry.recipe.is_original())
            .map(|(object, entry)| (KeyAddress::new(object, &entry.key), entry))
    }

    pub(crate) fn has_login(&self) -> bool {
        self.originals().any(|(_, entry)| entry.login.is_some())
    }

    /// The namespaces in which a claim may show that its originals were there before.
    pub(crate) fn namespaces_of_claims(&self) -> BTreeSet<&str> {
        let sets = self
            .consumers
            .iter()
            .map(Consumer::object)
            .filter(|workload| workload.kind.is(STATEFUL_SET));
        sets.filter(|_| self.originals().next().is_some())
            .map(|set| set.namespace.as_str())
            .collect()
    }

    /// Whether the pod reads its material, or belongs to one of its consumers.
    pub(crate) fn concerns(&self, pod: &Pod) -> bool {
        pod.reads
            .iter()
            .any(|read| self.formers.contains(&read.object))
            || !self.layout.among(&pod.reads).is_empty()
            || self
                .consumers
                .iter()
                .any(|consumer| pod.may_belong_to(consumer.object()))
    }

    /// The namespaces in which a selector looks.
    pub(crate) fn namespaces_of<'a>(&'a self, selector: &'a Selector) -> BTreeSet<&'a str> {
        if let Some(namespace) = &selector.spec.namespace {
            return BTreeSet::from([namespace.as_str()]);
        }
        let namespaces = self.written.iter().map(|object| object.namespace.as_str());
        namespaces
            .filter(|namespace| !namespace.is_empty())
            .collect()
    }

    /// The first selector that finds the pod, with its place.
    pub(super) fn selector_of(
        &self,
        pod: &Pod,
        workloads: &Workloads,
    ) -> Option<(usize, &Selector)> {
        self.selectors.iter().enumerate().find(|(_, selector)| {
            let is_selected = workloads
                .selected
                .get(&selector.spec.labels)
                .is_some_and(|uids| uids.contains(&pod.uid));
            is_selected
                && self
                    .namespaces_of(selector)
                    .contains(pod.namespace.as_str())
        })
    }

    /// The workloads whose pods read its material and match a selector. A StatefulSet may need a gate, and so must be named.
    pub(crate) fn selected(&self, workloads: &Workloads) -> Vec<Consumer> {
        let mut found: Vec<Consumer> = Vec::new();
        for pod in &workloads.running {
            let Some((owner, (place, selector))) =
                pod.owner.as_ref().zip(self.selector_of(pod, workloads))
            else {
                continue;
            };
            let is_known = self
                .consumers
                .iter()
                .chain(&found)
                .any(|other| other.object() == owner);
            let may_restart =
                pod.has_restartable_owner() && owner.kind.plural != STATEFUL_SET.plural;
            if !is_known
                && may_restart
                && !self.plan.is_a_server(pod)
                && !self.layout.among(&pod.reads).is_empty()
            {
                found.push(Consumer {
                    spec: selector.spec.consumer(owner),
                    has_gate: selector.has_gate,
                    has_implied_probes: selector.has_implied_probes,
                    hosts_members: false,
                    found_by: Some(place),
                });
            }
        }
        found.sort_by(|one, other| one.object().cmp(other.object()));
        found
    }

    /// The namespaces whose pods may read its material.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &str> {
        let workloads = self.consumers.iter().map(Consumer::object);
        let objects = self.layout.objects().chain(workloads);
        objects.map(|object| object.namespace.as_str())
    }

    /// The Secret that holds the state and is written first. None for an external CA without leaves.
    pub(crate) fn state_holder(&self) -> Option<&Address> {
        match &self.spec {
            Spec::Pki(pki) if pki.authority.external => {
                pki.leaves.iter().map(|leaf| &leaf.secret).min()
            }
            Spec::Pki(pki) => Some(&pki.authority.secret),
            Spec::Secrets(secrets) => {
                let at_home = self
                    .state_secrets
                    .iter()
                    .find(|secret| secret.namespace == secrets.namespace);
                at_home.or(self.state_secrets.first())
            }
        }
    }

    /// The namespace that tells its plan from another of that name.
    pub(super) fn home(&self) -> &str {
        match &self.spec {
            Spec::Pki(pki) => &pki.authority.secret.namespace,
            Spec::Secrets(secrets) => &secrets.namespace,
        }
    }

    /// The name of the component that makes the root above its CA.
    pub(crate) fn root(&self) -> Option<&str> {
        Some(&self.spec.pki()?.lineage.as_ref()?.root)
    }
}

impl Spec {
    pub(crate) fn pki(&self) -> Option<&PkiSpec> {
        match self {
            Self::Pki(pki) => Some(pki),
            Self::Secrets(_) => None,
        }
    }

    pub(crate) fn data(&self) -> &[DataSpec] {
        match self {
            Self::Pki(pki) => &pki.data,
            Self::Secrets(secrets) => &secrets.data,
        }
    }

    /// The namespace of whatever in it names none itself.
    pub(super) fn namespace(&self) -> &str {
        match self {
            Self::Pki(pki) => &pki.namespace,
            Self::Secrets(secrets) => &secrets.namespace,
        }
    }

    pub(super) fn schedule(&self) -> Option<&Schedule> {
        match self {
            Self::Pki(pki) => pki.schedule.as_ref(),
            Self::Secrets(secrets) => secrets.schedule.as_ref(),
        }
    }

    pub(crate) fn deletes_on_destroy(&self) -> bool {
        match self {
            Self::Pki(pki) => pki.delete_on_destroy,
            Self::Secrets(secrets) => secrets.delete_on_destroy,
        }
    }

    pub(super) fn writer(&self) -> Writer {
        match self {
            Self::Pki(_) => Writer::Pki,
            Self::Secrets(_) => Writer::Secrets,
        }
    }
}
