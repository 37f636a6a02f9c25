//! An executor for the cluster in memory. It takes one small step at a time, so that anything can happen in between.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::cluster::{Cluster, secret};
use crate::clock::MINUTE;
use crate::engine::readers::preflight::Demand;
use crate::engine::readers::restarts::RestartStep;
use crate::engine::{
    Action, Batch, CaOrder, Command, Component, Diff, ListPods, Outcome, Phase, Placement,
    Preflight, Request, Restart, Rotate, RotateTarget, Sending, Target, World, next,
};
use crate::engine::{Answer, Call, CallRequest};
use crate::error::{Error, Result};
use crate::objects::{Address, Edit, Record};
use crate::run::make::{self, ValueOrder};
use crate::x509::{Key, KeyShape};

/// No run of these tests needs more.
const MOST_STEPS: usize = 1000;

pub(super) type Outcomes = Vec<Option<Result<Outcome>>>;

pub(super) struct Run {
    pub(super) command: Command,
    pub(super) world: World,
    pub(super) request: Request,
    /// One line for each action.
    pub(super) trace: Vec<String>,
    /// Whether the next restart runs out of time.
    pub(super) must_pause: bool,
    /// The writes that are yet to be sent, and those that have been.
    unsent: VecDeque<(Rc<Batch>, Address)>,
    written: Vec<(Address, Record)>,
}

pub(super) fn deploy() -> Command {
    Command::default()
}

pub(super) fn rotate(what: RotateTarget) -> Command {
    Command {
        rotate: Some(Rotate {
            what,
            until: None,
            overlap: Some(Duration::ZERO),
            force: false,
        }),
        ..deploy()
    }
}

pub(super) fn force(what: RotateTarget) -> Command {
    Command {
        rotate: rotate(what).rotate.map(|rotate| Rotate {
            force: true,
            ..rotate
        }),
        ..deploy()
    }
}

pub(super) fn until(phase: Phase) -> Command {
    let rotate = rotate(RotateTarget::Authority).rotate;
    Command {
        rotate: rotate.map(|rotate| Rotate {
            until: Some(phase),
            ..rotate
        }),
        ..deploy()
    }
}

pub(super) fn rotate_key(name: &str, key: &str) -> Command {
    Command {
        keys: vec![(secret(name), key.to_owned())],
        ..rotate(RotateTarget::Keys)
    }
}

impl Cluster {
    pub(super) fn deployed(components: &str) -> Self {
        let mut cluster = Self::new(components);
        cluster.converge();
        cluster
    }

    pub(super) fn begin(&self, command: &Command) -> Run {
        Run::new(
            self,
            &self.components,
            command,
            &vec![Placement::default(); self.components.len()],
        )
    }

    /// The first error, or else the last component's outcome.
    pub(super) fn run(&mut self, command: &Command) -> Result<Outcome> {
        let outcomes = self.begin(command).finish(self);
        let outcomes: Result<Vec<Outcome>> = outcomes.into_iter().flatten().collect();
        Ok(outcomes?.pop().unwrap())
    }

    pub(super) fn converge(&mut self) {
        assert_eq!(self.run(&deploy()).unwrap(), Outcome::Done);
    }

    pub(super) fn trace(&mut self, command: &Command) -> Vec<String> {
        let mut run = self.begin(command);
        run.finish(self);
        run.trace
    }

    /// The run's error, which must have left everything as it was.
    pub(super) fn refusal(&mut self, command: &Command) -> Option<Error> {
        let before = self.observe(&self.components).objects;
        let error = self.run(command).err()?;
        assert!(
            before.has_same_data(&self.observe(&self.components).objects),
            "{error}"
        );
        Some(error)
    }

