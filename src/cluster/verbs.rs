//! The API's verbs.

use kube::core::ListMeta;
use kube::core::params::{DeleteParams, Preconditions};
use serde_json::Value;

use super::client::Cluster;
use super::failure::Failure;
use super::request::{Filter, Request};
use crate::objects::kind::Kind;
use crate::objects::{Address, PatchType, typed};

impl Cluster {
    pub(crate) async fn get(&self, address: &Address) -> Result<Option<Value>, Failure> {
        absent_as_none(self.call(&Request::get(address)).await)
    }

    pub(crate) async fn list(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: &Filter,
    ) -> Result<Vec<Value>, Failure> {
        let mut all = Vec::new();
        self.visit(kind, namespace, filter, &mut |object| all.push(object))
            .await?;
        Ok(all)
    }

    /// Lists page by page, so that a large namespace needs little memory. Returns the list's version.
    pub(crate) async fn visit(
        &self,
        kind: &Kind,
        namespace: &str,
        filter: &Filter,
        each: &mut dyn FnMut(Value),
    ) -> Result<String, Failure> {
        let mut token = None;
        loop {
            let mut page = self
                .call(&Request::list(kind, namespace, filter, token))
                .await?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                items.into_iter().for_each(&mut *each);
            }
            let metadata: ListMeta = typed(&page["metadata"]).unwrap_or_default();
            token = metadata.continue_.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(metadata.resource_version.unwrap_or_default());
            }
        }
    }

    pub(crate) async fn create(&self, address: &Address, object: &Value) -> Result<Value, Failure> {
        self.call(&Request::create(address, object)).await
    }

    pub(crate) async fn replace(
        &self,
        address: &Address,
        object: &Value,
    ) -> Result<Value, Failure> {
        self.call(&Request::replace(address, object)).await
    }

    pub(crate) async fn patch(
        &self,
        address: &Address,
        kind: PatchType,
        patch: &Value,
    ) -> Result<Value, Failure> {
        self.call(&Request::patch(address, kind, patch)).await
    }

    /// Server-side apply, taking back any field that someone else has changed.
    pub(crate) async fn apply(&self, address: &Address, object: &Value) -> Result<Value, Failure> {
        self.call(&Request::apply(address, object, false)).await
    }

    /// The same, without storing anything.
    pub(crate) async fn rehearse_apply(
        &self,
        address: &Address,
        object: &Value,
    ) -> Result<Value, Failure> {
        self.call(&Request::apply(address, object, true)).await
    }

    /// Deletes the object if it still has this version. Tells whether it is gone.
    pub(crate) async fn delete_version(
        &self,
        address: &Address,
        version: &str,
    ) -> Result<bool, Failure> {
        let preconditions = Preconditions {
            resource_version: Some(version.to_owned()),
            uid: None,
        };
        match self
            .call(&Request::delete(
                address,
                &DeleteParams::background().preconditions(preconditions),
            ))
            .await
        {
            Err(failure) if failure.is_conflict() => Ok(false),
            outcome => absent_as_none(outcome).and(Ok(true)),
        }
    }

    /// Deletes the object with this UID, and not one that has since taken its name. Tells whether there was one.
    pub(crate) async fn delete_exactly(
        &self,
        address: &Address,
        uid: &str,
        orphan: bool,
    ) -> Result<bool, Failure> {
        let params = if orphan {
            DeleteParams::orphan()
        } else {
            DeleteParams::background()
        };
        let params = params.preconditions(Preconditions {
            resource_version: None,
            uid: Some(uid.to_owned()),
        });
        match self.call(&Request::delete(address, &params)).await {
            Err(failure) if failure.is_conflict() => Ok(false),
            outcome => Ok(absent_as_none(outcome)?.is_some()),
        }
    }

    /// Asks for the pod with this UID to go, as far as its disruption budget allows. False if nothing came of that:
    /// the pod is gone or another has its name, or the API server has lost a race for the budget.
    pub(crate) async fn evict(&self, pod: &Address, uid: &str) -> Result<bool, Failure> {
        match self.call(&Request::evict(pod, uid)).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.is_not_found() || failure.is_conflict() => Ok(false),
            Err(failure) => Err(failure),
        }
    }
}

pub(super) fn absent_as_none(outcome: Result<Value, Failure>) -> Result<Option<Value>, Failure> {
    match outcome {
        Err(failure) if failure.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
