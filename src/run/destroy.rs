//! Taking a component's keys out of its objects, and deleting those that hold nothing else.

use super::group::Group;
use super::issuer::Issuer;
use crate::clock::Time;
use crate::engine::{self, Removal, World, status};
use crate::error::Result;
use crate::lifecycle::{Attempt, Context};
use crate::store::LostRaces;

pub(super) async fn remove(issuer: &Issuer, context: &Context) -> Result<()> {
    Group::of(issuer, context).sweep()?;
    let mut races = LostRaces::default();
    'again: loop {
        let (world, removals) = find(issuer, context).await?;
        for removal in &removals {
            if !perform(removal, &world, context).await? {
                races.back_off().await?;
                continue 'again;
            }
        }
        return Ok(());
    }
}

pub(super) async fn wait(issuer: &Issuer, context: &Context) -> Result<()> {
    let look = async || {
        let (_, removals) = find(issuer, context).await?;
        Ok(match removals.first() {
            None => Attempt::Done(()),
            Some(Removal::Delete(object) | Removal::Edit(object, _)) => Attempt::NotYet(format!(
                "{} is still there; see whether a finalizer holds it",
                object.located()
            )),
        })
    };
    context.poll(&issuer.subject(), look).await
}

async fn find(issuer: &Issuer, context: &Context) -> Result<(World, Vec<Removal>)> {
    let group = Group::of(issuer, context);
    let mut world = group.observe_objects().await?;
    if let Some(error) = world.components[0].failure.take() {
        return Err(error);
    }
    let request = group.request(&world, &context.options.command());
    status::warnings_of_destroy(&world, 0)
        .into_iter()
        .for_each(|warning| context.warn(warning));
    let removals = engine::removals(&world, &request, 0, Time::now())?;
    Ok((world, removals))
}

/// False if someone else wrote first.
async fn perform(removal: &Removal, world: &World, context: &Context) -> Result<bool> {
    let is_dry_run = context.options.dry_run;
    match removal {
        Removal::Delete(object) => {
            if let Some(record) = world.objects.record(object)
                && !is_dry_run
                && !context.store.delete(object, record).await?
            {
                return Ok(false);
            }
            context.changed("deleted", object, "Destroyed", "deletionPolicy is Delete");
        }
        Removal::Edit(object, edit) => {
            if !is_dry_run
                && context
                    .store
                    .write(object, world.objects.record(object), edit)
                    .await?
                    .is_none()
            {
                return Ok(false);
            }
            context.changed(
                "updated",
                object,
                "Destroyed",
                "this plan's keys are removed, and the rest stays",
            );
        }
    }
    Ok(true)
}
