//! Checking a `data` map: its keys, what they read, and the order in which they can be made.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::claims::Content as Claim;
use super::data_spec::{DataEntry, DataSpec, KeyAddress, Presence};
use super::field::{At, Checked, TextOr};
use super::formerly::Formerly;
use super::generators::{self, Setting};
use super::pki_spec::LeafSpec;
use super::readable::{Content, Writer};
use super::scope::Scope;
use super::{duration, format, login};
use crate::objects::kind::SECRET;
use crate::objects::{Address, names};
use crate::values::{Recipe, Reference, given_value};

/// Their names must fit into an annotation.
const MAX_KEYS: usize = 500;

/// Where a `data` map stands.
pub(super) struct Place<'a> {
    pub(super) object: &'a Address,
    pub(super) writer: Writer<'a>,
    pub(super) cluster_domain: &'a str,
    /// One, or with `perMember` one for each pod.
    pub(super) leaves: &'a [LeafSpec],
    pub(super) bundle_key: Option<&'a str>,
    /// The item's.
    pub(super) secret_type: Option<&'a str>,
    /// The item's.
    pub(super) formerly: Formerly,
}

/// Adds the `data` field below `at` to the component's.
pub(super) fn check(
    data: &format::Data,
    place: &Place<'_>,
    at: &At,
    scope: &mut Scope<'_>,
    all: &mut Vec<DataSpec>,
) -> Checked<()> {
    let mut entries = Vec::new();
    let at = at.field("data");
    for (key, value) in data.iter().flatten() {
        let at = at.field(key);
        for entry in check_one(key, value, place, &at, scope)? {
            for key in entry.keys() {
                scope
                    .claims
                    .claim(place.object, key, &Claim::Exclusive, &at)?;
            }
            entries.push((at.clone(), entry));
        }
        if entries.len() > MAX_KEYS {
            return Err(at.problem(format!(
                "is past the limit of {MAX_KEYS} keys in one `data`"
            )));
        }
    }
    if entries.is_empty() {
        return Ok(());
    }
    let entries = connect(in_order(entries)?, place, scope)?;
    // An item has a Secret to itself.
    let sharing = if place.leaves.is_empty() && place.bundle_key.is_none() {
        &mut []
    } else {
        all.as_mut_slice()
    };
    match sharing
        .iter_mut()
        .find(|other| other.object == *place.object)
    {
        Some(earlier) => earlier.entries.extend(entries),
        None => all.push(DataSpec {
            object: place.object.clone(),
            entries,
        }),
    }
    Ok(())
}

/// With `perMember`, what holds the certificate is made for each pod.
fn check_one(
    key: &str,
    value: &TextOr<format::Generator>,
    place: &Place<'_>,
    at: &At,
    scope: &mut Scope<'_>,
) -> Checked<Vec<DataEntry>> {
    let setting = Setting {
        source: scope.source,
        object: place.object,
        cluster_domain: place.cluster_domain,
        leaf: place.leaves.first(),
        bundle_key: place.bundle_key,
        is_ssh_identity: place.secret_type == Some("kubernetes.io/ssh-auth")
            && key == "ssh-privatekey",
    };
    let entry = |key: &str, recipe: Recipe| -> Checked<DataEntry> {
        Ok(DataEntry {
            key: at.check(names::data_key(key))?,
            recipe,
            value: None,
            generation: 0,
            previous: None,
            inputs: Vec::new(),
            formerly: Vec::new(),
            is_new: false,
            is_disposable: false,
            confirmed: None,
            max_age: None,
            login: None,
        })
    };
    let text = match value {
        TextOr::Text(text, location) => {
            if let Some(name) =
                mistaken_generator(text).filter(|_| !scope.source.is_quoted(*location))
            {
                return Err(at.problem(format!("would store the word itself. For a generated value, write `{{{name}: {{}}}}`; for the word, put it in quotes")));
            }
            text
        }
        TextOr::TypedAt(location) => scope
            .source
            .scalar_at(*location)
            .ok_or_else(|| at.problem("must be in quotes"))?,
        TextOr::Section(generator) => {
            let holds_leaf = generator.key_store.0.is_some() || generator.kubeconfig.0.is_some();
            let mut entries = Vec::new();
            for leaf in place.leaves.iter().filter(|_| holds_leaf) {
                if let Some(pod) = &leaf.member {
                    let setting = Setting {
                        leaf: Some(leaf),
                        ..setting
                    };
                    entries.push(entry(
                        &format!("{pod}.{key}"),
                        generators::check(generator, &setting, at)?,
                    )?);
                }
            }
            if entries.is_empty() {
                let plain = entry(key, generators::check(generator, &setting, at)?)?;
                entries.push(if plain.recipe.is_original() {
                    let login = generator
                        .login
                        .as_ref()
                        .map(|stated| login::check(stated, &setting, &at.field("login"), scope))
                        .transpose()?;
                    original(
                        DataEntry {
                            login: login.map(Arc::new),
                            ..plain
                        },
                        generator,
                        place,
                        setting.is_ssh_identity,
                        at,
                    )?
                } else if plain.recipe.has_room_for_others() {
                    let formerly = Formerly::Unstated
                        .places(&place.formerly, &KeyAddress::new(place.object, &plain.key));
                    DataEntry { formerly, ..plain }
                } else {
                    plain
                });
            }
            return Ok(entries);
        }
    };
    Ok(vec![entry(
        key,
        Recipe::Text(at.check(setting.parse(text))?),
    )?])
}

