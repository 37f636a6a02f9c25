//! The status of a CA, its leaves and its bundles.

use std::collections::BTreeSet;

use super::rows::{CertificateRow, Finding, ObjectRow, RotationRow, Status};
use super::{history, warnings};
use crate::clock::{Time, brief};
use crate::engine::ca::authority::Authority;
use crate::engine::ca::rotation::{self, NextPhase};
use crate::engine::input::PkiInput;
use crate::engine::leaves::issue;
use crate::engine::leaves::reissue::{LeafReason, StoredLeaf, renew_at};
use crate::engine::parsed::bundle_keys;
use crate::engine::stored::state::Rotation;
use crate::objects::Address;
use crate::objects::readiness::{State, Verdict};
use crate::plan::{LeafSpec, Lifetime};
use crate::x509::{Certificate, check_chain};

pub(super) fn status(pki: PkiInput<'_>, authority: Option<&Authority>, is_usable: bool) -> Status {
    let input = pki.input;
    let mut certificates = vec![authority_row(pki, authority, is_usable)];
    certificates.extend(
        pki.leaves()
            .map(|(leaf, stored)| leaf_row(pki, leaf, stored, authority)),
    );
    let objects = object_rows(pki, authority);
    let among = |is_meant: fn(State) -> bool| {
        let certificates = certificates.iter().filter(|row| is_meant(row.health));
        let certificates = certificates
            .map(|row| Finding::new(row.state, format!("{}: {}", row.name, row.message)));
        let objects = objects.iter().filter(|row| is_meant(row.health));
        Finding::merge(
            certificates.chain(objects.map(|row| Finding::new(row.state, row.to_string()))),
        )
    };

    let fault = among(|health| health > State::Progressing);
    let first_end = certificates
        .iter()
        .filter_map(|row| row.not_after)
        .min()
        .unwrap_or(input.now);
    let all_well = format!(
        "{} certificates are valid; the first expires in {}",
        certificates.len(),
        brief(first_end.since(input.now))
    );
    let progress = match &input.state.rotation {
        Some(rotation) => Some(Finding::new(
            "Rotating",
            rotation::describe(rotation, input.request.overlap, input.now),
        )),
        None if pki.spec.authority.generation > input.state.generation => Some(Finding::new(
            "Rotating",
            "the generation was raised, so the next `keystrap deploy` starts a CA rotation",
        )),
        None => among(|health| health != State::Ready && health <= State::Progressing),
    };
    Status {
        health: fault.map_or(Ok(Finding::new("Valid", all_well)), Err),
        progress,
        rotation: input
            .state
            .rotation
            .as_ref()
            .map(|rotation| rotation_row(pki, rotation)),
        warnings: authority
            .map_or_else(Vec::new, |authority| warnings::of_authority(pki, authority)),
        certificates,
        objects,
        ..Status::default()
    }
}

fn rotation_row(pki: PkiInput<'_>, rotation: &Rotation) -> RotationRow {
    let overlap = pki.input.request.overlap;
    let held = rotation::next_phase(rotation, overlap, pki.input.now) == NextPhase::Held;
    RotationRow {
        phase: rotation.phase,
        held,
        aborted: rotation.aborted,
        since: rotation.since,
        next_phase_at: rotation
            .reached_at
            .filter(|_| !held)
            .map(|reached| reached + overlap),
    }
}

fn authority_row(
    pki: PkiInput<'_>,
    authority: Option<&Authority>,
    is_usable: bool,
) -> CertificateRow {
    let spec = &pki.spec.authority;
    let now = pki.input.now;
    let chain = authority.map(Authority::chain);
    let row = CertificateRow {
        authority: true,
        since: pki
            .key_since()
            .or_else(|| history::since(pki.input, &spec.secret, &spec.key_key)),
        replace_at: pki.replace_at(),
        not_after: chain.map(|chain| chain.end()),
        renew_at: chain.map(|chain| chain.due_at(&spec.lifetime)),
        ..valid_row(
            &spec.secret.name,
            &spec.secret,
            &spec.cert_key,
            authority.map(Authority::certificate),
            &spec.lifetime,
        )
    };
    match chain {
        _ if !is_usable => row.with(
            State::Failed,
            "Unusable",
            "it can't be used as it is".to_owned(),
        ),
        None => row.with(State::Missing, "Missing", "not created yet".to_owned()),
        Some(chain) if now >= chain.end() => expired(row, chain.end()),
        Some(chain) if let Err(defect) = check_chain(chain.links(), false, now) => row.with(
            State::Failed,
            "Unusable",
            format!("clients turn its leaves away: {defect}"),
        ),
        Some(chain) if now >= chain.due_at(&spec.lifetime) => row.with(
            State::Progressing,
            "Due",
            format!("due for renewal, as it expires on {}", chain.end()),
        ),
        Some(_) if row.replace_at.is_some_and(|due| due <= now) => row.with(
            State::Progressing,
            "Due",
            "its key is older than its maxAge".to_owned(),
        ),
        Some(_) => row,
    }
}

