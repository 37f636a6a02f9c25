//! A token's `claims`: any JSON, whose names stay text, and whose values YAML must not have guessed at.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::field::{At, Checked, Text};
use super::yaml::Source;
use crate::values::{self, Claim};

#[derive(Default, Deserialize)]
pub(super) struct Claims(Option<Spanned<Node>>);

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(BTreeMap<String, Spanned<Node>>),
}

type Parse<'a> = &'a dyn Fn(&str) -> Result<values::Text, String>;

impl Claims {
    pub(super) fn check(
        &self,
        source: &Source,
        parse: Parse<'_>,
        at: &At,
    ) -> Checked<BTreeMap<String, Claim>> {
        let Some(node) = &self.0 else {
            return Ok(BTreeMap::new());
        };
        let Claim::Map(claims) = claim(node, source, parse, at)? else {
            return Err(at.problem("must be a map, as in {role: anon}"));
        };
        // RFC 7519 section 4.1, which the libraries enforce.
        for (name, claim) in &claims {
            let wanted = match (name.as_str(), claim) {
                ("exp" | "nbf" | "iat", Claim::Other(Value::Number(_)))
                | ("iss" | "sub" | "jti", Claim::Text(_)) => continue,
                ("exp" | "nbf" | "iat", _) => "a number of seconds since 1970, without quotes",
                ("iss" | "sub" | "jti", _) => "text, in quotes",
                _ => continue,
            };
            return Err(at
                .field(name)
                .problem(format!("JWT libraries take only {wanted}")));
        }
        Ok(claims)
    }
}

fn claim(node: &Spanned<Node>, source: &Source, parse: Parse<'_>, at: &At) -> Checked<Claim> {
    Ok(match &node.value {
        Node::Scalar(Value::String(text)) => Claim::Text(at.check(parse(text))?),
        Node::Scalar(value) => {
            let typed = source.scalar_at(node.defined).unwrap_or_default();
            if !value.is_null() && !typed.eq_ignore_ascii_case(&value.to_string()) {
                return Err(at.problem(format!(
                    "would reach the token as {value}. Write that, or put text in quotes"
                )));
            }
            Claim::Other(value.clone())
        }
        Node::List(items) => Claim::List(
            items
                .iter()
                .map(|item| claim(item, source, parse, at))
                .collect::<Checked<_>>()?,
        ),
        Node::Map(fields) => {
            let mut claims = BTreeMap::new();
            for (name, value) in fields {
                claims.insert(name.clone(), claim(value, source, parse, &at.field(name))?);
            }
            Claim::Map(claims)
        }
    })
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($visit:ident($value:ty)),*) => {
        $(fn $visit<E>(self, value: $value) -> Result<Node, E> { Ok(Node::Scalar(value.into())) })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a claim")
    }

    scalars!(
        visit_str(&str),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let all = std::iter::from_fn(|| items.next_element().transpose());
        all.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut fields = BTreeMap::new();
        while let Some((Text(name), value)) = entries.next_entry()? {
            fields.insert(name, value);
        }
        Ok(Node::Map(fields))
    }
}
