//! The report on a `secrets` component's values and consumers.

use std::collections::BTreeMap;

use super::definition::Definition;
use super::ledger;
use super::observed::Observed;
use crate::clock::Time;
use crate::components::data::{self, Requests};
use crate::components::leftovers;
use crate::consumers::{self, Agenda, Layout, Piece, bystanders};
use crate::error::Result;
use crate::lifecycle::{Context, ObjectRow};

/// Reads, lists the pods that the report has something to say about, and reports.
pub(super) async fn look(secrets: &Definition, context: &Context) -> Result<Observed> {
    let mut seen = Observed::read(secrets, context).await?;
    let supply = ledger::supply(secrets, &seen, |_| false);
    let mut ledger = ledger::load(secrets, &seen.snapshot)?;
    let agenda = Agenda::new(
        seen.consumers(secrets),
        &seen.fleet,
        &supply,
        true,
        Time::now(),
    );
    agenda.open_accounts(&mut ledger, false);
    let unseen = agenda.unseen(&ledger);
    seen.fleet.look(&unseen, &supply, true, context).await?;
    report(secrets, &seen, context)?;
    Ok(seen)
}

pub(super) fn report(secrets: &Definition, seen: &Observed, context: &Context) -> Result<()> {
    let spec = &secrets.spec;
    let now = Time::now();
    let count: usize = spec.data.iter().map(|item| item.entries.len()).sum();
    context
        .report()
        .healthy(true, "Valid", format!("values in place: {count}"));
    context
        .report()
        .progressing(false, "Settled", "nothing is under way");
    data::report::add(
        &spec.data,
        seen.basis(secrets, &Requests::default(), now, now),
        context,
    )?;
    warn_of_other_types(secrets, seen, context);
    leftovers::warn(&seen.leftovers, context);

    let consumers = seen.consumers(secrets);
    let absent = consumers
        .iter()
        .filter(|consumer| !seen.fleet.workloads.contains_key(consumer.object()));
    context.report().objects = absent
        .map(|consumer| ObjectRow::pending(consumer.object(), "it does not exist yet"))
        .collect();
    let supply = ledger::supply(secrets, seen, |_| false);
    let mut ledger = ledger::load(secrets, &seen.snapshot)?;
    let agenda = Agenda::new(
        consumers,
        &seen.fleet,
        &supply,
        context.options.may_restart(),
        now,
    );
    agenda.open_accounts(&mut ledger, false);
    consumers::report::add(&agenda, &ledger, &seen.fleet, &supply, context);
    for warning in consumers::report::unpaced(consumers, &seen.fleet) {
        context.warn(warning);
    }
    Ok(())
}

/// By each Secret's id.
pub(super) fn revisions(secrets: &Definition, seen: &Observed) -> BTreeMap<String, String> {
    ledger::supply(secrets, seen, |_| false).secrets
}

/// Most values never change, so a pod that no consumer covers is named only once one that it reads has.
pub(super) fn warn_of_bystanders(
    secrets: &Definition,
    seen: &Observed,
    before: &BTreeMap<String, String>,
    context: &Context,
) {
    let after = revisions(secrets, seen);
    let mut changed = Layout::default();
    for item in &secrets.spec.data {
        if before.get(&item.object.id()) != after.get(&item.object.id()) {
            changed.add(&item.object, "", Piece::Values);
        }
    }
    for warning in bystanders::warnings(
        &secrets.consumers,
        &changed,
        &seen.fleet,
        &secrets.spec.namespace,
    ) {
        context.warn(warning);
    }
}

fn warn_of_other_types(secrets: &Definition, seen: &Observed, context: &Context) {
    for (data, item) in secrets.spec.data.iter().zip(&secrets.spec.items) {
        let found = seen
            .snapshot
            .record(&data.object)
            .and_then(|record| record.secret_type.as_ref());
        if let (Some(found), Some(wanted)) = (found, &item.secret_type)
            && found != wanted
        {
            context.warn(format!(
                "{} has the type {found}, not {wanted}. Kubernetes can't change that, so create it again with the same data",
                data.object.located()
            ));
        }
    }
}
