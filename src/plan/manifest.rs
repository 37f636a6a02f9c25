//! Kubernetes manifests, from files and from rendered charts.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::budget::Budget;
use super::untyped::UntypedObject;
use super::yaml::Source;
use crate::json::{self, Fields};
use crate::objects::kind::{self, KindRef};
use crate::objects::{ObjectRef, names};

const MAX_FOLDER_DEPTH: usize = 16;

/// One object to apply.
#[derive(Clone)]
pub(crate) struct Manifest {
    pub(crate) object: ObjectRef,
    pub(crate) body: Value,
}

impl Manifest {
    /// The objects in a file, or in all the YAML and JSON files below a folder.
    pub(super) fn load(path: &Path, namespace: &str, budget: &Budget) -> Result<Vec<Self>, String> {
        let mut manifests = Vec::new();
        for file in files(path, 0)? {
            for (index, document) in Source::read(&file)?
                .all::<UntypedObject>()?
                .into_iter()
                .enumerate()
            {
                manifests.extend(
                    Self::within(budget, document.0, namespace).map_err(|cause| {
                        format!("{}, document {}: {cause}", file.display(), index + 1)
                    })?,
                );
            }
        }
        Ok(manifests)
    }

    pub(super) fn within(
        budget: &Budget,
        document: Value,
        namespace: &str,
    ) -> Result<Vec<Self>, String> {
        let all = Self::from_document(document, namespace)?;
        all.iter()
            .try_for_each(|one| budget.spend_on_manifest(&one.body))?;
        Ok(all)
    }

    pub(crate) fn from_document(document: Value, namespace: &str) -> Result<Vec<Self>, String> {
        objects(document)
            .into_iter()
            .map(|body| Self::new(body, namespace))
            .collect()
    }

    fn new(mut body: Value, namespace: &str) -> Result<Self, String> {
        if let Some(missing) = ["/apiVersion", "/kind", "/metadata/name"]
            .into_iter()
            .find(|field| body.text(field).is_empty())
        {
            return Err(format!(
                "a manifest needs `{}`",
                missing[1..].replace('/', ".")
            ));
        }
        if body
            .text("/apiVersion")
            .split('/')
            .any(|part| names::subdomain(part).as_deref() != Ok(part))
        {
            return Err(format!(
                "`{}` is not an apiVersion",
                body.text("/apiVersion")
            ));
        }
        if !kind::is_word(body.text("/kind")) {
            return Err(format!("`{}` is not a kind", body.text("/kind")));
        }
        let namespace = match body.text("/metadata/namespace") {
            "" => namespace.to_owned(),
            stated => names::label(stated)?,
        };
        let object = ObjectRef::new(
            KindRef::typed(body.text("/apiVersion"), body.text("/kind")),
            &namespace,
            body.name(),
        )?;
        json::set(
            &mut body,
            &["metadata", "name"],
            object.name.as_str().into(),
        );
        if let KindRef::BuiltIn(known) = object.kind {
            body["kind"] = known.kind.into();
        }
        // What `kubectl get -o yaml` adds belongs to the object that it was taken from.
        if let Some(metadata) = body["metadata"].as_object_mut() {
            metadata.retain(|key, _| {
                ![
                    "uid",
                    "resourceVersion",
                    "generation",
                    "creationTimestamp",
                    "managedFields",
                    "namespace",
                ]
                .contains(&key.as_str())
            });
        }
        Ok(Self { object, body })
    }
}

/// The objects in what Helm rendered. The limits on a file hold for each document.
pub(crate) fn rendered(text: &str) -> Result<Vec<Value>, String> {
    let mut all = Vec::new();
    for (index, part) in text.split("\n---").enumerate() {
        let source = Source::new(
            "the rendered chart",
            if index == 0 {
                part.to_owned()
            } else {
                format!("---{part}")
            } + "\n",
        );
        all.extend(
            source
                .last_key_wins()
                .all::<UntypedObject>()?
                .into_iter()
                .flat_map(|document| objects(document.0)),
        );
    }
    Ok(all)
}

/// The objects in a document: itself, or the items of a `List`.
fn objects(mut document: Value) -> Vec<Value> {
    if document.text("/kind").ends_with("List")
        && (document["kind"] == "List" || document["items"].is_array())
    {
        document = document["items"].take();
    }
    match document {
        Value::Null => Vec::new(),
        Value::Array(items) => items.into_iter().flat_map(objects).collect(),
        object => vec![object],
    }
}

fn files(path: &Path, depth: usize) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if depth == MAX_FOLDER_DEPTH {
        return Err(format!(
            "{}: folders nest past the limit of {MAX_FOLDER_DEPTH}",
            path.display()
        ));
    }
    let listing = path
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> =
        listing.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // Hidden entries include the `..data` copies inside a mounted ConfigMap.
    entries.retain(|entry| {
        let name = entry
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        !name.starts_with('.')
            && (entry.is_dir()
                || [".yaml", ".yml", ".json"]
                    .iter()
                    .any(|ending| name.ends_with(ending)))
    });
    entries.sort();
    Ok(entries
        .iter()
        .map(|entry| files(entry, depth + 1))
        .collect::<Result<Vec<_>, String>>()?
        .concat())
}
