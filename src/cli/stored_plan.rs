//! `--release`: the plan that a release of charts/keystrap keeps in a ConfigMap.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path};

use k8s_openapi::api::core::v1::ConfigMap;
use tempfile::TempDir;

use super::args::Shared;
use crate::cluster::{Cluster, Filter};
use crate::error::{Cause, Class, Result};
use crate::objects::kind::{CONFIG_MAP, CRON_JOB};
use crate::objects::{Address, names, typed};
use crate::plan::Draft;

const PLAN_KEY: &str = "plan.yaml";
/// A JSON map from each key to the path of its file.
const FILES_ANNOTATION: &str = "keystrap/files";

#[derive(Debug, thiserror::Error)]
enum StoredPlanError {
    #[error("--release: {0}")]
    WrongName(String),
    #[error(
        "--release: `{release}` has no stored plan in namespace {namespace}; see `helm list`, and -n"
    )]
    Missing { release: String, namespace: String },
    #[error("--release: `{release}` has several plans; name one of: {}", names.join(", "))]
    Several { release: String, names: Vec<String> },
    #[error("--release: the stored file `{0}` would lie outside the plan's folder")]
    Outside(String),
    #[error("--release: cannot unpack the stored plan: {0}")]
    Unpack(#[from] io::Error),
}

impl Cause for StoredPlanError {
    fn class(&self) -> Class {
        match self {
            Self::Unpack(_) => Class::Failed,
            _ => Class::Invalid,
        }
    }
}

/// The copy of a plan and its files lasts as long as this.
pub(super) struct StoredPlan {
    _folder: TempDir,
    /// It has the name of the plan's ConfigMap, if there is one.
    pub(super) cron_job: Address,
}

/// Points `shared` at a copy of the plan.
pub(super) async fn fetch(release: &str, shared: &mut Shared) -> Result<StoredPlan> {
    let config = shared.access().config()?;
    let namespace = shared
        .namespace
        .clone()
        .unwrap_or_else(|| config.default_namespace.clone());
    let stored = find(release, &namespace, &Cluster::new(config)?).await?;
    let cron_job = Address::new(
        CRON_JOB,
        &namespace,
        stored.metadata.name.as_deref().unwrap_or_default(),
    );
    let folder = unpack(stored)?;
    let file = folder.path().join(PLAN_KEY);
    // As in the release's own Jobs, a namespace in the plan comes first.
    shared.namespace = Some(
        Draft::read(&file)?
            .namespace()
            .map_or(namespace, str::to_owned),
    );
    shared.file = Some(file);
    Ok(StoredPlan {
        _folder: folder,
        cron_job,
    })
}

async fn find(release: &str, namespace: &str, cluster: &Cluster) -> Result<ConfigMap> {
    let objects = match release.strip_prefix("configmap/") {
        Some(name) => {
            let name = names::subdomain(name).map_err(StoredPlanError::WrongName)?;
            Vec::from_iter(
                cluster
                    .get(&Address::new(CONFIG_MAP, namespace, &name))
                    .await?,
            )
        }
        None => {
            let name = names::subdomain(release).map_err(StoredPlanError::WrongName)?;
            let labels =
                format!("app.kubernetes.io/name=keystrap,app.kubernetes.io/instance={name}");
            cluster
                .list(CONFIG_MAP, namespace, &Filter::Labels(labels))
                .await?
        }
    };
    let mut found: Vec<ConfigMap> = objects.iter().map(typed).collect::<Result<_, _>>()?;
    found.retain(|map| {
        map.data
            .as_ref()
            .is_some_and(|data| data.contains_key(PLAN_KEY))
    });
    // A hook's copy is left over from a failure, and is all there is only if the install failed.
    let is_hook = |map: &ConfigMap| annotation(map, "helm.sh/hook").is_some();
    if !found.iter().all(is_hook) {
        found.retain(|map| !is_hook(map));
    }
    let release = release.to_owned();
    if found.len() > 1 {
        let names = found.into_iter().filter_map(|map| map.metadata.name);
        let names = names.map(|name| format!("configmap/{name}")).collect();
        return Err(StoredPlanError::Several { release, names }.into());
    }
    let namespace = namespace.to_owned();
    Ok(found
        .pop()
        .ok_or(StoredPlanError::Missing { release, namespace })?)
}

fn unpack(stored: ConfigMap) -> Result<TempDir, StoredPlanError> {
    let paths: BTreeMap<String, String> = annotation(&stored, FILES_ANNOTATION)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let folder = tempfile::tempdir()?;
    for (key, content) in stored.data.iter().flatten() {
        let path = paths.get(key).unwrap_or(key);
        if !Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
        {
            return Err(StoredPlanError::Outside(path.clone()));
        }
        let file = folder.path().join(path);
        std::fs::create_dir_all(file.parent().unwrap_or(folder.path()))?;
        std::fs::write(file, content)?;
    }
    Ok(folder)
}

fn annotation<'a>(map: &'a ConfigMap, name: &str) -> Option<&'a str> {
    map.metadata
        .annotations
        .as_ref()?
        .get(name)
        .map(String::as_str)
}
