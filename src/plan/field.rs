//! The plan's fields as people write them, and problems that know which field they are about.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Location, Spanned};

use crate::prose::suggestion;

pub(super) const MAX_LIST_ITEMS: usize = 5000;

pub(super) struct Problem {
    pub(super) path: String,
    pub(super) message: String,
}

pub(super) type Checked<T> = Result<T, Problem>;

/// A place in a document, such as `components[0].pki.authority`.
#[derive(Clone)]
pub(super) struct At(String);

impl At {
    pub(super) fn root() -> Self {
        Self(String::new())
    }

    pub(super) fn path(&self) -> &str {
        &self.0
    }

    pub(super) fn field(&self, name: &str) -> Self {
        Self(if self.0.is_empty() {
            name.to_owned()
        } else {
            format!("{}.{name}", self.0)
        })
    }

    pub(super) fn index(&self, index: usize) -> Self {
        Self(format!("{}[{index}]", self.0))
    }

    pub(super) fn each<T>(self, list: &List<T>) -> impl Iterator<Item = (Self, &T)> {
        list.0
            .iter()
            .map(move |(index, item)| (self.index(*index), item))
    }

    pub(super) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem {
            path: self.0.clone(),
            message: message.into(),
        }
    }

    pub(super) fn check<T>(&self, outcome: Result<T, String>) -> Checked<T> {
        outcome.map_err(|message| self.problem(message))
    }

    pub(super) fn optional<T>(
        &self,
        text: &Text,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Checked<Option<T>> {
        self.check(text.get().map(parse).transpose())
    }

    pub(super) fn required<T>(
        &self,
        text: &Text,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Checked<T> {
        self.optional(text, parse)?
            .ok_or_else(|| self.problem("is required"))
    }

    /// Every item of a list that isn't empty, parsed.
    pub(super) fn all<T>(
        self,
        list: &List<Text>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Checked<Vec<T>> {
        self.each(list)
            .filter_map(|(at, text)| at.optional(text, &parse).transpose())
            .collect()
    }

    /// One of a few words, in capitals or not.
    pub(super) fn choice<T: Copy>(&self, text: &Text, choices: &[(&str, T)]) -> Checked<Option<T>> {
        self.optional(text, |given| {
            let found = choices
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(given));
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            found
                .map(|(_, value)| *value)
                .ok_or_else(|| format!("unknown value `{given}`; {}", suggestion(given, &names)))
        })
    }
}

/// A scalar, exactly as typed: `1.10` and `no` are text here. Empty counts as absent.
#[derive(Clone, Default)]
pub(super) struct Text(pub(super) String);

impl Text {
    pub(super) fn get(&self) -> Option<&str> {
        Some(self.0.trim()).filter(|text| !text.is_empty())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

/// A number as people mean it: `016` is sixteen, where YAML 1.1 would read it as octal.
pub(super) fn decimal<'de, D: Deserializer<'de>, T: TryFrom<u64>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let text = Text::deserialize(deserializer)?;
    let Some(text) = text.get() else {
        return Ok(None);
    };
    let number = text
        .parse()
        .ok()
        .or_else(|| serde_saphyr::from_str(text).ok());
    let fitting = number.and_then(|number: u64| T::try_from(number).ok());
    fitting.map(Some).ok_or_else(|| {
        D::Error::custom("expected a whole number that is neither negative nor huge")
    })
}

/// A section that counts as stated even if it is empty, as `uuid:` is.
pub(super) struct Given<T>(pub(super) Option<T>);

impl<T> Default for Given<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Default + Deserialize<'de>> Deserialize<'de> for Given<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Some(
            Option::deserialize(deserializer)?.unwrap_or_default(),
        )))
    }
}

/// A scalar or a section.
pub(super) enum TextOr<T> {
    Text(String, Location),
    /// YAML took it for a number or a boolean, so only the file can tell how it was typed.
    TypedAt(Location),
    Section(Box<T>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let found = Spanned::<Unlocated<T>>::deserialize(deserializer)?;
        Ok(match found.value.0 {
            Some(Self::Text(text, _)) => Self::Text(text, found.defined),
            Some(section) => section,
            None => Self::TypedAt(found.defined),
        })
    }
}

/// None for a number or a boolean.
struct Unlocated<T>(Option<TextOr<T>>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Unlocated<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

macro_rules! typed_scalars {
    ($($visit:ident($value:ty)),*) => {
        $(fn $visit<E>(self, _: $value) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Unlocated<T> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("text or a generator; put quotes around text that starts with [")
    }

    typed_scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self(Some(TextOr::Text(String::new(), Location::UNKNOWN))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(Some(TextOr::Text(text.to_owned(), Location::UNKNOWN))))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self, A::Error> {
        let section = Box::deserialize(MapAccessDeserializer::new(entries))?;
        Ok(Self(Some(TextOr::Section(section))))
    }
}

/// A list of bounded length, less its empty items. Each item keeps its index in the file.
pub(super) struct List<T>(Vec<(usize, T)>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [(usize, T)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_none<E>(self) -> Result<List<T>, E> {
        Ok(List::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<List<T>, D::Error> {
        deserializer.deserialize_seq(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
        let mut list = List::default();
        for index in 0..=MAX_LIST_ITEMS {
            match items.next_element::<Option<T>>()? {
                Some(item) => list.0.extend(item.map(|item| (index, item))),
                None => return Ok(list),
            }
        }
        Err(A::Error::custom(format!(
            "longer than the limit of {MAX_LIST_ITEMS} items"
        )))
    }
}
