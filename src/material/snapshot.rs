//! A component's stored objects, as one reading found them.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};

use crate::cluster::CONCURRENCY;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::Address;
use crate::store::Record;

#[derive(Default)]
pub(crate) struct Snapshot {
    /// The objects that exist.
    pub(crate) records: BTreeMap<Address, Record>,
    /// What must be read again before the first write, since it may be older than the ledger.
    pub(super) unconfirmed: BTreeSet<Address>,
}

impl Snapshot {
    /// Reads side by side, so another run may write in between.
    pub(crate) async fn read(context: &Context, mut addresses: BTreeSet<&Address>) -> Result<Self> {
        let mut snapshot = Self::default();
        let store = &context.store;
        let read = async |address: &Address| -> Result<Option<(Address, Record)>> {
            if let Some(record) = context.rehearsed.borrow().get(address) {
                return Ok(Some((address.clone(), record.clone())));
            }
            Ok(store
                .read(address)
                .await?
                .map(|record| (address.clone(), record)))
        };
        addresses.retain(|address| store.can_hold(address));
        let mut found = futures::stream::iter(addresses)
            .map(read)
            .buffer_unordered(CONCURRENCY);
        while let Some(entry) = found.try_next().await? {
            snapshot.records.extend(entry);
        }
        Ok(snapshot)
    }

    /// The same, where `holder` keeps a ledger of restarts. Material that is older than its ledger
    /// would pass for a change, so nothing is written before that has been ruled out.
    pub(crate) async fn read_with_ledger(
        context: &Context,
        mut addresses: BTreeSet<&Address>,
        holder: &Address,
    ) -> Result<Self> {
        let mut snapshot = Self::read(context, addresses.clone()).await?;
        if snapshot.record(holder).is_some() {
            addresses.remove(holder);
            snapshot.unconfirmed = addresses.into_iter().cloned().collect();
        }
        Ok(snapshot)
    }

    pub(crate) fn record(&self, address: &Address) -> Option<&Record> {
        self.records.get(address)
    }

    pub(crate) fn bytes(&self, address: &Address, key: &str) -> Option<&[u8]> {
        self.record(address)?.get(key)
    }

    pub(crate) fn version(&self, address: &Address) -> Option<&str> {
        self.record(address).map(|record| record.version.as_str())
    }

    pub(crate) fn has_same_versions(&self, other: &Self) -> bool {
        self.records.len() == other.records.len()
            && self
                .records
                .keys()
                .all(|address| self.version(address) == other.version(address))
    }

    pub(crate) fn has_same_data(&self, other: &Self) -> bool {
        let is_same = |(address, record): (&Address, &Record)| {
            other
                .record(address)
                .is_some_and(|other| other.data == record.data)
        };
        self.records.len() == other.records.len() && self.records.iter().all(is_same)
    }
}