    /// The reason with which a `deploy` would first write this Secret.
    pub(super) fn reason(&self, name: &str) -> Option<&'static str> {
        let mut copy = self.clone();
        let mut run = copy.begin(&deploy());
        loop {
            if let Action::Write(batches) = next(&run.world, &run.request, copy.now)
                && let Some((reason, _)) = batches
                    .iter()
                    .find_map(|batch| batch.diffs.get(&secret(name))?.describe())
            {
                return Some(reason);
            }
            if run.step(&mut copy).is_some() {
                return None;
            }
        }
    }
}

impl Run {
    pub(super) fn new(
        cluster: &Cluster,
        components: &[Rc<Component>],
        command: &Command,
        placements: &[Placement],
    ) -> Self {
        let world = cluster.observe(components);
        Self {
            request: Request::new(&world, command, placements, cluster.now),
            command: command.clone(),
            world,
            trace: Vec::new(),
            must_pause: false,
            unsent: VecDeque::new(),
            written: Vec::new(),
        }
    }

    pub(super) fn finish(&mut self, cluster: &mut Cluster) -> Outcomes {
        let outcomes = (0..MOST_STEPS).find_map(|_| self.step(cluster));
        outcomes.unwrap_or_else(|| {
            panic!(
                "the run doesn't end: {:?}",
                &self.trace[self.trace.len().saturating_sub(12)..]
            )
        })
    }

    pub(super) fn is_current(&self, cluster: &Cluster) -> bool {
        let mut objects = self
            .world
            .components
            .iter()
            .flat_map(|observed| observed.component.objects());
        objects.all(|object| cluster.version(object) == self.world.objects.version(object))
    }

    /// One write, one pod's restart, or one other action.
    pub(super) fn step(&mut self, cluster: &mut Cluster) -> Option<Outcomes> {
        if let Some((batch, object)) = self.unsent.pop_front() {
            self.send(&batch, &object, cluster);
            return None;
        }
        let action = next(&self.world, &self.request, cluster.now);
        self.trace.push(self.describe(&action));
        match action {
            Action::Refuse(place, error) if self.is_current(cluster) => {
                self.world.fail(place, error)
            }
            Action::Refuse(..) => self.observe_again(cluster),
            Action::Verify(checks) => {
                checks
                    .into_iter()
                    .for_each(|check| self.world.verified.insert(make::verify(check, cluster.now)));
            }
            Action::Call(calls) => self.call(&calls[0], cluster),
            Action::MakeCas(orders) => {
                for (place, order) in orders {
                    let key = match order {
                        CaOrder::New { shape, .. } => Some(new_key(shape)),
                        CaOrder::Renew { .. } => None,
                    };
                    let signer = make::ca(&order, key, cluster.now).unwrap();
                    self.world.components[place].new_ca = Some((order, signer));
                }
            }
            Action::Write(batches) => self.queue(batches, cluster),
            Action::ListPods(lists) => self.list_all(lists, cluster),
            Action::Restart(restart) => self.restart(&restart, cluster),
            Action::Preflight(preflight) => self.preflight(&preflight, cluster),
            Action::Stop(outcomes) => return Some(outcomes),
        }
        None
    }

    fn call(&mut self, call: &Call, cluster: &mut Cluster) {
        match &call.request {
            CallRequest::Try(account) => {
                let answer = Answer {
                    primary: cluster.database.reply(account),
                    replicas: Vec::new(),
                };
                self.world
                    .logins
                    .note_answer(&call.place, account.clone(), answer);
            }
            CallRequest::Tell(_) if !self.is_current(cluster) => self.observe_again(cluster),
            CallRequest::Tell(statement) => {
                let failure = cluster.database.carry_out(statement, call.login.dialect);
                self.world.logins.note_told(&call.place, statement, failure);
            }
        }
    }

    fn observe_again(&mut self, cluster: &Cluster) {
        let components: Vec<Rc<Component>> = self
            .world
            .components
            .iter()
            .map(|one| one.component.clone())
            .collect();
        let earlier = std::mem::replace(&mut self.world, cluster.observe(&components));
        self.world.carry_over(earlier);
        self.unsent.clear();
        self.written.clear();
    }

