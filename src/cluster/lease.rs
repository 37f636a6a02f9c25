//! A Lease, so that only one run at a time restarts a workload or runs Helm on a release.
//!
//! The API server enforces nothing about Leases. Safety comes from writing by compare-and-swap, and
//! from timing silence on our own clock, which no skew can upset: a rival waits longer for a
//! renewal than the holder goes on without one.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::client::Cluster;
use crate::clock::{HOUR, Time};
use crate::digest::fingerprint;
use crate::error::{Cause, Class, Result};
use crate::json::{self, Fields};
use crate::objects::kind::LEASE;
use crate::objects::{Address, typed};

const DURATION_SECONDS: i32 = 10;
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// Of the two seconds that are left until a rival takes over, Helm may need one to stop.
const GIVE_UP_AFTER: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_millis(500);
const RELEASE_WITHIN: Duration = Duration::from_millis(600);

#[derive(Debug, thiserror::Error)]
pub(crate) enum LeaseError {
    #[error("timed out: {} is held by another run ({holder})", lease.located())]
    Held { lease: Address, holder: String },
    #[error("another run has taken over {}", lease.located())]
    TakenOver { lease: Address },
    #[error(
        "{} could not be renewed for {}s, so the work under it has stopped before another run can take it over",
        lease.located(),
        GIVE_UP_AFTER.as_secs()
    )]
    Lapsed { lease: Address },
}

impl Cause for LeaseError {
    fn class(&self) -> Class {
        match self {
            Self::Held { .. } => Class::TimedOut,
            Self::TakenOver { .. } | Self::Lapsed { .. } => Class::Failed,
        }
    }
}

/// How work under a Lease has ended.
pub(crate) enum Tenure<T> {
    Completed(T),
    /// The work was never begun, or was cut off.
    Denied(LeaseError),
}

impl<T> Tenure<T> {
    pub(crate) fn completed(self) -> Result<T> {
        match self {
            Self::Completed(outcome) => Ok(outcome),
            Self::Denied(why) => Err(why.into()),
        }
    }
}

/// The Lease that guards the object of this kind and name.
pub(crate) fn address(kind: &str, namespace: &str, name: &str) -> Address {
    let name = if name.len() > 200 {
        fingerprint([name])
    } else {
        name.to_owned()
    };
    Address::new(LEASE, namespace, &format!("keystrap-{kind}-{name}"))
}

pub(crate) struct Lease<'a> {
    cluster: &'a Cluster,
    address: &'a Address,
    annotations: BTreeMap<String, String>,
}

impl<'a> Lease<'a> {
    pub(crate) fn new(cluster: &'a Cluster, address: &'a Address) -> Self {
        Self {
            cluster,
            address,
            annotations: BTreeMap::new(),
        }
    }

    /// They are set with every write, and stay once the Lease is released.
    pub(crate) fn annotated(self, annotations: BTreeMap<String, String>) -> Self {
        Self {
            annotations,
            ..self
        }
    }

