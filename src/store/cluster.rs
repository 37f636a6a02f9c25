//! Records as Secrets, ConfigMaps and objects with a `caBundle`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::{Edit, Record, injection};
use crate::cluster::{Cluster, Failure};
use crate::error::Result;
use crate::json::{self, Fields};
use crate::objects::Address;
use crate::objects::PatchType;
use crate::objects::kind::{CONFIG_MAP, SECRET};

const TLS_TYPE: &str = "kubernetes.io/tls";

pub(super) async fn read(cluster: &Cluster, address: &Address) -> Result<Option<Record>> {
    Ok(cluster.get(address).await?.map(|object| record(address, object)))
}

pub(super) async fn write(
    cluster: &Cluster,
    address: &Address,
    current: Option<&Record>,
    edit: &Edit,
) -> Result<Option<Record>> {
    let written = match current {
        None => cluster.create(address, &new_object(address, edit)).await,
        Some(Record { object: Some(object), .. }) => inject(cluster, address, object.clone(), edit).await,
        Some(current) => {
            let mut patch = changes(address, edit);
            patch["metadata"]["resourceVersion"] = current.version.as_str().into();
            cluster.patch(address, PatchType::Merge, &patch).await
        }
    };
    match written {
        Ok(object) => Ok(Some(record(address, object))),
        // The write that came first may be our own, whose answer was lost.
        Err(failure) if failure.is_conflict() => Ok(read(cluster, address).await?.filter(|stored| {
            let mut rest = edit.clone();
            rest.reduce(Some(stored));
            rest.is_empty() && edit.applied_to(current).data == stored.data
        })),
        Err(failure) if failure.is_not_found() && current.is_some() => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}

pub(super) async fn delete(cluster: &Cluster, address: &Address, current: &Record) -> Result<bool> {
    match cluster.delete(address, json!({"resourceVersion": current.version}), false).await {
        Err(failure) if failure.is_conflict() => Ok(false),
        outcome => Ok(outcome.map(|_| true)?),
    }
}

fn record(address: &Address, object: Value) -> Record {
    let decoded = |field: &str| {
        object.strings(field).into_iter().map(|(key, text)| (key, BASE64_STANDARD.decode(text).unwrap_or_default()))
    };
    let mut record = Record {
        version: object.resource_version().to_owned(),
        labels: object.strings("/metadata/labels"),
        annotations: object.strings("/metadata/annotations"),
        immutable: object["immutable"] == true,
        is_tls: object["type"] == TLS_TYPE,
        ..Record::default()
    };
    if address.kind.is(SECRET) {
        record.data.extend(decoded("/data"));
    } else if address.kind.is(CONFIG_MAP) {
        record.data.extend(
            decoded("/binaryData")
                .chain(object.strings("/data").into_iter().map(|(key, text)| (key, text.into_bytes()))),
        );
    } else {
        record.data = injection::bundles(address.kind, &object);
        record.object = Some(object);
    }
    record
}

/// The edit as a JSON merge patch.
fn changes(address: &Address, edit: &Edit) -> Value {
    let is_secret = address.kind.is(SECRET);
    let encode = |bytes: &Vec<u8>| {
        if is_secret { BASE64_STANDARD.encode(bytes) } else { String::from_utf8_lossy(bytes).into_owned() }
    };
    let data: Map<String, Value> =
        edit.data.iter().map(|(key, bytes)| (key.clone(), bytes.as_ref().map(encode).into())).collect();
    let mut patch = json!({"metadata": {"labels": edit.labels, "annotations": edit.annotations}, "data": data});
    if !is_secret {
        // A ConfigMap can't have one key as both text and binary.
        patch["binaryData"] = Value::Object(edit.data.keys().map(|key| (key.clone(), Value::Null)).collect());
    }
    patch
}

fn new_object(address: &Address, edit: &Edit) -> Value {
    let mut edit = edit.clone();
    edit.reduce(None);
    let changes = changes(address, &edit);
    let mut object = json!({"apiVersion": "v1", "kind": address.kind.kind, "metadata": changes["metadata"], "data": changes["data"]});
    object["metadata"]["name"] = address.name.as_str().into();
    if address.kind.is(SECRET) {
        object["type"] =
            if ["tls.crt", "tls.key"].iter().all(|key| edit.data.contains_key(*key)) { TLS_TYPE } else { "Opaque" }
                .into();
    }
    object
}

async fn inject(cluster: &Cluster, address: &Address, mut object: Value, edit: &Edit) -> Result<Value, Failure> {
    for (place, bundle) in &edit.data {
        injection::set_bundle(address.kind, &mut object, place, bundle.as_deref().unwrap_or_default());
    }
    for (key, value) in &edit.annotations {
        json::set(&mut object, &["metadata", "annotations", key], json!(value));
    }
    injection::replace(cluster, address, &object).await
}
