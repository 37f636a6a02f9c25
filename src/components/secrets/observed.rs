//! All that a run of a `secrets` component has read and found out.

use std::collections::BTreeSet;

use super::definition::Definition;
use crate::clock::Time;
use crate::components::data::{Basis, Checks, Requests, Writer};
use crate::components::footprint::Leftover;
use crate::consumers::{Consumer, Fleet};
use crate::error::Result;
use crate::lifecycle::Context;
use crate::material::Snapshot;
use crate::objects::Address;
use crate::plan::DataSpec;

pub(super) struct Observed {
    /// Its Secrets, and those that they read.
    pub(super) snapshot: Snapshot,
    pub(super) leftovers: Vec<Leftover>,
    /// Consumers are left aside under `--dir`.
    has_cluster: bool,
    pub(super) fleet: Fleet,
    checks: Checks,
}

impl Observed {
    pub(super) async fn read(secrets: &Definition, context: &Context) -> Result<Self> {
        let reading = read_snapshot(secrets, context);
        let (snapshot, fleet) =
            Fleet::observe_beside(reading, &secrets.consumers, &secrets.layout, context).await?;
        Ok(Self {
            leftovers: secrets.footprint.leftovers(&snapshot, context).await?,
            snapshot,
            has_cluster: fleet.is_some(),
            fleet: fleet.unwrap_or_default(),
            checks: Checks::default(),
        })
    }

    pub(super) async fn read_again(
        &mut self,
        secrets: &Definition,
        context: &Context,
    ) -> Result<()> {
        *self = Self {
            checks: self.checks.clone(),
            ..Self::read(secrets, context).await?
        };
        Ok(())
    }

    pub(super) fn consumers<'a>(&self, secrets: &'a Definition) -> &'a [Consumer] {
        if self.has_cluster {
            &secrets.consumers
        } else {
            &[]
        }
    }

    pub(super) fn basis<'a>(
        &'a self,
        secrets: &'a Definition,
        requests: &'a Requests,
        started_at: Time,
        now: Time,
    ) -> Basis<'a> {
        Basis {
            writer: Writer::Secrets,
            snapshot: &self.snapshot,
            running: &self.fleet.running,
            layout: &secrets.layout,
            requests,
            checks: &self.checks,
            started_at,
            now,
        }
    }
}

pub(super) async fn read_snapshot(secrets: &Definition, context: &Context) -> Result<Snapshot> {
    let all = &secrets.spec.data;
    let mut addresses: BTreeSet<&Address> = all.iter().map(|item| &item.object).collect();
    addresses.extend(
        all.iter()
            .flat_map(DataSpec::inputs)
            .map(|input| &input.object),
    );
    if secrets.consumers.is_empty() {
        Snapshot::read(context, addresses).await
    } else {
        Snapshot::read_with_ledger(context, addresses, secrets.holder()).await
    }
}