    /// Waits for the Lease until `limit`, then does `work` for as long as it can be renewed.
    pub(crate) async fn hold<T>(
        &self,
        limit: Instant,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Tenure<T>> {
        self.cluster
            .shared
            .leases
            .borrow_mut()
            .insert(self.address.clone());
        let acquired_at = match self.acquire(limit).await? {
            Tenure::Completed(when) => when,
            Tenure::Denied(why) => return Ok(Tenure::Denied(why)),
        };
        tracing::info!(progress = self.address.name, done = true);
        let outcome = tokio::select! {
            // A process that wakes from a long stop must notice that before it does any more work.
            biased;
            lost = self.keep(acquired_at) => Ok(Tenure::Denied(lost)),
            outcome = work => outcome.map(Tenure::Completed),
        };
        self.release(&self.cluster.briefly()).await;
        outcome
    }

    /// Proves that the Lease is still ours, and renews it. Call it right before a step that needs it.
    pub(crate) async fn confirm(&self) -> Result<()> {
        if self.rewrite(self.cluster, self.holder()).await? {
            Ok(())
        } else {
            Err(LeaseError::TakenOver {
                lease: self.address.clone(),
            }
            .into())
        }
    }

    /// Gives the moment just before the write that took it.
    async fn acquire(&self, limit: Instant) -> Result<Tenure<Instant>> {
        let mut version = String::new();
        let mut unchanged_since = Instant::now();
        loop {
            let current = self.cluster.get(self.address).await?;
            let seen = current.as_ref().unwrap_or(&Value::Null);
            if version != seen.resource_version() {
                version = seen.resource_version().to_owned();
                unchanged_since = Instant::now();
            }
            let spec: LeaseSpec = typed(&seen["spec"])?;
            let holder = spec.holder_identity.unwrap_or_default();
            let duration = Duration::from_secs(
                spec.lease_duration_seconds
                    .unwrap_or(0)
                    .unsigned_abs()
                    .into(),
            );
            let is_ancient = spec
                .renew_time
                .is_some_and(|renewed| Time::now().since(Time(renewed.0.as_second())) > HOUR);
            if holder.is_empty()
                || holder == self.holder()
                || unchanged_since.elapsed() >= duration
                || is_ancient
            {
                let started = Instant::now();
                // After a slow write too little of the Lease's time is left, so it is written again.
                let is_taken = self.write(self.cluster, current, self.holder()).await?;
                if is_taken && (started.elapsed() < RENEW_EVERY || Instant::now() >= limit) {
                    return Ok(Tenure::Completed(started));
                }
                continue;
            }
            if Instant::now() >= limit {
                return Ok(Tenure::Denied(LeaseError::Held {
                    lease: self.address.clone(),
                    holder,
                }));
            }
            tracing::info!(
                progress = self.address.name,
                "{} is held by another run ({holder})",
                self.address.located()
            );
            sleep(POLL).await;
        }
    }

    /// Ends once someone else has the Lease, or soon could. A rival may well reach an API server that we can't.
    async fn keep(&self, mut renewed_at: Instant) -> LeaseError {
        let lease = self.address.clone();
        let cluster = self.cluster.briefly();
        let mut next_try = renewed_at + RENEW_EVERY;
        loop {
            sleep_until(next_try).await;
            let started = Instant::now();
            let end = renewed_at + GIVE_UP_AFTER;
            if started >= end {
                return LeaseError::Lapsed { lease };
            }
            match timeout_at(end, self.rewrite(&cluster, self.holder())).await {
                Ok(Ok(true)) => (renewed_at, next_try) = (started, started + RENEW_EVERY),
                Ok(Ok(false)) => return LeaseError::TakenOver { lease },
                Ok(Err(_)) => next_try = end.min(started + POLL),
                Err(_) => return LeaseError::Lapsed { lease },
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
    async fn rewrite(&self, cluster: &Cluster, holder: &str) -> Result<bool> {
        loop {
            let Some(current) = cluster.get(self.address).await? else {
                return Ok(false);
            };
            if typed::<LeaseSpec>(&current["spec"])?
                .holder_identity
                .as_deref()
                != Some(self.holder())
            {
                return Ok(false);
            }
            if self.write(cluster, Some(current), holder).await? {
                return Ok(true);
            }
        }
    }

    /// False if someone else wrote first.
    async fn write(&self, cluster: &Cluster, current: Option<Value>, holder: &str) -> Result<bool> {
        let exists = current.is_some();
        let mut lease = current.unwrap_or_else(|| {
            let metadata = json!({"name": self.address.name, "labels": {"app.kubernetes.io/managed-by": "keystrap"}});
            json!({"apiVersion": LEASE.api_version(), "kind": LEASE.kind, "metadata": metadata})
        });
        let spec = LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: Some(DURATION_SECONDS),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        json::set(&mut lease, &["spec"], json!(spec));
        for (name, value) in &self.annotations {
            json::set(
                &mut lease,
                &["metadata", "annotations", name],
                value.as_str().into(),
            );
        }
        let written = if exists {
            cluster.replace(self.address, &lease).await
        } else {
            cluster.create(self.address, &lease).await
        };
        match written {
            Ok(_) => Ok(true),
            Err(failure) if failure.is_conflict() => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }

    fn holder(&self) -> &str {
        &self.cluster.shared.holder
    }
}

impl Cluster {
    /// Gives back what an interrupted run still holds.
    pub(crate) async fn release_leases(&self) {
        let cluster = self.briefly();
        for address in self.shared.leases.take() {
            let _ = timeout(
                RELEASE_WITHIN,
                Lease::new(&cluster, &address).release(&cluster),
            )
            .await;
        }
    }
}
