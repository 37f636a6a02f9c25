//! Which pod of a StatefulSet may go next. Pure.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::json::Fields;
use crate::lifecycle::{Fault, Look};
use crate::objects::readiness;
use crate::prose::first_few;

pub(super) struct Observed {
    pub(super) workload: Value,
    pub(super) pods: Vec<Value>,
    pub(super) look: Look,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step<'a> {
    Done,
    Wait(Vec<Fault>),
    Evict { name: &'a str, uid: &'a str, is_leader: bool },
}

impl Observed {
    pub(super) fn next_step(&self, owed: &BTreeSet<String>) -> Step<'_> {
        let faults = self.faults();
        let is_leader = |pod: &Value| self.look.leader.as_deref() == Some(pod.name());
        let mut candidates = self.pods.iter().filter(|pod| owed.contains(pod.uid()) && !pod.is_terminating());
        let next = match faults.is_empty() {
            // Followers go first, from the highest ordinal down.
            true => candidates.max_by_key(|pod| (!is_leader(pod), pod.name().len(), pod.name())),
            // Restarting the only unhealthy pod takes nothing more down, and may be what it needs.
            false => candidates.find(|pod| faults.iter().all(|fault| fault.of.as_deref() == Some(pod.name()))),
        };
        match next {
            Some(pod) => Step::Evict { name: pod.name(), uid: pod.uid(), is_leader: is_leader(pod) },
            None if faults.is_empty() => Step::Done,
            None => Step::Wait(faults),
        }
    }

    /// All that speaks against taking a pod down.
    pub(super) fn faults(&self) -> Vec<Fault> {
        let mut faults = Vec::new();
        if readiness::is_rolling(&self.workload) {
            faults.push(Fault { of: None, message: "a rollout is under way".to_owned() });
        }
        let start = self.workload.count("/spec/ordinals/start");
        let expected: Vec<String> = (start..start + readiness::desired_replicas(&self.workload))
            .map(|ordinal| format!("{}-{ordinal}", self.workload.name()))
            .collect();
        for name in &expected {
            match self.pods.iter().find(|pod| pod.name() == name) {
                None => faults.push(Fault { of: Some(name.clone()), message: format!("pod {name} does not exist") }),
                Some(pod) if !readiness::is_ready(pod) => faults.push(Fault {
                    of: Some(name.clone()),
                    message: format!("pod {name} is not ready ({})", readiness::trouble(pod)),
                }),
                Some(_) => {}
            }
        }
        if self.pods.iter().any(|pod| !expected.iter().any(|name| name == pod.name())) {
            faults.push(Fault { of: None, message: "it is scaling down".to_owned() });
        }
        let from_gate: Vec<Fault> = self
            .look
            .faults
            .iter()
            .filter(|fault| fault.of.is_none() || !faults.iter().any(|known| known.of == fault.of))
            .cloned()
            .collect();
        [faults, from_gate].concat()
    }
}

pub(super) fn describe(faults: &[Fault]) -> String {
    first_few(faults.iter().map(|fault| fault.message.clone()).collect())
}

pub(super) fn has_crashed(pod: &Value) -> bool {
    pod.items("/status/containerStatuses").iter().any(|container| container.count("/restartCount") > 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// One letter for each pod: `r` ready, `u` unready, `g` sick by the gate alone, `t` terminating, `-` absent.
    fn observed(pods: &str, leader: usize) -> Observed {
        let named = pods.chars().enumerate().map(|(ordinal, state)| (format!("db-{ordinal}"), state));
        let pod = |(name, state): (String, char)| {
            let metadata = json!({"name": name, "uid": name, "deletionTimestamp": (state == 't').then_some("2030-01-01T00:00:00Z")});
            json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": if state == 'u' { "False" } else { "True" }}]}})
        };
        let faults = named
            .clone()
            .filter(|(_, state)| *state == 'g')
            .map(|(name, _)| Fault { of: Some(name), message: "sick".into() })
            .collect();
        Observed {
            workload: json!({"metadata": {"name": "db"}, "spec": {"replicas": pods.len()}}),
            pods: named.filter(|(_, state)| *state != '-').map(pod).collect(),
            look: Look { faults, leader: Some(format!("db-{leader}")) },
        }
    }

    fn next(observed: &Observed, owed: &[usize]) -> String {
        match observed.next_step(&owed.iter().map(|ordinal| format!("db-{ordinal}")).collect()) {
            Step::Done => "done".into(),
            Step::Wait(_) => "wait".into(),
            Step::Evict { name, is_leader, .. } => format!("{name}{}", if is_leader { " as leader" } else { "" }),
        }
    }

    #[test]
    fn one_pod_goes_at_a_time_and_the_leader_last() {
        for (pods, owed, expected) in [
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
            assert_eq!(next(&observed(pods, 2), owed), expected, "{pods} {owed:?}");
        }
    }

    #[test]
    fn nothing_goes_during_a_rollout() {
        let mut rolling = observed("rrr", 0);
        rolling.workload["status"] = json!({"currentRevision": "a", "updateRevision": "b", "updatedReplicas": 1});
        assert_eq!(next(&rolling, &[0, 1]), "wait");
        rolling.workload["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": 2}});
        assert_eq!(next(&rolling, &[0, 1]), "db-1", "pods that a partition holds back restart too");
    }

    #[test]
    fn no_healthy_pod_goes_while_another_is_not() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let pods: String =
                (0..random.usize(1..6)).map(|_| random.choice(['r', 'r', 'r', 'u', 'g', 't', '-']).unwrap()).collect();
            let owed: Vec<usize> = (0..pods.len()).filter(|_| random.bool()).collect();
            let step = next(&observed(&pods, random.usize(..pods.len())), &owed);
            if let Some(ordinal) = step.strip_prefix("db-").map(|rest| rest[..1].parse::<usize>().unwrap()) {
                assert!(
                    owed.contains(&ordinal)
                        && pods.chars().enumerate().all(|(other, state)| other == ordinal || state == 'r'),
                    "{pods} {step}"
                );
            }
        }
    }
}
