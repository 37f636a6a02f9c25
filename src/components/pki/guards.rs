//! The refusals that running pods and their leaves call for. Pure.

use super::authority::Authority;
use super::error::PkiError;
use super::leaf::StoredLeaf;
use super::situation::Situation;
use super::state::Rotation;
use super::step::Step;
use super::{ownership, places, supply};
use crate::clock::Time;
use crate::consumers::{Piece, bystanders, witness};
use crate::lifecycle::Phase;
use crate::objects::kind::POD;
use crate::objects::{Address, PodFacts};
use crate::plan::{LeafSpec, RestartOn};
use crate::x509::{AltName, BACKDATE, Certificate};

/// All that must hold before anything is written. `--force` is for a cluster that is down already.
pub(super) fn check(situation: &Situation<'_, '_>) -> Result<(), PkiError> {
    if situation.request.force {
        return Ok(());
    }
    match (situation.first_step, &situation.authority) {
        (Step::Create, _) => refuse_second_ca(situation),
        (Step::Keep | Step::Renew | Step::RenewUnderSerial, Some(authority)) => {
            refuse_restored_backup(situation, authority)?;
            refuse_dropping_a_needed_ca(situation, authority)?;
            refuse_retired_ca(situation, authority)?;
            refuse_dropped_server_name(situation)
        }
        (Step::Abort, Some(authority)) => {
            refuse_restored_backup(situation, authority)?;
            refuse_dropping_a_needed_ca(situation, authority)?;
            refuse_retired_ca(situation, authority)
        }
        _ => Ok(()),
    }
}

/// With every Secret lost, the pods that mounted them are the only sign that there was a CA.
fn refuse_second_ca(Situation { pki, seen, .. }: &Situation<'_, '_>) -> Result<(), PkiError> {
    // A Secret that exists without a leaf in it is a chart's placeholder, and proves nothing.
    let is_lost = |secret: &&Address| {
        seen.snapshot.record(secret).is_none()
            && pki.spec.leaves.iter().any(|leaf| leaf.secret == **secret)
    };
    for pod in &seen.fleet.running {
        if let Some(mounted) = pki.layout.required_by(pod).into_iter().find(is_lost) {
            let pod = Address::new(POD, pod.namespace(), pod.name());
            return Err(PkiError::CaGoneUnderPods {
                secret: pki.spec.authority.secret.clone(),
                pod,
                mounted: mounted.clone(),
            });
        }
    }
    Ok(())
}

fn refuse_restored_backup(
    situation: &Situation<'_, '_>,
    authority: &Authority,
) -> Result<(), PkiError> {
    let Situation {
        pki,
        seen,
        state,
        now,
        ..
    } = situation;
    if seen.consumers(pki).is_empty() {
        return Ok(());
    }
    let supply = supply::of(pki, seen, authority, state, *now);
    let (secret, _) = &supply.holder;
    let restored_at = seen
        .snapshot
        .record(secret)
        .and_then(|record| record.touched_at);
    // A restore of the data alone leaves a state that speaks of a root which no bundle has.
    let is_own_root = !pki.spec.authority.external && authority.certificate.is_root();
    let has_lost_signer = is_own_root
        && !state.signer.is_empty()
        && !authority.bundle.iter().any(|ca| ca.key_id == state.signer);
    for consumer in seen.consumers(pki) {
        let pod = if has_lost_signer
            || witness::is_ahead(
                consumer,
                state.ledger.revision.as_ref(),
                &supply,
                &seen.fleet,
            ) {
            witness::pod_from_before(consumer, restored_at, &seen.fleet)
        } else if state.rotation.is_none() {
            witness::pod_with_later_leaf(consumer, &supply, &seen.fleet)
        } else {
            None
        };
        if let Some(pod) = pod {
            return Err(PkiError::WentBack {
                secret: secret.clone(),
                workload: consumer.object().clone(),
                pod,
            });
        }
    }
    Ok(())
}