/// The generators that need no field, and so are easily written without their braces.
fn mistaken_generator(text: &str) -> Option<&'static str> {
    let word = text.trim_end_matches("()");
    ["random", "uuid", "privateKey"]
        .into_iter()
        .find(|name| name.eq_ignore_ascii_case(word))
}

/// Adds the fields that stand beside an original's generator.
fn original(
    entry: DataEntry,
    generator: &format::Generator,
    place: &Place<'_>,
    is_ssh_identity: bool,
    at: &At,
) -> Checked<DataEntry> {
    let formerly = at
        .field("formerly")
        .optional(&generator.formerly, Formerly::of_key)?
        .unwrap_or_default();
    let places = formerly.places(&place.formerly, &KeyAddress::new(place.object, &entry.key));
    if !place.object.kind.is(SECRET) && places.iter().any(|former| former.object.kind.is(SECRET)) {
        return Err(at
            .field("formerly")
            .problem("a ConfigMap may not get a Secret's value"));
    }
    let generation = generator.generation.unwrap_or(0);
    if generator.confirmed > Some(generation) {
        return Err(at
            .field("confirmed")
            .problem("must not be above `generation`, since it holds for one replacement"));
    }
    if generator.value.0.is_some() && !place.object.kind.is(SECRET) {
        return Err(at
            .field("value")
            .problem("a ConfigMap may not get a `value`; use text"));
    }
    let max_age = at
        .field("maxAge")
        .optional(&generator.max_age, duration::positive)?;
    if max_age.is_some() && entry.login.is_none() && generator.disposable != Some(true) {
        return Err(at.field("maxAge").problem(
            "needs `login`, which tells the server of each new value, or `disposable: true`",
        ));
    }
    if entry.login.is_some() && matches!(place.writer, Writer::Pki(_)) {
        return Err(at
            .field("login")
            .problem("belongs in a `secrets` component"));
    }
    if entry.login.is_some()
        && (generator.disposable == Some(true) || generator.confirmed.is_some())
    {
        return Err(at.field("login").problem(
            "tells the server itself, and so goes with neither `disposable` nor `confirmed`",
        ));
    }
    if entry.login.is_some()
        && matches!(
            entry.recipe,
            Recipe::PrivateKey { .. } | Recipe::Once { .. }
        )
    {
        return Err(at
            .field("login")
            .problem("stands beside random, uuid or `value`"));
    }
    let value = generator
        .value
        .0
        .as_ref()
        .filter(|text| !text.0.trim_ascii().is_empty());
    let value = value.map(|text| given_value(&text.0, &entry.recipe, is_ssh_identity));
    let value = at
        .field("value")
        .check(value.transpose().map_err(|error| error.to_string()))?;
    Ok(DataEntry {
        max_age,
        value,
        generation,
        previous: at
            .field("previous")
            .optional(&generator.previous, names::data_key)?,
        formerly: places,
        is_new: formerly.is_new(&place.formerly),
        is_disposable: generator.disposable.unwrap_or(false),
        confirmed: generator.confirmed,
        ..entry
    })
}

