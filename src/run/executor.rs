//! The one loop: ask the engine, carry out its action, and tell it what came of that.
//!
//! Under `--dry-run` an action changes the world, and nothing else.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use tokio::time::Instant;

use super::error::RunError;
use super::group::Group;
use super::keys::KeyPool;
use super::write::Writer;
use super::{calls, make, observe};
use crate::clock::Time;
use crate::cluster::CONCURRENCY;
use crate::engine::readers::preflight::Demand;
use crate::engine::{
    self, Action, Batch, CaOrder, Call, CallRequest, EngineError, Outcome, Preflight, Request,
    Restart, Target, Verb, World,
};
use crate::error::{Class, Error, Result};
use crate::lifecycle::Attempt;
use crate::objects::Address;
use crate::pods::restart::Step;
use crate::pods::{Reader, preflight, workloads};
use crate::store::{LostRaces, Store};

/// A whole rotation writes its CA's Secret a dozen times. This many writes with no wait in between are a loop.
const MOST_WRITES: u32 = 50;
const DRAIN_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Executor<'a> {
    pub(super) group: Group<'a>,
    pub(super) world: World,
    pub(super) request: Request,
    keys: KeyPool,
    /// The components that have written since the world was read.
    confirmed: BTreeSet<usize>,
    /// What the last action has written, which needs no confirming.
    just_written: BTreeSet<Address>,
    writes: BTreeMap<(usize, Address), u32>,
    /// Whether the pods have been listed since the last write or restart.
    has_seen_pods: bool,
}

/// Whether the world still holds, or another run has moved on.
#[derive(PartialEq)]
enum Validity {
    Current,
    Superseded,
}

impl<'a> Executor<'a> {
    pub(super) fn new(group: Group<'a>, world: World, request: Request) -> Self {
        Self {
            group,
            world,
            request,
            keys: KeyPool::default(),
            confirmed: BTreeSet::new(),
            just_written: BTreeSet::new(),
            writes: BTreeMap::new(),
            has_seen_pods: false,
        }
    }

    /// Tells how each component has ended. None for one that was not reached.
    pub(super) async fn run(&mut self) -> Result<Vec<Option<Result<Outcome>>>> {
        let mut races = LostRaces::default();
        loop {
            let action = engine::next(&self.world, &self.request, Time::now());
            if matches!(
                action,
                Action::ListPods(_) | Action::Restart(_) | Action::Preflight(_)
            ) {
                self.just_written.clear();
                self.writes.clear();
            }
            if matches!(action, Action::Write(_) | Action::Restart(_)) {
                self.has_seen_pods = false;
            }
            let validity = match action {
                Action::Refuse(place, error) => self.refuse(place, error).await?,
                Action::Verify(checks) => {
                    observe::verify(&mut self.world, checks, self.group.context()).await?;
                    Validity::Current
                }
                Action::Call(calls) => self.call(&calls).await?,
                Action::MakeCas(orders) => self.make_cas(orders).await?,
                Action::Write(batches) => self.write(&batches).await,
                Action::ListPods(lists) => {
                    let may_probe = self.group.context().options.may_restart();
                    self.group
                        .list_pods(&mut self.world, &lists, may_probe)
                        .await;
                    Validity::Current
                }
                Action::Restart(restart) => self.restart(&restart).await,
                Action::Preflight(preflight) => self.preflight(&preflight).await?,
                Action::Stop(outcomes) => {
                    let errors = outcomes.iter().enumerate();
                    let errors = errors.filter_map(|(place, outcome)| {
                        Some((place, outcome.as_ref()?.as_ref().err()?))
                    });
                    if self.confirm_refusals(errors.collect()).await? == Validity::Current {
                        return Ok(outcomes);
                    }
                    Validity::Superseded
                }
            };
            if validity == Validity::Superseded {
                races.back_off().await?;
                self.observe_again().await?;
            }
        }
    }

    pub(super) async fn observe_again(&mut self) -> Result<()> {
        let earlier = std::mem::replace(&mut self.world, self.group.observe().await?);
        self.world.carry_over(earlier);
        self.confirmed.clear();
        self.just_written.clear();
        self.writes.clear();
        Ok(())
    }

    /// For the second turn of a group that has let later components go first.
    pub(super) fn stop_yielding(&mut self) {
        self.request.stop_yielding();
        self.group
            .members
            .iter_mut()
            .for_each(|member| member.placement.may_yield = false);
    }

    fn is_dry_run(&self) -> bool {
        self.group.context().options.dry_run
    }

    async fn refuse(&mut self, place: usize, error: Error) -> Result<Validity> {
        let validity = self.confirm_refusals(vec![(place, &error)]).await?;
        if validity == Validity::Current {
            self.world.fail(place, error);
        }
        Ok(validity)
    }

    /// A refusal may rest on reads that straddle another run's writes.
    async fn confirm_refusals(&self, mut errors: Vec<(usize, &Error)>) -> Result<Validity> {
        errors.retain(|(place, error)| {
            (error.class == Class::Refused || error.is_confined())
                && self.world.components[*place].failure.is_none()
        });
        let places: Vec<usize> = errors.into_iter().map(|(place, _)| place).collect();
        let is_current = self.is_dry_run() || self.group.is_current(&self.world, &places).await?;
        Ok(if is_current {
            Validity::Current
        } else {
            Validity::Superseded
        })
    }

