//! Keeping an original's entry in the state Secret up with what is published, through edits and renames.

use std::collections::BTreeSet;

use crate::engine::ca_keys;
use crate::engine::input::Input;
use crate::engine::save::Save;
use crate::engine::stored::state_secret::{self, Original};
use crate::plan::{DataEntry, KeyAddress};

/// The entry as it should be. What that means for other entries goes into `save`.
pub(super) fn reconcile(
    input: Input<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
    save: &mut Save,
) -> Original {
    let noted = noted_generation(input, place);
    let previous = entry
        .previous
        .as_ref()
        .map(|key| input.objects.value(&place.object, key));
    let mut original = input.original(place).cloned().unwrap_or_else(|| Original {
        generation: noted.unwrap_or(entry.generation),
        before: previous.flatten().cloned(),
        ..Original::default()
    });
    original.generation = original.generation.max(noted.unwrap_or(0));
    carry_over(input, place, entry, &mut original, save);
    let published = input.objects.value(&place.object, &place.key);
    let reencoded = original
        .copy
        .as_ref()
        .filter(|copy| published != Some(copy))
        .and_then(|copy| entry.recipe.reencoded(copy.expose()));
    if published.is_some_and(|published| reencoded.as_deref() == Some(published.expose())) {
        original.copy = published.cloned();
    }
    if follow_published(input, place, &mut original) {
        save.adopted.push(place.clone());
    }

    // Whoever deletes the `previous` key wants that value gone.
    if input.objects.value(&place.object, &place.key).is_some() {
        if original.has_previous && previous == Some(None) {
            original.before = None;
        }
        original.has_previous =
            original.before.is_some() && previous.flatten() == original.before.as_ref();
    }
    Original {
        component: input.component.name.clone(),
        chart: input.run.command.chart.clone().or(original.chart),
        generator: Some(entry.recipe.name().to_owned()),
        has_left: false,
        moved_to: None,
        ..original
    }
}

/// What is published wins. Tells whether someone else has changed it.
fn follow_published(input: Input<'_>, place: &KeyAddress, original: &mut Original) -> bool {
    let Some(published) = input.objects.value(&place.object, &place.key) else {
        return false;
    };
    let is_ours = original
        .pending
        .take_if(|pending| pending == published)
        .is_some();
    if original.copy.as_ref() == Some(published) {
        return false;
    }
    original.since = Some(input.now);
    original.is_given = is_ours && original.has_given_pending;
    original.has_given_pending = false;
    let Some(displaced) = original.copy.replace(published.clone()) else {
        return false;
    };
    original.before = Some(displaced);
    original.has_previous = false;
    original.pending = None;
    original.edits += u32::from(!is_ours);
    if !is_ours {
        original.fitted = None;
        let touched_at = input
            .objects
            .record(&place.object)
            .and_then(|record| record.touched_at);
        original.edited_at = touched_at.or(Some(input.now));
    }
    !is_ours
}

/// Takes the value from where it was before a rename, or from where it has gone since.
fn carry_over(
    input: Input<'_>,
    place: &KeyAddress,
    entry: &DataEntry,
    original: &mut Original,
    save: &mut Save,
) {
    let is_first = original.copy.is_none();
    let moved_to =
        moved_to(place, original).filter(|target| !input.component.plan.has_original(target));
    let formers = entry.formerly.iter().filter(|_| is_first);
    let Some((from, mut former)) = moved_to
        .iter()
        .chain(formers)
        .find_map(|start| latest(input, start, place))
    else {
        return;
    };

    if !is_first {
        original.generation = original.generation.max(former.generation);
        original.pending = former
            .copy
            .clone()
            .filter(|value| original.copy.as_ref() != Some(value));
    } else if input.objects.value(&place.object, &place.key).is_none() {
        let is_recorded = recorded(input, &from).is_some();
        *original = Original {
            generation: if is_recorded {
                former.generation
            } else {
                entry.generation
            },
            ..former.clone()
        };
    }
    if recorded(input, &from).is_some() && !input.component.plan.has_original(&from) {
        former.moved_to = Some(state_secret::id(place));
        former.pending = None;
        save.originals.insert(from, former);
    }
}

/// The key at the end of the renames that start here, if it has a value and is not `own`.
fn latest(
    input: Input<'_>,
    start: &KeyAddress,
    own: &KeyAddress,
) -> Option<(KeyAddress, Original)> {
    let mut seen = BTreeSet::from([own.clone(), start.clone()]);
    let mut place = start.clone();
    let mut original = recorded(input, &place).unwrap_or_default();
    while let Some(next) = moved_to(&place, &original).filter(|next| seen.insert(next.clone())) {
        original = recorded(input, &next).unwrap_or_default();
        place = next;
    }
    if ca_keys::is_off_limits(input.objects, &place.object, &place.key) {
        return None;
    }
    follow_published(input, &place, &mut original);
    original.copy.is_some().then_some((place, original))
}

