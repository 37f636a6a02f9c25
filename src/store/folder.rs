//! Records as folders: `ROOT/<namespace>/<secret>/<key>`.
//!
//! A write builds the whole folder anew beside the old one and then swaps the two in one step, so
//! neither a crash nor a reader ever meets a key beside another key's certificate. A lock on the
//! parent folder makes the comparison and the swap one step for other runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use crate::digest::fingerprint;
use crate::error::{Error, Result};
use crate::objects::kind::{CONFIG_MAP, SECRET};
use crate::objects::{Address, Edit, MAX_DATA_BYTES, Record};

/// No key of a Secret can start with two dots.
const METADATA_FILE: &str = "..keystrap.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

pub(super) fn read(root: &Path, address: &Address) -> Result<Option<Record>> {
    let place = Place::of(root, address);
    let locked = || {
        let Some(parent) = missing_as_none(File::open(&place.parent))? else {
            return Ok(None);
        };
        parent.lock_shared()?;
        place.load()
    };
    locked().map_err(|error| place.failure("read", error))
}

pub(super) fn write(
    root: &Path,
    address: &Address,
    current: Option<&Record>,
    edit: &Edit,
) -> Result<Option<Record>> {
    let place = Place::of(root, address);
    let is_public =
        |key: &str| !address.kind.is(SECRET) || key == METADATA_FILE || edit.public.contains(key);
    let outcome = place.if_still(current, || {
        place
            .build(current, &edit.applied_to(current), &is_public)
            .inspect_err(|_| drop(fs::remove_dir_all(&place.staging)))?;
        place.swap()?;
        place.load()
    });
    Ok(outcome
        .map_err(|error| place.failure("write", error))?
        .flatten())
}

pub(super) fn delete(root: &Path, address: &Address, current: &Record) -> Result<bool> {
    let place = Place::of(root, address);
    let outcome = place.if_still(Some(current), || fs::rename(&place.folder, &place.staging));
    Ok(outcome
        .map_err(|error| place.failure("delete", error))?
        .is_some())
}

pub(super) fn sweep(root: &Path, namespace: &str) -> Result<()> {
    for kind in [SECRET, CONFIG_MAP] {
        let any = Place::of(root, &Address::new(kind, namespace, "any"));
        sweep_folder(&any.parent).map_err(|error| any.failure("clean up beside", error))?;
    }
    Ok(())
}

/// An old folder goes only if the new one is in place. Until then it is the only one.
fn sweep_folder(parent: &Path) -> io::Result<()> {
    let Some(lock) = missing_as_none(File::open(parent))? else {
        return Ok(());
    };
    lock.lock()?;
    let names: Vec<String> = fs::read_dir(parent)?
        .flatten()
        .flat_map(|entry| entry.file_name().into_string())
        .collect();
    let replaced: BTreeSet<String> = names.iter().map(|name| hidden_name(name, "old")).collect();
    let is_staging = |name: &str| {
        name.starts_with('.')
            && name.ends_with(".new")
            && name.len() == hidden_name("", "new").len()
    };
    for name in names
        .iter()
        .filter(|name| is_staging(name) || replaced.contains(*name))
    {
        fs::remove_dir_all(parent.join(name))?;
    }
    Ok(())
}

fn hidden_name(name: &str, ending: &str) -> String {
    format!(".{}.{ending}", fingerprint([name]))
}

struct Place {
    parent: PathBuf,
    folder: PathBuf,
    staging: PathBuf,
    /// Where the old folder waits on a file system that can't swap.
    backup: PathBuf,
}

impl Place {
    fn of(root: &Path, address: &Address) -> Self {
        // No Secret's name can start with an underscore.
        let parent = root
            .join(&address.namespace)
            .join(if address.kind.is(SECRET) {
                ""
            } else {
                "_configmaps"
            });
        let hidden = |ending: &str| parent.join(hidden_name(&address.name, ending));
        Self {
            folder: parent.join(&address.name),
            staging: hidden("new"),
            backup: hidden("old"),
            parent,
        }
    }

    fn if_still<T>(
        &self,
        current: Option<&Record>,
        change: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        fs::create_dir_all(&self.parent)?;
        let parent = File::open(&self.parent)?;
        parent.lock()?;
        if self.load()?.map(|stored| stored.version) != current.map(|record| record.version.clone())
        {
            return Ok(None);
        }
        if !self.folder.exists() && self.backup.exists() {
            fs::rename(&self.backup, &self.folder)?;
        }
        self.sweep()?;
        let outcome = change()?;
        parent.sync_all()?;
        self.sweep()?;
        Ok(Some(outcome))
    }

    fn sweep(&self) -> io::Result<()> {
        [&self.staging, &self.backup]
            .into_iter()
            .try_for_each(|leftover| missing_as_none(fs::remove_dir_all(leftover)).map(drop))
    }

    fn load(&self) -> io::Result<Option<Record>> {
        let Some(entries) = missing_as_none(
            fs::read_dir(&self.folder)
                .or_else(|error| fs::read_dir(&self.backup).map_err(|_| error)),
        )?
        else {
            return Ok(None);
        };
        let mut data = BTreeMap::new();
        for entry in entries {
            let entry = entry?;
            let is_key = fs::metadata(entry.path())
                .is_ok_and(|file| file.is_file() && file.len() <= MAX_DATA_BYTES as u64);
            if let (true, Ok(name)) = (is_key, entry.file_name().into_string()) {
                data.insert(name, fs::read(entry.path())?);
            }
        }
        let version = fingerprint(
            data.iter()
                .flat_map(|(name, bytes)| [name.as_bytes(), bytes]),
        );
        let metadata = data
            .remove(METADATA_FILE)
            .map(|bytes| serde_json::from_slice::<Metadata>(&bytes));
        let metadata = metadata
            .transpose()
            .map_err(|error| io::Error::other(format!("its {METADATA_FILE} is damaged: {error}")))?
            .unwrap_or_default();
        Ok(Some(Record {
            version,
            data: data
                .into_iter()
                .map(|(key, bytes)| (key, bytes.into()))
                .collect(),
            labels: metadata.labels,
            annotations: metadata.annotations,
            ..Record::default()
        }))
    }