fn leaf_row(
    pki: PkiInput<'_>,
    spec: &LeafSpec,
    stored: &StoredLeaf,
    authority: Option<&Authority>,
) -> CertificateRow {
    let certificate = stored.certificate();
    // An adopted leaf may outlast a chain that keystrap can't renew.
    let issuer = authority
        .filter(|authority| !authority.can_renew() && stored.is_issued_by(authority.certificate()));
    let row = CertificateRow {
        not_after: certificate.map(|leaf| {
            issuer.map_or(leaf.not_after, |issuer| {
                issuer.chain().end().min(leaf.not_after)
            })
        }),
        since: history::since(pki.input, &spec.secret, &spec.key_key),
        ..valid_row(
            &spec.name,
            &spec.secret,
            &spec.cert_key,
            certificate,
            &spec.lifetime,
        )
    };
    let reason = match (authority, certificate) {
        (_, Some(leaf)) if pki.input.now >= leaf.not_after => return expired(row, leaf.not_after),
        (Some(authority), _) => {
            stored.reissue(spec, &issue::standard(pki, authority, pki.input.state))
        }
        (None, Some(_)) => Some(LeafReason::OtherIssuer),
        (None, None) => Some(LeafReason::Missing),
    };
    let Some(reason) = reason else {
        return row;
    };
    let is_harmless = authority.is_some_and(|authority| match reason {
        LeafReason::Due { .. } => true,
        LeafReason::SpecChanged(_) => issue::is_taking_over(pki, authority),
        LeafReason::OtherIssuer => authority.bundle.iter().any(|ca| stored.is_issued_by(ca)),
        _ => false,
    });
    row.with(
        if is_harmless {
            State::Progressing
        } else {
            State::Unready
        },
        reason.name(),
        reason.to_string(),
    )
}

fn expired(row: CertificateRow, on: Time) -> CertificateRow {
    row.with(State::Failed, "Expired", format!("expired on {on}"))
}

fn valid_row(
    name: &str,
    secret: &Address,
    key: &str,
    certificate: Option<&Certificate>,
    lifetime: &Lifetime,
) -> CertificateRow {
    CertificateRow {
        name: name.to_owned(),
        secret: secret.name.clone(),
        namespace: secret.namespace.clone(),
        key: key.to_owned(),
        authority: false,
        state: "Valid",
        message: String::new(),
        serial: certificate.map(|certificate| certificate.serial.clone()),
        not_after: certificate.map(|certificate| certificate.not_after),
        renew_at: certificate.map(|certificate| renew_at(certificate, lifetime)),
        since: None,
        replace_at: None,
        health: State::Ready,
    }
}

/// Any bundle beside a leaf that isn't current, each trust target, and whatever doesn't exist yet.
fn object_rows(pki: PkiInput<'_>, authority: Option<&Authority>) -> Vec<ObjectRow> {
    let objects = pki.input.objects;
    let mut rows = Vec::new();
    let leaves = pki
        .spec
        .leaves
        .iter()
        .filter(|leaf| objects.exists(&leaf.secret));
    let beside_leaves: BTreeSet<(&Address, &String)> = leaves
        .filter_map(|leaf| Some((&leaf.secret, leaf.bundle_key.as_ref()?)))
        .collect();
    for (object, key) in beside_leaves {
        let verdict = judge_bundle(pki, object, key, authority);
        if verdict.state != State::Ready {
            rows.push(ObjectRow::new(object, &object.namespace, verdict));
        }
    }
    for target in &pki.spec.trust {
        let object = &target.object;
        let verdicts = bundle_keys(target, objects)
            .into_iter()
            .map(|key| judge_bundle(pki, object, key, authority));
        let worst = verdicts.max_by_key(|verdict| verdict.state);
        rows.extend(worst.map(|verdict| ObjectRow::new(object, &object.namespace, verdict)));
    }
    for object in pki.input.absent_objects() {
        let why = if objects.exists(object) {
            "it has no webhook to take a bundle yet"
        } else {
            "it does not exist yet"
        };
        rows.push(ObjectRow::pending(object, why));
    }
    rows
}

fn judge_bundle(
    pki: PkiInput<'_>,
    object: &Address,
    key: &str,
    authority: Option<&Authority>,
) -> Verdict {
    let stored = pki.parsed.bundle(object, key);
    let mut unexpired = stored.to_vec();
    unexpired.retain(|ca| pki.input.now < ca.not_after);
    match authority {
        _ if pki.input.objects.value(object, key).is_none() => {
            State::Missing.because("lacks the CA bundle")
        }
        Some(authority) if authority.is_bundle(stored) => State::Ready.because("has the CA bundle"),
        Some(authority) if authority.chain().is_trusted_by(&unexpired) => {
            State::Progressing.because("its CA bundle is out of date")
        }
        _ => State::Unready.because("its bundle does not trust the CA"),
    }
}
