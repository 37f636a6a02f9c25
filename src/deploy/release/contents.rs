//! What a local chart holds, since an edit need not change its version.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;

use crate::digest::fingerprint;

/// Helm's own limit on an unpacked chart.
pub(super) const LARGEST_CHART: u64 = 100 << 20;
const DEEPEST_FOLDER: usize = 16;

/// A digest of each file, by its path in the chart.
#[derive(Default)]
pub(super) struct Contents(pub(super) BTreeMap<String, String>);

impl Contents {
    /// `fetched` names the dependencies that Helm may put into a folder. They and its lock come and go with no edit.
    pub(super) fn read(chart: &Path, fetched: &[&str]) -> io::Result<Self> {
        let mut contents = Self::default();
        if !chart.is_dir() {
            contents.add_archive(chart)?;
            return Ok(contents);
        }
        contents.add_folder(chart, "", 0)?;
        let is_fetched = |path: &str| {
            path.ends_with(".tgz")
                && fetched
                    .iter()
                    .any(|name| path.starts_with(&format!("charts/{name}-")))
        };
        contents
            .0
            .retain(|path, _| path != "Chart.lock" && !is_fetched(path));
        Ok(contents)
    }

    fn add_folder(&mut self, folder: &Path, prefix: &str, depth: usize) -> io::Result<()> {
        for entry in folder.read_dir()? {
            let entry = entry?;
            let name = entry.file_name().display().to_string();
            let path = entry.path();
            if name.starts_with('.') && name != ".helmignore" {
                continue;
            }
            if path.is_file() {
                self.0
                    .insert(format!("{prefix}{name}"), fingerprint([fs::read(path)?]));
            } else if path.is_dir() && depth < DEEPEST_FOLDER {
                self.add_folder(&path, &format!("{prefix}{name}/"), depth + 1)?;
            }
        }
        Ok(())
    }

    fn add_archive(&mut self, path: &Path) -> io::Result<()> {
        let mut archive = tar::Archive::new(GzDecoder::new(File::open(path)?).take(LARGEST_CHART));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = entry.path()?.display().to_string();
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            if let Some((_, inner)) = path
                .split_once('/')
                .filter(|_| entry.header().entry_type().is_file())
            {
                self.0.insert(inner.to_owned(), fingerprint([bytes]));
            }
        }
        Ok(())
    }

    pub(super) fn digest(&self) -> String {
        fingerprint(self.0.iter().flat_map(|(path, digest)| [path, digest]))
    }

    /// Whether it has these templates, as a release record has them.
    pub(super) fn includes(&self, templates: &Self) -> bool {
        templates
            .0
            .iter()
            .all(|(path, digest)| self.0.get(path) == Some(digest))
    }
}
