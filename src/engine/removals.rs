//! Carrying out the removal of a field from the plan, by the record of what it had stated.

use super::diff::{Diffs, NewLeaf};
use super::input::{Input, PkiInput};
use super::stored::stated::{self, Stated};
use crate::objects::Address;
use crate::plan::Template;

fn template<'a>(input: Input<'a>, object: &Address) -> Option<&'a Template> {
    input.component.plan.templates.get(object)
}

/// Takes off the labels and annotations that have left a `secretTemplate`. A CronJob may have the older plan.
pub(super) fn drop_metadata(input: Input<'_>, diffs: &mut Diffs) {
    for (object, diff) in diffs.iter_mut().filter(|_| !input.run.command.is_renewal) {
        let Some(template) = template(input, object) else {
            continue;
        };
        let stated = Stated::of(input.objects.record(object));
        for name in stated
            .labels
            .into_iter()
            .filter(|name| !template.labels.contains_key(name))
        {
            diff.edit.labels.entry(name).or_default();
        }
        for name in stated
            .annotations
            .into_iter()
            .filter(|name| !template.annotations.contains_key(name))
        {
            diff.edit.annotations.entry(name).or_default();
        }
    }
}

/// Keeps the record, in the objects that are written anyway.
pub(super) fn note(input: Input<'_>, diffs: &mut Diffs) {
    for (object, diff) in diffs.iter_mut() {
        let Some(template) = template(input, object) else {
            continue;
        };
        let mut stated = Stated::of(input.objects.record(object));
        if !input.run.command.is_renewal {
            stated.labels.clear();
            stated.annotations.clear();
        }
        stated.labels.extend(template.labels.keys().cloned());
        stated
            .annotations
            .extend(template.annotations.keys().cloned());
        for new in &diff.leaves {
            if let NewLeaf::Sign {
                cert_key,
                stated: fields,
                ..
            } = new
            {
                stated.leaves.insert(cert_key.clone(), fields.clone());
            }
        }
        stated.leaves.retain(|_, fields| !fields.is_empty());
        diff.edit
            .annotations
            .insert(stated::ANNOTATION.to_owned(), stated.text());
        diff.edit.reduce(input.objects.record(object));
    }
}

/// A key's type stays, since its readers may take no other.
pub(super) fn of_inherited_keys(pki: PkiInput<'_>) -> impl Iterator<Item = String> {
    pki.leaves().filter_map(|(leaf, stored)| {
        let shape = stored.key_shape().filter(|shape| stored.dropped.contains(stated::KEY) && *shape != leaf.key.resolve(None))?;
        Some(format!("the key of {} differs from the plan, which no longer has a `privateKey`: it stays {}, in the same encoding. State the algorithm and encoding that you want", leaf.name, shape.0))
    })
}
