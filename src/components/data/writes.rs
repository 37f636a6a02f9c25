//! Adding the values to a component's writes.

use std::collections::BTreeSet;

use super::assess::{self, Assessment, Reason, Unsettled, Verdict};
use super::basis::Basis;
use super::error::Obstacle;
use super::fill::Fill;
use super::readers::Readers;
use crate::components::chore::{Write, Writes};
use crate::material::MaterialError;
use crate::objects::Address;
use crate::plan::{DataEntry, DataSpec};

/// What keeps values from being written.
#[derive(Default)]
pub(crate) struct Hindrance<'a> {
    pub(crate) obstacles: Vec<Obstacle>,
    /// The keys that were taken out of the writes again, since values that follow from them can't change yet.
    pub(crate) held: Unsettled<'a>,
    /// The objects that a later round must write, once what they read is stored.
    pub(crate) waiting: BTreeSet<&'a Address>,
}

/// `changing` has the keys that `writes` give new values. What reads one in another object waits for the next round.
pub(crate) fn add_to<'a>(
    writes: &mut Writes<'a>,
    all: &'a [DataSpec],
    changing: Unsettled<'a>,
    basis: Basis<'_>,
) -> Result<Hindrance<'a>, MaterialError> {
    let mut unsettled = changing;
    let mut hindrance = Hindrance::default();
    let readers = Readers::new(basis);
    for spec in all {
        let object = &spec.object;
        let of_object = unsettled
            .range((object, String::new())..)
            .take_while(|(other, _)| *other == object);
        let own: BTreeSet<String> = of_object.map(|(_, key)| key.clone()).collect();
        let assessment = assess::of(spec, own.clone(), &unsettled, &readers, basis)?;
        for (entry, verdict) in spec.entries.iter().zip(&assessment.verdicts) {
            if !matches!(verdict, Verdict::Stands(_)) {
                unsettled.extend(entry.keys().map(|key| (object, key.clone())));
            }
            if *verdict == Verdict::Waits {
                hindrance.waiting.insert(object);
            }
            if let Verdict::Stuck(why) = verdict {
                hindrance.obstacles.push(Obstacle {
                    object: object.clone(),
                    key: entry.key.clone(),
                    why: why.clone(),
                });
            }
        }
        let write = writes.entry(object).or_default();
        assessment.notes.store(&mut write.edit);
        if !assessment.is_held {
            add_values(assessment, write, basis);
            continue;
        }
        hindrance
            .held
            .extend(own.into_iter().map(|key| (object, key)));
        write.edit.data.clear();
        write.generate.clear();
        write.reasons.clear();
        if basis.snapshot.record(object).is_none() {
            writes.remove(object);
        }
    }
    Ok(hindrance)
}

/// The other objects that the values in these writes are made from.
pub(crate) fn sources<'a>(all: &'a [DataSpec], writes: &Writes<'_>) -> BTreeSet<&'a Address> {
    let mut sources = BTreeSet::new();
    for spec in all {
        if writes.get(&spec.object).is_some_and(Write::changes_data) {
            let read = spec.inputs().map(|input| &input.object);
            sources.extend(read.filter(|object| **object != spec.object));
        }
    }
    sources
}

fn add_values<'a>(assessment: Assessment<'a>, write: &mut Write<'a>, basis: Basis<'_>) {
    let Assessment {
        spec,
        verdicts,
        mut notes,
        ..
    } = assessment;
    let record = basis.snapshot.record(&spec.object);
    let (mut entries, mut is_refill): (Vec<&DataEntry>, bool) = (Vec::new(), record.is_none());
    for (entry, verdict) in spec.entries.iter().zip(verdicts) {
        let Verdict::Make(reason) = verdict else {
            continue;
        };
        let met = notes.generated.get(&entry.key).copied().unwrap_or(0);
        notes.forget(&entry.key);
        if entry.recipe.is_original() {
            notes
                .generated
                .insert(entry.key.clone(), entry.generation.max(met));
            is_refill |= reason != Reason::Missing;
        } else if !entry.recipe.is_placeholder() {
            notes.note_derived(&spec.object, entry);
        }
        write.reasons.push((
            reason.name(),
            format!("{}: {}", entry.key, reason.message()),
        ));
        entries.push(entry);
    }
    if entries.is_empty() {
        return;
    }
    // What follows from a request or a renewal is not the news.
    write
        .reasons
        .sort_by_key(|(name, _)| *name == Reason::InputChanged.name());
    let read = entries.iter().flat_map(|entry| &entry.inputs);
    let inputs = read
        .filter_map(|input| Some((input.reference.clone(), basis.stored(input)?.to_vec())))
        .collect();
    write.generate.push(Box::new(Fill {
        object: &spec.object,
        entries,
        before: record.map(|record| record.data.clone()).unwrap_or_default(),
        inputs,
        notes,
        writer: basis.writer,
        is_refill,
        checks: basis.checks.clone(),
        requests: basis.requests.clone(),
    }));
}
