//! Kubernetes manifests and other untyped YAML, read as kubectl and Helm read them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::budget::Budget;
use super::field::Text;
use super::yaml::Source;
use crate::json::{self, Fields};
use crate::objects::kind::{self, CONFIG_MAP, KindRef, SECRET};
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

/// Any YAML as JSON, by the YAML 1.1 rules of Helm: `yes` is true, also as a key.
#[derive(Clone, Default)]
pub(crate) struct Untyped(pub(crate) Value);

/// Like [`Untyped`], except that keys, names, labels and annotations stay text as typed.
#[derive(Clone, Default)]
pub(crate) struct UntypedObject(pub(crate) Value);

impl<'de> Deserialize<'de> for Untyped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Reading::Values.deserialize(deserializer).map(Self)
    }
}

impl<'de> Deserialize<'de> for UntypedObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Reading::Object.deserialize(deserializer).map(Self)
    }
}

/// Where in a document the reader stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Values,
    Object,
    Metadata,
    /// Inside a custom object or a CRD's schema, where `metadata` and `labels` may be anything.
    Schema,
}

impl<'de> DeserializeSeed<'de> for Reading {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($value:ty)),*) => {
        $(fn $visit<E>(self, value: $value) -> Result<Value, E> { Ok(value.into()) })*
    };
}

impl<'de> Visitor<'de> for Reading {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value that JSON can hold")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = self.next_key(&mut entries)? {
            let value = match (self, key.as_str()) {
                (Self::Metadata, "name" | "namespace") => entries.next_value::<Text>()?.0.into(),
                (Self::Metadata, "labels" | "annotations") | (Self::Object, "matchLabels") => {
                    texts(entries.next_value()?)
                }
                (Self::Object, "data" | "stringData") if is_text_holder(&map) => {
                    texts(entries.next_value()?)
                }
                (Self::Object, "metadata") => entries.next_value_seed(Self::Metadata)?,
                (Self::Object, "openAPIV3Schema") => entries.next_value_seed(Self::Schema)?,
                (Self::Object, _) if is_custom(&map) => entries.next_value_seed(Self::Schema)?,
                (Self::Metadata, _) => entries.next_value_seed(Self::Schema)?,
                _ => entries.next_value_seed(self)?,
            };
            map.insert(key, value);
        }
        Ok(Value::Object(map))
    }
}

impl Reading {
    fn next_key<'de, A: MapAccess<'de>>(self, entries: &mut A) -> Result<Option<String>, A::Error> {
        Ok(match self {
            Self::Values => entries
                .next_key_seed(self)?
                .map(|key| key.as_str().map_or_else(|| key.to_string(), str::to_owned)),
            _ => entries.next_key::<Text>()?.map(|key| key.0),
        })
    }
}

fn is_text_holder(so_far: &Map<String, Value>) -> bool {
    so_far
        .get("kind")
        .and_then(Value::as_str)
        .is_some_and(|kind| CONFIG_MAP.is_called(kind) || SECRET.is_called(kind))
}

fn is_custom(so_far: &Map<String, Value>) -> bool {
    let [Some(api_version), Some(kind)] =
        ["apiVersion", "kind"].map(|field| so_far.get(field)?.as_str())
    else {
        return false;
    };
    !kind.ends_with("List") && !matches!(KindRef::typed(api_version, kind), KindRef::BuiltIn(_))
}

fn texts(entries: Option<BTreeMap<String, Text>>) -> Value {
    Value::Object(
        entries
            .into_iter()
            .flatten()
            .map(|(key, text)| (key, text.0.into()))
            .collect(),
    )
}
