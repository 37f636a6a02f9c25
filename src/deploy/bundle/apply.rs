//! Server-side apply, in the order in which objects depend on each other.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use super::error::BundleError;
use super::inventory::Entry;
use super::outstanding::{Seen, has_lasting_health};
use super::{fields, issued};
use crate::cluster::{CONCURRENCY, Cluster, Failure};
use crate::deploy::rollout::waiting::{self, Target};
use crate::error::Result;
use crate::json::{self, Fields};
use crate::lifecycle::{Attempt, Context};
use crate::objects::kind::{self, API_SERVICE, CRD, KindRef, SECRET};
use crate::objects::{Address, ObjectRef, PatchType};
use crate::plan::manifest::Manifest;
use crate::store::LostRaces;

pub(crate) struct Order {
    pub(crate) manifest: Manifest,
    pub(crate) live: Option<Value>,
    pub(crate) reason: &'static str,
    pub(crate) message: &'static str,
    pub(crate) terms: Terms,
}

/// What a bundle asks beyond a plain apply.
#[derive(Default)]
pub(crate) struct Terms {
    /// Take over the fields of whoever applied the object before.
    pub(super) adopts: bool,
    /// The keys that another component writes.
    pub(super) issued_keys: BTreeSet<String>,
    /// Delete the object first.
    pub(super) replaces: bool,
}

impl Order {
    pub(super) fn body_over(&self, live: &Value) -> Value {
        let mut body = self.manifest.body.clone();
        // So that only the object whose owner was checked is changed.
        json::set(&mut body, &["metadata", "uid"], live.uid().into());
        if !self.terms.issued_keys.is_empty() {
            issued::keep_live(&mut body, live, &self.terms.issued_keys);
            json::set(
                &mut body,
                &["metadata", "resourceVersion"],
                live.resource_version().into(),
            );
        }
        body
    }
}

/// A token follows its account, and a kind follows the APIService that serves it.
fn stage_among(manifest: &Manifest, api_services: &BTreeSet<String>) -> usize {
    if api_services.contains(manifest.body.text("/apiVersion")) {
        return stage(&KindRef::BuiltIn(API_SERVICE)) + 1;
    }
    let is_token = manifest.body["type"] == "kubernetes.io/service-account-token";
    stage(&Entry::of(manifest).object().kind) + usize::from(is_token)
}

/// Objects of one stage are applied side by side, after all of the stage before.
pub(super) fn stage(named: &KindRef) -> usize {
    use kind::*;
    let early: [&[&Kind]; 3] = [
        &[NAMESPACE, CRD],
        &[
            SERVICE_ACCOUNT,
            ROLE,
            CLUSTER_ROLE,
            SECRET,
            CONFIG_MAP,
            QUOTA,
            LIMIT_RANGE,
            PRIORITY_CLASS,
            RUNTIME_CLASS,
            INGRESS_CLASS,
            CSI_DRIVER,
            STORAGE_CLASS,
            VOLUME,
            NETWORK_POLICY,
        ],
        &[ROLE_BINDING, CLUSTER_ROLE_BINDING, SERVICE, CLAIM],
    ];
    // A webhook would block the very objects that serve it. Custom objects follow their controllers, and so are removed before them.
    let late = [
        VALIDATING_WEBHOOK,
        MUTATING_WEBHOOK,
        API_SERVICE,
        ADMISSION_BINDING,
    ];
    let is_among = |kinds: &[&Kind]| kinds.iter().any(|kind| named.is(kind));
    let usual = if is_among(&late) {
        5
    } else if matches!(named, KindRef::BuiltIn(_)) {
        3
    } else {
        4
    };
    early
        .iter()
        .position(|kinds| is_among(kinds))
        .unwrap_or(usual)
}

/// A Secret's `stringData` is moved into `data`, the field that the server keeps track of.
pub(crate) fn prepared(manifest: &Manifest) -> Manifest {
    let mut manifest = manifest.clone();
    if manifest.object.kind.is(SECRET)
        && let Some(Value::Object(texts)) = manifest
            .body
            .as_object_mut()
            .and_then(|body| body.remove("stringData"))
    {
        for (key, value) in texts {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            json::set(
                &mut manifest.body,
                &["data", &key],
                BASE64_STANDARD.encode(text).into(),
            );
        }
    }
    manifest
}

