//! YAML of any shape, read as kubectl and Helm read it.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::field::Text;
use crate::objects::kind::{CONFIG_MAP, KindRef, SECRET};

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
