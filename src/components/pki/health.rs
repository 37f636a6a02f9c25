//! The report on a CA, its leaves and its bundles, by the same decisions that `deploy` acts on.

use std::collections::BTreeSet;
use std::time::Duration;

use super::authority::{Authority, Stored};
use super::definition::Definition;
use super::intent::{Goal, Intent};
use super::leaf::{self, Reason, Standard, StoredLeaf};
use super::observed::Observed;
use super::rotation::{self, Next};
use super::situation::{self, Situation};
use super::state::State;
use super::{places, supply, takeover, warnings};
use crate::clock::{Time, brief};
use crate::components::data::{self, Requests};
use crate::consumers::{self, Agenda};
use crate::error::Result;
use crate::lifecycle::{CertificateRow, Context, ObjectRow, RotationRow};
use crate::objects::Address;
use crate::objects::readiness::State as Health;
use crate::plan::{AuthoritySpec, LeafSpec, Lifetime, PkiSpec};
use crate::prose::first_few;
use crate::x509::{Certificate, check_chain};

/// Fails if the CA can't be used as it is, after reporting as much as can be seen.
pub(super) fn report(pki: &Definition, seen: &Observed, context: &Context) -> Result<()> {
    let spec = &pki.spec;
    let now = Time::now();
    let mut state = State::load(spec, &seen.snapshot)?;
    let intent = Intent {
        goal: Goal::Prepare,
        force: false,
        requests: Requests::default(),
        ..Intent::new(spec, seen, &context.options, now)?
    };
    let situation = Situation::assess(pki, seen, &intent, now);
    let authority = situation
        .as_ref()
        .ok()
        .and_then(|situation| situation.authority.as_ref());
    report_stored(
        spec,
        seen,
        &state,
        authority,
        situation.is_ok(),
        intent.overlap,
        context,
    );
    data::report::add(
        &spec.data,
        situation::basis(pki, seen, &intent, now),
        context,
    )?;
    warnings::of_slips(pki, seen, context);
    if let Some(authority) = authority {
        let supply = supply::of(pki, seen, authority, &state, now);
        let agenda = Agenda::new(
            seen.consumers(pki),
            &seen.fleet,
            &supply,
            intent.may_restart,
            now,
        );
        agenda.open_accounts(&mut state.ledger, false);
        consumers::report::add(&agenda, &state.ledger, &seen.fleet, &supply, context);
    }
    situation?;
    Ok(())
}

/// For `status`: lists and probes the pods that the report has something to say about.
pub(super) async fn look_at_consumers(
    pki: &Definition,
    seen: &mut Observed,
    context: &Context,
) -> Result<()> {
    let now = Time::now();
    let mut state = State::load(&pki.spec, &seen.snapshot)?;
    let Stored::Usable(authority) = seen.authority(&pki.spec, &state, now) else {
        return Ok(());
    };
    let supply = supply::of(pki, seen, &authority, &state, now);
    let agenda = Agenda::new(seen.consumers(pki), &seen.fleet, &supply, true, now);
    agenda.open_accounts(&mut state.ledger, false);
    let unseen = agenda.unseen(&state.ledger);
    seen.fleet.look(&unseen, &supply, true, context).await
}

