//! Where a command's plans come from: a file, a rendered chart, or a release's stored plan.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use tempfile::TempDir;

use crate::engine::HelmRelease;
use crate::error::{Cause, Class, Result};
use crate::json::Fields;
use crate::objects::Address;
use crate::objects::kind::{CRON_JOB, SECRET};
use crate::plan::Draft;
use crate::plan::yaml::Source;

pub(super) const PLAN_KEY: &str = "plan.yaml";
/// A JSON map from each key to the path of its file.
const FILES: &str = "keystrap/files";
const CHART: &str = "keystrap/chart";
const SCHEDULE: &str = "keystrap/schedule";
/// On a ConfigMap whose plan lies in the Secret of the same name.
pub(super) const IN_SECRET: &str = "keystrap/plan-in-secret";

#[derive(Debug, thiserror::Error)]
enum SourceError {
    #[error("the stored file `{0}` would lie outside the plan's folder")]
    Outside(String),
    #[error("cannot unpack the stored plan: {0}")]
    Unpack(#[from] io::Error),
}

impl Cause for SourceError {
    fn class(&self) -> Class {
        match self {
            Self::Outside(_) => Class::Invalid,
            Self::Unpack(_) => Class::Failed,
        }
    }
}

pub(super) struct PlanSource {
    pub(super) draft: Draft,
    pub(super) chart: Option<FromChart>,
}

/// What charts/keystrap says beside a plan.
pub(super) struct FromChart {
    pub(super) release: HelmRelease,
    pub(super) path: Option<String>,
    /// It has the name of the plan's holder, if there is one.
    pub(super) cron_job: Address,
    /// The plan's files last as long as this.
    _folder: TempDir,
}

impl PlanSource {
    /// From the ConfigMap or Secret in which the chart keeps it.
    pub(super) fn unpack(holder: &Value, namespace: &str) -> Result<Self> {
        let is_secret = SECRET.is_called(holder.text("/kind"));
        let paths: BTreeMap<String, String> = annotation(holder, FILES)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let folder = tempfile::tempdir().map_err(SourceError::from)?;
        let mut plan = String::new();
        for (key, content) in holder["data"].as_object().into_iter().flatten() {
            let text = content.as_str().unwrap_or_default();
            let bytes = if is_secret {
                BASE64_STANDARD.decode(text).unwrap_or_default()
            } else {
                text.into()
            };
            if key == PLAN_KEY {
                plan = String::from_utf8_lossy(&bytes).into_owned();
            } else {
                write(folder.path(), paths.get(key).unwrap_or(key), &bytes)?;
            }
        }
        let name = format!("{}/{}", holder.text("/kind").to_lowercase(), holder.name());
        let draft = Draft::parse(Source::new(name, plan), folder.path())?;
        let release = holder["metadata"]["labels"]["app.kubernetes.io/instance"]
            .as_str()
            .unwrap_or_default();
        Ok(Self {
            draft: draft.or_schedule(annotation(holder, SCHEDULE)),
            chart: Some(FromChart {
                release: HelmRelease {
                    namespace: namespace.to_owned(),
                    name: release.to_owned(),
                },
                path: annotation(holder, CHART).map(str::to_owned),
                cron_job: Address::new(CRON_JOB, namespace, holder.name()),
                _folder: folder,
            }),
        })
    }
}

fn write(folder: &Path, path: &str, bytes: &[u8]) -> Result<(), SourceError> {
    if !Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_)))
    {
        return Err(SourceError::Outside(path.to_owned()));
    }
    let file: PathBuf = folder.join(path);
    std::fs::create_dir_all(file.parent().unwrap_or(folder))?;
    Ok(std::fs::write(file, bytes)?)
}

pub(super) fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

pub(super) fn is_hook(object: &Value) -> bool {
    annotation(object, "helm.sh/hook").is_some()
}
