//! A pod's volumes as folders, refreshed as a kubelet does it: by swapping one symbolic link.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::pod::Pod;
use crate::{items, text};

pub(super) type Files = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub(super) struct Volumes {
    /// By name: the folder, and whether it can be written to.
    pub(super) folders: BTreeMap<String, (PathBuf, bool)>,
    projected: BTreeMap<String, Files>,
    /// Since when each volume has been out of date.
    outdated: BTreeMap<String, Instant>,
    token: Option<Vec<u8>>,
}

impl Volumes {
    /// Writes what has been out of date for `delay`. Fails while something that a volume needs doesn't exist.
    pub(super) fn project(
        &mut self,
        pod: &Pod<'_>,
        is_stuck: bool,
        delay: Duration,
    ) -> Result<(), String> {
        for volume in items(&pod.object["spec"]["volumes"]) {
            let name = text(&volume["name"]).to_owned();
            let (folder, is_writable) = match (
                volume["persistentVolumeClaim"]["claimName"].as_str(),
                volume["emptyDir"].is_object(),
            ) {
                (Some(claim), _) => {
                    let claim = pod
                        .node
                        .api
                        .get(&pod.node.url(&format!("persistentvolumeclaims/{claim}")))
                        .ok_or("the claim does not exist")?;
                    (format!("claims/{}", text(&claim["metadata"]["uid"])), true)
                }
                (None, true) => (
                    format!("scratch/{}/{name}", text(&pod.object["metadata"]["uid"])),
                    true,
                ),
                (None, false) => (format!("projected/{}/{name}", pod.name()), false),
            };
            let folder = pod.node.path(&folder);
            fs::create_dir_all(&folder).unwrap();
            let is_frozen = is_stuck && folder.join("..data").exists();
            if !is_writable && !is_frozen {
                let sources = if volume["projected"].is_object() {
                    items(&volume["projected"]["sources"])
                } else {
                    std::slice::from_ref(volume)
                };
                let files: Files = sources
                    .iter()
                    .map(|source| self.files(pod, source))
                    .collect::<Result<Vec<Files>, String>>()?
                    .into_iter()
                    .flatten()
                    .collect();
                if self.projected.get(&name) == Some(&files) {
                    self.outdated.remove(&name);
                } else if self
                    .outdated
                    .entry(name.clone())
                    .or_insert_with(Instant::now)
                    .elapsed()
                    >= delay
                {
                    let modes = ["secret", "configMap", "projected"]
                        .map(|source| volume[source]["defaultMode"].as_u64());
                    publish(
                        &folder,
                        &files,
                        modes.into_iter().flatten().next().unwrap_or(0o644) as u32,
                    );
                    self.outdated.remove(&name);
                    self.projected.insert(name.clone(), files);
                }
            }
            self.folders.insert(name, (folder, is_writable));
        }
        Ok(())
    }

    fn files(&mut self, pod: &Pod<'_>, source: &Value) -> Result<Files, String> {
        if let Some(path) = source["serviceAccountToken"]["path"].as_str() {
            return Ok([(path.to_owned(), self.token(pod)?)].into());
        }
        if source["downwardAPI"].is_object() {
            return Ok(items(&source["downwardAPI"]["items"])
                .iter()
                .map(|item| {
                    (
                        text(&item["path"]).to_owned(),
                        pod.field(&item["fieldRef"]).into(),
                    )
                })
                .collect());
        }
        let (resource, reference) = match (&source["secret"], &source["configMap"]) {
            (secret @ Value::Object(_), _) => ("secrets", secret),
            (_, config_map @ Value::Object(_)) => ("configmaps", config_map),
            _ => panic!("the stand-in node has no such volume: {source}"),
        };
        let name = reference["secretName"]
            .as_str()
            .unwrap_or(text(&reference["name"]));
        let Some(all) = keys_of(pod, resource, name) else {
            return if reference["optional"] == true {
                Ok(Files::new())
            } else {
                Err(format!("{resource} \"{name}\" not found"))
            };
        };
        if !reference["items"].is_array() {
            return Ok(all);
        }
        let mut files = Files::new();
        for item in items(&reference["items"]) {
            if let Some(bytes) = all.get(text(&item["key"])) {
                files.insert(text(&item["path"]).to_owned(), bytes.clone());
            } else if reference["optional"] != true {
                return Err(format!("{name} has no key {}", item["key"]));
            }
        }
        Ok(files)
    }

    /// The pod's own, bound to it.
    fn token(&mut self, pod: &Pod<'_>) -> Result<Vec<u8>, String> {
        if self.token.is_none() {
            let bound = json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.object["metadata"]["uid"]}}});
            let (_, answer) = pod.node.api.call(
                "POST",
                &pod.node.url(&format!(
                    "serviceaccounts/{}/token",
                    text(&pod.object["spec"]["serviceAccountName"])
                )),
                &bound,
            );
            self.token = answer["status"]["token"].as_str().map(Vec::from);
        }
        self.token
            .clone()
            .ok_or_else(|| "its service account has no token".to_owned())
    }
}

/// Of a Secret or a ConfigMap.
pub(super) fn keys_of(pod: &Pod<'_>, resource: &str, name: &str) -> Option<Files> {
    let object = pod
        .node
        .api
        .get(&pod.node.url(&format!("{resource}/{name}")))?;
    let decode = |value: &Value| {
        if resource == "secrets" {
            BASE64_STANDARD.decode(text(value)).unwrap()
        } else {
            text(value).into()
        }
    };
    Some(
        object["data"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.clone(), decode(value)))
            .collect(),
    )
}

/// Earlier versions stay, so a `subPath` mount keeps the file that it was bound to.
fn publish(folder: &Path, files: &Files, mode: u32) {
    let version = format!("..{}", fastrand::u64(..));
    fs::create_dir(folder.join(&version)).unwrap();
    for (path, bytes) in files {
        let file = folder.join(&version).join(path);
        let top = path.split('/').next().unwrap();
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, bytes).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
        // It exists from an earlier version, mostly.
        let _ = symlink(format!("..data/{top}"), folder.join(top));
    }
    symlink(version, folder.join("..next")).unwrap();
    fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
}
