//! The status of each consumer: whether it has the material, and how keystrap knows.

use super::rows::{Evidence, Finding, ObjectRow, ServedRow, Status};
use crate::engine::input::Input;
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::probe::Origin;
use crate::engine::readers::proof::{CaList, Defect, Expected, LeafShown, ProbeResult};
use crate::engine::readers::restarts::{Entry, PendingPods, RestartPlanner};
use crate::engine::stored::restarts::{Currency, Loaded, Restarts};
use crate::objects::readiness::{State, Verdict};
use crate::objects::{Address, Pod};
use crate::plan::RestartOn;

pub(super) fn add<'a>(
    input: Input<'a>,
    planner: &RestartPlanner<'a>,
    restarts: &Restarts,
    status: &mut Status,
) {
    for (_, entry, loaded) in planner
        .records(restarts)
        .filter(|(_, entry, _)| entry.workload.is_some())
    {
        let consumer = entry.consumer;
        let object = consumer.object();
        let unreachable = entry.status.and_then(|status| status.list.out_of_reach());
        if let Some(example) = &unreachable {
            status.warnings.push(format!("no pod of {object} can be reached from here ({example}), so what it serves is assumed. For proof, run keystrap in the cluster; if this is the cluster, check the probes' ports and any NetworkPolicy"));
        }
        let list = entry
            .status
            .filter(|_| unreachable.is_none())
            .map(|status| &status.list);
        let verdict = verdict(entry, loaded, planner.pending_pods(entry, loaded), list);
        let pods = input.pods_of(consumer);
        let evidence = if verdict.state != State::Ready || unreachable.is_some() {
            Evidence::Assumed
        } else if list
            .zip(planner.material.expected.as_ref())
            .is_some_and(|(list, expected)| is_proven(list, expected))
        {
            Evidence::Proven
        } else if have_restarted(&pods, loaded) {
            Evidence::Restarted
        } else {
            Evidence::Assumed
        };
        let is_unchecked =
            consumer.spec.restart_on == RestartOn::Trust && !consumer.has_probed_pods();
        if is_unchecked
            && verdict.state == State::Ready
            && evidence == Evidence::Assumed
            && !pods.is_empty()
        {
            status.warnings.push(format!("{object} has restartOn: trust and no probes, so it is only assumed to have reread its leaf. If it hasn't, it fails when the old one expires. Add `probes`, or use restartOn: any"));
        }

        let row = ObjectRow {
            evidence: Some(evidence),
            ..ObjectRow::new(object, &object.namespace, verdict)
        };
        if row.health == State::Progressing {
            status
                .progress
                .get_or_insert(Finding::new("RestartOwed", row.to_string()));
        }
        status.objects.push(row);
        if let Some(list) = list {
            add_pods(object, list, status);
        }
    }
}

fn verdict(
    entry: &Entry<'_>,
    loaded: &Loaded,
    pending: PendingPods<'_>,
    list: Option<&PodList>,
) -> Verdict {
    let currency = loaded.currency(&entry.wanted);
    if currency == Currency::Behind
        || currency == Currency::RestartPending && entry.status.is_none()
    {
        return State::Progressing.because("has yet to load the new material");
    }
    if !pending.restarting.is_empty() {
        return State::Progressing.because(format!(
            "still to restart: {}",
            Pod::names(pending.restarting)
        ));
    }
    if !pending.reloading.is_empty() {
        return State::Progressing.because(format!(
            "still to reload: {}",
            Pod::names(pending.reloading)
        ));
    }
    let failed = list.map(PodList::failed_results).unwrap_or_default();
    match failed.into_iter().max_by_key(|result| state_of(result)) {
        Some(worst) => state_of(worst).because(worst.to_string()),
        None => State::Ready.because("has the current material"),
    }
}

/// A row for each probe that has failed, and for each certificate that is served.
fn add_pods(workload: &Address, list: &PodList, status: &mut Status) {
    for result in list.failed_results() {
        let verdict = state_of(result).because(format!(
            "at {}, {}",
            result.endpoint,
            result.defects_in_words()
        ));
        let row = ObjectRow::new(format!("pod/{}", result.pod), &workload.namespace, verdict);
        if row.health == State::Unready {
            status.note_fault(Finding::new(reason_of(result), row.to_string()));
        }
        status.objects.push(row);
    }
    for result in list.all_results() {
        status
            .served
            .extend(result.served.as_ref().map(|leaf| ServedRow {
                object: workload.to_string(),
                namespace: workload.namespace.clone(),
                pod: result.pod.clone(),
                port: result.port,
                serial: leaf.serial.clone(),
                not_after: leaf.not_after,
            }));
    }
}

/// The component that implies a probe reports for itself on a member that doesn't answer.
fn state_of(result: &ProbeResult) -> State {
    let is_silent = result.failure().is_some() && result.origin == Origin::Stated;
    if result.is_broken() || is_silent {
        State::Unready
    } else {
        State::Progressing
    }
}

fn reason_of(result: &ProbeResult) -> &'static str {
    match result.defects.first() {
        Some(Defect::Expired(_)) => "Expired",
        Some(Defect::Untrusted) => "Untrusted",
        _ => "ProofFailed",
    }
}

/// A port that sends no list of CAs proves no trust. One that asks for no client certificate has
/// none to prove, except in a rotation, where what the pod trusts as a client matters.
fn is_proven(list: &PodList, expected: &Expected) -> bool {
    let proves = |pod: &Pod| {
        let results: Vec<&ProbeResult> = list.results_of(pod).collect();
        let shows_trust = results
            .iter()
            .any(|result| matches!(result.list, CaList::Ours { .. }));
        let shows_leaf = results
            .iter()
            .any(|result| result.leaf == LeafShown::Stored);
        let needs_no_trust = expected.retiring.is_empty()
            && results.iter().all(|result| result.list == CaList::NotAsked);
        results.iter().all(|result| result.has_passed())
            && (shows_trust || needs_no_trust && shows_leaf)
    };
    !list.pods.is_empty() && list.pods.iter().all(proves)
}

fn have_restarted(pods: &[&Pod], loaded: &Loaded) -> bool {
    !pods.is_empty()
        && loaded.since.is_some()
        && pods.iter().all(|pod| pod.started_at() >= loaded.since)
}
