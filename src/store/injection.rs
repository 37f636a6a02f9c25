//! The `caBundle` fields of webhook configurations, CRDs and APIServices.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIServiceSpec;
use serde_json::Value;

use crate::cluster::{Cluster, FIELD_MANAGER, Failure};
use crate::json::{self, Fields};
use crate::objects::kind::{API_SERVICE, CRD, Kind};
use crate::objects::{Address, Malformed, typed};

/// Each bundle that the object has or should have, by the JSON pointer of the map that holds it.
pub(crate) fn bundles(kind: &Kind, object: &Value) -> Result<BTreeMap<String, Vec<u8>>, Malformed> {
    let mut bundles = BTreeMap::new();
    if kind.is(API_SERVICE) {
        let spec: APIServiceSpec = typed(&object["spec"])?;
        if spec.service.is_some() {
            bundles.insert("/spec".to_owned(), spec.ca_bundle.unwrap_or_default().0);
        }
        return Ok(bundles);
    }
    let places: Vec<String> = if kind.is(CRD) {
        vec!["/spec/conversion/webhook/clientConfig".to_owned()]
    } else {
        (0..object.items("/webhooks").len())
            .map(|index| format!("/webhooks/{index}/clientConfig"))
            .collect()
    };
    for place in places {
        if let Some(config) = object.pointer(&place) {
            bundles.insert(
                place,
                typed::<WebhookClientConfig>(config)?
                    .ca_bundle
                    .unwrap_or_default()
                    .0,
            );
        }
    }
    Ok(bundles)
}

pub(crate) fn set_bundle(kind: &Kind, object: &mut Value, place: &str, bundle: &[u8]) {
    if let Some(Value::Object(holder)) = object.pointer_mut(place) {
        holder.insert("caBundle".to_owned(), BASE64_STANDARD.encode(bundle).into());
        if kind.is(API_SERVICE) {
            // The API server refuses it beside a bundle.
            holder.remove("insecureSkipTLSVerify");
        }
    }
}

/// Writes the object back whole, since `update` is all that charts grant on these kinds.
///
/// If someone applies the object server-side, as Helm 4 does, our claim on the fields is then given
/// up. Else their next apply would fail with a conflict wherever they render an empty `caBundle`.
pub(crate) async fn replace(
    cluster: &Cluster,
    address: &Address,
    object: &Value,
) -> Result<Value, Failure> {
    let written = cluster.replace(address, object).await?;
    let managers = written.items("/metadata/managedFields");
    let others: Vec<Value> = managers
        .iter()
        .filter(|entry| entry["manager"] != FIELD_MANAGER || entry["operation"] != "Update")
        .cloned()
        .collect();
    if others.len() == managers.len() || !others.iter().any(|entry| entry["operation"] == "Apply") {
        return Ok(written);
    }
    let mut disowned = written.clone();
    json::set(&mut disowned, &["metadata", "managedFields"], others.into());
    match cluster.replace(address, &disowned).await {
        Err(failure) if failure.is_conflict() => Ok(written),
        outcome => outcome,
    }
}