fn report_stored(
    spec: &PkiSpec,
    seen: &Observed,
    state: &State,
    authority: Option<&Authority>,
    is_usable: bool,
    overlap: Duration,
    context: &Context,
) {
    let now = Time::now();
    let standard = authority.map(|authority| Standard {
        authority,
        earlier_ends: &state.earlier_ends,
        requested: const { &BTreeSet::new() },
        now,
    });

    let awaits_switch =
        authority.is_some_and(|authority| takeover::is_under_way(&spec.authority, authority));
    let mut rows = vec![authority_row(&spec.authority, authority, is_usable, now)];
    rows.extend(
        spec.leaves
            .iter()
            .zip(&seen.leaves)
            .map(|(leaf, stored)| leaf_row(leaf, stored, standard.as_ref(), awaits_switch, now)),
    );
    let objects = object_rows(spec, seen, authority);
    if let Some(warning) = authority
        .and_then(|authority| warnings::of_authority(&spec.authority, authority, state, now))
    {
        context.warn(warning);
    }

    let findings = rows.iter().map(|row| {
        (
            row.health,
            row.state,
            format!("{}: {}", row.name, row.message),
        )
    });
    let findings: Vec<(Health, &str, String)> = findings
        .chain(
            objects
                .iter()
                .map(|row| (row.health, row.state, row.to_string())),
        )
        .filter(|(health, ..)| *health != Health::Ready)
        .collect();
    let (faults, notes): (Vec<_>, Vec<_>) = findings
        .into_iter()
        .partition(|(health, ..)| *health > Health::Progressing);
    let messages = |findings: &[(Health, &str, String)]| {
        first_few(
            findings
                .iter()
                .map(|(.., message)| message.clone())
                .collect(),
        )
    };

    let mut report = context.report();
    match (
        faults.first(),
        rows.iter().filter_map(|row| row.not_after).min(),
    ) {
        (None, Some(end)) => report.healthy(
            true,
            "Valid",
            format!(
                "{} certificates are valid; the first expires in {}",
                rows.len(),
                brief(end.since(now))
            ),
        ),
        (fault, _) => report.healthy(
            false,
            fault.map_or("Missing", |(_, reason, _)| reason),
            messages(&faults),
        ),
    }

    match (&state.rotation, notes.first()) {
        (Some(rotation), _) => {
            report.progressing(true, "Rotating", rotation::describe(rotation, overlap, now))
        }
        (None, _) if spec.authority.generation > state.generation => report.progressing(
            true,
            "Rotating",
            "the generation was raised, so the next `keystrap deploy` starts a CA rotation",
        ),
        (None, Some((_, reason, _))) => report.progressing(true, reason, messages(&notes)),
        (None, None) => report.progressing(false, "Settled", "nothing is under way"),
    }
    report.rotation = state.rotation.as_ref().map(|rotation| {
        let held = rotation::next_phase(rotation, overlap, now) == Next::Held;
        RotationRow {
            phase: rotation.phase,
            held,
            aborted: rotation.aborted,
            since: rotation.since.or(rotation.reached_at),
            next_phase_at: if held {
                None
            } else {
                rotation.reached_at.map(|reached| reached + overlap)
            },
        }
    });
    report.certificates = rows;
    report.objects = objects;
    report.served.clear();
}

fn authority_row(
    spec: &AuthoritySpec,
    authority: Option<&Authority>,
    is_usable: bool,
    now: Time,
) -> CertificateRow {
    let finding = match authority {
        _ if !is_usable => (
            Health::Failed,
            "Unusable",
            "it can't be used as it is".to_owned(),
        ),
        None => (Health::Missing, "Missing", "not created yet".to_owned()),
        Some(authority) if now >= authority.end() => (
            Health::Failed,
            "Expired",
            format!("expired on {}", authority.end()),
        ),
        Some(authority) if let Err(defect) = check_chain(authority.chain(), false, now) => (
            Health::Failed,
            "Unusable",
            format!("clients turn its leaves away: {defect}"),
        ),
        Some(authority) if now >= leaf::renew_at(&authority.certificate, &spec.lifetime) => (
            Health::Progressing,
            "Due",
            format!("due for renewal, as it expires on {}", authority.end()),
        ),
        _ => (Health::Ready, "Valid", String::new()),
    };
    let certificate = authority.map(|authority| &authority.certificate);
    CertificateRow {
        authority: true,
        not_after: authority.map(Authority::end),
        ..row(
            &spec.secret.name,
            &spec.secret,
            &spec.cert_key,
            certificate,
            &spec.lifetime,
            finding,
        )
    }
}

