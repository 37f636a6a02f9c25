//! The record of restarts for one component's consumers, and the next step for each.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::consumer::Consumer;
use super::material::{Material, Reads};
use super::need::{self, Need};
use super::outcome::Outcome;
use super::proof::ProbeResult;
use super::workloads::{ConsumerStatus, Workloads};
use crate::clock::Time;
use crate::engine::command::Command;
use crate::engine::stored::history::Change;
use crate::engine::stored::restarts::{
    Currency, Digest, Digests, Loaded, MOST_PODS_LISTED, PendingRestart, Piece, PodSet, Restarts,
    key_id,
};
use crate::error::Error;
use crate::objects::{Address, Pod, Workload};
use crate::plan::RestartOn;

pub(crate) struct RestartPlanner<'a> {
    pub(crate) entries: Vec<Entry<'a>>,
    pub(crate) material: Rc<Material>,
    may_restart: bool,
    /// What kind of run this is.
    by: &'static str,
    now: Time,
}

/// One consumer, with all that is known of it.
pub(crate) struct Entry<'a> {
    pub(crate) consumer: &'a Consumer,
    pub(crate) workload: Option<&'a Workload>,
    /// None until its pods are listed.
    pub(crate) status: Option<&'a ConsumerStatus>,
    reads: Reads,
    /// Whether it names none of the material, and so is taken to read all of it, as through the API or a copy.
    pub(crate) reads_unseen: bool,
    /// What it should have loaded.
    pub(crate) wanted: Digests,
    /// Whether RBAC hides its pods.
    is_hidden: bool,
    /// Its name in the record.
    pub(crate) id: String,
}

/// The next step for one consumer.
pub(crate) struct Task {
    pub(crate) consumer: usize,
    pub(crate) step: RestartStep,
    /// The name of the pending restart.
    pub(crate) mark: String,
    /// Whether it has been left for later once.
    pub(crate) is_blocked: bool,
    /// The lowest goes first: by the kind of step, and then a consumer with a gate or probes.
    pub(crate) priority: (u8, bool, bool),
}

/// Pods are named by their UIDs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RestartStep {
    Refresh {
        pods: BTreeSet<String>,
    },
    /// Restarts `pods`, which may be none, and waits until the workload is whole.
    Restart {
        pods: BTreeSet<String>,
    },
    AwaitReload {
        pods: BTreeSet<String>,
        changed: BTreeSet<Piece>,
        until: Time,
    },
    /// `--force`: no order, no gate and no budget.
    DeletePods,
}

/// The pods that have something left to do.
#[derive(Default)]
pub(crate) struct PendingPods<'a> {
    pub(crate) restarting: Vec<&'a Pod>,
    pub(crate) reloading: Vec<&'a Pod>,
}

impl PendingPods<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        self.restarting.is_empty() && self.reloading.is_empty()
    }
}

