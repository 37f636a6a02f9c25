//! The `caBundle` fields of webhook configurations, CRDs and APIServices.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::cluster::{Cluster, FIELD_MANAGER, Failure};
use crate::json::{self, Fields};
use crate::objects::Address;
use crate::objects::kind::{API_SERVICE, CRD, Kind};

/// Each bundle that the object has or should have, by the JSON pointer of the map that holds it.
pub(crate) fn bundles(kind: &Kind, object: &Value) -> BTreeMap<String, Vec<u8>> {
    let places: Vec<String> = if kind.is(CRD) {
        vec!["/spec/conversion/webhook/clientConfig".to_owned()]
    } else if kind.is(API_SERVICE) {
        object.at("/spec/service").is_object().then(|| "/spec".to_owned()).into_iter().collect()
    } else {
        (0..object.items("/webhooks").len()).map(|index| format!("/webhooks/{index}/clientConfig")).collect()
    };
    let bundle = |place: &str| BASE64_STANDARD.decode(object.at(place).text("/caBundle")).unwrap_or_default();
    places
        .into_iter()
        .filter(|place| object.at(place).is_object())
        .map(|place| (place.clone(), bundle(&place)))
        .collect()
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
pub(crate) async fn replace(cluster: &Cluster, address: &Address, object: &Value) -> Result<Value, Failure> {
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
