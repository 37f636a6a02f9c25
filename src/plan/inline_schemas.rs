//! The JSON Schemas of the field types that are read by hand. Only the test that checks `schema.json` needs them.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::field::{Given, List, MAX_LIST_ITEMS, Text, TextOr};
use super::jwt_claims::Claims;
use super::untyped::{Untyped, UntypedObject};

macro_rules! inline_schema {
        (impl$(<$item:ident>)? for $type:ty, |$generator:pat_param| $schema:tt) => {
            impl$(<$item: JsonSchema>)? JsonSchema for $type {
                fn inline_schema() -> bool {
                    true
                }

                fn schema_name() -> Cow<'static, str> {
                    std::any::type_name::<Self>().into()
                }

                fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                    json_schema!($schema)
                }
            }
        };
    }

inline_schema!(impl for Text, |_| {"type": ["string", "number", "boolean", "null"]});
inline_schema!(impl for Claims, |_| {"type": ["object", "null"]});
inline_schema!(impl for Untyped, |_| {"type": ["object", "array", "null"]});
inline_schema!(impl<T> for Given<T>, |generator| {"anyOf": [generator.subschema_for::<T>(), {"type": "null"}]});
inline_schema!(impl<T> for TextOr<T>, |generator| {"anyOf": [generator.subschema_for::<Text>(), generator.subschema_for::<T>()]});
inline_schema!(impl for UntypedObject, |_| {"type": "object", "required": ["apiVersion", "kind"]});
inline_schema!(impl<T> for List<T>, |generator| {"type": ["array", "null"], "items": generator.subschema_for::<T>(), "maxItems": MAX_LIST_ITEMS});
