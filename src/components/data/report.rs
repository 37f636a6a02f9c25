//! The report on each value, by the same decisions that `deploy` acts on.

use std::collections::BTreeSet;
use std::time::Duration;

use super::assess::{self, Reason, Unsettled, Verdict};
use super::basis::Basis;
use super::error::Why;
use super::readers::Readers;
use crate::clock::brief;
use crate::lifecycle::{Context, ValueRow};
use crate::material::MaterialError;
use crate::objects::readiness::State;
use crate::plan::{DataEntry, DataSpec, Schedule};
use crate::prose::first_few;
use crate::values::{Recipe, Standing};

/// Adds to a report whose conditions are set, and changes them where a value is worse off.
pub(crate) fn add(
    all: &[DataSpec],
    basis: Basis<'_>,
    context: &Context,
) -> Result<(), MaterialError> {
    let mut rows = Vec::new();
    let readers = Readers::new(basis);
    for spec in all {
        let assessment = assess::of(spec, BTreeSet::new(), &Unsettled::new(), &readers, basis)?;
        let mut is_ahead_of_replacement = false;
        for (entry, verdict) in spec.entries.iter().zip(&assessment.verdicts) {
            is_ahead_of_replacement |= matches!(
                verdict,
                Verdict::Make(Reason::GenerationRaised | Reason::Due(_))
            );
            rows.push(row(spec, entry, verdict, is_ahead_of_replacement, basis));
            warn_of_idle_request(spec, entry, verdict, context);
            if let Some(met) = assessment.notes.generated.get(&entry.key)
                && (1..*met).contains(&entry.generation)
            {
                context.warn(format!(
                    "the generation {} of {} in {} is ignored, since {met} is stored; raise it above that to ask for a new value",
                    entry.generation,
                    entry.key,
                    spec.object.located()
                ));
            }
        }
    }
    let describe = |is_meant: fn(State) -> bool| {
        let meant: Vec<&ValueRow> = rows.iter().filter(|row| is_meant(row.health)).collect();
        let messages = meant
            .iter()
            .map(|row| format!("{} of {}: {}", row.key, row.object, row.message));
        Some((meant.first()?.state, first_few(messages.collect())))
    };
    let mut report = context.report();
    if let Some((reason, message)) = describe(|health| health > State::Progressing)
        && report.is_healthy()
    {
        report.healthy(false, reason, message);
    }
    if let Some((reason, message)) = describe(|health| health == State::Progressing)
        && report.progress().is_none()
    {
        report.progressing(true, reason, message);
    }
    report.values = rows;
    Ok(())
}

/// Whoever names a leaked token must not be left to think that it is void.
fn warn_of_idle_request(spec: &DataSpec, entry: &DataEntry, verdict: &Verdict, context: &Context) {
    let is_named = context
        .options
        .keys
        .iter()
        .any(|(object, key)| *object == spec.object && *key == entry.key);
    if !is_named || entry.recipe.draws_randomness() || !matches!(verdict, Verdict::Stands(_)) {
        return;
    }
    let read = entry
        .inputs
        .iter()
        .map(|input| format!("{}/{}", input.object.name, input.reference.key));
    let read: Vec<String> = read.collect();
    if !read.is_empty() {
        context.warn(format!(
            "{} of {} follows from {}. Its old value stays as good as before until that is replaced",
            entry.key, spec.object.located(), first_few(read)
        ));
    }
}

fn row(
    spec: &DataSpec,
    entry: &DataEntry,
    verdict: &Verdict,
    is_ahead_of_replacement: bool,
    basis: Basis<'_>,
) -> ValueRow {
    let standing = match verdict {
        Verdict::Stands(standing) | Verdict::Make(Reason::Due(standing)) => *standing,
        _ => Standing::default(),
    };
    let is_stored = basis.snapshot.bytes(&spec.object, &entry.key).is_some();
    let (health, state, message) = match verdict {
        _ if let Some(end) = standing.expires_at
            && end <= basis.now =>
        {
            (State::Failed, "Expired", format!("expired on {end}"))
        }
        Verdict::Stands(_) => (State::Ready, "Valid", String::new()),
        Verdict::Make(reason) => {
            let is_harmless = is_stored && is_ahead_of_replacement;
            let health = if is_harmless {
                State::Progressing
            } else {
                State::Unready
            };
            (health, reason.name(), reason.message().to_owned())
        }
        Verdict::Waits => (
            State::Unready,
            "Waiting",
            "a key that it reads can't be made".to_owned(),
        ),
        Verdict::Stuck(why) => {
            let state = match why {
                Why::Lost | Why::LostUnder(_) | Why::LostBeside(_) | Why::KeptKeyLost => "Lost",
                Why::Foreign => "Foreign",
                Why::Lacks(_) => "Waiting",
                Why::Failed(_) => "Failed",
            };
            (State::Failed, state, format!("it {why}"))
        }
    };
    ValueRow {
        object: spec.object.to_string(),
        namespace: spec.object.namespace.clone(),
        key: entry.key.clone(),
        generator: entry.recipe.name(),
        state,
        message,
        not_after: standing.expires_at,
        renew_at: standing.renew_at,
        health,
    }
}

/// The tokens that can expire between two runs.
pub(crate) fn misfits(all: &[DataSpec], schedule: Option<&Schedule>) -> Vec<String> {
    let mut misfits = Vec::new();
    for spec in all {
        for entry in &spec.entries {
            if let (Recipe::Jwt(token), Some(schedule)) = (&entry.recipe, schedule)
                && let Some(margin) = token.duration.map(|duration: Duration| duration / 3)
                && schedule.can_pause_for(margin)
            {
                misfits.push(format!(
                    "{} of {} can expire between two runs of the schedule `{}`, as renewal starts only {} before the end. Run more often, or raise duration",
                    entry.key, spec.object, schedule.text, brief(margin)
                ));
            }
        }
    }
    misfits
}
