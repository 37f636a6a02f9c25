//! A container's variables, from `envFrom` and `env`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::image::Image;
use super::pod::Pod;
use super::volumes::{Files, keys_of};
use crate::{items, text};

pub(super) type Variables = BTreeMap<String, String>;

/// The variables, or a kubelet's message about the object or key that is missing.
pub(super) fn of(container: &Value, image: &Image, pod: &Pod<'_>) -> Result<Variables, String> {
    let given = [
        ("PATH", image.search_path()),
        ("HOSTNAME", pod.name().to_owned()),
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1".to_owned()),
        ("KUBERNETES_SERVICE_PORT", pod.node.api_port.to_string()),
    ];
    let mut variables = Variables::from(given.map(|(name, value)| (name.to_owned(), value)));
    for source in items(&container["envFrom"]) {
        let keys = if source["secretRef"].is_object() {
            all_keys(pod, "Secret", &source["secretRef"])?
        } else {
            all_keys(pod, "ConfigMap", &source["configMapRef"])?
        };
        for (key, bytes) in keys {
            let name = format!("{}{key}", text(&source["prefix"]));
            variables.insert(name, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    for variable in items(&container["env"]) {
        let source = &variable["valueFrom"];
        let value = if source.is_null() {
            Some(expand(text(&variable["value"]), &variables))
        } else if source["secretKeyRef"].is_object() {
            one_key(pod, "Secret", &source["secretKeyRef"])?
        } else if source["configMapKeyRef"].is_object() {
            one_key(pod, "ConfigMap", &source["configMapKeyRef"])?
        } else {
            Some(pod.field(&source["fieldRef"]))
        };
        if let Some(value) = value {
            variables.insert(text(&variable["name"]).to_owned(), value);
        }
    }
    Ok(variables)
}

/// The word, with each `$(NAME)` filled in.
pub(super) fn expand(word: &str, variables: &Variables) -> String {
    let mut word = word.to_owned();
    for (name, value) in variables {
        word = word.replace(&format!("$({name})"), value);
    }
    word
}

fn all_keys(pod: &Pod<'_>, kind: &str, reference: &Value) -> Result<Files, String> {
    let kind = kind.to_lowercase();
    let name = text(&reference["name"]);
    match keys_of(pod, &format!("{kind}s"), name) {
        Some(keys) => Ok(keys),
        None if reference["optional"] == true => Ok(Files::new()),
        None => Err(format!("{kind} \"{name}\" not found")),
    }
}

fn one_key(pod: &Pod<'_>, kind: &str, reference: &Value) -> Result<Option<String>, String> {
    let key = text(&reference["key"]);
    match all_keys(pod, kind, reference)?.get(key) {
        Some(bytes) => Ok(Some(String::from_utf8_lossy(bytes).into_owned())),
        None if reference["optional"] == true => Ok(None),
        None => Err(format!(
            "couldn't find key {key} in {kind} {}/{}",
            pod.node.namespace,
            text(&reference["name"])
        )),
    }
}
