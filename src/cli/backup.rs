//! `keystrap backup`: the Secrets that hold what a plan can't make again, ready to be applied in any namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::args::{Output, Shared};
use super::assemble;
use crate::cluster::CONCURRENCY;
use crate::error::{Cause, Class, Result};
use crate::objects::kind::SECRET;
use crate::objects::{Address, Record, TLS_TYPE};
use crate::plan::Draft;
use crate::prose::first_few;
use crate::store::{LostRaces, Store};

/// It holds the data as it once was, and would mislead the next `kubectl apply`.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Debug, thiserror::Error)]
enum BackupError {
    #[error(
        "a backup holds private keys, so it is not printed to a terminal. Pipe it on, as in `keystrap backup | age -r RECIPIENT > backup.age`"
    )]
    Terminal,
    #[error("a backup is of the whole plan, so it takes no --only")]
    Partial,
    #[error("nothing that the plan can't make again is stored in namespace {0}; see -n")]
    Nothing(String),
}

impl Cause for BackupError {
    fn class(&self) -> Class {
        match self {
            Self::Terminal | Self::Partial => Class::Invalid,
            Self::Nothing(_) => Class::Failed,
        }
    }
}

pub(super) async fn print(shared: &Shared, draft: &Draft) -> Result<String> {
    if std::io::stdout().is_terminal() {
        return Err(BackupError::Terminal.into());
    }
    if !shared.only.is_empty() {
        return Err(BackupError::Partial.into());
    }

    let (store, ambient) = shared.store()?;
    let namespace = assemble::namespace(shared, Some(draft), ambient.as_deref());
    let plan = draft.resolve(&namespace)?;
    let (here, elsewhere): (Vec<Address>, Vec<Address>) = plan
        .irreplaceable()
        .into_iter()
        .partition(|object| object.namespace == namespace);
    for other in BTreeSet::from_iter(elsewhere.iter().map(|object| &object.namespace)) {
        tracing::warn!(
            "the plan keeps more in namespace {other}, which needs a backup of its own: -n {other}"
        );
    }

    let found = read_at_one_moment(&here, &store).await?;
    if found.is_empty() {
        return Err(BackupError::Nothing(namespace).into());
    }
    let absent = here
        .iter()
        .filter(|object| !found.contains_key(object) && !object.name.starts_with("keystrap."));
    let absent: Vec<String> = absent.map(Address::to_string).collect();
    if !absent.is_empty() {
        tracing::warn!(
            "the backup lacks what does not exist: {}",
            first_few(absent)
        );
    }

    let objects: Vec<Value> = found
        .iter()
        .map(|(address, record)| manifest(address, record))
        .collect();
    if shared.output == Output::Json {
        return Ok(format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        ));
    }
    // JSON is YAML in which no text can be taken for a number or a date.
    Ok(objects
        .iter()
        .map(|object| format!("---\n{object:#}\n"))
        .collect())
}

/// Reads until two readings agree, so that no other run's writes fall in between.
async fn read_at_one_moment<'a>(
    objects: &'a [Address],
    store: &Store,
) -> Result<BTreeMap<&'a Address, Record>> {
    let read = async || -> Result<BTreeMap<&'a Address, Record>> {
        let mut found = BTreeMap::new();
        for some in objects.chunks(CONCURRENCY) {
            let records = try_join_all(some.iter().map(|object| store.read(object))).await?;
            found.extend(
                some.iter()
                    .zip(records)
                    .filter_map(|(object, record)| Some((object, record?))),
            );
        }
        Ok(found)
    };
    let versions = |found: &BTreeMap<&Address, Record>| {
        Vec::from_iter(found.values().map(|record| record.version.clone()))
    };
    let mut races = LostRaces::default();
    loop {
        let first = read().await?;
        if versions(&first) == versions(&read().await?) {
            return Ok(first);
        }
        races.back_off().await?;
    }
}

fn manifest(address: &Address, record: &Record) -> Value {
    let mut annotations = record.annotations.clone();
    annotations.remove(LAST_APPLIED);
    let data = record
        .data
        .iter()
        .map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes.expose())));
    let data: BTreeMap<&String, String> = data.collect();
    let metadata =
        json!({"name": address.name, "labels": record.labels, "annotations": annotations});
    if !address.kind.is(SECRET) {
        return json!({"apiVersion": "v1", "kind": address.kind.kind, "metadata": metadata, "binaryData": data});
    }
    // A folder stores no type.
    let has_pair = ["tls.crt", "tls.key"]
        .iter()
        .all(|key| record.data.contains_key(*key));
    let secret_type =
        record
            .secret_type
            .as_deref()
            .unwrap_or(if has_pair { TLS_TYPE } else { "Opaque" });
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": secret_type, "data": data})
}