    fn build(
        &self,
        current: Option<&Record>,
        edited: &Record,
        is_public: &dyn Fn(&str) -> bool,
    ) -> io::Result<()> {
        let unchanged =
            |key: &str| current.and_then(|record| record.data.get(key)) == edited.data.get(key);
        match current {
            Some(_) => link_tree(&self.folder, &self.staging, &|name| {
                name != METADATA_FILE && unchanged(name)
            })?,
            None => fs::create_dir(&self.staging)?,
        }
        let metadata = serde_json::to_vec(&Metadata {
            labels: edited.labels.clone(),
            annotations: edited.annotations.clone(),
        })?;
        let changed = edited
            .data
            .iter()
            .filter(|(key, _)| !unchanged(key))
            .map(|(key, bytes)| (key.as_str(), bytes.expose()));
        for (name, bytes) in changed.chain([(METADATA_FILE, metadata.as_slice())]) {
            let path = self.staging.join(name);
            let mut file = File::options()
                .write(true)
                .create_new(true)
                .mode(if is_public(name) { 0o644 } else { 0o600 })
                .open(&path)?;
            keep_owner(&self.folder.join(name), &path);
            file.write_all(bytes)?;
            file.sync_all()?;
        }
        File::open(&self.staging)?.sync_all()
    }

    fn swap(&self) -> io::Result<()> {
        if self.folder.is_symlink() {
            return Err(io::Error::other(
                "it is a symbolic link, which a write would replace; link its parent instead",
            ));
        }
        if self.folder.exists() {
            if renameat_with(CWD, &self.staging, CWD, &self.folder, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
            fs::rename(&self.folder, &self.backup)?;
        }
        fs::rename(&self.staging, &self.folder)
    }

    fn failure(&self, verb: &'static str, error: io::Error) -> Error {
        StoreError::Folder {
            verb,
            folder: self.folder.clone(),
            error,
        }
        .into()
    }
}

/// Repeats a folder by hard links, so that what isn't ours keeps its bytes, owner and mode.
fn link_tree(from: &Path, to: &Path, wanted: &dyn Fn(&str) -> bool) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let source = entry.path();
        let target = to.join(entry.file_name());
        let kind = entry.file_type()?;
        if !wanted(&entry.file_name().to_string_lossy()) {
            continue;
        } else if kind.is_dir() {
            link_tree(&source, &target, &|_| true)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(&source)?, &target)?;
        } else {
            fs::hard_link(&source, &target).or_else(|_| fs::copy(&source, &target).map(drop))?;
        }
    }
    keep_owner(from, to);
    fs::set_permissions(to, fs::metadata(from)?.permissions())
}

/// A key that root handed to a service's user stays that user's. Nobody else may, or needs to.
fn keep_owner(old: &Path, new: &Path) {
    if let Ok(old) = fs::metadata(old) {
        let _ = chown(new, Some(old.uid()), Some(old.gid()));
    }
}

fn missing_as_none<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(root: &Path, current: Option<&Record>, value: &str) -> Option<Record> {
        let mut edit = Edit::default();
        edit.put("key", value);
        write(root, &Address::new(SECRET, "ns", "a"), current, &edit).unwrap()
    }

    #[test]
    fn a_secrets_key_is_private_whatever_it_looks_like_unless_it_is_put_as_public() {
        let root = tempfile::tempdir().unwrap();
        let mut edit = Edit::default();
        edit.put("password", "sesame");
        edit.put("key.der", vec![0x30, 0x82]);
        edit.put_public("notice", "this is no PRIVATE KEY");
        write(root.path(), &Address::new(SECRET, "ns", "a"), None, &edit).unwrap();
        let mode = |key| {
            fs::metadata(root.path().join("ns/a").join(key))
                .unwrap()
                .mode()
                & 0o777
        };
        assert_eq!(
            ["password", "key.der", "notice"].map(mode),
            [0o600, 0o600, 0o644]
        );
    }

    #[test]
    fn a_stale_writer_loses() {
        let root = tempfile::tempdir().unwrap();
        let first = put(root.path(), None, "1").unwrap();
        assert!(put(root.path(), None, "2").is_none());
        assert!(put(root.path(), Some(&first), "3").is_some());
        assert!(put(root.path(), Some(&first), "4").is_none());
        assert_eq!(fs::read(root.path().join("ns/a/key")).unwrap(), b"3");
    }

    #[test]
    fn a_crash_between_two_renames_loses_nothing() {
        let root = tempfile::tempdir().unwrap();
        let address = Address::new(SECRET, "ns", "a");
        put(root.path(), None, "1").unwrap();
        let place = Place::of(root.path(), &address);
        fs::rename(&place.folder, &place.backup).unwrap();
        fs::create_dir(&place.staging).unwrap();
        let found = read(root.path(), &address).unwrap().unwrap();
        assert_eq!(found.get("key"), Some(&"1".into()));
        assert_eq!(
            put(root.path(), Some(&found), "2").unwrap().get("key"),
            Some(&"2".into())
        );
        assert_eq!(fs::read_dir(&place.parent).unwrap().count(), 1);
    }
}
