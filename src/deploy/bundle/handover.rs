//! Striking objects from the inventory of the bundle that they have moved out of.

use std::collections::{BTreeMap, BTreeSet};

use super::claims::PlanClaims;
use super::inventory::{Entry, Inventory};
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::Address;
use crate::prose::first_few;

/// The objects that a bundle has taken over, by the inventory of their former owner.
pub(super) type TakenOver = BTreeMap<Address, Vec<Address>>;

/// This only tidies up. The mark on an object says whose it is, so a stale entry deletes nothing.
pub(super) async fn strike(taken: TakenOver, claims: &PlanClaims, context: &Context) -> Result<()> {
    for (address, objects) in taken {
        match context.cluster()?.optional().get(&address).await {
            Err(failure) if failure.is_forbidden() => {
                context.warn(format!(
                    "the inventory {} of a former bundle can't be read under this role. Delete it, and whatever it lists that the plan doesn't",
                    address.located()
                ));
                continue;
            }
            Err(failure) => return Err(failure.into()),
            Ok(_) => {}
        }
        let mut inventory = Inventory::read(&address, context).await?;
        let mut rest: BTreeSet<Entry> = inventory.entries.clone();
        rest.retain(|entry| !objects.iter().any(|object| entry.names(object)));
        let is_listed = |entry: &&Entry| {
            claims
                .bundles
                .iter()
                .any(|bundle| bundle.objects.iter().any(|(other, _)| other == *entry))
        };
        let forgotten: Vec<String> = rest
            .iter()
            .filter(|entry| !is_listed(entry))
            .map(|entry| entry.object().to_string())
            .collect();
        if !forgotten.is_empty() && !claims.has_inventory(&address) {
            context.warn(format!(
                "{} of a former bundle still lists {}. Nothing prunes that, so delete it or list it in a bundle",
                address.located(),
                first_few(forgotten)
            ));
        }
        let is_obsolete =
            rest.is_empty() && inventory.kept.is_empty() && !claims.has_inventory(&address);
        match &inventory.record {
            Some(record) if is_obsolete => context.store.delete(&address, record).await?,
            _ => inventory.write(rest, Vec::new(), context).await?,
        };
    }
    Ok(())
}
