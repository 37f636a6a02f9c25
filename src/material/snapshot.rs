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
}

impl Snapshot {
    /// What is read `first` is no newer than the rest, which is read side by side.
    pub(crate) async fn read(
        context: &Context,
        first: Option<&Address>,
        mut addresses: BTreeSet<&Address>,
    ) -> Result<Self> {
        let (mut snapshot, store) = (Self::default(), &context.store);
        let read = async |address: &Address| -> Result<Option<(Address, Record)>> {
            if let Some(record) = context.rehearsed.borrow().get(address) {
                return Ok(Some((address.clone(), record.clone())));
            }
            Ok(store
                .read(address)
                .await?
                .map(|record| (address.clone(), record)))
        };
        if let Some(first) = first {
            snapshot.records.extend(read(first).await?);
        }
        addresses.retain(|address| store.can_hold(address) && Some(*address) != first);
        let mut found = futures::stream::iter(addresses)
            .map(read)
            .buffer_unordered(CONCURRENCY);
        while let Some(entry) = found.try_next().await? {
            snapshot.records.extend(entry);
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