fn leaf_row(
    spec: &LeafSpec,
    stored: &StoredLeaf,
    standard: Option<&Standard<'_>>,
    awaits_switch: bool,
    now: Time,
) -> CertificateRow {
    let certificate = stored.certificate();
    let reason = match (standard, certificate) {
        (Some(standard), _) => stored.reissue(spec, standard),
        (None, Some(_)) => Some(Reason::OtherIssuer),
        (None, None) => Some(Reason::Missing),
    };
    let is_still_trusted = || {
        standard.zip(certificate).is_some_and(|(standard, leaf)| {
            standard
                .authority
                .bundle
                .iter()
                .any(|other| leaf.is_issued_by(other))
        })
    };
    let finding = match (certificate, reason) {
        (Some(leaf), _) if now >= leaf.not_after => (
            Health::Failed,
            "Expired",
            format!("expired on {}", leaf.not_after),
        ),
        (_, None) => (Health::Ready, "Valid", String::new()),
        (_, Some(reason @ Reason::Due { .. })) => {
            (Health::Progressing, reason.name(), reason.to_string())
        }
        (_, Some(reason @ Reason::SpecChanged(_))) if awaits_switch => {
            (Health::Progressing, reason.name(), reason.to_string())
        }
        (_, Some(reason @ Reason::OtherIssuer)) if is_still_trusted() => {
            (Health::Progressing, reason.name(), reason.to_string())
        }
        (_, Some(reason)) => (Health::Unready, reason.name(), reason.to_string()),
    };
    row(
        &spec.name,
        &spec.secret,
        &spec.cert_key,
        certificate,
        &spec.lifetime,
        finding,
    )
}

fn row(
    name: &str,
    secret: &Address,
    key: &str,
    certificate: Option<&Certificate>,
    lifetime: &Lifetime,
    finding: (Health, &'static str, String),
) -> CertificateRow {
    let (health, state, message) = finding;
    CertificateRow {
        name: name.to_owned(),
        secret: secret.name.clone(),
        namespace: secret.namespace.clone(),
        key: key.to_owned(),
        authority: false,
        state,
        message,
        serial: certificate.map(|certificate| certificate.serial.clone()),
        not_after: certificate.map(|certificate| certificate.not_after),
        renew_at: certificate.map(|certificate| leaf::renew_at(certificate, lifetime)),
        health,
    }
}

/// Each trust target, any bundle beside a leaf that isn't current, and whatever doesn't exist yet.
fn object_rows(spec: &PkiSpec, seen: &Observed, authority: Option<&Authority>) -> Vec<ObjectRow> {
    let snapshot = &seen.snapshot;
    let text = authority.map(|authority| Certificate::pem(&authority.bundle));
    let unexpired = |mut bundle: Vec<Certificate>| {
        bundle.retain(|ca| Time::now() < ca.not_after);
        bundle
    };
    let judge = |object: &Address, key: &str| match (snapshot.bytes(object, key), authority) {
        (None, _) => Health::Missing.because("lacks the CA bundle"),
        (Some(stored), Some(authority))
            if Some(stored) == text.as_deref() || authority.is_bundle(stored) =>
        {
            Health::Ready.because("has the CA bundle")
        }
        (Some(stored), Some(authority))
            if Certificate::parse_all(stored)
                .is_ok_and(|bundle| authority.is_trusted_by(&unexpired(bundle))) =>
        {
            Health::Progressing.because("its CA bundle is out of date")
        }
        _ => Health::Unready.because("its bundle does not trust the CA"),
    };
    let beside_leaves: BTreeSet<(&Address, &str)> = spec
        .leaves
        .iter()
        .filter(|leaf| snapshot.record(&leaf.secret).is_some())
        .filter_map(|leaf| Some((&leaf.secret, leaf.bundle_key.as_deref()?)))
        .collect();
    let beside_leaves = beside_leaves
        .into_iter()
        .map(|(object, key)| (object, judge(object, key)))
        .filter(|(_, verdict)| verdict.state != Health::Ready);
    let targets = spec.trust.iter().filter_map(|target| {
        let worst = places::bundle_keys(target, snapshot)
            .into_iter()
            .map(|key| judge(&target.object, key))
            .max_by_key(|verdict| verdict.state);
        Some((&target.object, worst?))
    });
    let pending = seen.pending(spec).into_iter().map(|object| {
        let why = if snapshot.record(object).is_some() {
            "it has no webhook to take a bundle yet"
        } else {
            "it does not exist yet"
        };
        ObjectRow::pending(object, why)
    });
    beside_leaves
        .chain(targets)
        .map(|(object, verdict)| ObjectRow::new(object, &object.namespace, verdict))
        .chain(pending)
        .collect()
}