    async fn call(&mut self, all: &[Call]) -> Result<Validity> {
        let call = &all[0];
        let context = self.group.members[call.component].context.clone();
        if calls::try_logins(&mut self.world, all, &context).await? {
            return Ok(Validity::Current);
        }
        let CallRequest::Tell(statement) = &call.request else {
            return Ok(Validity::Current);
        };
        if statement.verb == Verb::Drop && !self.has_seen_pods && !self.is_dry_run() {
            self.list_running_again().await?;
            self.has_seen_pods = true;
            return Ok(Validity::Current);
        }
        let outcome = calls::tell(&mut self.world, call, statement, &context).await?;
        Ok(if outcome == Outcome::Superseded {
            Validity::Superseded
        } else {
            Validity::Current
        })
    }

    /// Gives the pods that a restart has replaced their time to end, so that this run can still drop what they hold.
    async fn await_draining(&mut self, place: usize) -> Result<()> {
        let context = self.group.members[place].context.clone();
        let look = async || {
            self.list_running_again().await?;
            let pod = self
                .world
                .workloads
                .iter()
                .flat_map(|seen| &seen.draining)
                .next()
                .filter(|_| !context.must_pause_within(Duration::from_secs(10)));
            Ok(pod.map_or(Attempt::Done(()), |pod| {
                Attempt::NotYet(format!("pod/{} is yet to end", pod.name))
            }))
        };
        context
            .poll_until(
                context.limit().min(Instant::now() + DRAIN_PATIENCE),
                "the old password",
                look,
            )
            .await
            .map(drop)
    }

    async fn make_cas(&mut self, orders: Vec<(usize, CaOrder)>) -> Result<Validity> {
        let shape_of = |order: &CaOrder| match order {
            CaOrder::New { shape, .. } => Some(*shape),
            CaOrder::Renew { .. } => None,
        };
        // The keys of the leaves that they are about to sign are generated alongside.
        let specs = orders
            .iter()
            .filter_map(|(place, _)| self.group.components[*place].spec.pki());
        let leaves = specs.flat_map(|spec| &spec.leaves);
        let missing =
            leaves.filter(|leaf| !self.is_dry_run() && !self.world.objects.exists(&leaf.secret));
        let of_cas = orders.iter().filter_map(|(_, order)| shape_of(order));
        self.keys
            .order(of_cas.chain(missing.map(|leaf| leaf.key.resolve(None))));

        for (place, order) in orders {
            let key = match shape_of(&order) {
                Some(shape) => Some(self.keys.take(shape).await?),
                None => None,
            };
            match make::ca(&order, key, Time::now()) {
                Ok(signer) => self.world.components[place].new_ca = Some((order, signer)),
                Err(error) => self
                    .world
                    .fail(place, EngineError::CaNotSigned(error).into()),
            }
        }
        Ok(Validity::Current)
    }

    async fn write(&mut self, batches: &[Batch]) -> Validity {
        if let Some((place, object)) = self.count_writes(batches) {
            self.world.fail(place, RunError::Endless(object).into());
            return Validity::Current;
        }
        if !self.is_dry_run() {
            self.keys.order(batches.iter().flat_map(|batch| {
                let component = &self.group.components[batch.component];
                batch
                    .diffs
                    .iter()
                    .flat_map(|(object, diff)| make::key_shapes(component, object, diff))
            }));
        }
        let send = async |batch: &Batch| {
            let writer = Writer {
                component: &self.group.components[batch.component],
                world: &self.world,
                keys: &self.keys,
                context: &self.group.members[batch.component].context,
                written: Default::default(),
                verified: Default::default(),
            };
            let outcome = writer.send(batch, self.sources(batch)).await;
            (outcome, writer.written.take(), writer.verified.take())
        };
        let sent: Vec<_> = futures::stream::iter(batches)
            .map(send)
            .buffered(CONCURRENCY)
            .collect()
            .await;

        let mut validity = Validity::Current;
        let mut all_written = Vec::new();
        for (batch, (outcome, written, verified)) in batches.iter().zip(sent) {
            self.world.components[batch.component]
                .new_ca
                .take_if(|_| batch.first.is_some());
            self.confirmed.insert(batch.component);
            written
                .iter()
                .for_each(|(object, _)| self.request.note_written(batch, object));
            verified
                .into_iter()
                .for_each(|verification| self.world.verified.insert(verification));
            all_written.extend(written);
            match outcome {
                Ok(Outcome::Superseded) => validity = Validity::Superseded,
                Ok(_) => {}
                Err(error) => self.world.fail(batch.component, error),
            }
        }
        self.just_written = all_written
            .iter()
            .map(|(object, _)| object.clone())
            .collect();
        self.world.note_written(all_written, Time::now());
        validity
    }

