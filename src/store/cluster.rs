//! Records as Secrets, ConfigMaps and objects with a `caBundle`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::{Value, json};

use super::{injection, ownership};
use crate::clock::Time;
use crate::cluster::{Cluster, FIELD_MANAGER, Failure};
use crate::error::Result;
use crate::json;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::typed;
use crate::objects::{Address, Edit, Owner, PatchType, Record, TLS_TYPE};
use crate::secret::SecretBytes;

pub(super) async fn read(cluster: &Cluster, address: &Address) -> Result<Option<Record>> {
    cluster
        .get(address)
        .await?
        .map(|object| record(address, object))
        .transpose()
}

pub(super) async fn write(
    cluster: &Cluster,
    address: &Address,
    current: Option<&Record>,
    edit: &Edit,
) -> Result<Option<Record>> {
    let disowned = current
        .and_then(|record| record.disowned.clone())
        .filter(|_| edit.disowns);
    let written = match current {
        None => cluster.create(address, &new_object(address, edit)).await,
        Some(Record {
            object: Some(object),
            ..
        }) => {
            let mut object = object.clone();
            if let Some(fields) = disowned {
                object["metadata"]["managedFields"] = fields;
            }
            inject(cluster, address, object, edit).await
        }
        Some(current) => {
            let mut patch = changes(address, edit);
            patch["metadata"]["resourceVersion"] = current.version.as_str().into();
            if let Some(fields) = disowned {
                patch["metadata"]["managedFields"] = fields;
            }
            cluster.patch(address, PatchType::Merge, &patch).await
        }
    };
    match written {
        Ok(object) => Ok(Some(record(address, object)?)),
        // The write that came first may be our own, whose answer was lost.
        Err(failure) if failure.is_conflict() => {
            Ok(read(cluster, address).await?.filter(|stored| {
                let mut rest = edit.clone();
                rest.reduce(Some(stored));
                rest.is_empty() && edit.applied_to(current).data == stored.data
            }))
        }
        Err(failure) if failure.is_not_found() && current.is_some() => Ok(None),
        Err(failure) => Err(failure.into()),
    }
}

fn record(address: &Address, object: Value) -> Result<Record> {
    let mut record = Record {
        disowned: ownership::disowned(&object["metadata"]),
        ..Record::default()
    };
    let metadata: ObjectMeta = if address.kind.is(SECRET) {
        let secret: Secret = typed(&object)?;
        record.data.extend(
            secret
                .data
                .into_iter()
                .flatten()
                .map(|(key, bytes)| (key, bytes.0.into())),
        );
        record.immutable = secret.immutable == Some(true);
        record.secret_type = secret.type_;
        secret.metadata
    } else if address.kind.is(CONFIG_MAP) {
        let config_map: ConfigMap = typed(&object)?;
        record.data.extend(
            config_map
                .binary_data
                .into_iter()
                .flatten()
                .map(|(key, bytes)| (key, bytes.0.into())),
        );
        record.data.extend(
            config_map
                .data
                .into_iter()
                .flatten()
                .map(|(key, text)| (key, text.into())),
        );
        record.immutable = config_map.immutable == Some(true);
        config_map.metadata
    } else {
        let metadata = typed(&object["metadata"])?;
        let bundles = injection::bundles(address.kind, &object)?.into_iter();
        record
            .data
            .extend(bundles.map(|(place, bundle)| (place, bundle.into())));
        record.object = Some(object);
        metadata
    };
    let by_others = metadata
        .managed_fields
        .iter()
        .flatten()
        .filter(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER));
    let times = by_others
        .filter_map(|entry| entry.time.as_ref())
        .chain(&metadata.creation_timestamp);
    record.touched_at = times.map(Time::from).max();
    record.created_at = metadata.creation_timestamp.as_ref().map(Time::from);
    let owner = |reference: OwnerReference| Owner {
        name: format!("{}/{}", reference.kind, reference.name),
        is_controller: reference.controller == Some(true),
    };
    record.owners = metadata
        .owner_references
        .into_iter()
        .flatten()
        .map(owner)
        .collect();
    record.version = metadata.resource_version.unwrap_or_default();
    record.uid = metadata.uid.unwrap_or_default();
    record.labels = metadata.labels.unwrap_or_default();
    record.annotations = metadata.annotations.unwrap_or_default();
    Ok(record)
}

/// The edit as a JSON merge patch.
fn changes(address: &Address, edit: &Edit) -> Value {
    let mut patch = json!({"metadata": {"labels": edit.labels, "annotations": edit.annotations}});
    for (key, bytes) in &edit.data {
        let bytes = bytes.as_ref().map(SecretBytes::expose);
        let encoded = || json!(bytes.map(|bytes| BASE64_STANDARD.encode(bytes)));
        if address.kind.is(SECRET) {
            patch["data"][key] = encoded();
            continue;
        }
        // A ConfigMap holds a key either as text or as binary, so the other place is cleared.
        (patch["data"][key], patch["binaryData"][key]) = match bytes.map(str::from_utf8) {
            Some(Ok(text)) => (text.into(), Value::Null),
            Some(Err(_)) | None => (Value::Null, encoded()),
        };
    }
    patch
}

fn new_object(address: &Address, edit: &Edit) -> Value {
    let mut edit = edit.clone();
    edit.reduce(None);
    let mut object = changes(address, &edit);
    for field in ["data", "binaryData"] {
        if let Some(Value::Object(entries)) = object.get_mut(field) {
            entries.retain(|_, value| !value.is_null());
        }
    }
    object["apiVersion"] = "v1".into();
    object["kind"] = address.kind.kind.into();
    object["metadata"]["name"] = address.name.as_str().into();
    if address.kind.is(SECRET) {
        let holds_pair = edit.data.contains_key("tls.crt") && edit.data.contains_key("tls.key");
        let usual = if holds_pair { TLS_TYPE } else { "Opaque" };
        object["type"] = edit.secret_type.as_deref().unwrap_or(usual).into();
    }
    object
}

async fn inject(
    cluster: &Cluster,
    address: &Address,
    mut object: Value,
    edit: &Edit,
) -> Result<Value, Failure> {
    for (place, bundle) in &edit.data {
        injection::set_bundle(
            address.kind,
            &mut object,
            place,
            bundle.as_ref().map(SecretBytes::expose).unwrap_or_default(),
        );
    }
    for (key, value) in &edit.annotations {
        json::set(&mut object, &["metadata", "annotations", key], json!(value));
    }
    injection::replace(cluster, address, &object).await
}
