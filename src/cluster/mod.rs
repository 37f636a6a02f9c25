//! Talking to the Kubernetes API: requests with retries, discovery, watches and Leases.
//!
//! Objects travel as untyped JSON, so that fields this program has never heard of survive a write.

mod connect;
mod discovery;
mod failure;
pub(crate) mod lease;
mod request;
mod retry;
mod watch;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::error::Result;
use crate::json::Fields;
use crate::objects::Address;
use crate::objects::PatchType;
use crate::objects::kind::Kind;
use request::Request;

pub(crate) use connect::Access;
pub(crate) use failure::Failure;
pub(crate) use request::Filter;
pub(crate) use watch::Watch;

/// How many independent requests run at once.
pub(crate) const CONCURRENCY: usize = 16;
pub(crate) const FIELD_MANAGER: &str = "keystrap";
const PAGE_SIZE: &str = "100";

/// A handle on the API server, with its own limits on how long a request may be retried.
#[derive(Clone)]
pub(crate) struct Cluster {
    shared: Rc<Shared>,
    patience: Duration,
    deadline: Option<Instant>,
    /// Whether a 403 is an answer, and not a role binding that has yet to arrive.
    optional: bool,
}

struct Shared {
    config: kube::Config,
    client: RefCell<kube::Client>,
    discovered: RefCell<Vec<&'static Kind>>,
    /// This process as a Lease's holder, and the Leases that it may hold.
    holder: String,
    leases: RefCell<BTreeSet<Address>>,
}

impl Cluster {
    pub(crate) fn new(config: kube::Config) -> Result<Self> {
        let client = RefCell::new(connect::client(&config)?);
        let shared = Shared {
            config,
            client,
            discovered: RefCell::default(),
            holder: lease::holder(),
            leases: RefCell::default(),
        };
        Ok(Self { shared: Rc::new(shared), patience: Duration::from_secs(60), deadline: None, optional: false })
    }

    /// Retries each request for at most `patience`, and never past `deadline`.
    pub(crate) fn within(&self, patience: Duration, deadline: Option<Instant>) -> Self {
        Self { patience, deadline, ..self.clone() }
    }

    /// For requests that RBAC may rightly forbid.
    pub(crate) fn optional(&self) -> Self {
        Self { optional: true, ..self.clone() }
    }

    /// For requests that only add detail, also once the run's time is up.
    pub(crate) fn briefly(&self) -> Self {
        self.within(Duration::from_secs(2), None).optional()
    }

    pub(crate) async fn get(&self, address: &Address) -> Result<Option<Value>, Failure> {
        absent_as_none(self.call(&Request::on(Method::GET, "get", address)).await)
    }

    pub(crate) async fn list(
        &self,
        kind: &'static Kind,
        namespace: &str,
        filter: &Filter,
    ) -> Result<Vec<Value>, Failure> {
        let mut all = Vec::new();
        self.visit(kind, namespace, filter, |object| all.push(object)).await?;
        Ok(all)
    }

    /// Lists page by page, so that a large namespace needs little memory. Returns the list's version.
    pub(crate) async fn visit(
        &self,
        kind: &'static Kind,
        namespace: &str,
        filter: &Filter,
        mut each: impl FnMut(Value),
    ) -> Result<String, Failure> {
        let mut token = String::new();
        loop {
            let request =
                Request::over("list", kind, namespace, filter).query("limit", PAGE_SIZE).query("continue", &token);
            let mut page = self.call(&request).await?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                items.into_iter().for_each(&mut each);
            }
            token = page.text("/metadata/continue").to_owned();
            if token.is_empty() {
                return Ok(page.resource_version().to_owned());
            }
        }
    }

    pub(crate) async fn create(&self, address: &Address, object: &Value) -> Result<Value, Failure> {
        self.call(&Request::create(address).managed().body("application/json", object)).await
    }

    pub(crate) async fn replace(&self, address: &Address, object: &Value) -> Result<Value, Failure> {
        self.call(&Request::on(Method::PUT, "update", address).managed().body("application/json", object)).await
    }

    pub(crate) async fn patch(&self, address: &Address, kind: PatchType, patch: &Value) -> Result<Value, Failure> {
        let content_type = match kind {
            PatchType::Merge => "application/merge-patch+json",
            PatchType::Strategic => "application/strategic-merge-patch+json",
            PatchType::Json => "application/json-patch+json",
        };
        self.call(&Request::on(Method::PATCH, "patch", address).managed().body(content_type, patch)).await
    }

    /// Server-side apply, taking back any field that someone else has changed.
    pub(crate) async fn apply(&self, address: &Address, object: &Value) -> Result<Value, Failure> {
        let request = Request::on(Method::PATCH, "patch", address).managed().query("force", "true");
        self.call(&request.body("application/apply-patch+yaml", object)).await
    }

    /// Deletes only the object that meets the preconditions. Tells whether there was one.
    pub(crate) async fn delete(&self, address: &Address, preconditions: Value, orphan: bool) -> Result<bool, Failure> {
        let options =
            json!({"preconditions": preconditions, "propagationPolicy": if orphan { "Orphan" } else { "Background" }});
        let outcome =
            self.call(&Request::on(Method::DELETE, "delete", address).body("application/json", &options)).await;
        Ok(absent_as_none(outcome)?.is_some())
    }

    /// Deletes the object with this UID, and not one that has since taken its name.
    pub(crate) async fn delete_exactly(&self, address: &Address, uid: &str, orphan: bool) -> Result<bool, Failure> {
        match self.delete(address, json!({"uid": uid}), orphan).await {
            Err(failure) if failure.is_conflict() => Ok(false),
            outcome => outcome,
        }
    }

    /// Asks for the pod with this UID to go, as far as its disruption budget allows.
    pub(crate) async fn evict(&self, pod: &Address, uid: &str) -> Result<(), Failure> {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        match self.call(&Request::eviction(pod).body("application/json", &eviction)).await {
            Err(failure) if !failure.is_not_found() && !failure.is_conflict() => Err(failure),
            _ => Ok(()),
        }
    }
}

fn absent_as_none(outcome: Result<Value, Failure>) -> Result<Option<Value>, Failure> {
    match outcome {
        Err(failure) if failure.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