impl<'a> RestartPlanner<'a> {
    pub(crate) fn new(
        consumers: &'a [Consumer],
        workloads: &'a Workloads,
        statuses: &'a BTreeMap<Address, ConsumerStatus>,
        material: Rc<Material>,
        command: &Command,
        now: Time,
    ) -> Self {
        let entry = |consumer: &'a Consumer| {
            let workload = workloads.get(consumer.object());
            let named = material.named_by(workload, &workloads.running_of(consumer.object()));
            let reads_unseen = named.is_empty();
            let reads = if reads_unseen {
                material.everything()
            } else {
                named
            };
            Entry {
                consumer,
                workload,
                reads_unseen,
                status: statuses.get(consumer.object()),
                wanted: material.digests_for(consumer, &reads),
                reads,
                is_hidden: workloads.hidden.contains(&consumer.object().namespace),
                id: consumer.object().id(),
            }
        };
        Self {
            entries: consumers.iter().map(entry).collect(),
            material,
            may_restart: command.may_restart(),
            by: command.by(),
            now,
        }
    }

    /// Gives each consumer a record, and passes the changes of Secrets on to those who read them.
    /// `is_writing` says that material is about to be written, and the record with it.
    pub(crate) fn open_records(&self, restarts: &mut Restarts, is_writing: bool) {
        let today = &self.material.secrets;
        let changed = restarts.take_changes(&self.material.all_ids(), today);
        let mut reads: BTreeMap<&String, BTreeSet<String>> = BTreeMap::new();
        for entry in &self.entries {
            // The first digest is not worth a write of its own for a server that rereads its leaf,
            // or for a workload that is yet to be made: the post hook, or the next run, notes it.
            let is_yet_to_be_made = !self.may_restart && entry.workload.is_none();
            let is_urgent = is_writing
                || entry.consumer.spec.restart_on == RestartOn::Any && !is_yet_to_be_made;
            let mut secrets = self.material.ids(&entry.reads);
            // Until a key is followed by itself, its Secret speaks for it.
            let is_unfollowed = |(object, key): &&(Address, Option<String>)| {
                key.as_ref().is_some_and(|key| {
                    secrets.contains(&key_id(object, key))
                        && !restarts.secrets.contains_key(&key_id(object, key))
                })
            };
            let unfollowed: Vec<String> = entry
                .reads
                .iter()
                .filter(is_unfollowed)
                .map(|(object, _)| object.id())
                .collect();
            for secret in &secrets {
                // A key that is new restarts nobody, so it is followed only once it is there.
                if !self.material.is_by_key || is_urgent && today.contains_key(secret) {
                    restarts.track(secret, today.get(secret), is_urgent);
                }
            }
            secrets.extend(unfollowed);
            reads.insert(&entry.id, secrets);
        }
        for (id, loaded) in &mut restarts.consumers {
            // One that has left the plan may come back.
            let is_concerned = reads
                .get(id)
                .is_none_or(|secrets| !secrets.is_disjoint(&changed));
            if !changed.is_empty() && is_concerned {
                loaded.outdate(Piece::Leaves);
            }
        }
        for entry in &self.entries {
            let loaded = restarts.consumers.entry(entry.id.clone()).or_default();
            loaded.adopt(&entry.wanted);
            loaded.doubt(entry.consumer.assumed_pieces());
            loaded.since.get_or_insert(self.now);
        }
    }

    /// The record when every consumer has a restart pending, and every Secret is issued.
    pub(crate) fn largest(&self, restarts: &Restarts) -> Restarts {
        let mut largest = restarts.clone();
        let mut read = BTreeSet::new();
        for entry in &self.entries {
            let count = entry.workload.map_or(MOST_PODS_LISTED, |workload| {
                workload.desired_pods().unsigned_abs() as usize
            });
            let uids = (0..count.clamp(1, MOST_PODS_LISTED)).map(|pod| format!("{pod:036}"));
            let loaded = Loaded {
                has: entry.wanted.clone(),
                pending: Some(PendingRestart {
                    wants: entry.wanted.clone(),
                    pods: PodSet::Uids(uids.collect()),
                }),
                since: Some(self.now),
                assumed: entry.wanted.keys().copied().collect(),
                is_found: entry.consumer.found_by.is_some(),
                restarted: Some(self.restart()),
            };
            largest.consumers.insert(entry.id.clone(), loaded);
            read.extend(entry.reads.iter().cloned());
        }
        let digest = Digest::Of("0".repeat(16));
        largest.secrets.extend(
            self.material
                .ids(&read)
                .into_iter()
                .map(|id| (id, digest.clone())),
        );
        largest
    }

    /// The consumers whose pods must be listed, and probed, before anything can be decided.
    pub(crate) fn unseen(&self, restarts: &Restarts) -> Vec<usize> {
        let mut unseen = Vec::new();
        for (place, entry, loaded) in self.records(restarts) {
            let is_probed =
                self.may_restart && entry.consumer.has_probes() && entry.workload.is_some();
            if entry.status.is_none()
                && !entry.is_taken_on_trust(loaded)
                && (is_probed || loaded.currency(&entry.wanted) != Currency::Current)
            {
                unseen.push(place);
            }
        }
        unseen
    }

    /// Notes the restarts that have become necessary, and strikes those that are done.
    pub(crate) fn record(&self, restarts: &mut Restarts) {
        for entry in &self.entries {
            let Some(loaded) = restarts.consumers.get_mut(&entry.id) else {
                continue;
            };
            let Some(status) = entry.status else {
                if entry.is_taken_on_trust(loaded) {
                    loaded.assume(entry.consumer.assumed_pieces(), &entry.wanted);
                    loaded.settle_at_once(&entry.wanted, self.now);
                }
                continue;
            };
            let pods = &status.list.pods;
            let is_over = match loaded.currency(&entry.wanted) {
                Currency::Current => {
                    self.record_outdated_pods(entry, loaded, status);
                    false
                }
                Currency::Behind => {
                    if !pods.is_empty() {
                        loaded.assume(entry.consumer.assumed_pieces(), &entry.wanted);
                    }
                    loaded.require_restart(&entry.wanted, &Vec::from_iter(pods), self.now);
                    !entry.consumer.spec.refresh || pods.is_empty()
                }
                Currency::RestartPending => self.step(entry, loaded).is_none(),
            };
            if is_over && self.pending_pods(entry, loaded).is_empty() {
                loaded.settle(&entry.wanted);
                if !status.done.is_empty() {
                    loaded.restarted = Some(self.restart());
                }
            }
        }
    }

    fn restart(&self) -> Change {
        Change {
            time: self.now,
            action: "restarted".to_owned(),
            reason: "NewMaterial".to_owned(),
            by: self.by.to_owned(),
        }
    }

    /// A probe outranks the record.
    fn record_outdated_pods(
        &self,
        entry: &Entry<'_>,
        loaded: &mut Loaded,
        status: &ConsumerStatus,
    ) {
        let list = &status.list;
        // A pod whose template has yet to name a renamed Secret would only come back the same.
        let is_curable = |pod: &&Pod| {
            let reads = self.material.layout.among(&pod.reads);
            list.results_of(pod)
                .any(|result| result.is_cured_by(&reads))
        };
        let outdated: Vec<&Pod> = list.pods.iter().filter(is_curable).collect();
        if outdated.is_empty() || status.is_whole || entry.consumer.is_left_alone() {
            return;
        }
        if list.all_results().iter().any(ProbeResult::has_old_leaf) {
            loaded.outdate(Piece::Leaves);
        }
        if list.all_results().iter().any(ProbeResult::has_old_trust) {
            loaded.outdate_trust();
        }
        loaded.require_restart(&entry.wanted, &outdated, self.now);
    }

    pub(crate) fn tasks(&self, restarts: &Restarts) -> Vec<Task> {
        let mut tasks = Vec::new();
        for (consumer, entry, loaded) in self.records(restarts) {
            let is_blocked = match entry.interruption() {
                None => false,
                Some(Ok(Outcome::Blocked)) => true,
                Some(_) => continue,
            };
            if let Some(step) = self.step(entry, loaded) {
                let priority = (
                    step.rank(),
                    !entry.consumer.has_gate,
                    !entry.consumer.has_probes(),
                );
                tasks.push(Task {
                    consumer,
                    step,
                    mark: loaded.mark(),
                    is_blocked,
                    priority,
                });
            }
        }
        tasks
    }

    fn step(&self, entry: &Entry<'a>, loaded: &Loaded) -> Option<RestartStep> {
        let status = entry.status?;
        let consumer = entry.consumer;
        let pending = self.pending_pods(entry, loaded);
        let restarting = uids(&pending.restarting);
        if consumer.spec.refresh && !status.is_refreshed {
            let pods = &uids(&loaded.pending_among(&status.list.pods)) - &restarting;
            if !pods.is_empty() {
                return Some(RestartStep::Refresh { pods });
            }
        }
        // Pods outlive a workload that was deleted with `--cascade=orphan`, and restart once it is back.
        if !self.may_restart || consumer.is_left_alone() || entry.workload.is_none() {
            return None;
        }
        if restarting.is_empty() && !pending.reloading.is_empty() {
            return Some(RestartStep::AwaitReload {
                pods: uids(&pending.reloading),
                changed: loaded.lacks(&entry.wanted),
                until: reload_deadline(consumer, loaded),
            });
        }
        let is_in_doubt =
            !status.is_whole && (loaded.pending.is_some() || status.list.has_silent_port());
        (!restarting.is_empty() || is_in_doubt).then_some(RestartStep::Restart { pods: restarting })
    }

    pub(crate) fn pending_pods(&self, entry: &Entry<'a>, loaded: &Loaded) -> PendingPods<'a> {
        let mut pending = PendingPods::default();
        let Some(status) = entry.status else {
            return pending;
        };
        let changed = loaded.lacks(&entry.wanted);
        let is_overdue = self.may_restart && self.now >= reload_deadline(entry.consumer, loaded);
        for pod in loaded.pending_among(&status.list.pods) {
            match need::of(
                pod,
                entry.consumer,
                &changed,
                &self.material.layout,
                &status.list,
            ) {
                _ if status.done.contains(&pod.uid) => {}
                Need::Nothing => {}
                Need::Reload if !is_overdue => pending.reloading.push(pod),
                Need::Reload | Need::Restart => pending.restarting.push(pod),
            }
        }
        pending
    }

    /// For `--force`: the next consumer whose pods are to be deleted.
    pub(crate) fn forced_task(&self, deleted: &BTreeSet<Address>) -> Option<Task> {
        let is_due = |entry: &Entry<'_>| {
            !entry.consumer.is_left_alone() && !deleted.contains(entry.consumer.object())
        };
        let step = RestartStep::DeletePods;
        Some(Task {
            consumer: self.entries.iter().position(is_due)?,
            priority: (step.rank(), false, false),
            step,
            mark: String::new(),
            is_blocked: false,
        })
    }

    /// For `--force`: notes that every pod has the material.
    pub(crate) fn settle_all(&self, restarts: &mut Restarts) {
        for entry in &self.entries {
            let loaded = restarts.consumers.entry(entry.id.clone()).or_default();
            loaded.settle_at_once(&entry.wanted, self.now);
        }
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| matches!(entry.interruption(), Some(Ok(Outcome::Blocked))))
    }

    pub(crate) fn failures(&self) -> Vec<Error> {
        self.entries
            .iter()
            .filter_map(|entry| entry.interruption()?.clone().err())
            .collect()
    }

    /// What is left to a later run, once there is no task.
    pub(crate) fn pending(&self, restarts: &Restarts) -> Vec<String> {
        let mut all = Vec::new();
        for (_, entry, loaded) in self.records(restarts) {
            let object = entry.consumer.object();
            let PendingPods {
                restarting,
                reloading,
            } = self.pending_pods(entry, loaded);
            if let Some(Ok(Outcome::Waiting(why))) = entry.interruption() {
                all.push(why.clone());
            } else if !restarting.is_empty() {
                all.push(format!(
                    "{object} still has to restart: {}",
                    Pod::names(restarting)
                ));
            } else if !reloading.is_empty() {
                all.push(format!(
                    "{object} has yet to show that it has reloaded: {}",
                    Pod::names(reloading)
                ));
            }
        }
        all
    }

    /// Each consumer that has a record, with its place.
    pub(crate) fn records<'b>(
        &'b self,
        restarts: &'b Restarts,
    ) -> impl Iterator<Item = (usize, &'b Entry<'a>, &'b Loaded)> {
        let entries = self.entries.iter().enumerate();
        entries
            .filter_map(|(place, entry)| Some((place, entry, restarts.consumers.get(&entry.id)?)))
    }
}

impl Entry<'_> {
    /// Under a role that hides its pods, a consumer goes unseen as long as the plan asks for no restart and no probe.
    fn is_taken_on_trust(&self, loaded: &Loaded) -> bool {
        let spec = &self.consumer.spec;
        let is_reread =
            |piece: &Piece| *piece == Piece::Leaves && spec.restart_on == RestartOn::Trust;
        self.is_hidden
            && spec.probes.is_empty()
            && !spec.refresh
            && loaded.lacks(&self.wanted).iter().all(is_reread)
    }

    fn interruption(&self) -> Option<&Result<Outcome, Error>> {
        self.status?.interruption.as_ref()
    }
}

impl RestartStep {
    fn rank(&self) -> u8 {
        match self {
            Self::Refresh { .. } => 0,
            Self::Restart { .. } | Self::DeletePods => 1,
            Self::AwaitReload { .. } => 2,
        }
    }
}

pub(crate) fn uids(pods: &[&Pod]) -> BTreeSet<String> {
    pods.iter().map(|pod| pod.uid.clone()).collect()
}

fn reload_deadline(consumer: &Consumer, loaded: &Loaded) -> Time {
    loaded.since.unwrap_or(Time(0)) + consumer.spec.reload_timeout
}
