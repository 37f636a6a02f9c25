//! Helm values: merging, `--set-string` keys, and comparison by meaning.

use serde_json::{Map, Value};

const MAX_INDEX: usize = 65_536;
const MAX_DEPTH: usize = 30;

/// Maps merge and all else replaces. A null stays, because Helm reads it as "drop the default".
pub(crate) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => over
            .into_iter()
            .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value)),
        (base, over) => *base = over,
    }
}

/// Equal to Helm, which keeps every number as a float. An empty map is as good as none.
pub(crate) fn same(left: &Value, right: &Value) -> bool {
    let is_empty = |value: &Value| {
        value
            .as_object()
            .is_some_and(|_| same(value, &Value::Object(Map::new())))
    };
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => left.as_f64() == right.as_f64(),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| same(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.iter().all(|(key, value)| {
                right
                    .get(key)
                    .map_or_else(|| is_empty(value), |other| same(value, other))
            }) && right
                .iter()
                .all(|(key, value)| left.contains_key(key) || is_empty(value))
        }
        _ => left == right,
    }
}

/// A string to put at a place that `--set-string` would name.
#[derive(Clone)]
pub(crate) struct Override {
    key: String,
    path: Vec<Step>,
    value: String,
}

#[derive(Clone)]
enum Step {
    Key(String),
    Index(usize),
}

impl Override {
    pub(crate) fn parse(key: &str, value: &str) -> Result<Self, String> {
        let wrong =
            |cause: &str| format!("`{key}` is not a key in the syntax of --set-string: {cause}");
        let mut path = Vec::new();
        let mut name = String::new();
        let mut letters = key.chars();
        loop {
            let letter = letters.next();
            let follows_index =
                name.is_empty() && matches!(path.last(), Some(Some(Step::Index(_))));
            match letter {
                Some('\\') if !follows_index => name.push(
                    letters
                        .next()
                        .ok_or_else(|| wrong("it ends in a backslash"))?,
                ),
                Some(',' | '=') => return Err(wrong("put a backslash before `,` and `=`")),
                None | Some('.' | '[') if follows_index => {}
                None | Some('.' | '[') if name.is_empty() => {
                    return Err(wrong("a part of it is empty"));
                }
                None | Some('.' | '[') => path.push(Some(Step::Key(std::mem::take(&mut name)))),
                Some(_) if follows_index => return Err(wrong("`.` or `[` must follow an index")),
                Some(other) => name.push(other),
            }
            match letter {
                None => break,
                // None stands for a dot.
                Some('.') => path.push(None),
                Some('[') => {
                    let (digits, rest) = letters
                        .as_str()
                        .split_once(']')
                        .ok_or_else(|| wrong("a `]` is missing"))?;
                    let index = digits.parse().ok().filter(|index| *index <= MAX_INDEX);
                    path.push(Some(Step::Index(
                        index.ok_or_else(|| wrong("an index runs from 0 to 65536"))?,
                    )));
                    letters = rest.chars();
                }
                Some(_) => {}
            }
        }
        let path: Vec<Step> = path.into_iter().flatten().collect();
        if path.len() > MAX_DEPTH {
            return Err(wrong("it nests too deeply"));
        }
        Ok(Self {
            key: key.to_owned(),
            path,
            value: value.to_owned(),
        })
    }

    /// How many list items applying this may have to make up.
    pub(crate) fn padding(&self) -> usize {
        self.path
            .iter()
            .map(|step| {
                if let Step::Index(index) = step {
                    *index
                } else {
                    0
                }
            })
            .sum()
    }

    pub(crate) fn apply(&self, values: &mut Value) -> Result<(), String> {
        let mut place = values;
        for step in &self.path {
            if place.is_null() {
                *place = if matches!(step, Step::Key(_)) {
                    Value::Object(Map::new())
                } else {
                    Value::Array(Vec::new())
                };
            }
            place = match (step, place) {
                (Step::Key(key), Value::Object(map)) => {
                    map.entry(key.as_str()).or_insert(Value::Null)
                }
                (Step::Index(index), Value::Array(list)) => {
                    list.resize(list.len().max(index + 1), Value::Null);
                    &mut list[*index]
                }
                _ => {
                    return Err(format!(
                        "the override `{}` reaches into a value of another shape",
                        self.key
                    ));
                }
            };
        }
        *place = self.value.as_str().into();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn later_values_win_and_nulls_survive() {
        let mut values = json!({"a": {"b": 1, "c": [1, 2]}, "d": {"e": 1}});
        merge(&mut values, json!({"a": {"c": [3], "f": null}, "d": null}));
        assert_eq!(
            values,
            json!({"a": {"b": 1, "c": [3], "f": null}, "d": null})
        );
    }

    #[test]
    fn values_compare_by_meaning() {
        assert!(same(&json!({"a": 1.0, "b": {"c": {}}}), &json!({"a": 1})));
        assert!(same(
            &json!({"a": 9_007_199_254_740_993_u64}),
            &json!({"a": 9_007_199_254_740_992_u64})
        ));
        for other in [
            json!({"a": "1"}),
            json!({"a": 1, "b": null}),
            json!({"a": 1, "b": []}),
            json!({}),
        ] {
            assert!(
                !same(&json!({"a": 1}), &other) && !same(&other, &json!({"a": 1})),
                "{other}"
            );
        }
    }

    #[test]
    fn keys_that_helm_refuses_are_refused() {
        for key in [
            "", "a.", "a..b", ".a", "[0]", "a[-1]", "a[65537]", "a[x]", "a[0", "a[0]b", "a[0].",
            "a,b", "a=b", "a\\",
        ] {
            assert!(Override::parse(key, "x").is_err(), "{key}");
        }
        assert!(
            Override::parse("a.b", "x")
                .unwrap()
                .apply(&mut json!({"a": "scalar"}))
                .is_err()
        );
    }
}
