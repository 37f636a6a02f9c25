//! The refusals that running pods and their leaves call for.

use super::authority::Authority;
use super::step::Step;
use crate::engine::error::EngineError;
use crate::engine::input::{Input, PkiInput};
use crate::engine::leaves::reissue::StoredLeaf;
use crate::engine::orphans;
use crate::engine::readers::unlisted::StaleReader;
use crate::engine::readers::{revision, unlisted};
use crate::prose::first_few;

use crate::engine::stored::state::{Phase, Rotation};
use crate::objects::Address;
use crate::plan::{LeafSpec, RestartOn};
use crate::secret::SecretBytes;
use crate::x509::{AltName, Certificate};

/// All that must hold before anything is written. `--force` is for a cluster that is down already.
pub(crate) fn check(
    pki: PkiInput<'_>,
    step: Step,
    authority: Option<&Authority>,
) -> Result<(), EngineError> {
    match (step, authority) {
        _ if pki.input.request.force => Ok(()),
        (Step::Create, _) => refuse_second_ca(pki),
        (Step::Keep | Step::Renew { .. } | Step::Abort, Some(authority)) => {
            refuse_restored_backup(pki, authority)?;
            refuse_dropping_a_needed_ca(pki, authority)?;
            refuse_retired_ca(pki, authority)?;
            if step == Step::Abort {
                Ok(())
            } else {
                refuse_dropped_server_name(pki)
            }
        }
        _ => Ok(()),
    }
}

/// With every Secret lost, the pods that mounted them are the only sign that there was a CA.
fn refuse_second_ca(pki: PkiInput<'_>) -> Result<(), EngineError> {
    let input = pki.input;
    // A Secret that exists without a leaf in it is a chart's placeholder, and proves nothing.
    let is_lost = |secret: &Address| {
        !input.objects.exists(secret) && pki.spec.leaves.iter().any(|leaf| leaf.secret == *secret)
    };
    for pod in &input.workloads().running {
        if let Some(read) = pod
            .reads
            .iter()
            .find(|read| !read.is_optional && is_lost(&read.object))
        {
            return Err(EngineError::CaGoneUnderPods {
                secret: pki.spec.authority.secret.clone(),
                pod: pod.address(),
                mounted: read.object.clone(),
            });
        }
    }
    Ok(())
}

fn refuse_restored_backup(pki: PkiInput<'_>, authority: &Authority) -> Result<(), EngineError> {
    let input = pki.input;
    let state = input.state;
    let secret = input
        .component
        .state_holder()
        .unwrap_or(&pki.spec.authority.secret);
    let restored_at = input
        .objects
        .record(secret)
        .and_then(|record| record.touched_at);
    // A restore of the data alone leaves a state that speaks of a root which no bundle has.
    let is_own_root = !pki.spec.authority.external && authority.certificate().is_root();
    let has_lost_signer =
        is_own_root && !state.signer.is_empty() && !authority.includes(&state.signer);
    for consumer in input.consumers() {
        let pod = if has_lost_signer || revision::is_ahead(pki, consumer, authority) {
            revision::pod_from_before(input, consumer, restored_at)
        } else if state.rotation.is_none() {
            revision::pod_with_later_leaf(input, consumer, authority)
        } else {
            None
        };
        if let Some(pod) = pod {
            let workload = consumer.object().clone();
            return Err(EngineError::WentBack {
                secret: secret.clone(),
                workload,
                pod,
            });
        }
    }
    Ok(())
}

/// After an edit of the plan, a leaf may be in use whose CA the authority has never heard of.
fn refuse_dropping_a_needed_ca(
    pki: PkiInput<'_>,
    authority: &Authority,
) -> Result<(), EngineError> {
    let mut leaves: Vec<Address> = Vec::new();
    for (spec, stored) in pki.leaves() {
        if !pki.input.state.replacing && needs_other_ca(pki, spec, stored, authority) {
            leaves.push(spec.secret.clone());
        }
    }
    leaves.dedup();
    if leaves.is_empty() {
        return Ok(());
    }
    Err(EngineError::DropsNeededCa {
        secret: pki.spec.authority.secret.clone(),
        leaves,
    })
}

