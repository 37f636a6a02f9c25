//! `--release`: the plan that a release of charts/keystrap keeps in the cluster.

use serde_json::Value;

use super::args::Shared;
use super::source::{IN_SECRET, PLAN_KEY, PlanSource, annotation, is_hook};
use crate::cluster::{Cluster, Filter};
use crate::error::{Cause, Class, Result};
use crate::json::Fields;
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::{Address, names};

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
    #[error("--release: the plan lies in {}, which is gone. `helm upgrade` puts it back", .0.located())]
    SecretGone(Address),
}

impl Cause for StoredPlanError {
    fn class(&self) -> Class {
        Class::Invalid
    }
}

pub(super) async fn fetch(release: &str, shared: &Shared) -> Result<PlanSource> {
    let config = shared.access().config()?;
    let namespace = shared
        .namespace
        .clone()
        .unwrap_or_else(|| config.default_namespace.clone());
    let cluster = Cluster::new(config)?;
    let mut holder = find(release, &namespace, &cluster).await?;
    holder["kind"] = CONFIG_MAP.kind.into();
    if annotation(&holder, IN_SECRET).is_some() {
        let secret = Address::new(SECRET, &namespace, holder.name());
        holder = cluster
            .get(&secret)
            .await?
            .ok_or(StoredPlanError::SecretGone(secret))?;
    }
    PlanSource::unpack(&holder, &namespace)
}

async fn find(release: &str, namespace: &str, cluster: &Cluster) -> Result<Value> {
    let mut found = match release.strip_prefix("configmap/") {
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
    found.retain(|map| map["data"][PLAN_KEY].is_string() || annotation(map, IN_SECRET).is_some());
    // A hook's copy is left over from a failure, and is all there is only if the install failed.
    if !found.iter().all(is_hook) {
        found.retain(|map| !is_hook(map));
    }
    let release = release.to_owned();
    if found.len() > 1 {
        let names = found
            .iter()
            .map(|map| format!("configmap/{}", map.name()))
            .collect();
        return Err(StoredPlanError::Several { release, names }.into());
    }
    let namespace = namespace.to_owned();
    Ok(found
        .pop()
        .ok_or(StoredPlanError::Missing { release, namespace })?)
}
