//! The keys that the plan has made so far, and who may read them.

use std::collections::{BTreeMap, BTreeSet};

use super::data_spec::{DataEntry, Input, KeyAddress, Presence};
use super::written::{self, WrittenKey};
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};
use crate::prose::suggestion;
use crate::secret::SecretBytes;
use crate::values::{Inputs, Recipe, Reference};

/// Bounds the time that filling in all references takes.
const MAX_WORK_BYTES: usize = 64 << 20;
const MAX_ROUNDS: usize = 100;
/// A guess at a value that the plan doesn't make.
const EXTERNAL_BYTES: usize = 32;
/// About a certificate or a key.
pub(super) const PEM_BYTES: usize = 700;

/// A component, by its place in the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Writer<'a> {
    Pki(&'a str),
    Secrets(&'a str),
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    CaKey,
    Value {
        length: usize,
        presence: Presence,
        is_typed: bool,
    },
}

struct Known {
    /// The `pki` component that writes it.
    pki: Option<String>,
    /// The component that does, of either kind.
    writer: String,
    /// How many rounds of writes come before it.
    round: usize,
    content: Content,
}

#[derive(Default)]
pub(super) struct Readable {
    keys: BTreeMap<Address, BTreeMap<String, Known>>,
    /// The order in which each component first names its objects.
    ranks: BTreeMap<(String, Address), usize>,
    /// The items that are `external`.
    pub(super) external: BTreeSet<Address>,
    /// Each `value`.
    given: BTreeMap<KeyAddress, SecretBytes>,
    /// The keys that hold someone else's value, or are made from one.
    foreign: BTreeSet<KeyAddress>,
    work: usize,
}

impl<'a> Writer<'a> {
    fn path(self) -> &'a str {
        let (Self::Pki(path) | Self::Secrets(path)) = self;
        path
    }
}

impl Content {
    pub(super) const PEM: Self = Self::Value {
        length: PEM_BYTES,
        presence: Presence::Required,
        is_typed: false,
    };
}

impl Readable {
    pub(super) fn add(
        &mut self,
        object: &Address,
        key: &str,
        content: Content,
        writer: Writer<'_>,
    ) {
        let pki = match writer {
            Writer::Pki(path) => Some(path.to_owned()),
            Writer::Secrets(_) => None,
        };
        let keys = self.keys.entry(object.clone()).or_default();
        keys.insert(
            key.to_owned(),
            Known {
                pki,
                content,
                writer: writer.path().to_owned(),
                round: 0,
            },
        );
        let next = self.ranks.len();
        self.ranks
            .entry((writer.path().to_owned(), object.clone()))
            .or_insert(next);
    }

    /// The keys of an authority or a leaf. `is_intermediate` says that the leaf's key is a CA's.
    pub(super) fn add_certificates(
        &mut self,
        keys: &[WrittenKey],
        is_intermediate: bool,
        writer: Writer<'_>,
    ) {
        for key in keys {
            let content = match key.content {
                written::Content::RotatingCaKey => continue,
                written::Content::CaKey => Content::CaKey,
                written::Content::LeafKey if is_intermediate => Content::CaKey,
                _ => Content::PEM,
            };
            self.add(&key.object, &key.key, content, writer);
        }
    }

    pub(super) fn rank(&self, object: &Address, writer: Writer<'_>) -> usize {
        let rank = self.ranks.get(&(writer.path().to_owned(), object.clone()));
        rank.copied().unwrap_or(usize::MAX)
    }