    fn queue(&mut self, batches: Vec<Batch>, cluster: &Cluster) {
        for batch in batches.into_iter().map(Rc::new) {
            if batch
                .sources
                .iter()
                .any(|source| cluster.version(source) != self.world.objects.version(source))
            {
                return self.observe_again(cluster);
            }
            self.world.components[batch.component]
                .new_ca
                .take_if(|_| batch.first.is_some());
            self.unsent
                .extend(order(&batch).map(|object| (batch.clone(), object.clone())));
        }
    }

    fn send(&mut self, batch: &Batch, object: &Address, cluster: &mut Cluster) {
        if cluster.version(object) != self.world.objects.version(object) {
            return self.observe_again(cluster);
        }
        let diff = &batch.diffs[object];
        let mut edit = self.complete(batch.component, object, diff, cluster);
        let component = &self.world.components[batch.component].component;
        Sending {
            world: &self.world,
            component,
            object,
            diff,
            by: self.command.by(),
            now: cluster.now,
        }
        .note_in(&mut edit);
        self.written
            .push((object.clone(), cluster.edit(object, &edit)));
        self.request.note_written(batch, object);
        if self.unsent.is_empty() {
            self.world
                .note_written(std::mem::take(&mut self.written), cluster.now);
        }
    }

    fn complete(&mut self, place: usize, object: &Address, diff: &Diff, cluster: &Cluster) -> Edit {
        let component = self.world.components[place].component.clone();
        let objects = &self.world.objects;
        let mut keys = Vec::from_iter(
            make::key_shapes(&component, object, diff)
                .into_iter()
                .map(new_key),
        )
        .into_iter();
        let edit = make::leaves(object, diff, objects, &mut keys, cluster.now).unwrap();
        let Some(values) = &diff.values else {
            return make::originals(&diff.originals, edit, keys, cluster.now).unwrap();
        };
        let (edit, verified) = ValueOrder::new(&component, object, values, objects)
            .make(edit, keys, cluster.now)
            .unwrap();
        verified
            .into_iter()
            .for_each(|verification| self.world.verified.insert(verification));
        edit
    }

    pub(super) fn list_all(&mut self, lists: Vec<ListPods>, cluster: &Cluster) {
        for list in lists {
            for consumer in list.consumers {
                self.list(
                    &Target {
                        component: list.component,
                        consumer,
                        material: list.material.clone(),
                    },
                    cluster,
                );
            }
        }
    }

    fn list(&mut self, target: &Target, cluster: &Cluster) {
        let consumer = self.world.consumers(target.component)[target.consumer].clone();
        self.world
            .consumer_mut(target.component, consumer.object())
            .list = cluster.pod_list(&consumer, &target.material);
    }

    fn workload(&self, target: &Target) -> Address {
        self.world.consumers(target.component)[target.consumer]
            .object()
            .clone()
    }

    fn restart(&mut self, restart: &Restart, cluster: &mut Cluster) {
        let targets = || restart.also.iter().chain([&restart.target]);
        let mut holders = targets().filter_map(|target| target.material.holder.as_ref());
        if holders.any(|(holder, version)| cluster.version(holder) != version.as_deref()) {
            return self.observe_again(cluster);
        }
        let workload = self.workload(&restart.target);
        let annotate = |cluster: &mut Cluster| {
            let annotations = targets().flat_map(|target| target.material.annotations.clone());
            cluster
                .annotations
                .entry(workload.clone())
                .or_default()
                .extend(annotations);
        };
        let outcome = match &restart.step {
            RestartStep::Restart { .. } if cluster.sick.contains(workload.name.as_str()) => {
                Some(if restart.others_wait {
                    Outcome::Blocked
                } else {
                    Outcome::Waiting("it is sick".to_owned())
                })
            }
            RestartStep::Restart { .. } if std::mem::take(&mut self.must_pause) => {
                Some(Outcome::Waiting("paused".to_owned()))
            }
            RestartStep::Restart { pods } => match cluster
                .parties
                .iter()
                .position(|party| pods.contains(&party.uid))
            {
                Some(pending) => {
                    annotate(cluster);
                    cluster.replace(pending);
                    None
                }
                None => Some(Outcome::Done),
            },
            RestartStep::AwaitReload { .. } => {
                cluster.now = cluster.now + MINUTE;
                None
            }
            RestartStep::DeletePods => {
                for index in 0..cluster.parties.len() {
                    if cluster.parties[index].workload == workload.name {
                        cluster.replace(index);
                    }
                }
                annotate(cluster);
                Some(Outcome::Done)
            }
            RestartStep::Refresh { .. } => Some(Outcome::Done),
        };
        self.list(&restart.target, cluster);
        if let Some(outcome) = outcome {
            self.world.note_restart(
                restart.target.component,
                &workload,
                &restart.step,
                Ok(outcome),
            );
        }
    }