/// After an edit of the plan, a leaf may be in use whose CA the authority has never heard of.
fn refuse_dropping_a_needed_ca(
    situation: &Situation<'_, '_>,
    authority: &Authority,
) -> Result<(), PkiError> {
    let Situation {
        pki,
        seen,
        state,
        now,
        retired,
        ..
    } = situation;
    let snapshot = &seen.snapshot;
    let is_external = pki.spec.authority.external;
    let needs_other_ca = |spec: &LeafSpec, stored: &StoredLeaf| -> Option<bool> {
        let leaf = stored.certificate().filter(|leaf| *now < leaf.not_after)?;
        if stored.is_issued_by(&authority.certificate) {
            return Some(false);
        }
        let bundle =
            Certificate::parse_all(snapshot.bytes(&spec.secret, spec.bundle_key.as_deref()?)?)
                .ok()?;
        let chain = leaf.chain_in(&[stored.chain(), &bundle].concat());
        let top = chain.last().filter(|top| bundle.contains(top))?;
        let is_kept = |link: &Certificate| authority.includes(&link.key_id);
        // An external CA's owner has had both in the bundle, and has dropped one since.
        let is_given_up = is_external && authority.is_trusted_by(&bundle)
            || authority
                .chain()
                .any(|link| retired.is_succeeded_by(top, link));
        Some(
            !chain.iter().any(is_kept)
                && !is_given_up
                && ownership::is_ours(places::leaf_slot(spec), pki, snapshot, state),
        )
    };
    let mut secrets: Vec<Address> = std::iter::zip(&pki.spec.leaves, &seen.leaves)
        .filter(|(spec, stored)| !state.replacing && needs_other_ca(spec, stored) == Some(true))
        .map(|(spec, _)| spec.secret.clone())
        .collect();
    secrets.dedup();
    if secrets.is_empty() {
        return Ok(());
    }
    Err(PkiError::DropsNeededCa {
        secret: pki.spec.authority.secret.clone(),
        leaves: secrets,
    })
}

fn refuse_retired_ca(situation: &Situation<'_, '_>, authority: &Authority) -> Result<(), PkiError> {
    if situation.state.replacing || !situation.retired.is_brought_back_by(authority) {
        return Ok(());
    }
    Err(PkiError::BringsBackRetiredCa {
        secret: situation.pki.spec.authority.secret.clone(),
    })
}

/// A roll stops at the first pod with a wrong leaf, but a reload takes it to all pods at once,
/// and a lone pod is all there is.
fn refuse_dropped_server_name(
    Situation { pki, seen, .. }: &Situation<'_, '_>,
) -> Result<(), PkiError> {
    let is_stored = |wanted: &AltName| {
        seen.leaves
            .iter()
            .filter_map(|leaf| leaf.certificate())
            .flat_map(|leaf| &leaf.names)
            .any(|name| name.covers(wanted))
    };
    for consumer in seen.consumers(pki) {
        let workload = seen.fleet.workloads.get(consumer.object());
        let is_lone = workload.is_some_and(|workload| workload.desired_pods() == 1);
        if consumer.spec.restart_on == RestartOn::Any && !is_lone {
            continue;
        }
        let mut names = consumer
            .spec
            .probes
            .iter()
            .flat_map(|probe| &probe.server_name);
        if let Some(name) = names.find(|name| !pki.spec.covers(name) && is_stored(name)) {
            return Err(PkiError::DropsServerName {
                workload: consumer.object().clone(),
                name: name.clone(),
            });
        }
    }
    Ok(())
}

/// Refuses to leave a phase while a pod that keystrap doesn't restart provably lacks what the phase brought.
pub(super) fn refuse_cutting_off(
    situation: &Situation<'_, '_>,
    authority: &Authority,
    rotation: &Rotation,
) -> Result<(), PkiError> {
    let (next_phase, piece) = match rotation.phase {
        Phase::Trust => (Phase::Switch, Piece::Trust),
        Phase::Switch => (Phase::Retire, Piece::Leaves),
        Phase::Retire => return Ok(()),
    };
    // The first release stored no start of a phase, and none began before the new CA was made.
    let next = authority
        .bundle
        .iter()
        .find(|ca| ca.key_id == rotation.next)
        .unwrap_or(&authority.certificate);
    let started = rotation.signed_from.unwrap_or(Time(0))
        ..=rotation.since.unwrap_or(next.not_before + BACKDATE);
    let Situation { pki, seen, .. } = situation;
    let holders = bystanders::holders(
        piece,
        started,
        &pki.consumers,
        &pki.layout,
        &seen.fleet,
        &pki.spec.namespace,
    );
    if holders.is_empty() {
        Ok(())
    } else {
        Err(PkiError::WouldCutOff {
            phase: next_phase,
            holders,
        })
    }
}
