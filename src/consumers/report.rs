//! The report on each consumer: whether it has the material, and how keystrap knows.

use k8s_openapi::api::core::v1::Pod;

use super::agenda::Agenda;
use super::consumer::Consumer;
use super::fleet::Fleet;
use super::ledger::{Account, Ledger, Standing};
use super::pods;
use super::probe::Origin;
use super::proof::{CaList, Defect, Finding, LeafShown};
use super::supply::Supply;
use super::survey::Survey;
use crate::lifecycle::{Context, Evidence, ObjectRow, ServedRow};
use crate::objects::readiness::State;
use crate::objects::{PodFacts, Workload};
use crate::plan::RestartOn;

/// Adds to a report whose conditions are set, and changes them where a pod is worse off than what is stored.
pub(crate) fn add(
    agenda: &Agenda<'_, '_>,
    ledger: &Ledger,
    fleet: &Fleet,
    supply: &Supply,
    context: &Context,
) {
    for (consumer, material, account) in agenda.accounts(ledger) {
        if fleet.workload(consumer).is_none() {
            continue;
        }
        let object = consumer.object();
        let view = fleet.view(consumer);
        let unreachable = view.and_then(|view| view.survey.out_of_reach());
        if let Some(example) = &unreachable {
            context.warn(format!(
                "no pod of {object} can be reached from here ({example}), so what it serves is assumed. For proof, run keystrap in the cluster; if this is the cluster, check the probes' ports and any NetworkPolicy"
            ));
        }
        let survey = if unreachable.is_some() {
            None
        } else {
            view.map(|view| &view.survey)
        };
        let findings = survey.map(Survey::failed_findings).unwrap_or_default();
        let debtors = agenda.debtors(consumer, material, account);
        let verdict = match account.standing(material) {
            Standing::Behind(_) => State::Progressing.because("has yet to load the new material"),
            Standing::Owing(_) if view.is_none() => {
                State::Progressing.because("has yet to load the new material")
            }
            _ if !debtors.restarting.is_empty() => State::Progressing.because(format!(
                "still to restart: {}",
                pods::names(debtors.restarting)
            )),
            _ if !debtors.reloading.is_empty() => State::Progressing.because(format!(
                "still to reload: {}",
                pods::names(debtors.reloading)
            )),
            _ => match findings.iter().max_by_key(|finding| state_of(finding)) {
                Some(worst) => state_of(worst).because(worst.to_string()),
                None => State::Ready.because("has the current material"),
            },
        };
        let evidence = if verdict.state != State::Ready || unreachable.is_some() {
            Evidence::Assumed
        } else if survey.is_some_and(|survey| is_proven(survey, supply)) {
            Evidence::Proven
        } else if have_restarted(&fleet.pods_of(consumer), account) {
            Evidence::Restarted
        } else {
            Evidence::Assumed
        };
        let is_unchecked =
            consumer.spec.restart_on == RestartOn::Trust && !consumer.has_probed_pods();
        if is_unchecked
            && verdict.state == State::Ready
            && evidence == Evidence::Assumed
            && !fleet.pods_of(consumer).is_empty()
        {
            context.warn(format!(
                "{object} has restartOn: trust and no probes, so it is only assumed to have reread its leaf. If it hasn't, it fails when the old one expires. Add `probes`, or use restartOn: any"
            ));
        }

        let mut report = context.report();
        let row = ObjectRow {
            evidence: Some(evidence),
            ..ObjectRow::new(object, &object.namespace, verdict)
        };
        if row.health == State::Progressing && report.progress().is_none() {
            report.progressing(true, "RestartOwed", row.to_string());
        }
        report.objects.push(row);
        for finding in findings {
            let verdict = state_of(finding).because(format!(
                "at {}, {}",
                finding.endpoint,
                finding.defects_in_words()
            ));
            let row = ObjectRow::new(format!("pod/{}", finding.pod), &object.namespace, verdict);
            if row.health == State::Unready && report.is_healthy() {
                report.healthy(false, reason_of(finding), row.to_string());
            }
            report.objects.push(row);
        }
        for finding in survey.iter().flat_map(|survey| survey.all_findings()) {
            report
                .served
                .extend(finding.served.as_ref().map(|leaf| ServedRow {
                    object: object.to_string(),
                    namespace: object.namespace.clone(),
                    pod: finding.pod.clone(),
                    port: finding.port,
                    serial: leaf.serial.clone(),
                    not_after: leaf.not_after,
                }));
        }
    }
}

/// A warning for each consumer whose pods count as ready the moment that they start.
pub(crate) fn unpaced(consumers: &[Consumer], fleet: &Fleet) -> Vec<String> {
    let tells_readiness = |workload: &Workload| {
        let Some(spec) = &workload.template().spec else {
            return false;
        };
        let mut containers = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().flatten());
        spec.readiness_gates.is_some()
            || containers.any(|container| {
                container.readiness_probe.is_some() || container.startup_probe.is_some()
            })
    };
    let is_unpaced = |consumer: &&Consumer| {
        !consumer.is_left_alone()
            && !consumer.has_probed_pods()
            && fleet
                .workload(consumer)
                .is_some_and(|workload| !tells_readiness(workload))
    };
    let warning = |consumer: &Consumer| {
        format!(
            "{} has neither a readiness probe nor `probes`, so a restart goes on to the next pod before the last one serves. Add either",
            consumer.object()
        )
    };
    consumers.iter().filter(is_unpaced).map(warning).collect()
}

/// The component that implies a probe reports for itself on a member that doesn't answer.
fn state_of(finding: &Finding) -> State {
    let is_silent = finding.failure().is_some() && finding.origin == Origin::Stated;
    if finding.is_broken() || is_silent {
        State::Unready
    } else {
        State::Progressing
    }
}

fn reason_of(finding: &Finding) -> &'static str {
    match finding.defects.first() {
        Some(Defect::Expired(_)) => "Expired",
        Some(Defect::Untrusted) => "Untrusted",
        _ => "ProofFailed",
    }
}

/// A port that sends no list of CAs proves no trust. One that asks for no client certificate has
/// none to prove, except in a rotation, where what the pod trusts as a client matters.
fn is_proven(survey: &Survey, supply: &Supply) -> bool {
    let Some(expected) = &supply.expected else {
        return false;
    };
    let is_at_rest = expected.retiring.is_empty();
    let proves = |pod: &Pod| {
        let mut findings = survey.findings_of(pod);
        let shows_trust = findings
            .clone()
            .any(|finding| matches!(finding.list, CaList::Ours { .. }));
        let needs_no_trust = is_at_rest
            && findings
                .clone()
                .all(|finding| finding.list == CaList::NotAsked);
        findings.clone().all(|finding| finding.has_passed())
            && (shows_trust
                || needs_no_trust && findings.any(|finding| finding.leaf == LeafShown::Stored))
    };
    !survey.pods.is_empty() && survey.pods.iter().all(proves)
}

fn have_restarted(pods: &[&Pod], account: &Account) -> bool {
    !pods.is_empty()
        && account.since.is_some()
        && pods.iter().all(|pod| pod.started_at() >= account.since)
}
