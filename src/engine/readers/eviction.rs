//! Which pod of a workload may go next.

use std::collections::BTreeSet;

use super::gate::Fault;
use super::proof::ProbeResult;
use super::workloads::WorkloadStatus;
use crate::objects::{Pod, Workload, WorkloadBody, readiness};
use crate::prose::first_few;

/// The number of a DaemonSet's template. Its status names no revision.
const GENERATION_ANNOTATION: &str = "deprecated.daemonset.template.generation";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    Done,
    Wait(Vec<Fault>),
    Evict {
        name: &'a str,
        uid: &'a str,
        is_leader: bool,
    },
}

/// `pending` are the UIDs of the pods to restart. In those that are `excused`, old material is no fault.
pub(crate) fn next_step<'a>(
    status: &'a WorkloadStatus,
    pending: &BTreeSet<String>,
    excused: &BTreeSet<String>,
) -> Step<'a> {
    let mut faults = faults(status, excused);
    let is_leader = |pod: &Pod| status.gate.leader.as_deref() == Some(pod.name.as_str());
    let is_broken = |pod: &Pod| status.list.results_of(pod).any(ProbeResult::is_broken);
    let living = status
        .list
        .pods
        .iter()
        .filter(|pod| pending.contains(&pod.uid) && !pod.is_terminating);
    let may_go =
        |pod: &&Pod| status.may_take_template || comes_back_the_same(&status.workload, pod);
    let (candidates, staged): (Vec<&Pod>, Vec<&Pod>) = living.partition(may_go);
    let next = if faults.is_empty() {
        // First those that serve nobody, then followers, from the highest ordinal down.
        candidates.into_iter().max_by_key(|pod| {
            (
                pod.is_ready,
                is_broken(pod),
                !is_leader(pod),
                pod.name.as_str().len(),
                pod.name.as_str(),
            )
        })
    } else {
        // Restarting the only unhealthy pod takes nothing more down, and may be what it needs.
        candidates.into_iter().find(|pod| {
            faults
                .iter()
                .all(|fault| fault.of.as_deref() == Some(pod.name.as_str()))
        })
    };
    if let Some(pod) = next {
        return Step::Evict {
            name: pod.name.as_str(),
            uid: pod.uid.as_str(),
            is_leader: is_leader(pod),
        };
    }
    if faults.is_empty()
        && let Some(pod) = staged.first()
    {
        faults.push(of_whole(format!(
            "a staged template holds the restarts, since {} would come back with it: roll that template out, as a rollout with `replaceOutdated` does, or take it back",
            pod.name.as_str()
        )));
    }
    if faults.is_empty() {
        Step::Done
    } else {
        Step::Wait(faults)
    }
}

/// All that speaks against taking a pod down.
pub(crate) fn faults(status: &WorkloadStatus, excused: &BTreeSet<String>) -> Vec<Fault> {
    let workload = &status.workload;
    let pods = &status.list.pods;
    let mut faults = Vec::new();
    if is_rolling_out(workload, pods) {
        faults.push(of_whole(format!(
            "a rollout is under way ({})",
            readiness::judge_workload(workload).message
        )));
    }
    faults.extend(missing_and_surplus(workload, pods));
    let mut spare = workload.spare_pods();
    for pod in pods {
        let name = pod.name.as_str();
        if spare > 0 && is_down_anyway(pod, excused) {
            spare -= 1;
            continue;
        }
        if !pod.is_ready {
            faults.push(of_pod(
                name,
                format!("pod {name} is not ready ({})", pod.trouble),
            ));
            continue;
        }
        let is_fault = |result: &&ProbeResult| {
            result.failure().is_some() || !result.has_passed() && !excused.contains(&pod.uid)
        };
        if let Some(result) = status.list.results_of(pod).find(is_fault) {
            faults.push(of_pod(name, result.to_string()));
        }
    }
    faults.extend(too_young(workload, pods));
    let is_news =
        |fault: &&Fault| fault.of.is_none() || !faults.iter().any(|known| known.of == fault.of);
    let from_gate: Vec<Fault> = status.gate.faults.iter().filter(is_news).cloned().collect();
    [faults, from_gate].concat()
}

/// Whether it is down for no reason of this roll's, as on a full or dead node.
pub(crate) fn is_down_anyway(pod: &Pod, old: &BTreeSet<String>) -> bool {
    !pod.is_ready && !pod.is_terminating && (pod.is_unschedulable || old.contains(&pod.uid))
}

pub(crate) fn describe(faults: &[Fault]) -> String {
    first_few(faults.iter().map(|fault| fault.message.clone()).collect())
}