/// Gives the objects whose health the API server's answers have settled.
pub(crate) async fn in_stages(mut orders: Vec<Order>, context: &Context) -> Result<Seen> {
    for Manifest { object, body } in orders.iter().map(|order| &order.manifest) {
        if !object.kind.may_be_custom() && context.cluster()?.resolve(&object.kind).await?.is_none()
        {
            let kind = body.text("/kind").to_owned();
            let api_version = body.text("/apiVersion").to_owned();
            return Err(BundleError::UnknownKind {
                object: object.clone(),
                kind,
                api_version,
            }
            .into());
        }
    }
    let api_services: BTreeSet<String> = orders
        .iter()
        .filter(|order| order.manifest.object.kind.is(API_SERVICE))
        .map(|order| {
            ["/spec/group", "/spec/version"]
                .map(|field| order.manifest.body.text(field))
                .join("/")
        })
        .collect();
    let stage = |order: &Order| stage_among(&order.manifest, &api_services);
    orders.sort_by_key(stage);
    let mut seen = Seen::new();
    for group in orders.chunk_by(|left, right| stage(left) == stage(right)) {
        let mut applying = futures::stream::iter(group)
            .map(|order| one(order, context))
            .buffer_unordered(CONCURRENCY);
        while let Some(settled) = applying.try_next().await? {
            seen.extend(settled);
        }
        let definitions = group
            .iter()
            .map(|order| &order.manifest.object)
            .filter(|object| object.kind.is(CRD) && !context.options.dry_run);
        let definitions: Vec<Target> = definitions.cloned().map(Target::Named).collect();
        if !definitions.is_empty() {
            waiting::until_ready(&definitions, &context.aside()).await?;
        }
    }
    Ok(seen)
}

async fn one(order: &Order, context: &Context) -> Result<Option<(ObjectRef, Target)>> {
    let cluster = context.cluster()?;
    let object = &order.manifest.object;
    let action = if order.live.is_some() {
        "updated"
    } else {
        "created"
    };
    if context.options.dry_run {
        match cluster.locate(object).await? {
            Some(address) => context.changed(action, &address, order.reason, order.message),
            None => context.record(
                action,
                object,
                &object.namespace,
                order.reason,
                order.message,
            ),
        }
        return Ok(None);
    }
    // Discovery lags an established CRD by a moment.
    let address = context
        .poll(&object.to_string(), async || {
            Ok(match cluster.locate(object).await? {
                Some(address) => Attempt::Done(address),
                None => Attempt::NotYet("the API server does not serve its kind".to_owned()),
            })
        })
        .await?;
    if let Some(live) = order
        .live
        .as_ref()
        .filter(|live| live.is_terminating() || order.terms.replaces)
    {
        if order.terms.replaces {
            cluster.delete_exactly(&address, live.uid(), false).await?;
        }
        waiting::until_gone(vec![(object.clone(), Some(live.uid().to_owned()))], context).await?;
    }
    // A CRD stays established while it gains a version, which is served only a moment after discovery lists it.
    let apply = async || {
        let outcome = match &order.live {
            Some(live) if !live.is_terminating() && !order.terms.replaces => {
                update(order, &address, live.clone(), context).await?
            }
            _ => cluster.apply(&address, &order.manifest.body).await,
        };
        match outcome {
            Err(failure) if object.kind.may_be_custom() && failure.is_unserved() => Ok(
                Attempt::NotYet("the API server does not serve its version".to_owned()),
            ),
            outcome => Ok(Attempt::Done(outcome?)),
        }
    };
    let applied = context.poll(&object.to_string(), apply).await?;
    if order
        .live
        .as_ref()
        .is_none_or(|live| live.resource_version() != applied.resource_version())
    {
        context.changed(action, &address, order.reason, order.message);
    }
    if !has_lasting_health(&order.manifest, &applied) {
        return Ok(None);
    }
    Ok(Some((
        object.clone(),
        Target::seen_as(&order.manifest, &address, &applied),
    )))
}

