//! What to look at, what to note in the ledger and what to do next, for all consumers. Pure.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;

use super::consumer::Consumer;
use super::fleet::{Fleet, Setback, View};
use super::layout::Piece;
use super::ledger::{Account, Debt, Ledger, MOST_PODS_LISTED, Material, Standing};
use super::need::{self, Need};
use super::pods;

use super::proof::Finding;
use super::supply::Supply;
use crate::clock::Time;
use crate::error::Error;
use crate::objects::PodFacts;
use crate::plan::RestartOn;

pub(crate) struct Agenda<'a, 'b> {
    /// Each with the material that it should have.
    entries: Vec<(&'a Consumer, Material)>,
    fleet: &'b Fleet,
    supply: &'b Supply,
    may_restart: bool,
    now: Time,
}

pub(crate) struct Task<'a> {
    pub(crate) consumer: &'a Consumer,
    pub(crate) job: Job,
    /// Names the debt that the job is for.
    pub(super) mark: String,
    /// How many others are waiting their turn. If any are, a consumer in trouble is soon left for later.
    pub(super) waiting: u32,
}

/// In the order in which jobs are done. Pods are named by their UIDs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Job {
    Refresh {
        pods: BTreeSet<String>,
    },
    /// Restarts `pods`, which may be none, and waits until the workload is whole. Old material in those `reloading` is no fault.
    Restart {
        pods: BTreeSet<String>,
        reloading: BTreeSet<String>,
    },
    AwaitReload {
        pods: BTreeSet<String>,
        changed: Vec<String>,
        until: Time,
    },
    /// `--force`: no order, no gate and no budget.
    DeletePods,
}

/// The pods that have something left to do.
#[derive(Default)]
pub(super) struct Debtors<'a> {
    pub(super) restarting: Vec<&'a Pod>,
    pub(super) reloading: Vec<&'a Pod>,
}

impl Debtors<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.restarting.is_empty() && self.reloading.is_empty()
    }
}