    /// Names an object that is written too often.
    fn count_writes(&mut self, batches: &[Batch]) -> Option<(usize, Address)> {
        // A long chain of values writes the state Secret once for each new link.
        let is_new = |batch: &Batch| {
            batch
                .diffs
                .keys()
                .any(|object| !self.writes.contains_key(&(batch.component, object.clone())))
        };
        if batches.iter().any(is_new) {
            self.writes.values_mut().for_each(|count| *count = 0);
        }
        for batch in batches {
            for object in batch.diffs.keys() {
                let count = self
                    .writes
                    .entry((batch.component, object.clone()))
                    .or_default();
                *count += 1;
                if *count > MOST_WRITES {
                    return Some((batch.component, object.clone()));
                }
            }
        }
        None
    }

    /// What must be read again before the batch is sent.
    fn sources<'b>(&'b self, batch: &'b Batch) -> BTreeSet<&'b Address> {
        let component = &self.group.components[batch.component];
        let mut sources: BTreeSet<&Address> = batch.sources.iter().collect();
        // Material that was read before its record of restarts was written would pass for a change.
        let holder = component
            .state_holder()
            .filter(|holder| self.world.objects.exists(holder));
        if holder.is_some()
            && !self.world.consumers(batch.component).is_empty()
            && !self.confirmed.contains(&batch.component)
        {
            sources.extend(component.objects().filter(|object| Some(*object) != holder));
        }
        sources.retain(|object| !self.just_written.contains(object));
        sources
    }

    async fn restart(&mut self, action: &Restart) -> Validity {
        let place = action.target.component;
        let reader = reader(&self.group, &self.world, &action.target);
        let workload = reader.consumer.object();
        let step = Step {
            action,
            reader,
            also: action
                .also
                .iter()
                .map(|target| self::reader(&self.group, &self.world, target))
                .collect(),
            is_evicted: self
                .world
                .workload(workload)
                .is_some_and(|found| reader.consumer.is_evicted(found)),
            context: &self.group.members[place].context,
        };
        let status = self.world.consumer_mut(place, workload);
        let outcome = if step.context.options.dry_run {
            step.rehearse(&status.list).await.map(|reloaded| {
                status.done.extend(reloaded);
                Outcome::Done
            })
        } else {
            step.take(&mut status.list).await
        };
        if matches!(outcome, Ok(Outcome::Superseded)) {
            return Validity::Superseded;
        }
        let has_login = self
            .group
            .components
            .iter()
            .any(|component| component.has_login());
        let is_done = matches!(outcome, Ok(Outcome::Done));
        self.world
            .note_restart(place, workload, &action.step, outcome);
        if has_login
            && is_done
            && !self.is_dry_run()
            && let Err(error) = self.await_draining(place).await
        {
            self.world.fail(place, error);
        }
        Validity::Current
    }

    /// After a wait, a phase may change only if all is still as it was found.
    async fn preflight(&mut self, action: &Preflight) -> Result<Validity> {
        let outcome = self.wait_for_consumers(action).await;
        if matches!(outcome, Ok(Outcome::Superseded)) {
            return Ok(Validity::Superseded);
        }
        if outcome.is_ok() && !self.is_dry_run() {
            let places: Vec<usize> = action.components.iter().map(|(place, _)| *place).collect();
            if !self.group.is_current(&self.world, &places).await? {
                return Ok(Validity::Superseded);
            }
            self.list_running_again().await?;
        }
        self.world.components[action.root].preflight = Some(outcome);
        Ok(Validity::Current)
    }

    pub(super) async fn list_running_again(&mut self) -> Result<()> {
        if let (Store::Cluster(cluster), Some(seen)) =
            (&self.group.context().store, &mut self.world.workloads)
        {
            workloads::list_running(seen, &self.group.components, cluster).await?;
        }
        Ok(())
    }

    async fn wait_for_consumers(&mut self, action: &Preflight) -> Result<Outcome> {
        let context = &self.group.members[action.root].context;
        for (place, material) in &action.components {
            for index in 0..self.world.consumers(*place).len() {
                let consumer = self.group.members[*place]
                    .issuer
                    .gated(self.world.consumers(*place), index);
                if self.world.workload(consumer.object()).is_none()
                    || !action.demand.concerns(consumer)
                {
                    continue;
                }
                let reader = Reader {
                    consumer,
                    material: Some(material),
                };
                let outcome = if context.options.dry_run {
                    preflight::look_once(reader, action.demand, context).await?
                } else {
                    let list = &mut self.world.consumer_mut(*place, consumer.object()).list;
                    preflight::wait(reader, action.demand, action.others_wait, list, context)
                        .await?
                };
                if outcome != Outcome::Done {
                    return Ok(outcome);
                }
            }
        }
        if action.demand == Demand::Answers && context.must_pause_within(Duration::ZERO) {
            return Ok(Outcome::Waiting(
                "time ran out; the next run carries on".to_owned(),
            ));
        }
        Ok(Outcome::Done)
    }
}

fn reader<'a>(group: &Group<'a>, world: &World, target: &'a Target) -> Reader<'a> {
    let issuer = group.members[target.component].issuer;
    Reader {
        consumer: issuer.gated(world.consumers(target.component), target.consumer),
        material: Some(&target.material),
    }
}
