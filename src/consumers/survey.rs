//! A consumer's pods at one moment, and what their ports have shown.

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;

use super::consumer::Consumer;
use super::pods;
use super::probe::{Origin, ProbeFailure, Target};
use super::proof::{Defect, Expected, Finding};
use crate::clock::Time;
use crate::cluster::is_in_pod;
use crate::error::Result;
use crate::lifecycle::Context;
use crate::objects::{PodFacts, Workload, readiness};
use crate::plan::Port;

const PROBES_AT_ONCE: usize = 200;

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) pods: Vec<Pod>,
    /// None if this run doesn't probe.
    pub(crate) findings: Option<Vec<Finding>>,
    /// It was taken from a pod, of ports that the plan lists.
    pub(crate) must_be_reachable: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Probing<'a> {
    Off,
    /// Only whether each port answers.
    Answers,
    Against(&'a Expected),
}

impl Survey {
    pub(super) async fn take(
        consumer: &Consumer,
        workload: Option<&Workload>,
        probing: Probing<'_>,
        context: &Context,
    ) -> Result<Self> {
        let pods = pods::live(context.cluster()?, consumer.object(), workload).await?;
        if matches!(probing, Probing::Off) {
            return Ok(Self {
                pods,
                ..Self::default()
            });
        }
        let (mut targets, mut findings) = stated_targets(consumer, &pods);
        if let Some(members) = &consumer.members
            && pods.iter().any(|pod| pod.ip().is_some())
        {
            let mut implied = members.targets(consumer.object(), &pods, context).await?;
            implied.retain(|target| {
                !targets
                    .iter()
                    .any(|stated| (&stated.pod, stated.port) == (&target.pod, target.port))
            });
            targets.extend(implied);
        }
        let probe = async |target: &Target| {
            let uid = pods
                .iter()
                .find(|pod| pod.name() == target.pod)
                .map_or("", Pod::uid);
            let outcome = consumer.prober.probe(target, uid).await;
            match probing {
                Probing::Against(expected) => expected.judge(target, outcome, Time::now()),
                Probing::Answers | Probing::Off => Finding::of(target, outcome.err()),
            }
        };
        let probing = futures::stream::iter(&targets)
            .map(probe)
            .buffer_unordered(PROBES_AT_ONCE);
        findings.extend(probing.collect::<Vec<Finding>>().await);
        findings.retain(|finding| {
            let is_closed_to_us =
                finding.origin == Origin::ImpliedIfOpen && finding.failure().is_some();
            if is_closed_to_us {
                tracing::debug!("{finding}; its other ports speak for it");
            }
            !is_closed_to_us
        });
        findings.sort_by(|left, right| (&left.pod, left.port).cmp(&(&right.pod, right.port)));
        Ok(Self {
            pods,
            findings: Some(findings),
            must_be_reachable: consumer.states_probes() && is_in_pod(),
        })
    }

    pub(super) fn all_findings(&self) -> &[Finding] {
        self.findings.as_deref().unwrap_or_default()
    }

    pub(super) fn findings_of<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = &'a Finding> + Clone {
        self.all_findings()
            .iter()
            .filter(|finding| finding.pod == pod.name())
    }

    /// Silence from a pod that isn't ready is no news.
    pub(super) fn failed_findings(&self) -> Vec<&Finding> {
        let is_ready = |finding: &Finding| {
            self.pods
                .iter()
                .any(|pod| pod.name() == finding.pod && readiness::is_ready(pod))
        };
        let failed = self
            .all_findings()
            .iter()
            .filter(|finding| !finding.has_passed());
        failed
            .filter(|finding| finding.failure().is_none() || is_ready(finding))
            .collect()
    }

    /// A pod without a readiness probe may just be starting, so a port that fails is waited for.
    pub(super) fn has_silent_port(&self) -> bool {
        let is_silent =
            |finding: &Finding| finding.origin == Origin::Stated && finding.failure().is_some();
        let mut ready = self.pods.iter().filter(|pod| readiness::is_ready(pod));
        self.out_of_reach().is_none() && ready.any(|pod| self.findings_of(pod).any(is_silent))
    }

    /// An example, if the silence of all pods says more about where keystrap runs than about them.
    pub(super) fn out_of_reach(&self) -> Option<String> {
        if self.must_be_reachable {
            return None;
        }
        self.unreachable(|_| true)
    }

    /// An example, if no connection came about at all, not even to a pod that `counts` and is ready.
    pub(super) fn unreachable(&self, counts: impl Fn(&Pod) -> bool) -> Option<String> {
        let is_unconnected =
            |finding: &Finding| matches!(finding.failure(), Some(ProbeFailure::NoConnection(_)));
        if !self.all_findings().iter().all(is_unconnected) {
            return None;
        }
        let mut ready = self
            .pods
            .iter()
            .filter(|pod| counts(pod) && readiness::is_ready(pod));
        let example = ready.find_map(|pod| self.findings_of(pod).next())?;
        Some(format!(
            "{} at {}: {}",
            example.pod,
            example.endpoint,
            example.defects_in_words()
        ))
    }
}

/// The targets, and a finding for each port that a pod doesn't have.
fn stated_targets(consumer: &Consumer, pods: &[Pod]) -> (Vec<Target>, Vec<Finding>) {
    let mut targets = Vec::new();
    let mut findings = Vec::new();
    for pod in pods.iter().filter(|pod| !pod.is_terminating()) {
        let Some(ip) = pod.ip() else {
            continue;
        };
        for probe in &consumer.spec.probes {
            let Some(port) = number(&probe.port, pod) else {
                let blank = Finding::blank(
                    pod.name(),
                    format!("port {}", probe.port),
                    0,
                    Origin::Stated,
                );
                findings.push(Finding {
                    defects: vec![Defect::NoAnswer(ProbeFailure::NoSuchPort)],
                    ..blank
                });
                continue;
            };
            targets.push(Target {
                pod: pod.name().to_owned(),
                host: ip.to_string(),
                port,
                protocol: probe.protocol,
                server_name: probe.server_name.clone(),
                origin: Origin::Stated,
            });
        }
    }
    (targets, findings)
}

fn number(port: &Port, pod: &Pod) -> Option<u16> {
    match port {
        Port::Number(number) => Some(*number),
        Port::Named(name) => {
            let mut ports = pod
                .containers()
                .flat_map(|container| container.ports.iter().flatten());
            ports
                .find(|port| port.name.as_ref() == Some(name))?
                .container_port
                .try_into()
                .ok()
        }
    }
}
