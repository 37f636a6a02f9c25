//! Reading the world. Each object is read once, and all side by side, so another run may write in between.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::future::join_all;
use tokio::task::spawn_blocking;

use super::error::RunError;
use super::group::Group;
use super::make;
use crate::clock::Time;
use crate::cluster::CONCURRENCY;
use crate::engine::{Check, ListPods, Objects, World, departed, former_homes};
use crate::error::{Error, Result};
use crate::lifecycle::Context;
use crate::objects::{Address, Pod, Record};
use crate::pods::{Reader, list, workloads};
use crate::store::Store;

/// What could not be read.
type Failures = BTreeMap<Address, Error>;

impl Group<'_> {
    /// What can't be read fails only the components that need it.
    pub(super) async fn observe(&self) -> Result<World> {
        let Store::Cluster(cluster) = &self.context().store else {
            return self.observe_objects().await;
        };
        let (read, seen) = tokio::join!(
            self.read_objects(),
            workloads::observe(&self.components, cluster)
        );
        let (objects, mut failures) = read?;
        let (mut seen, unread) = seen?;
        failures.extend(unread);
        // A new role binding may have arrived while the Secrets were being asked for.
        if !seen.hidden.is_empty() {
            workloads::list_running(&mut seen, &self.components, cluster).await?;
        }
        for member in &self.members {
            member
                .issuer
                .found
                .replace(seen.found.keys().cloned().collect());
        }
        Ok(with_failures(
            World::new(&self.components, objects, Some(seen), Time::now()),
            &failures,
        ))
    }

    /// A world without workloads.
    pub(super) async fn observe_objects(&self) -> Result<World> {
        let (objects, failures) = self.read_objects().await?;
        Ok(with_failures(
            World::new(&self.components, objects, None, Time::now()),
            &failures,
        ))
    }

    /// Call this before a run that may write.
    pub(super) fn sweep(&self) -> Result<()> {
        let context = self.context();
        let objects = self
            .components
            .iter()
            .flat_map(|component| &component.written);
        let namespaces: BTreeSet<&String> = objects
            .map(|object| &object.namespace)
            .filter(|_| !context.options.dry_run)
            .collect();
        namespaces
            .into_iter()
            .try_for_each(|namespace| context.store.sweep(namespace))
    }

    async fn read_objects(&self) -> Result<(Objects, Failures)> {
        let mut first_readers: BTreeMap<&Address, usize> = BTreeMap::new();
        for (place, component) in self.components.iter().enumerate() {
            for object in component.objects() {
                first_readers.entry(object).or_insert(place);
            }
        }
        // A component asks for no more once one of its reads has failed, since each failure takes its time.
        let given_up: RefCell<BTreeMap<usize, Error>> = RefCell::default();
        let read_one = async |(object, place): (&&Address, &usize)| {
            let earlier = given_up.borrow().get(place).cloned();
            let found = match earlier {
                Some(error) => Err(error),
                None => read(object, &self.members[*place].context).await,
            };
            if let Err(error) = &found {
                given_up
                    .borrow_mut()
                    .entry(*place)
                    .or_insert_with(|| error.clone());
            }
            ((*object).clone(), found)
        };

        let mut objects = Objects::default();
        let mut failures = Failures::new();
        let mut reads = futures::stream::iter(&first_readers)
            .map(read_one)
            .buffer_unordered(CONCURRENCY);
        while let Some((object, found)) = reads.next().await {
            match found {
                Ok(Some(record)) => objects.insert(object, record),
                Ok(None) => {}
                Err(error) => drop(failures.insert(object, error)),
            }
        }

        let departed = self
            .components
            .iter()
            .flat_map(|component| departed(component, &objects).into_keys());
        let unread: BTreeSet<Address> = departed
            .filter(|object| !first_readers.contains_key(object))
            .collect();
        for object in unread {
            if is_forbidden(&object, self.context()).await? {
                objects.forbidden.insert(object);
            } else if let Some(record) = read(&object, self.context()).await? {
                objects.insert(object, record);
            }
        }
        let former: BTreeSet<Address> = self
            .components
            .iter()
            .flat_map(|component| former_homes(component, &objects))
            .collect();
        for object in former {
            if !is_forbidden(&object, self.context()).await?
                && read(&object, self.context()).await?.is_none()
            {
                objects.vacated.insert(object.namespace);
            }
        }
        Ok((objects, failures))
    }

    /// Whether these components' objects are all still as they were read.
    pub(super) async fn is_current(&self, world: &World, places: &[usize]) -> Result<bool> {
        let objects = places
            .iter()
            .flat_map(|place| self.components[*place].objects());
        are_current(objects.collect(), &world.objects, self.context()).await
    }

    /// Lists each workload's pods once, and probes them for each component that asks.
    pub(super) async fn list_pods(&self, world: &mut World, lists: &[ListPods], may_probe: bool) {
        let mut readers: BTreeMap<&Address, Vec<(usize, Reader<'_>)>> = BTreeMap::new();
        for list in lists {
            for consumer in list.consumers.iter().map(|place| {
                self.members[list.component]
                    .issuer
                    .gated(world.consumers(list.component), *place)
            }) {
                let reader = Reader {
                    consumer,
                    material: Some(&list.material),
                };
                readers
                    .entry(consumer.object())
                    .or_default()
                    .push((list.component, reader));
            }
        }
        let known = &*world;
        let look = async |(workload, readers): (&Address, Vec<(usize, Reader<'_>)>)| {
            let pods = self.live_pods(known, workload).await;
            let probe = async |(place, reader): (usize, Reader<'_>)| {
                let listed = async {
                    reader
                        .pod_list(pods.clone()?, may_probe, &self.members[place].context)
                        .await
                };
                (place, workload.clone(), listed.await)
            };
            join_all(readers.into_iter().map(probe)).await
        };
        let found: Vec<_> = futures::stream::iter(readers)
            .map(look)
            .buffered(CONCURRENCY)
            .collect()
            .await;

        for (place, workload, listed) in found.into_iter().flatten() {
            match listed {
                Ok(list) => world.consumer_mut(place, &workload).list = list,
                Err(error) => world.fail(place, error),
            }
        }
    }

    async fn live_pods(&self, world: &World, workload: &Address) -> Result<Vec<Pod>> {
        list::live(
            self.context().cluster()?,
            workload,
            world.workload(workload),
        )
        .await
    }
}

pub(super) async fn are_current(
    addresses: BTreeSet<&Address>,
    objects: &Objects,
    context: &Context,
) -> Result<bool> {
    let compare = async |object: &Address| -> Result<bool> {
        let found = read(object, context).await?;
        Ok(found.as_ref().map(|record| record.version.as_str()) == objects.version(object))
    };
    let mut comparisons = futures::stream::iter(addresses)
        .map(compare)
        .buffer_unordered(CONCURRENCY);
    while let Some(is_same) = comparisons.next().await {
        if !is_same? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// On other threads, since a hash takes a tenth of a second.
pub(super) async fn verify(world: &mut World, checks: Vec<Check>, context: &Context) -> Result<()> {
    let now = Time::now();
    let workers = checks
        .into_iter()
        .map(|check| spawn_blocking(move || make::verify(check, now)));
    for verification in context
        .work(
            "the stored hashes and stores are not verified yet",
            join_all(workers),
        )
        .await?
    {
        world.verified.insert(verification.map_err(RunError::from)?);
    }
    Ok(())
}

async fn read(object: &Address, context: &Context) -> Result<Option<Record>> {
    if let Some(record) = context.rehearsed.borrow().get(object) {
        return Ok(Some(record.clone()));
    }
    if !context.store.can_hold(object) {
        return Ok(None);
    }
    context.store.read(object).await
}

async fn is_forbidden(object: &Address, context: &Context) -> Result<bool> {
    let Store::Cluster(cluster) = &context.store else {
        return Ok(false);
    };
    match cluster.optional().get(object).await {
        Ok(_) => Ok(false),
        Err(failure) if failure.is_forbidden() => Ok(true),
        Err(failure) => Err(failure.into()),
    }
}

fn with_failures(mut world: World, failures: &Failures) -> World {
    for observed in &mut world.components {
        let component = &observed.component;
        let workloads = component.consumers.iter().map(|consumer| consumer.object());
        observed.failure = component
            .objects()
            .chain(workloads)
            .find_map(|object| failures.get(object))
            .cloned();
    }
    world
}