fn needs_other_ca(
    pki: PkiInput<'_>,
    spec: &LeafSpec,
    stored: &StoredLeaf,
    authority: &Authority,
) -> bool {
    let (Some(leaf), Some(key)) = (stored.certificate(), &spec.bundle_key) else {
        return false;
    };
    if pki.input.now >= leaf.not_after || stored.is_issued_by(authority.certificate()) {
        return false;
    }
    let bundle = pki.parsed.bundle(&spec.secret, key);
    let chain = leaf.chain_in(&[stored.chain(), bundle].concat());
    let Some(top) = chain.last().filter(|top| bundle.contains(top)) else {
        return false;
    };
    // An external CA's owner has had both in the bundle, and has dropped one since.
    let is_given_up = pki.spec.authority.external && authority.chain().is_trusted_by(bundle)
        || pki.evidence.retired.contains(top);
    !is_given_up
        && !chain.iter().any(|link| authority.includes(&link.key_id))
        && pki
            .input
            .stored
            .claims
            .is_ours(&spec.secret, &spec.cert_key)
}

fn refuse_retired_ca(pki: PkiInput<'_>, authority: &Authority) -> Result<(), EngineError> {
    if pki.input.state.replacing || !pki.evidence.retired.is_brought_back_by(authority) {
        return Ok(());
    }
    Err(EngineError::BringsBackRetiredCa {
        secret: pki.spec.authority.secret.clone(),
    })
}

/// A roll stops at the first pod with a wrong leaf, but a reload takes it to all pods at once,
/// and a lone pod is all there is.
fn refuse_dropped_server_name(pki: PkiInput<'_>) -> Result<(), EngineError> {
    let is_stored = |wanted: &AltName| {
        let leaves = pki
            .parsed
            .leaves
            .iter()
            .filter_map(|leaf| leaf.certificate());
        leaves
            .flat_map(|leaf| &leaf.names)
            .any(|name| name.covers(wanted))
    };
    for consumer in pki.input.consumers() {
        let workload = pki.input.workloads().get(consumer.object());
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
            let workload = consumer.object().clone();
            return Err(EngineError::DropsServerName {
                workload,
                name: name.clone(),
            });
        }
    }
    Ok(())
}

/// Refuses to leave a phase while a reader that keystrap doesn't restart lacks what the phase has brought.
/// Tells what to wait for, if all such readers come right by themselves.
pub(crate) fn refuse_cutting_off(
    input: Input<'_>,
    rotation: &Rotation,
) -> Result<Option<String>, EngineError> {
    let mut readers = unlisted::lacking(input, |loading| loading.lacks_phase(rotation));
    readers.sort_by_key(StaleReader::is_passing);
    match readers.first() {
        None => Ok(None),
        Some(first) if first.is_passing() => Ok(Some(first_few(
            readers.iter().map(StaleReader::to_string).collect(),
        ))),
        Some(_) => Err(EngineError::WouldCutOff {
            phase: rotation.phase,
            is_aborted: rotation.aborted,
            readers: readers.iter().map(StaleReader::to_string).collect(),
        }),
    }
}

/// Refuses to leave a phase that has not reached a leaf which the record lists, as when an older plan runs.
pub(crate) fn refuse_passing_over(
    input: Input<'_>,
    root: &Authority,
    rotation: &Rotation,
) -> Result<(), EngineError> {
    let retiring: Vec<&Certificate> = root
        .bundle
        .iter()
        .filter(|ca| rotation.retiring.contains_key(&ca.key_id))
        .collect();
    let needs_retiring_ca = |text: &SecretBytes| {
        let chain = Certificate::parse_all(text.expose()).unwrap_or_default();
        let is_live_leaf = chain
            .first()
            .is_some_and(|leaf| !leaf.is_root() && input.now < leaf.not_after);
        is_live_leaf
            && chain
                .iter()
                .any(|link| retiring.iter().any(|ca| link.is_issued_by(ca)))
    };
    let mut leaves = Vec::new();
    let orphans = &input.stored.orphans;
    for object in orphans::leaves(input.component, input.objects, orphans) {
        let keys = &orphans[object];
        let may_be_one = input.objects.forbidden.contains(object) && !rotation.aborted;
        if may_be_one
            || keys
                .iter()
                .filter_map(|key| input.objects.value(object, key))
                .any(needs_retiring_ca)
        {
            leaves.push(object.clone());
        }
    }
    if leaves.is_empty() || rotation.phase == Phase::Retire {
        Ok(())
    } else {
        Err(EngineError::PassesOver(leaves))
    }
}
