//! Finding out what a chart is, and getting it onto the disk.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;
use serde::Deserialize;

use super::contents::{Contents, LARGEST_CHART};
use super::error::ReleaseError;
use super::helm::Helm;
use super::identity::Identity;
use crate::error::Result;
use crate::plan::yaml::Source;
use crate::plan::{ChartRef, Version, text};

#[derive(Deserialize)]
struct ChartFile {
    name: String,
    /// Untyped, since Helm reads an unquoted `1.10` as the number 1.1.
    version: serde_json::Value,
    #[serde(default)]
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    version: Option<String>,
    repository: Option<String>,
}

/// The charts that one run has fetched.
pub(super) struct Charts<'a> {
    helm: &'a Helm<'a>,
    fetched: RefCell<Vec<(ChartRef, PathBuf)>>,
}

impl<'a> Charts<'a> {
    pub(super) fn new(helm: &'a Helm<'a>) -> Self {
        Self {
            helm,
            fetched: RefCell::default(),
        }
    }

    /// Starts Helm only for a remote chart whose version is a range or left out.
    pub(super) async fn identify(&self, chart: &ChartRef) -> Result<Identity> {
        match chart {
            ChartRef::Local(path) => identity(path),
            ChartRef::Remote { version, .. } => match (
                remote_name(chart),
                version.as_deref().and_then(Version::exact),
            ) {
                (Some(name), Some(version)) => Ok(Identity {
                    name: name.to_owned(),
                    version,
                }),
                _ => identity(&self.fetch(chart).await?),
            },
        }
    }

    /// The chart's own word on its version, which a plan may spell otherwise.
    pub(super) async fn identify_by_content(
        &self,
        chart: &ChartRef,
        expected: &Identity,
    ) -> Result<Identity> {
        identity(&self.obtain(chart, expected).await?)
    }

    pub(super) async fn name(&self, chart: &ChartRef) -> Result<String> {
        match remote_name(chart) {
            Some(name) => Ok(name.to_owned()),
            None => Ok(self.identify(chart).await?.name),
        }
    }

    /// A path that Helm can install, which is checked to hold just the `expected` chart.
    pub(super) async fn obtain(&self, chart: &ChartRef, expected: &Identity) -> Result<PathBuf> {
        let path = self.fetch(chart).await?;
        let found = identity(&path)?;
        if found.name != expected.name || !found.version.meets(&expected.version) {
            return Err(ReleaseError::OtherChart {
                chart: chart.to_string(),
                found,
                expected: expected.clone(),
            }
            .into());
        }
        Ok(path)
    }

    async fn fetch(&self, chart: &ChartRef) -> Result<PathBuf> {
        if let Some((_, path)) = self
            .fetched
            .borrow()
            .iter()
            .find(|(known, _)| known == chart)
        {
            return Ok(path.clone());
        }
        let path = match chart {
            ChartRef::Remote {
                reference,
                repo,
                version,
            } => {
                self.helm
                    .pull(reference, repo.as_deref(), version.as_deref())
                    .await?
            }
            ChartRef::Local(path) => {
                let dependencies = if path.is_dir() && !self.helm.spec.skip_dependencies {
                    read(path)?.dependencies
                } else {
                    Vec::new()
                };
                if !dependencies
                    .iter()
                    .all(|dependency| is_vendored(dependency, path))
                {
                    let repositories = dependencies
                        .iter()
                        .filter_map(|dependency| dependency.repository.as_deref())
                        .filter(|url| url.starts_with("http"));
                    self.helm
                        .build_dependencies(path, repositories.collect())
                        .await?;
                }
                path.clone()
            }
        };
        self.fetched
            .borrow_mut()
            .push((chart.clone(), path.clone()));
        Ok(path)
    }
}

/// None for a remote chart, whose version stands for its contents.
pub(super) fn contents(chart: &ChartRef) -> Result<Option<Contents>> {
    let ChartRef::Local(path) = chart else {
        return Ok(None);
    };
    let dependencies = read(path)?.dependencies;
    let fetched = dependencies
        .iter()
        .filter(|one| one.repository.as_ref().is_some_and(|url| !url.is_empty()));
    let contents = Contents::read(path, &Vec::from_iter(fetched.map(|one| one.name.as_str())));
    Ok(Some(contents.map_err(|error| {
        ReleaseError::UnreadableChart(format!("{}: {error}", path.display()))
    })?))
}

/// None for a reference that ends in a tag or digest.
fn remote_name(chart: &ChartRef) -> Option<&str> {
    match chart {
        ChartRef::Remote { reference, .. } => reference
            .rsplit('/')
            .next()
            .filter(|name| !name.contains([':', '@'])),
        ChartRef::Local(_) => None,
    }
}

fn is_vendored(dependency: &Dependency, chart: &Path) -> bool {
    let entries = chart
        .join("charts")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| identity(&entry.path()).ok())
        .any(|found| {
            found.name == dependency.name
                && dependency
                    .version
                    .as_deref()
                    .is_none_or(|wanted| found.version.may_satisfy(wanted))
        })
}

fn identity(path: &Path) -> Result<Identity> {
    let file = read(path)?;
    let version = match &file.version {
        serde_json::Value::String(text) => text.clone(),
        other => other
            .as_f64()
            .map(|number| number.to_string())
            .unwrap_or_default(),
    };
    Ok(Identity {
        name: file.name,
        version: Version::parse(&version)
            .map_err(|why| ReleaseError::UnreadableChart(format!("{}: {why}", path.display())))?,
    })
}

fn read(path: &Path) -> Result<ChartFile> {
    let source = if path.is_dir() {
        Source::read(&path.join("Chart.yaml"))
    } else {
        from_archive(path)
    };
    Ok(source
        .and_then(|source| source.last_key_wins().one())
        .map_err(ReleaseError::UnreadableChart)?)
}

fn from_archive(path: &Path) -> Result<Source, String> {
    let unreadable =
        |error: std::io::Error| format!("{} is not a chart archive: {error}", path.display());
    let mut archive = tar::Archive::new(
        GzDecoder::new(File::open(path).map_err(unreadable)?).take(LARGEST_CHART),
    );
    for entry in archive.entries().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if entry
            .path()
            .is_ok_and(|inner| inner.components().count() == 2 && inner.ends_with("Chart.yaml"))
        {
            let name = format!("Chart.yaml in {}", path.display());
            return Ok(Source::new(&name, text::read_from(entry, &name)?));
        }
    }
    Err(format!("{} holds no Chart.yaml", path.display()))
}
