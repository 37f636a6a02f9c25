//! A Lease, so that only one run at a time restarts a workload or runs Helm on a release.
//!
//! The API server enforces nothing about Leases. Safety comes from writing by compare-and-swap, and
//! from timing a holder's silence on our own clock, which no skew can upset.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{Cluster, Failure};
use crate::clock::{HOUR, Time};
use crate::digest::{fingerprint, hex, random};
use crate::error::{Error, Result};
use crate::json::{self, Fields};
use crate::objects::Address;
use crate::objects::kind::LEASE;

const DURATION_SECONDS: u64 = 10;
const RENEW_EVERY: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(500);
const RELEASE_WITHIN: Duration = Duration::from_millis(600);

/// The Lease that guards the object of this kind and name.
pub(crate) fn address(kind: &str, namespace: &str, name: &str) -> Address {
    let name = if name.len() > 200 { fingerprint([name]) } else { name.to_owned() };
    Address::new(LEASE, namespace, &format!("keystrap-{kind}-{name}"))
}

pub(super) fn holder() -> String {
    format!("{}_{}", std::env::var("HOSTNAME").unwrap_or_else(|_| "keystrap".to_owned()), hex(&random::<6>()))
}

pub(crate) struct Lease<'a> {
    cluster: &'a Cluster,
    address: &'a Address,
}

impl<'a> Lease<'a> {
    /// Waits for the Lease until `limit`, then does `work` while renewing it.
    pub(crate) async fn hold<T>(
        cluster: &'a Cluster,
        address: &'a Address,
        limit: Instant,
        work: impl AsyncFnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let lease = Self { cluster, address };
        cluster.shared.leases.borrow_mut().insert(address.clone());
        lease.acquire(limit).await?;
        tracing::info!(progress = address.name, done = true);
        let outcome = tokio::select! {
            outcome = work(&lease) => outcome,
            lost = lease.keep() => Err(lost),
        };
        lease.release(&cluster.briefly()).await;
        outcome
    }

    /// Proves that the Lease is still ours, and renews it. Call it right before a step that needs it.
    pub(crate) async fn confirm(&self) -> Result<()> {
        if self.rewrite(self.cluster, self.holder()).await? { Ok(()) } else { Err(self.lost()) }
    }

    async fn acquire(&self, limit: Instant) -> Result<()> {
        let mut last_change = (String::new(), Instant::now());
        loop {
            let current = self.cluster.get(self.address).await?;
            let seen = current.as_ref().unwrap_or(&Value::Null);
            let holder = seen.text("/spec/holderIdentity").to_owned();
            if last_change.0 != seen.resource_version() {
                last_change = (seen.resource_version().to_owned(), Instant::now());
            }
            let is_silent =
                last_change.1.elapsed().as_secs() >= seen.count("/spec/leaseDurationSeconds").unsigned_abs();
            let is_ancient =
                Time::parse(seen.text("/spec/renewTime")).is_some_and(|renewed| Time::now().since(renewed) > HOUR);
            if holder.is_empty() || holder == self.holder() || is_silent || is_ancient {
                match self.write(self.cluster, current, self.holder()).await {
                    Err(failure) if failure.is_conflict() => continue,
                    written => return Ok(written.map(drop)?),
                }
            }
            let waiting = format!("{} is held by another run ({holder})", self.address.located());
            if Instant::now() >= limit {
                return Err(Error::TimedOut(format!("timed out: {waiting}")));
            }
            tracing::info!(progress = self.address.name, "{waiting}");
            sleep(POLL).await;
        }
    }

    /// Ends only if someone else has the Lease. While the API server is away, nobody can take it.
    async fn keep(&self) -> Error {
        loop {
            sleep(RENEW_EVERY).await;
            if let Ok(false) = self.rewrite(&self.cluster.briefly(), self.holder()).await {
                return self.lost();
            }
        }
    }

    /// If this fails, the Lease expires by itself.
    async fn release(&self, cluster: &Cluster) {
        if self.rewrite(cluster, "").await.is_ok() {
            cluster.shared.leases.borrow_mut().remove(self.address);
        }
    }

    /// Names `holder`, if the Lease is ours. Tells whether it was.
    async fn rewrite(&self, cluster: &Cluster, holder: &str) -> Result<bool, Failure> {
        loop {
            let Some(current) =
                cluster.get(self.address).await?.filter(|lease| lease.text("/spec/holderIdentity") == self.holder())
            else {
                return Ok(false);
            };
            match self.write(cluster, Some(current), holder).await {
                Err(failure) if failure.is_conflict() => {}
                written => return written.map(|_| true),
            }
        }
    }

    async fn write(&self, cluster: &Cluster, current: Option<Value>, holder: &str) -> Result<Value, Failure> {
        // The API takes exactly six fractional digits.
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": format!("{:.6}", Timestamp::now())});
        match current {
            Some(mut lease) => {
                json::set(&mut lease, &["spec"], spec);
                cluster.replace(self.address, &lease).await
            }
            None => {
                let metadata =
                    json!({"name": self.address.name, "labels": {"app.kubernetes.io/managed-by": "keystrap"}});
                cluster.create(self.address, &json!({"apiVersion": LEASE.api_version(), "kind": LEASE.kind, "metadata": metadata, "spec": spec})).await
            }
        }
    }

    fn holder(&self) -> &str {
        &self.cluster.shared.holder
    }

    fn lost(&self) -> Error {
        Error::Failed(format!("another run has taken over {}", self.address.located()))
    }
}

impl Cluster {
    /// Gives back what an interrupted run still holds.
    pub(crate) async fn release_leases(&self) {
        let cluster = self.briefly();
        for address in self.shared.leases.take() {
            let _ = timeout(RELEASE_WITHIN, Lease { cluster: &cluster, address: &address }.release(&cluster)).await;
        }
    }
}
