//! All that a `pki` component reads, at one moment.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::cluster::CONCURRENCY;
use crate::error::{Error, Result};
use crate::lifecycle::Context;
use crate::objects::Address;
use crate::plan::{PkiSpec, TrustSpec};
use crate::store::{Record, Store};

#[derive(Default)]
pub(super) struct Snapshot {
    /// The authority, the leaves' Secrets and the trust targets, as far as they exist.
    pub(super) records: BTreeMap<Address, Record>,
    /// The consumers that exist.
    pub(super) workloads: BTreeMap<Address, Value>,
    /// Webhooks and consumers are left aside under `--dir`.
    pub(super) has_cluster: bool,
}

impl Snapshot {
    pub(super) async fn observe(spec: &PkiSpec, context: &Context) -> Result<Self> {
        let mut snapshot = Self { has_cluster: matches!(context.store, Store::Cluster(_)), ..Self::default() };
        let mut addresses = written(spec);
        addresses.insert(&spec.authority.secret);
        addresses.retain(|address| context.store.can_hold(address));
        // The record of restarts must be no newer than the material that it is compared with.
        if let Some(anchor) =
            anchor(spec).filter(|_| !spec.consumers.is_empty()).and_then(|anchor| addresses.take(anchor))
        {
            snapshot.records.extend(context.store.read(anchor).await?.map(|record| (anchor.clone(), record)));
        }
        let read = async |address: &Address| {
            Ok::<_, Error>(context.store.read(address).await?.map(|record| (address.clone(), record)))
        };
        let mut found = futures::stream::iter(addresses).map(read).buffer_unordered(CONCURRENCY);
        while let Some(entry) = found.try_next().await? {
            snapshot.records.extend(entry);
        }
        if let Store::Cluster(cluster) = &context.store {
            for consumer in &spec.consumers {
                snapshot
                    .workloads
                    .extend(cluster.get(&consumer.object).await?.map(|workload| (consumer.object.clone(), workload)));
            }
        }
        Ok(snapshot)
    }

    pub(super) fn record(&self, address: &Address) -> Option<&Record> {
        self.records.get(address)
    }

    pub(super) fn bytes(&self, address: &Address, key: &str) -> Option<&[u8]> {
        self.record(address)?.get(key)
    }

    pub(super) fn version(&self, address: &Address) -> Option<&str> {
        self.record(address).map(|record| record.version.as_str())
    }

    pub(super) fn has_same_records(&self, other: &Self) -> bool {
        self.records.len() == other.records.len()
            && self.records.keys().all(|address| self.version(address) == other.version(address))
    }

    /// Where a trust target takes the bundle. Nowhere, for a webhook that doesn't exist yet.
    pub(super) fn bundle_keys<'a>(&'a self, target: &'a TrustSpec) -> Vec<&'a str> {
        match &target.key {
            Some(key) => vec![key],
            None => {
                self.record(&target.object).iter().flat_map(|record| record.data.keys()).map(String::as_str).collect()
            }
        }
    }

    /// The webhooks and consumers that don't exist yet.
    pub(super) fn pending<'a>(&self, spec: &'a PkiSpec) -> Vec<&'a Address> {
        let targets =
            spec.trust.iter().filter(|target| self.bundle_keys(target).is_empty()).map(|target| &target.object);
        let consumers = spec
            .consumers
            .iter()
            .map(|consumer| &consumer.object)
            .filter(|object| !self.workloads.contains_key(object));
        targets.chain(consumers).filter(|_| self.has_cluster).collect()
    }
}

/// Every object that the component may write to.
pub(super) fn written(spec: &PkiSpec) -> BTreeSet<&Address> {
    let authority = Some(&spec.authority.secret).filter(|_| !spec.authority.external);
    authority
        .into_iter()
        .chain(spec.leaves.iter().map(|leaf| &leaf.secret))
        .chain(spec.trust.iter().map(|target| &target.object))
        .collect()
}

/// The Secret that holds the state and is written first: the authority's, unless that is someone else's.
pub(super) fn anchor(spec: &PkiSpec) -> Option<&Address> {
    if spec.authority.external {
        spec.leaves.iter().map(|leaf| &leaf.secret).min()
    } else {
        Some(&spec.authority.secret)
    }
}
