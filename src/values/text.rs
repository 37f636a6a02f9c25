//! Text with references, as in `postgresql://app:$(password | url)@db`. It is filled in one pass.

use std::collections::BTreeMap;
use std::fmt;

use super::error::ValueError;
use super::filter::Filter;
use crate::secret::SecretBytes;

/// What a Secret holds.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The values that references stand for. One that is absent reads as empty.
pub(crate) type Inputs = BTreeMap<Reference, SecretBytes>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reference {
    /// None for the same namespace.
    pub(crate) namespace: Option<String>,
    /// None for a key of the same object.
    pub(crate) secret: Option<String>,
    pub(crate) key: String,
}

#[derive(Clone, Default)]
pub(crate) struct Text(Vec<Part>);

#[derive(Clone)]
enum Part {
    Plain(String),
    Read(Reference, Vec<Filter>),
}

impl Reference {
    pub(crate) fn own(key: &str) -> Self {
        Self {
            namespace: None,
            secret: None,
            key: key.to_owned(),
        }
    }
}

impl Text {
    /// `constants` are the names such as `NAMESPACE`. `own_secret` is the name of the Secret that the text goes into.
    pub(crate) fn parse(
        text: &str,
        constants: &[(&str, &str)],
        own_secret: Option<&str>,
    ) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("$(") {
            if let Some(before) = before.strip_suffix('$') {
                parts.push(Part::Plain(format!("{before}$(")));
                rest = after;
                continue;
            }
            let (inner, after) = after
                .split_once(')')
                .ok_or("has a `$(` that no `)` closes; write a plain one as `$$(`")?;
            parts.push(Part::Plain(before.to_owned()));
            parts.push(part(inner, constants, own_secret)?);
            rest = after;
        }
        parts.push(Part::Plain(rest.to_owned()));
        parts.retain(|part| !matches!(part, Part::Plain(text) if text.is_empty()));
        Ok(Self(parts))
    }

    /// Just this key of the same object.
    pub(crate) fn of_key(key: &str) -> Self {
        Self(vec![Part::Read(Reference::own(key), Vec::new())])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it is one other key, byte for byte.
    pub(super) fn is_copy(&self) -> bool {
        matches!(self.0.as_slice(), [Part::Read(_, filters)] if filters.is_empty())
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.0.iter().filter_map(|part| match part {
            Part::Read(reference, _) => Some(reference),
            Part::Plain(_) => None,
        })
    }

    /// Whether the reference stands anywhere without `trim`, or `indent`, which is for lines.
    pub(super) fn takes_whole(&self, reference: &Reference) -> bool {
        self.0.iter().any(|part| {
            matches!(part, Part::Read(read, filters)
                if read == reference && !matches!(filters.first(), Some(Filter::Trim | Filter::Indent(_))))
        })
    }

    pub(super) fn is_known_from(&self, inputs: &Inputs) -> bool {
        self.references()
            .all(|reference| inputs.contains_key(reference))
    }

    /// About how long it comes out, and how many bytes are handled on the way, if its inputs have these lengths.
    pub(crate) fn size(&self, length_of: &dyn Fn(&Reference) -> usize) -> (usize, usize) {
        let mut length = 0_usize;
        let mut work = 0_usize;
        for part in &self.0 {
            let (mut own, filters) = match part {
                Part::Plain(text) => (text.len(), &[][..]),
                Part::Read(reference, filters) => (length_of(reference), filters.as_slice()),
            };
            for filter in filters {
                work = work.saturating_add(own);
                own = filter.length_after(own);
            }
            length = length.saturating_add(own);
        }
        (length, work.saturating_add(length))
    }

    pub(crate) fn fill(&self, inputs: &Inputs) -> Result<Vec<u8>, ValueError> {
        let mut filled = Vec::new();
        for part in &self.0 {
            match part {
                Part::Plain(text) => filled.extend(text.as_bytes()),
                Part::Read(reference, filters) => {
                    let value = inputs
                        .get(reference)
                        .map_or(Vec::new(), |value| value.expose().to_vec());
                    filled.extend(filtered(value, filters)?);
                }
            }
            if filled.len() > MAX_VALUE_BYTES {
                return Err(ValueError::TooLarge);
            }
        }
        Ok(filled)
    }

    /// For a field that must be text and not empty.
    pub(super) fn fill_field(
        &self,
        field: &'static str,
        inputs: &Inputs,
    ) -> Result<String, ValueError> {
        match String::from_utf8(self.fill(inputs)?) {
            Ok(text) if !text.is_empty() => Ok(text),
            _ => Err(ValueError::Blank { field }),
        }
    }

    /// An OpenSSH public line is the same with any comment.
    pub(super) fn is_met_by(&self, stored: &[u8], inputs: &Inputs) -> Result<bool, ValueError> {
        let filled = self.fill(inputs)?;
        let is_public_line = matches!(
            self.0.as_slice(),
            [Part::Read(_, filters)] if filters.last() == Some(&Filter::Ssh)
        );
        Ok(match stored.strip_prefix(filled.as_slice()) {
            Some([]) => true,
            Some([next, ..]) => is_public_line && next.is_ascii_whitespace(),
            None => false,
        })
    }
}

fn part(inner: &str, constants: &[(&str, &str)], own_secret: Option<&str>) -> Result<Part, String> {
    let mut words = inner.split('|').map(str::trim);
    let name = words.next().unwrap_or_default();
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_name_byte) {
        return Err("has a `$(` without a key's name; write a plain one as `$$(`".to_owned());
    }
    let filters: Vec<Filter> = words.map(Filter::parse).collect::<Result<_, String>>()?;
    if let Some((_, value)) = constants.iter().find(|(constant, _)| *constant == name) {
        let value = filtered(value.as_bytes().to_vec(), &filters);
        let text = String::from_utf8(value.map_err(|error| error.to_string())?);
        return text
            .map(Part::Plain)
            .map_err(|_| format!("the filters of {name} give no text"));
    }
    let (path, key) = name.rsplit_once('/').unwrap_or((".", name));
    let path = path.to_ascii_lowercase();
    let (namespace, secret) = path
        .split_once('/')
        .map_or((None, path.as_str()), |(namespace, secret)| {
            (Some(namespace), secret)
        });
    let namespace = namespace.filter(|namespace| !constants.contains(&("NAMESPACE", namespace)));
    let is_own = namespace.is_none() && (secret == "." || Some(secret) == own_secret);
    let reference = Reference {
        namespace: namespace.map(str::to_owned),
        secret: (!is_own).then(|| secret.to_owned()),
        key: key.to_owned(),
    };
    Ok(Part::Read(reference, filters))
}

fn filtered(mut value: Vec<u8>, filters: &[Filter]) -> Result<Vec<u8>, ValueError> {
    for filter in filters {
        value = filter.apply(&value)?;
        if value.len() > MAX_VALUE_BYTES {
            return Err(ValueError::TooLarge);
        }
    }
    Ok(value)
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in self.namespace.iter().chain(&self.secret) {
            write!(out, "{part}/")?;
        }
        out.write_str(&self.key)
    }
}