impl<'a, 'b> Agenda<'a, 'b> {
    pub(crate) fn new(
        consumers: &'a [Consumer],
        fleet: &'b Fleet,
        supply: &'b Supply,
        may_restart: bool,
        now: Time,
    ) -> Self {
        let entry = |consumer: &'a Consumer| {
            (
                consumer,
                supply.material_for(consumer, fleet.workload(consumer)),
            )
        };
        Self {
            entries: consumers.iter().map(entry).collect(),
            fleet,
            supply,
            may_restart,
            now,
        }
    }

    /// Gives each consumer an account, and passes the changes of Secrets on to those who read them.
    /// `is_writing` says that material is about to be written, and the ledger with it.
    pub(crate) fn open_accounts(&self, ledger: &mut Ledger, is_writing: bool) {
        let today = &self.supply.secrets;
        let planned = self
            .supply
            .layout
            .objects()
            .filter(|object| self.supply.layout.is_tracked(object));
        let planned: BTreeSet<String> = planned.map(|secret| secret.id()).collect();
        let changed = ledger.take_changes(&planned, today);
        let mut reads: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (consumer, _) in &self.entries {
            let objects = self.supply.read_by(consumer, self.fleet.workload(consumer));
            let secrets: Vec<String> = objects
                .into_iter()
                .map(|object| object.id())
                .filter(|id| planned.contains(id))
                .collect();
            // The first digest is not worth a write of its own for a server that rereads its leaf,
            // or for a workload that is yet to be made: the post hook, or the next run, notes it.
            let is_yet_to_be_made = !self.may_restart && self.fleet.workload(consumer).is_none();
            let is_urgent =
                is_writing || consumer.spec.restart_on == RestartOn::Any && !is_yet_to_be_made;
            for secret in &secrets {
                ledger.track(secret, today.get(secret), is_urgent);
            }
            reads.insert(consumer.object().id(), secrets);
        }
        for (id, account) in &mut ledger.consumers {
            account.fold_secrets(today);
            // One that has left the plan may come back.
            let is_concerned = reads
                .get(id)
                .is_none_or(|secrets| secrets.iter().any(|secret| changed.contains(secret)));
            if !changed.is_empty() && is_concerned {
                account.outdate(Piece::Leaves);
            }
        }
        for (consumer, material) in &self.entries {
            let account = ledger.consumers.entry(consumer.object().id()).or_default();
            account.open(material);
            account.doubt(consumer.assumed_pieces());
            account.since.get_or_insert(self.now);
        }
    }

    /// The ledger when every consumer is in debt and every Secret is issued.
    pub(crate) fn largest(&self, ledger: &Ledger) -> Ledger {
        let mut largest = ledger.clone();
        let digest = "0".repeat(16);
        let mut read = BTreeSet::new();
        for (consumer, material) in &self.entries {
            let workload = self.fleet.workload(consumer);
            let count = workload.map_or(MOST_PODS_LISTED, |workload| {
                workload.desired_pods().unsigned_abs() as usize
            });
            let pods = (0..count.clamp(1, MOST_PODS_LISTED))
                .map(|pod| format!("{pod:036}"))
                .collect();
            let account = Account {
                has: material.clone(),
                owed: Some(Debt {
                    wants: material.clone(),
                    pods,
                }),
                since: Some(self.now),
                assumed: material.keys().cloned().collect(),
            };
            largest.consumers.insert(consumer.object().id(), account);
            read.extend(self.supply.read_by(consumer, workload));
        }
        read.retain(|object| self.supply.layout.is_tracked(object));
        largest
            .secrets
            .extend(read.into_iter().map(|object| (object.id(), digest.clone())));
        largest
    }

    /// The consumers whose pods must be listed, and probed, before anything can be decided.
    pub(crate) fn unseen(&self, ledger: &Ledger) -> Vec<&'a Consumer> {
        let mut unseen = Vec::new();
        for (consumer, material, account) in self.accounts(ledger) {
            let is_probed = self.may_restart
                && consumer.has_probes()
                && self.fleet.workload(consumer).is_some();
            if self.fleet.view(consumer).is_none()
                && !self.is_taken_on_trust(consumer, material, account)
                && (is_probed || account.standing(material) != Standing::Current)
            {
                unseen.push(consumer);
            }
        }
        unseen
    }

    /// Under a role that hides its pods, a consumer goes unseen as long as the plan asks for no restart and no probe.
    fn is_taken_on_trust(
        &self,
        consumer: &Consumer,
        material: &Material,
        account: &Account,
    ) -> bool {
        let rereads = |piece: &&str| {
            *piece == Piece::Leaves.name() && consumer.spec.restart_on == RestartOn::Trust
        };
        self.fleet.hidden.contains(&consumer.object().namespace)
            && !consumer.states_probes()
            && !consumer.spec.refresh
            && account.lacks(material).iter().all(rereads)
    }

    /// Notes the debts that have arisen, and strikes those that are paid.
    pub(crate) fn book(&self, ledger: &mut Ledger) {
        for (consumer, material) in &self.entries {
            let account = ledger.consumers.entry(consumer.object().id()).or_default();
            let Some(view) = self.fleet.view(consumer) else {
                if self.is_taken_on_trust(consumer, material, account) {
                    account.assume(consumer.assumed_pieces(), material);
                    account.settle_at_once(material, self.now);
                }
                continue;
            };
            match account.standing(material) {
                Standing::Current => self.book_outdated_pods(consumer, material, account, view),
                Standing::Behind(_) => {
                    if !view.survey.pods.is_empty() {
                        account.assume(consumer.assumed_pieces(), material);
                    }
                    account.owe(material, &Vec::from_iter(&view.survey.pods), self.now);
                    let is_refreshed = !consumer.spec.refresh || view.survey.pods.is_empty();
                    if is_refreshed && self.debtors(consumer, material, account).is_empty() {
                        account.settle(material);
                    }
                }
                Standing::Owing(_) => {
                    if self.job(consumer, material, account).is_none()
                        && self.debtors(consumer, material, account).is_empty()
                    {
                        account.settle(material);
                    }
                }
            }
        }
    }

    /// A probe outranks the ledger.
    fn book_outdated_pods(
        &self,
        consumer: &Consumer,
        material: &Material,
        account: &mut Account,
        view: &View,
    ) {
        let survey = &view.survey;
        // A pod whose template has yet to name a renamed Secret would only come back the same.
        let is_curable = |pod: &&Pod| {
            let reads = self
                .supply
                .layout
                .read_by(pod.namespace(), pod.spec.as_ref());
            survey
                .findings_of(pod)
                .any(|finding| finding.is_cured_by(&reads))
        };
        let outdated: Vec<&Pod> = survey.pods.iter().filter(is_curable).collect();
        if outdated.is_empty() || view.is_whole || consumer.is_left_alone() {
            return;
        }
        if survey.all_findings().iter().any(Finding::has_old_leaf) {
            account.outdate(Piece::Leaves);
        }
        if survey.all_findings().iter().any(Finding::has_old_trust) {
            account.outdate(Piece::Trust);
            account.outdate(Piece::TrustedNames);
        }
        account.owe(material, &outdated, self.now);
    }

    /// Every consumer gets a turn before any that is in trouble is waited for.
    /// With `may_yield`, those in trouble are left until the caller comes back.
    pub(crate) fn task(&self, ledger: &Ledger, may_yield: bool) -> Option<Task<'a>> {
        let mut tasks: Vec<(bool, Task<'a>)> = Vec::new();
        for (consumer, material, account) in self.accounts(ledger) {
            let is_blocked = match self.setback(consumer) {
                None => false,
                Some(Setback::Blocked) if !may_yield => true,
                Some(_) => continue,
            };
            if let Some(job) = self.job(consumer, material, account) {
                tasks.push((
                    is_blocked,
                    Task {
                        consumer,
                        job,
                        mark: account.mark(),
                        waiting: 0,
                    },
                ));
            }
        }
        let others = tasks.len().saturating_sub(1) as u32 + u32::from(may_yield);
        let (is_blocked, task) = tasks
            .into_iter()
            .min_by_key(|(is_blocked, task)| (*is_blocked, task.job.rank()))?;
        Some(Task {
            waiting: if is_blocked { 0 } else { others },
            ..task
        })
    }

    fn job(&self, consumer: &Consumer, material: &Material, account: &Account) -> Option<Job> {
        let view = self.fleet.view(consumer)?;
        let Debtors {
            restarting,
            reloading,
        } = self.debtors(consumer, material, account);
        let restarting = uids(restarting);
        let reloading = uids(reloading);
        if consumer.spec.refresh && !view.is_refreshed {
            let pods = &uids(account.debtors(&view.survey.pods)) - &restarting;
            if !pods.is_empty() {
                return Some(Job::Refresh { pods });
            }
        }
        // Pods outlive a workload that was deleted with `--cascade=orphan`, and restart once it is back.
        if !self.may_restart || consumer.is_left_alone() || self.fleet.workload(consumer).is_none()
        {
            return None;
        }
        if restarting.is_empty() && !reloading.is_empty() {
            let changed = account
                .lacks(material)
                .into_iter()
                .map(str::to_owned)
                .collect();
            return Some(Job::AwaitReload {
                pods: reloading,
                changed,
                until: reload_deadline(consumer, account),
            });
        }
        let is_in_doubt =
            !view.is_whole && (account.owed.is_some() || view.survey.has_silent_port());
        if !restarting.is_empty() || is_in_doubt {
            return Some(Job::Restart {
                pods: restarting,
                reloading,
            });
        }
        None
    }

    pub(super) fn debtors(
        &self,
        consumer: &Consumer,
        material: &Material,
        account: &Account,
    ) -> Debtors<'b> {
        let mut debtors = Debtors::default();
        let Some(view) = self.fleet.view(consumer) else {
            return debtors;
        };
        let changed = account.lacks(material);
        let is_overdue = self.may_restart && self.now >= reload_deadline(consumer, account);
        for pod in account
            .debtors(&view.survey.pods)
            .into_iter()
            .filter(|pod| !view.paid.contains(pod.uid()))
        {
            match need::of(pod, consumer, &changed, &self.supply.layout, &view.survey) {
                Need::Nothing => {}
                Need::Reload if !is_overdue => debtors.reloading.push(pod),
                Need::Reload | Need::Restart => debtors.restarting.push(pod),
            }
        }
        debtors
    }

    /// For `--force`: the next consumer whose pods are to be deleted.
    pub(crate) fn forced_task(&self) -> Option<Task<'a>> {
        let mut consumers = self.entries.iter().map(|(consumer, _)| *consumer);
        let consumer = consumers.find(|consumer| {
            !consumer.is_left_alone() && !self.fleet.deleted.contains(consumer.object())
        })?;
        Some(Task {
            consumer,
            job: Job::DeletePods,
            mark: String::new(),
            waiting: 0,
        })
    }

    pub(crate) fn settle_all(&self, ledger: &mut Ledger) {
        for (consumer, material) in &self.entries {
            let account = ledger.consumers.entry(consumer.object().id()).or_default();
            account.settle_at_once(material, self.now);
        }
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.entries
            .iter()
            .any(|(consumer, _)| matches!(self.setback(consumer), Some(Setback::Blocked)))
    }

    pub(crate) fn failures(&self) -> Vec<Error> {
        let failure = |(consumer, _): &(&Consumer, Material)| match self.setback(consumer)? {
            Setback::Failed(error) => Some(error.clone()),
            Setback::Blocked | Setback::Paused(_) => None,
        };
        self.entries.iter().filter_map(failure).collect()
    }

    /// What is left to a later run, once there is no task.
    pub(crate) fn unpaid(&self, ledger: &Ledger) -> Vec<String> {
        let mut unpaid = Vec::new();
        for (consumer, material, account) in self.accounts(ledger) {
            let object = consumer.object();
            let Debtors {
                restarting,
                reloading,
            } = self.debtors(consumer, material, account);
            if let Some(Setback::Paused(why)) = self.setback(consumer) {
                unpaid.push(why.clone());
            } else if !restarting.is_empty() {
                unpaid.push(format!(
                    "{object} still has to restart: {}",
                    pods::names(restarting)
                ));
            } else if !reloading.is_empty() {
                unpaid.push(format!(
                    "{object} has yet to show that it has reloaded: {}",
                    pods::names(reloading)
                ));
            }
        }
        unpaid
    }

    pub(super) fn accounts<'c>(
        &'c self,
        ledger: &'c Ledger,
    ) -> impl Iterator<Item = (&'a Consumer, &'c Material, &'c Account)> {
        self.entries.iter().filter_map(|(consumer, material)| {
            Some((
                *consumer,
                material,
                ledger.consumers.get(&consumer.object().id())?,
            ))
        })
    }

    fn setback(&self, consumer: &Consumer) -> Option<&'b Setback> {
        self.fleet.view(consumer)?.setback.as_ref()
    }
}

impl Job {
    fn rank(&self) -> u8 {
        match self {
            Self::Refresh { .. } => 0,
            Self::Restart { .. } | Self::DeletePods => 1,
            Self::AwaitReload { .. } => 2,
        }
    }
}

fn reload_deadline(consumer: &Consumer, account: &Account) -> Time {
    account.since.unwrap_or(Time(0)) + consumer.spec.reload_timeout
}

fn uids(pods: Vec<&Pod>) -> BTreeSet<String> {
    pods.into_iter().map(|pod| pod.uid().to_owned()).collect()
}