/// Each after those that it reads.
fn in_order(entries: Vec<(At, DataEntry)>) -> Checked<Vec<(At, DataEntry)>> {
    let mut unmade: BTreeSet<String> = entries
        .iter()
        .flat_map(|(_, entry)| entry.keys())
        .cloned()
        .collect();
    let with_needs = |(at, entry): (At, DataEntry)| {
        let own = entry
            .recipe
            .references()
            .into_iter()
            .filter(|read| read.secret.is_none());
        let needs: Vec<String> = own.map(|read| read.key.clone()).collect();
        (needs, at, entry)
    };
    let mut waiting: Vec<(Vec<String>, At, DataEntry)> =
        entries.into_iter().map(with_needs).collect();
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |(needs, ..): &mut (Vec<String>, At, DataEntry)| {
            !needs.iter().any(|key| unmade.contains(key))
        };
        let ready: Vec<(Vec<String>, At, DataEntry)> = waiting.extract_if(.., is_ready).collect();
        if ready.is_empty() {
            let keys: Vec<&str> = waiting
                .iter()
                .map(|(.., entry)| entry.key.as_str())
                .take(10)
                .collect();
            return Err(waiting[0].1.problem(format!(
                "can't be made, as references go in a circle among: {}",
                keys.join(", ")
            )));
        }
        for (_, at, entry) in ready {
            for key in entry.keys() {
                unmade.remove(key);
            }
            ordered.push((at, entry));
        }
    }
    Ok(ordered)
}

/// Finds what each entry reads, and makes the entry readable in turn.
fn connect(
    entries: Vec<(At, DataEntry)>,
    place: &Place<'_>,
    scope: &mut Scope<'_>,
) -> Checked<Vec<DataEntry>> {
    let mut connected = Vec::new();
    let keys: Vec<String> = entries.iter().map(|(_, entry)| entry.key.clone()).collect();
    for (at, mut entry) in entries {
        if !place.object.kind.is(SECRET) && !entry.recipe.key_shapes().is_empty() {
            return Err(at.problem("a ConfigMap may not get a private key"));
        }
        let mut lengths: BTreeMap<&Reference, usize> = BTreeMap::new();
        for reference in entry.recipe.references() {
            let (input, length) = at.check(scope.readable.resolve(
                reference,
                place.object,
                &keys,
                place.writer,
            ))?;
            entry.inputs.push(input);
            lengths.insert(reference, length);
        }
        let length_of = |reference: &Reference| lengths.get(reference).copied().unwrap_or(0);
        let (length, work) = entry.recipe.size(&length_of);
        let length = entry
            .value
            .as_ref()
            .map_or(length, |value| value.expose().len());
        at.check(scope.readable.spend(work))?;
        scope
            .budget
            .spend_on_value(&entry, length, place.object, &at)?;

        let given = scope.readable.given_to(&entry);
        at.check(
            entry
                .recipe
                .check_fields(&given)
                .map_err(|error| error.to_string()),
        )?;
        let is_guess = |reference: &Reference| {
            let mut inputs = entry.inputs.iter();
            inputs.any(|input| input.reference == *reference && scope.readable.is_foreign(input))
        };
        at.check(
            entry
                .recipe
                .check_lengths(&length_of, &is_guess)
                .map_err(|error| error.to_string()),
        )?;

        let presence = match &entry.recipe {
            _ if entry.is_withdrawn() => Presence::MayBeAbsent,
            recipe if recipe.is_placeholder() => Presence::Placeholder,
            Recipe::Text(_) => Presence::MayBeEmpty,
            _ => Presence::Required,
        };
        let is_typed = match &entry.recipe {
            Recipe::Random(random) => !random.is_binary(),
            Recipe::Given | Recipe::Uuid => true,
            recipe => recipe.is_placeholder() || recipe.is_copy() && entry.inputs[0].is_typed,
        };
        let mut add = |key: &str, presence: Presence| {
            scope.readable.add(
                place.object,
                key,
                Content::Value {
                    length,
                    presence,
                    is_typed,
                },
                place.writer,
            );
        };
        add(&entry.key, presence);
        if let Some(key) = entry.user_key() {
            add(key, Presence::Required);
        }
        if let Some(previous) = &entry.previous {
            add(previous, Presence::MayBeAbsent);
        }
        at.check(
            scope
                .readable
                .note_round(place.object, &entry, place.writer),
        )?;
        scope.readable.note_value(place.object, &entry);
        connected.push(entry);
    }
    Ok(connected)
}