/// Both writes may rest on what was read, so after a lost race that is read again.
async fn update(
    order: &Order,
    address: &Address,
    mut live: Value,
    context: &Context,
) -> Result<Result<Value, Failure>> {
    let cluster = context.cluster()?;
    let mut races = LostRaces::default();
    loop {
        let outcome = match fields::before_apply(&order.manifest.body, &live, order.terms.adopts) {
            Some(entries) => apply_owning(&entries, order, address, &live, cluster).await,
            None => cluster.apply(address, &order.body_over(&live)).await,
        };
        let conflict = match outcome {
            Err(failure) if failure.is_conflict() => failure,
            outcome => return Ok(outcome),
        };
        races.back_off().await?;
        live = cluster
            .get(address)
            .await?
            .filter(|now| now.uid() == live.uid())
            .ok_or(conflict)?;
    }
}

/// If a field that would go can't be removed, such as a claim's class, the earlier owners get theirs back.
async fn apply_owning(
    entries: &[Value],
    order: &Order,
    address: &Address,
    live: &Value,
    cluster: &Cluster,
) -> Result<Value, Failure> {
    let set_owners = async |entries: &[Value], object: &Value| {
        let patch = json!({"metadata": {"managedFields": entries, "resourceVersion": object.resource_version()}});
        cluster.patch(address, PatchType::Merge, &patch).await
    };
    let taken = set_owners(entries, live).await?;
    match cluster.apply(address, &order.body_over(&taken)).await {
        Err(failure) if !failure.immutable_fields.is_empty() => {
            let current = cluster.get(address).await?.ok_or(failure)?;
            let restored = set_owners(live.items("/metadata/managedFields"), &current).await?;
            cluster.apply(address, &order.body_over(&restored)).await
        }
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(api_version: &str, kind: &str, mut body: Value) -> Manifest {
        body["apiVersion"] = api_version.into();
        body["kind"] = kind.into();
        body["metadata"] = json!({"name": "a"});
        Manifest::from_document(body, "ns").unwrap().remove(0)
    }

    #[test]
    fn an_object_is_applied_after_those_that_it_needs() {
        let of = |api_version: &str, kind: &str| manifest(api_version, kind, json!({}));
        let token = manifest(
            "v1",
            "Secret",
            json!({"type": "kubernetes.io/service-account-token"}),
        );
        let rbac = "rbac.authorization.k8s.io/v1";
        let served = BTreeSet::from(["served.example.com/v1".to_owned()]);
        for (earlier, later) in [
            (of("v1", "Namespace"), of("v1", "ServiceAccount")),
            (of("v1", "ServiceAccount"), token),
            (of(rbac, "Role"), of(rbac, "RoleBinding")),
            (of("v1", "Service"), of("apps/v1", "Deployment")),
            (of("apps/v1", "Deployment"), of("example.com/v1", "Widget")),
            (
                of("example.com/v1", "Widget"),
                of(
                    "admissionregistration.k8s.io/v1",
                    "ValidatingWebhookConfiguration",
                ),
            ),
            (
                of("apiregistration.k8s.io/v1", "APIService"),
                of("served.example.com/v1", "Widget"),
            ),
        ] {
            assert!(
                stage_among(&earlier, &served) < stage_among(&later, &served),
                "{} before {}",
                earlier.object,
                later.object
            );
        }
    }

    #[test]
    fn only_a_secrets_string_data_moves_into_data() {
        let body = json!({"data": {"a": "b2xk", "b": "b2xk"}, "stringData": {"b": "new", "c": 1}});
        let moved = json!({"data": {"a": "b2xk", "b": "bmV3", "c": "MQ=="}});
        for (api_version, kind, expected) in [
            ("v1", "Secret", moved),
            ("example.com/v1", "Widget", body.clone()),
        ] {
            let prepared = prepared(&manifest(api_version, kind, body.clone()));
            assert_eq!(prepared.body, manifest(api_version, kind, expected).body);
        }
    }
}