/// Whether the controller is replacing pods itself, or is about to.
fn is_rolling_out(workload: &Workload, pods: &[Pod]) -> bool {
    if !workload.is_observed() {
        return true;
    }
    if workload.is_on_delete() {
        return false;
    }
    let WorkloadBody::StatefulSet(_, status) = &workload.body else {
        return workload.updated_pods() < workload.desired_pods()
            && pods.len() as i32 > workload.updated_pods();
    };
    let is_behind = workload.updated_pods() < workload.desired_pods() - workload.partition();
    // In a rollback the two revisions are the same again, and only the pods tell.
    let is_to_go = |pod: &Pod| !is_held_back(workload, pod) && is_outdated(workload, pod);
    status.current_revision != status.update_revision && is_behind || pods.iter().any(is_to_go)
}

/// A restart must change nothing but the material that the pod has.
fn comes_back_the_same(workload: &Workload, pod: &Pod) -> bool {
    match &workload.body {
        WorkloadBody::StatefulSet(_, status) if is_held_back(workload, pod) => {
            !runs_other_than(pod, status.current_revision.as_deref())
        }
        WorkloadBody::StatefulSet(_, status) => {
            !runs_other_than(pod, status.update_revision.as_deref())
        }
        WorkloadBody::DaemonSet(..) => workload.updated_pods() >= workload.desired_pods(),
        WorkloadBody::Deployment(..) | WorkloadBody::Other(_) => true,
    }
}

/// Whether the pod runs another template than the workload's.
pub(crate) fn is_outdated(workload: &Workload, pod: &Pod) -> bool {
    match &workload.body {
        WorkloadBody::StatefulSet(_, status) => {
            runs_other_than(pod, status.update_revision.as_deref())
        }
        WorkloadBody::DaemonSet(..) => {
            let annotations = workload.metadata.annotations.as_ref();
            let generation = annotations.and_then(|all| all.get(GENERATION_ANNOTATION));
            workload.updated_pods() < workload.desired_pods()
                && pod.template_generation.as_ref() != generation
        }
        WorkloadBody::Deployment(..) | WorkloadBody::Other(_) => false,
    }
}

fn runs_other_than(pod: &Pod, revision: Option<&str>) -> bool {
    pod.revision
        .as_deref()
        .zip(revision)
        .is_some_and(|(running, revision)| running != revision)
}

/// By a StatefulSet's partition.
fn is_held_back(workload: &Workload, pod: &Pod) -> bool {
    let ordinal = pod
        .name
        .rsplit('-')
        .next()
        .and_then(|ordinal| ordinal.parse::<i32>().ok());
    ordinal.is_some_and(|ordinal| ordinal - workload.first_ordinal() < workload.partition())
}

fn missing_and_surplus(workload: &Workload, pods: &[Pod]) -> Vec<Fault> {
    let desired = workload.desired_pods();
    if !matches!(workload.body, WorkloadBody::StatefulSet(..)) {
        let living = pods.iter().filter(|pod| !pod.is_terminating).count() as i32;
        return if living == desired {
            Vec::new()
        } else {
            vec![of_whole(format!(
                "it has {living} pods, and wants {desired}"
            ))]
        };
    }
    let expected: Vec<String> = workload.ordinal_pods().collect();
    let missing = expected
        .iter()
        .filter(|name| !pods.iter().any(|pod| pod.name.as_str() == *name));
    let mut faults: Vec<Fault> = missing
        .map(|name| of_pod(name, format!("pod {name} does not exist")))
        .collect();
    if pods
        .iter()
        .any(|pod| !expected.iter().any(|name| name == pod.name.as_str()))
    {
        faults.push(of_whole("it is scaling down".to_owned()));
    }
    faults
}

/// A pod counts only once it has been ready for `minReadySeconds`, which the controller keeps track of.
pub(crate) fn too_young(workload: &Workload, pods: &[Pod]) -> Option<Fault> {
    let ready = pods.iter().filter(|pod| pod.is_ready).count() as i32;
    let available = workload.available_pods();
    if workload.min_ready_seconds() == 0 || available >= ready {
        return None;
    }
    Some(of_whole(format!(
        "only {available} of its pods have been ready for minReadySeconds"
    )))
}

fn of_whole(message: String) -> Fault {
    Fault { of: None, message }
}

