//! YAML and JSON parsing within limits, with errors that give file, line and field.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, Location, Options, Spanned, UserMessageFormatter};

use super::field::At;
use super::text;
use crate::prose::suggestion;

const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 150_000;
const MAX_ALIAS_EVENTS: usize = 50_000;
const MAX_DOCUMENTS: usize = 10_000;
const MAX_OVERFLOWS: usize = 8;

/// A text, and the name by which errors refer to it.
pub(crate) struct Source {
    name: String,
    text: String,
    duplicate_keys: DuplicateKeyPolicy,
}

impl Source {
    pub(crate) fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            duplicate_keys: DuplicateKeyPolicy::Error,
        }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        Ok(Self::new(path.display().to_string(), text::read(path)?))
    }

    pub(crate) fn from_stdin() -> Result<Self, String> {
        Ok(Self::new(
            "<stdin>",
            text::read_from(std::io::stdin().lock(), "<stdin>")?,
        ))
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Lets the last of two equal keys win, as Helm does.
    pub(crate) fn last_key_wins(self) -> Self {
        Self {
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            ..self
        }
    }

    /// Every document that isn't empty.
    pub(crate) fn all<T: DeserializeOwned>(&self) -> Result<Vec<T>, String> {
        Ok(self.parse()?.0)
    }

    /// The one document, and the text that its locations refer to.
    pub(super) fn into_one<T: DeserializeOwned>(self) -> Result<(T, Self), String> {
        let (documents, text) = self.parse()?;
        let document = self.only(documents)?;
        let text = text.into_owned();
        Ok((document, Self { text, ..self }))
    }

    /// A plain scalar, as it was typed.
    pub(super) fn scalar_at(&self, location: Location) -> Option<&str> {
        let start = usize::try_from(location.span().byte_offset()?).ok()?;
        let length = usize::try_from(location.span().byte_len()?).ok()?;
        self.text.get(start..start + length)
    }

    pub(super) fn is_quoted(&self, location: Location) -> bool {
        self.scalar_at(location)
            .is_none_or(|typed| typed.starts_with(['"', '\'']))
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<(Vec<T>, Cow<'_, str>), String> {
        let mut text = Cow::Borrowed(self.text.as_str());
        let mut quoted = 0;
        loop {
            match serde_saphyr::from_multiple_with_options::<Option<T>>(&text, self.options()) {
                Ok(documents) => return Ok((documents.into_iter().flatten().collect(), text)),
                Err(error) => match with_overflow_quoted(&text, &error) {
                    Some(mended) if quoted < MAX_OVERFLOWS => text = mended.into(),
                    _ => return Err(self.explain(&error)),
                },
            }
            quoted += 1;
        }
    }

    pub(crate) fn one<T: DeserializeOwned>(&self) -> Result<T, String> {
        self.only(self.all()?)
    }

    fn only<T>(&self, mut documents: Vec<T>) -> Result<T, String> {
        match (documents.pop(), documents.len()) {
            (Some(only), 0) => Ok(only),
            (None, _) => Err(format!("{}: the file is empty", self.name)),
            (_, others) => Err(format!(
                "{}: holds {} YAML documents where one is expected",
                self.name,
                others + 1
            )),
        }
    }

    /// `file:line:column: field: message`, at the field or else at its nearest parent.
    pub(crate) fn describe(&self, path: &str, message: &str) -> String {
        let is_parent = |parent: &str| {
            path.strip_prefix(parent)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let mut nearest = None;
        self.walk(&mut |other, location| {
            nearest = if is_parent(other) {
                Some(location)
            } else {
                nearest
            }
        });
        let (line, column) = nearest.map_or((1, 1), position);
        format!("{}:{line}:{column}: {path}: {message}", self.name)
    }

    /// No excerpt of the text is shown, since values and manifests may hold passwords.
    fn explain(&self, error: &Error) -> String {
        let Some(location) = error.location() else {
            return format!("{}: {}", self.name, cause(error));
        };
        if self.follows_value(location) {
            return format!(
                "{}:{}: what follows `value:` can't be read. Put it in quotes, as a template does with `| quote`",
                self.name,
                location.line()
            );
        }
        let mut field = String::new();
        if !is_over_limit(error) {
            self.walk(&mut |path, other| {
                if position(other) <= position(location) {
                    field = format!("{path}: ");
                }
            });
        }
        let hint = self.line_with_false_space().map(|line| {
            format!(
                "; line {line} has a no-break or other special space, which YAML takes for text"
            )
        });
        format!(
            "{}:{}:{}: {field}{}{}",
            self.name,
            location.line(),
            location.column(),
            cause(error),
            hint.unwrap_or_default()
        )
    }

    /// Whether the place may lie within a `value` without quotes, so that any message could quote a part of it.
    fn follows_value(&self, location: Location) -> bool {
        let (line, column) = position(location);
        let line = self
            .text
            .lines()
            .nth(usize::try_from(line.saturating_sub(1)).unwrap_or(usize::MAX))
            .unwrap_or_default();
        let before: String = line
            .chars()
            .take(usize::try_from(column).unwrap_or(usize::MAX))
            .collect();
        before
            .rsplit_once("value: ")
            .is_some_and(|(_, rest)| !rest.trim_start().starts_with(['"', '\'']))
    }

    /// Text copied from a web page has these where YAML needs a plain space, and they look the same.
    fn line_with_false_space(&self) -> Option<usize> {
        let is_false =
            |rest: &str| rest.starts_with(|first: char| first.is_whitespace() && !first.is_ascii());
        let has_one = |line: &str| {
            let line = line.trim_start_matches([' ', '-']);
            !line.starts_with('#') && (is_false(line) || line.split(':').skip(1).any(is_false))
        };
        self.text.lines().position(has_one).map(|index| index + 1)
    }

    fn walk(&self, visit: &mut dyn FnMut(&str, Location)) {
        let documents: Vec<Outline> =
            serde_saphyr::from_multiple_with_options(&self.text, self.options())
                .unwrap_or_default();
        documents
            .iter()
            .for_each(|document| document.walk(&At::root(), visit));
    }

    fn options(&self) -> Options {
        serde_saphyr::options! {
            with_snippet: false,
            duplicate_keys: self.duplicate_keys,
            // `defaultMode: 0400` is octal to kubectl and Helm.
            legacy_octal_numbers: true,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIAS_EVENTS },
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: MAX_NODES,
                max_documents: MAX_DOCUMENTS,
                max_total_scalar_bytes: 2 * text::MAX_FILE_BYTES,
                max_recorded_anchor_events: 2 * MAX_ALIAS_EVENTS,
                max_recorded_anchor_bytes: text::MAX_FILE_BYTES,
                // One anchor used by every certificate is a good way to write a plan.
                enforce_alias_anchor_ratio: false,
            },
        }
    }
}