fn moved_to(place: &KeyAddress, original: &Original) -> Option<KeyAddress> {
    state_secret::place(&place.object.namespace, original.moved_to.as_ref()?)
}

/// Its entry; or one made from its Secret's notes, for an original that is older than the state Secret.
fn recorded(input: Input<'_>, place: &KeyAddress) -> Option<Original> {
    if let Some(original) = input.original(place) {
        return Some(original.clone());
    }
    let is_ours =
        input.objects.marks(&place.object)?.plan_of(&place.key) == Some(&input.component.plan.name);
    Some(Original {
        component: input.component.name.clone(),
        generation: noted_generation(input, place).filter(|_| is_ours)?,
        since: Some(input.now),
        copy: Some(input.objects.value(&place.object, &place.key)?.clone()),
        ..Original::default()
    })
}

fn noted_generation(input: Input<'_>, place: &KeyAddress) -> Option<u64> {
    input
        .objects
        .stored_notes(&place.object)?
        .generated
        .get(&place.key)
        .copied()
}

/// This plan's originals that it no longer has, and of which no run has yet seen where they went.
pub(super) fn leaving(input: Input<'_>) -> &[(KeyAddress, Original)] {
    input.stored.leaving.get_or_init(|| find_leaving(input))
}

fn find_leaving(input: Input<'_>) -> Vec<(KeyAddress, Original)> {
    let component = input.component;
    let plan = &component.plan;
    let open = input.world.unplanned(component).filter(|(place, one)| {
        !one.has_left && one.moved_to.is_none() && is_own(input, place, one)
    });
    let mut places: BTreeSet<KeyAddress> = open.map(|(place, _)| place.clone()).collect();
    for object in component.written.iter().chain(input.stored.orphans.keys()) {
        let noted = input
            .objects
            .stored_notes(object)
            .into_iter()
            .flat_map(|notes| notes.generated.keys());
        let unrecorded = noted
            .map(|key| KeyAddress::new(object, key))
            .filter(|place| input.original(place).is_none());
        let has_state_secret = component.state_secrets.contains(&plan.state_secret(object));
        places.extend(unrecorded.filter(|place| has_state_secret && !plan.has_original(place)));
    }
    places.retain(|place| !plan.formers.contains(place));
    places
        .into_iter()
        .filter_map(|place| Some((place.clone(), recorded(input, &place)?)))
        .collect()
}

/// Notes that they have left, once no new original could be one of them under another name.
pub(super) fn note_leaving(input: Input<'_>, save: &mut Save) {
    for (place, original) in leaving(input).iter().cloned() {
        let beside = input
            .component
            .plan
            .originals
            .iter()
            .filter(|other| other.object.namespace == place.object.namespace);
        let has_left = beside
            .into_iter()
            .all(|other| input.original(other).is_some());
        if has_left || input.original(&place).is_none() {
            save.originals.entry(place).or_insert(Original {
                has_left,
                ..original
            });
        }
    }
}

/// Takes in what has been put under a former name since the rename, as by a restore. It would
/// otherwise pass for the latest edit if the plan went back to that name.
pub(super) fn follow_former_names(input: Input<'_>, save: &mut Save) {
    let component = input.component;
    for (place, stored) in input
        .world
        .unplanned(component)
        .filter(|(_, stored)| stored.moved_to.is_some())
    {
        let mut original = stored.clone();
        if component.reads(&place.object)
            && is_own(input, place, stored)
            && follow_published(input, place, &mut original)
        {
            save.originals.entry(place.clone()).or_insert(original);
        }
    }
}

/// Whether an entry is this plan's, and not that of another chart of the same release.
pub(in crate::engine) fn is_own(input: Input<'_>, place: &KeyAddress, original: &Original) -> bool {
    let plan = &input.component.plan;
    if let Some((ours, theirs)) = input
        .run
        .command
        .chart
        .as_ref()
        .zip(original.chart.as_ref())
    {
        return ours == theirs;
    }
    // A run by hand knows its chart only by the entries that it has.
    let mut others = input
        .objects
        .state_secret(&plan.state_secret(&place.object))
        .originals
        .iter();
    let is_other_chart = |(place, other): (&KeyAddress, &Original)| {
        plan.has_original(place) && other.chart != original.chart
    };
    let is_named = plan.components.contains(&original.component)
        || plan.keys.contains_key(&place.object)
        || input.stored.orphans.contains_key(&place.object);
    is_named && (original.chart.is_none() || !others.any(is_other_chart))
}