fn of_pod(name: &str, message: String) -> Fault {
    Fault {
        of: Some(name.to_owned()),
        message,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::engine::readers::gate::GateStatus;
    use crate::engine::readers::pod_list::PodList;

    fn stateful_set(spec: Value, status: Value) -> Workload {
        Workload::parse(
            "StatefulSet",
            &json!({"metadata": {"name": "db"}, "spec": spec, "status": status}),
        )
        .unwrap()
    }

    /// One letter for each pod: `r` ready, `u` unready, `g` sick by the gate alone, `t` terminating, `-` absent.
    fn observed(pods: &str, leader: usize) -> WorkloadStatus {
        let named = pods
            .chars()
            .enumerate()
            .map(|(ordinal, state)| (format!("db-{ordinal}"), state));
        let pod = |(name, state): (String, char)| {
            let metadata = json!({"name": name, "uid": name, "deletionTimestamp": (state == 't').then_some("2030-01-01T00:00:00Z")});
            let status = json!({"conditions": [{"type": "Ready", "status": if state == 'u' { "False" } else { "True" }}]});
            let pod: k8s_openapi::api::core::v1::Pod =
                serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap();
            Pod::from(pod)
        };
        let faults = named
            .clone()
            .filter(|(_, state)| *state == 'g')
            .map(|(name, _)| of_pod(&name, "sick".into()))
            .collect();
        WorkloadStatus {
            may_take_template: false,
            workload: stateful_set(json!({"replicas": pods.len()}), json!({})),
            list: PodList {
                pods: named.filter(|(_, state)| *state != '-').map(pod).collect(),
                ..PodList::default()
            },
            gate: GateStatus {
                faults,
                leader: Some(format!("db-{leader}")),
            },
        }
    }

    fn next(seen: &WorkloadStatus, pending: &[usize]) -> String {
        let pending = pending
            .iter()
            .map(|ordinal| format!("db-{ordinal}"))
            .collect();
        match next_step(seen, &pending, &pending) {
            Step::Done => "done".into(),
            Step::Wait(_) => "wait".into(),
            Step::Evict {
                name, is_leader, ..
            } => format!("{name}{}", if is_leader { " as leader" } else { "" }),
        }
    }

    #[test]
    fn one_pod_goes_at_a_time_and_the_leader_last() {
        for (pods, pending, expected) in [
            ("rrr", &[0, 1, 2][..], "db-1"),
            ("rrr", &[2], "db-2 as leader"),
            ("rrr", &[], "done"),
            ("rur", &[], "wait"),
            ("rtr", &[0, 1, 2], "wait"),
            ("r-r", &[0, 2], "wait"),
            ("rgr", &[0, 2], "wait"),
            ("urr", &[0, 1, 2], "db-0"),
            ("grr", &[0, 1, 2], "db-0"),
            ("ugr", &[0, 1, 2], "wait"),
        ] {
            assert_eq!(
                next(&observed(pods, 2), pending),
                expected,
                "{pods} {pending:?}"
            );
        }
    }

    #[test]
    fn a_pod_counts_only_after_min_ready_seconds() {
        for (available, expected) in [(2, "wait"), (3, "db-1")] {
            let mut seen = observed("rrr", 0);
            seen.workload = stateful_set(
                json!({"replicas": 3, "minReadySeconds": 5}),
                json!({"availableReplicas": available}),
            );
            assert_eq!(next(&seen, &[1]), expected);
        }
    }

    #[test]
    fn nothing_goes_during_a_rollout() {
        let mut rolling = observed("rrr", 0);
        let status = json!({"currentRevision": "a", "updateRevision": "b", "updatedReplicas": 1});
        rolling.workload = stateful_set(json!({"replicas": 3}), status.clone());
        assert_eq!(next(&rolling, &[0, 1]), "wait");
        rolling.workload = stateful_set(
            json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}}),
            status,
        );
        assert_eq!(
            next(&rolling, &[0, 1]),
            "db-1",
            "pods that a partition holds back restart too"
        );
    }

    #[test]
    fn a_pod_goes_only_if_it_comes_back_with_the_revision_that_it_runs() {
        let on_delete = json!({"type": "OnDelete"});
        let partition = json!({"rollingUpdate": {"partition": 3}});
        for (strategy, running, update, expected) in [
            (json!({}), "aaa", "a", "db-2"),
            (json!({}), "aab", "a", "wait"),
            (on_delete.clone(), "aaa", "b", "wait"),
            (on_delete.clone(), "aba", "b", "db-1"),
            (on_delete, "bbb", "b", "db-2"),
            (partition, "aab", "b", "db-1"),
        ] {
            let mut seen = observed("rrr", 0);
            let status = json!({"currentRevision": "a", "updateRevision": update});
            seen.workload =
                stateful_set(json!({"replicas": 3, "updateStrategy": strategy}), status);
            for (pod, revision) in seen.list.pods.iter_mut().zip(running.chars()) {
                pod.revision = Some(revision.to_string());
            }
            assert_eq!(
                next(&seen, &[1, 2]),
                expected,
                "{strategy} {running} {update}"
            );
        }
    }

    #[test]
    fn no_healthy_pod_goes_while_another_is_not() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let pods: String = (0..random.usize(1..6))
                .map(|_| random.choice(['r', 'r', 'r', 'u', 'g', 't', '-']).unwrap())
                .collect();
            let pending: Vec<usize> = (0..pods.len()).filter(|_| random.bool()).collect();
            let step = next(&observed(&pods, random.usize(..pods.len())), &pending);
            if let Some(ordinal) = step
                .strip_prefix("db-")
                .map(|rest| rest[..1].parse::<usize>().unwrap())
            {
                assert!(
                    pending.contains(&ordinal)
                        && pods
                            .chars()
                            .enumerate()
                            .all(|(other, state)| other == ordinal || state == 'r'),
                    "{pods} {step}"
                );
            }
        }
    }
}
