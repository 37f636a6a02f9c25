//! The status of each consumer: whether it has the material, and how keystrap knows.

use super::rows::{Evidence, Finding, ObjectRow, ServedRow, StaleRow, Status};
use crate::engine::input::Input;
use crate::engine::readers::pod_list::PodList;
use crate::engine::readers::probe::Origin;
use crate::engine::readers::proof::{CaList, Defect, Expected, LeafShown, ProbeResult};
use crate::engine::readers::restarts::{Entry, PendingPods, RestartPlanner};
use crate::engine::readers::stale::{self, Loading};
use crate::engine::readers::unlisted;
use crate::engine::stored::restarts::{Currency, Loaded, Restarts};
use crate::objects::readiness::{State, Verdict};
use crate::objects::{Address, Pod};
use crate::plan::RestartOn;
use std::collections::BTreeSet;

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
        let pending = planner.pending_pods(entry, loaded);
        let pods = input.pods_of(consumer);
        status
            .stale_readers
            .extend(stale_row(input, entry, loaded, &pending));
        let mut verdict = verdict(entry, loaded, pending, list);
        let lists_others =
            list.is_some_and(|list| list.all_results().iter().any(|result| result.lists_others));
        let is_proven = list
            .zip(planner.material.expected.as_ref())
            .is_some_and(|(list, expected)| is_proven(list, expected))
            && pods.iter().all(|pod| {
                stale::loadings(input, pod).iter().all(|loading| {
                    if loading.entry.is_trust() && lists_others {
                        return !loading.is_overtaken();
                    }
                    !loading.is_stale() || unlisted::is_shown(input, Some(consumer), pod, loading)
                })
            });
        let evidence = if verdict.state != State::Ready || unreachable.is_some() {
            Evidence::Assumed
        } else if is_proven {
            Evidence::Proven
        } else if !entry.reads_unseen && have_restarted(input, &pods, loaded) {
            Evidence::Restarted
        } else {
            Evidence::Assumed
        };
        if verdict.state == State::Ready {
            verdict.message = grounds(entry, evidence, &pods);
        }
        if consumer.found_by.is_some() {
            verdict.message += "; found by its selector";
        }
        if let Some(budget) = entry
            .status
            .and_then(|status| status.budget.as_ref())
            .filter(|_| verdict.state == State::Progressing)
        {
            verdict = State::Unready.because(format!("{}; {budget} allows no eviction even with every pod healthy, so relax it or restart them yourself", verdict.message));
            status.reader_fault.get_or_insert(Finding::new(
                "HeldByBudget",
                format!("{object}: {}", verdict.message),
            ));
        }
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
        None => State::Ready.because(""),
    }
}

/// What can be said of a consumer that is owed nothing.
fn grounds(entry: &Entry<'_>, evidence: Evidence, pods: &[&Pod]) -> String {
    let grounds = match evidence {
        Evidence::Proven | Evidence::Restarted => "has the current material",
        Evidence::Assumed if pods.is_empty() => return "has no running pod".to_owned(),
        Evidence::Assumed if entry.consumer.spec.reloads => {
            "is assumed to reload its material, as the plan says"
        }
        Evidence::Assumed if entry.reads_unseen => {
            "is assumed to have its material, none of which its pods name"
        }
        Evidence::Assumed => "is assumed to have its material",
    };
    if pods.iter().any(|pod| pod.is_ready) {
        grounds.to_owned()
    } else {
        format!("{grounds}, but no pod is ready")
    }
}

/// For a consumer whose restart is owed.
fn stale_row(
    input: Input<'_>,
    entry: &Entry<'_>,
    loaded: &Loaded,
    pending: &PendingPods<'_>,
) -> Option<StaleRow> {
    let object = entry.consumer.object();
    let pods = match loaded.currency(&entry.wanted) {
        Currency::Behind => input.pods_of(entry.consumer),
        _ => [pending.restarting.clone(), pending.reloading.clone()].concat(),
    };
    let loadings = pods
        .iter()
        .flat_map(|pod| stale::loadings(input, pod))
        .filter(Loading::is_stale);
    let lacks: BTreeSet<String> = loadings.map(|loading| loading.name()).collect();
    (!pods.is_empty() && !entry.consumer.is_left_alone()).then(|| StaleRow {
        object: object.to_string(),
        namespace: object.namespace.clone(),
        pods: pods.iter().map(|pod| pod.name.clone()).collect(),
        lacks: Vec::from_iter(lacks),
    })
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

/// By the history of each key that they read, or by the consumer's record where that is silent.
fn have_restarted(input: Input<'_>, pods: &[&Pod], loaded: &Loaded) -> bool {
    let has_restarted = |pod: &&Pod| {
        let is_after_record = loaded.since.is_some() && pod.started_at() >= loaded.since;
        let loadings = stale::loadings(input, pod);
        loadings
            .iter()
            .all(|loading| loading.is_current() || is_after_record && !loading.is_stale())
    };
    !pods.is_empty() && pods.iter().all(has_restarted)
}