    /// What a reference in `home` stands for, and about how long that is. `siblings` are the keys beside it.
    pub(super) fn resolve(
        &self,
        reference: &Reference,
        home: &Address,
        siblings: &[String],
        reader: Writer<'_>,
    ) -> Result<(Input, usize), String> {
        let object = match &reference.secret {
            None => home.clone(),
            Some(name) if home.kind.is(SECRET) => Address::new(
                SECRET,
                reference.namespace.as_ref().unwrap_or(&home.namespace),
                name,
            ),
            Some(_) => {
                return Err(format!(
                    "reads `{reference}`, and a ConfigMap may not get a Secret's value"
                ));
            }
        };
        let keys = self.keys.get(&object);
        let is_known = keys.is_some_and(|keys| keys.contains_key(&reference.key));
        if self.external.contains(&object) && !is_known {
            return Ok((external(reference, object)?, EXTERNAL_BYTES));
        }
        let Some(known) = keys.and_then(|keys| keys.get(&reference.key)) else {
            let mut names: BTreeSet<&str> = keys
                .into_iter()
                .flatten()
                .map(|(key, _)| key.as_str())
                .collect();
            if reference.secret.is_none() {
                names.extend(siblings.iter().map(String::as_str));
            } else if names.is_empty() {
                return Err(format!(
                    "reads `{reference}`, and nothing before it in the plan makes {}. If it is someone else's, list it under `items` with `external: true`",
                    object.located()
                ));
            }
            let hint = suggestion(&reference.key, &Vec::from_iter(names));
            return Err(format!(
                "reads the unknown key `{reference}` (write a plain `$(` as `$$(`); {hint}"
            ));
        };
        let Content::Value {
            length,
            presence,
            is_typed,
        } = known.content
        else {
            return Err(format!("reads `{reference}`, and a CA's key can't be read"));
        };
        if let Some(writer) = &known.pki {
            if reader != Writer::Pki(writer) {
                return Err(format!(
                    "reads `{reference}`, which {writer} writes, and would lag in a CA rotation; put it under `data` of a certificate or trust target there"
                ));
            }
            if self.rank(&object, reader) > self.rank(home, reader) {
                return Err(format!(
                    "reads `{reference}`, and {object} comes after {home} in the plan"
                ));
            }
        }
        let reference = reference.clone();
        Ok((
            Input {
                reference,
                object,
                presence,
                is_external: false,
                is_typed,
            },
            length,
        ))
    }

    /// Each round assesses the whole plan. Only text that reads a key of its own `secrets` component needs none.
    pub(super) fn note_round(
        &mut self,
        object: &Address,
        entry: &DataEntry,
        writer: Writer<'_>,
    ) -> Result<(), String> {
        let after = |input: &Input| {
            let known = self.keys.get(&input.object)?.get(&input.reference.key)?;
            let is_at_once = input.object == *object
                || writer == Writer::Secrets(&known.writer)
                    && matches!(entry.recipe, Recipe::Text(_));
            Some(known.round + usize::from(!is_at_once || entry.recipe.is_original()))
        };
        let round = entry.inputs.iter().filter_map(after).max().unwrap_or(0);
        if round > MAX_ROUNDS {
            return Err(format!(
                "ends a chain of references past the limit of {MAX_ROUNDS} links. Text that reads a key of its own `secrets` component doesn't count"
            ));
        }
        if let Some(known) = self
            .keys
            .get_mut(object)
            .and_then(|keys| keys.get_mut(&entry.key))
        {
            known.round = round;
        }
        Ok(())
    }

    pub(super) fn note_value(&mut self, object: &Address, entry: &DataEntry) {
        if let Some(value) = &entry.value {
            self.given
                .insert(KeyAddress::new(object, &entry.key), value.clone());
        } else if entry.is_withdrawn()
            || entry.recipe.is_placeholder()
            || entry.inputs.iter().any(|input| self.is_foreign(input))
        {
            self.foreign
                .extend(entry.keys().map(|key| KeyAddress::new(object, key)));
        }
    }

    /// Whether it comes from outside the plan, so that its length is a guess.
    pub(super) fn is_foreign(&self, input: &Input) -> bool {
        input.is_external || self.foreign.contains(&input.place())
    }

    /// Those of its inputs that the plan itself gives.
    pub(super) fn given_to(&self, entry: &DataEntry) -> Inputs {
        let value = |input: &Input| {
            Some((
                input.reference.clone(),
                self.given.get(&input.place())?.clone(),
            ))
        };
        entry.inputs.iter().filter_map(value).collect()
    }

    pub(super) fn spend(&mut self, work: usize) -> Result<(), String> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK_BYTES {
            return Err(format!(
                "takes the plan's values past the limit of {} MiB in all",
                MAX_WORK_BYTES >> 20
            ));
        }
        Ok(())
    }
}

fn external(reference: &Reference, object: Address) -> Result<Input, String> {
    if reference.namespace.is_some() {
        return Err(format!(
            "reads `{reference}`, and an external Secret can be read only in its own namespace"
        ));
    }
    names::data_key(&reference.key)?;
    Ok(Input {
        reference: reference.clone(),
        object,
        presence: Presence::Required,
        is_external: true,
        is_typed: true,
    })
}