/// To Helm and kubectl a commit id such as `1234e567` is text, since no float can hold it.
fn with_overflow_quoted(text: &str, error: &Error) -> Option<String> {
    let Error::NonFiniteFloat { value, location } = error else {
        return None;
    };
    let line: usize = text
        .split_inclusive('\n')
        .take(usize::try_from(location.line()).ok()?.checked_sub(1)?)
        .map(str::len)
        .sum();
    let (column, _) = text[line..]
        .char_indices()
        .nth(usize::try_from(location.column()).ok()?.checked_sub(1)?)?;
    let (before, rest) = text.split_at(line + column);
    if !value.contains(['e', 'E']) {
        return None;
    }
    let after = rest.strip_prefix(value.as_str())?;
    Some(format!("{before}'{value}'{after}"))
}

fn position(location: Location) -> (u64, u64) {
    (location.line(), location.column())
}

fn is_over_limit(error: &Error) -> bool {
    match error {
        Error::AliasError { error, .. } => is_over_limit(error),
        other => matches!(
            other,
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. }
        ),
    }
}

fn cause(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => cause(error),
        Error::SerdeUnknownField {
            field, expected, ..
        } => {
            format!("unknown field `{field}`; {}", suggestion(field, expected))
        }
        Error::AliasReplayLimitExceeded { .. } => {
            format!("aliases expand past the limit of {MAX_ALIAS_EVENTS} nodes")
        }
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => format!("nested past the limit of {MAX_DEPTH} levels"),
            BudgetBreach::Documents { .. } => {
                format!("holds more than the limit of {MAX_DOCUMENTS} documents")
            }
            BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. } => format!(
                "holds more than the limit of {MAX_NODES} nodes: keys, values and list items, with aliases expanded"
            ),
            BudgetBreach::ScalarBytes { .. } => format!(
                "its text expands past the limit of {} MiB",
                (2 * text::MAX_FILE_BYTES) >> 20
            ),
            _ => "its anchors, aliases or merge keys are past the limit; write some of them out"
                .to_owned(),
        },
        Error::InvalidScalar {
            ty: "boolean" | "bool",
            ..
        } => "expected true or false".to_owned(),
        Error::Unexpected { expected, .. } if expected.starts_with("sequence") => {
            "expected a list, as in [a, b]".to_owned()
        }
        Error::Unexpected { expected, .. } if expected.starts_with("mapping") => {
            "expected a map, as in {name: value}".to_owned()
        }
        other => {
            let message = other.render_with_formatter(&UserMessageFormatter);
            message
                .rsplit_once(" at line ")
                .map_or(message.as_str(), |(cause, _)| cause)
                .to_owned()
        }
    }
}

/// Where each field and list item of a document stands.
#[derive(Default)]
struct Outline(Vec<(Option<String>, Location, Outline)>);

impl Outline {
    fn walk(&self, at: &At, visit: &mut dyn FnMut(&str, Location)) {
        for (index, (key, location, child)) in self.0.iter().enumerate() {
            let at = key
                .as_ref()
                .map_or_else(|| at.index(index), |key| at.field(key));
            visit(at.path(), *location);
            child.walk(&at, visit);
        }
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline::default())
    }
}

macro_rules! scalars_have_no_children {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any YAML")
    }

    scalars_have_no_children!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((None, item.referenced, item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(key) = entries.next_key::<Spanned<Option<String>>>()? {
            match key.value {
                Some(name) => self
                    .0
                    .push((Some(name), key.referenced, entries.next_value()?)),
                None => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}