    fn preflight(&mut self, preflight: &Preflight, cluster: &Cluster) {
        if !self.is_current(cluster) {
            return self.observe_again(cluster);
        }
        let mut has_passed = true;
        for (place, material) in &preflight.components {
            for consumer in self.world.consumers(*place) {
                has_passed &= !cluster.sick.contains(consumer.object().name.as_str());
                has_passed &= !matches!(preflight.demand, Demand::Proof { .. })
                    || cluster
                        .pod_list(consumer, material)
                        .failed_results()
                        .is_empty();
            }
        }
        self.world.workloads.as_mut().unwrap().running =
            cluster.parties.iter().map(|party| party.pod()).collect();
        let outcome = if has_passed {
            Outcome::Done
        } else {
            Outcome::Waiting("a pod fails".to_owned())
        };
        self.world.components[preflight.root].preflight = Some(Ok(outcome));
    }

    fn describe(&self, action: &Action) -> String {
        let name = |place: usize| self.world.components[place].component.name.as_str();
        match action {
            Action::Refuse(place, _) => format!("refuse {}", name(*place)),
            Action::Call(calls) => match &calls[0].request {
                CallRequest::Try(account) => format!("try {}", account.role),
                CallRequest::Tell(statement) => format!("{:?}", statement.verb),
            },
            Action::Verify(checks) => format!(
                "verify {}",
                Vec::from_iter(checks.iter().map(|check| check.key.as_str())).join(" ")
            ),
            Action::MakeCas(orders) => format!(
                "make {}",
                Vec::from_iter(orders.iter().map(|(place, _)| name(*place))).join(" ")
            ),
            Action::Write(batches)
                if batches
                    .iter()
                    .flat_map(|batch| batch.diffs.values())
                    .all(|diff| diff.reasons.is_empty()) =>
            {
                "record".to_owned()
            }
            Action::Write(batches) => {
                format!(
                    "write {}",
                    Vec::from_iter(
                        batches
                            .iter()
                            .flat_map(order)
                            .map(|object| object.name.as_str())
                    )
                    .join(" ")
                )
            }
            Action::ListPods(_) => "list".to_owned(),
            Action::Restart(restart) => {
                let verb = match &restart.step {
                    RestartStep::Refresh { .. } => "refresh",
                    RestartStep::Restart { pods } if pods.is_empty() => "await",
                    RestartStep::Restart { .. } => "restart",
                    RestartStep::AwaitReload { .. } => "reload",
                    RestartStep::DeletePods => "delete",
                };
                format!("{verb} {}", self.workload(&restart.target).name)
            }
            Action::Preflight(_) => "preflight".to_owned(),
            Action::Stop(_) => "stop".to_owned(),
        }
    }
}

fn order(batch: &Batch) -> impl Iterator<Item = &Address> {
    batch
        .waves()
        .into_iter()
        .flatten()
        .map(|(object, _)| object)
}

fn new_key((kind, encoding): KeyShape) -> Arc<Key> {
    Arc::new(Key::generate(kind, encoding).unwrap())
}
