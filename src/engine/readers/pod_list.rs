//! A consumer's pods at one moment, and what their ports have shown.

use super::probe::{Origin, ProbeFailure};
use super::proof::ProbeResult;
use crate::objects::Pod;

#[derive(Default)]
pub(crate) struct PodList {
    pub(crate) pods: Vec<Pod>,
    /// None if this run doesn't probe.
    pub(crate) results: Option<Vec<ProbeResult>>,
    /// It was taken from a pod, of ports that the plan lists.
    pub(crate) must_be_reachable: bool,
}

impl PodList {
    pub(crate) fn all_results(&self) -> &[ProbeResult] {
        self.results.as_deref().unwrap_or_default()
    }

    pub(crate) fn results_of<'a>(
        &'a self,
        pod: &'a Pod,
    ) -> impl Iterator<Item = &'a ProbeResult> + Clone {
        self.all_results()
            .iter()
            .filter(|result| result.pod == pod.name)
    }

    /// Silence from a pod that isn't ready is no news.
    pub(crate) fn failed_results(&self) -> Vec<&ProbeResult> {
        let is_ready = |result: &ProbeResult| {
            self.pods
                .iter()
                .any(|pod| pod.name == result.pod && pod.is_ready)
        };
        let failed = self
            .all_results()
            .iter()
            .filter(|result| !result.has_passed());
        failed
            .filter(|result| result.failure().is_none() || is_ready(result))
            .collect()
    }

    /// A pod without a readiness probe may just be starting, so a port that fails is waited for.
    pub(crate) fn has_silent_port(&self) -> bool {
        let is_silent =
            |result: &ProbeResult| result.origin == Origin::Stated && result.failure().is_some();
        let mut ready = self.pods.iter().filter(|pod| pod.is_ready);
        self.out_of_reach().is_none() && ready.any(|pod| self.results_of(pod).any(is_silent))
    }

    /// An example, if a port shows nothing on any ready pod, so that no roll could be proven.
    pub(crate) fn useless_port(&self, has_started: impl Fn(&Pod) -> bool) -> Option<&ProbeResult> {
        let ready = || self.pods.iter().filter(|pod| pod.is_ready);
        let shows_nothing = |pod: &Pod, port: u16| {
            self.results_of(pod)
                .any(|result| result.port == port && result.shows_nothing(has_started(pod)))
        };
        let first = ready().next()?;
        self.results_of(first)
            .find(|result| ready().all(|pod| shows_nothing(pod, result.port)))
    }

    /// An example, if a pod's successor could prove nothing either.
    pub(crate) fn unprovable(&self) -> Option<String> {
        self.unreachable(|_| true)
            .or_else(|| self.useless_port(|_| true).map(ProbeResult::to_string))
    }

    /// An example, if the silence of all pods says more about where keystrap runs than about them.
    pub(crate) fn out_of_reach(&self) -> Option<String> {
        if self.must_be_reachable {
            None
        } else {
            self.unreachable(|_| true)
        }
    }

    /// An example, if no connection came about at all, not even to a pod that `counts` and is ready.
    pub(crate) fn unreachable(&self, counts: impl Fn(&Pod) -> bool) -> Option<String> {
        let is_unconnected =
            |result: &ProbeResult| matches!(result.failure(), Some(ProbeFailure::NoConnection(_)));
        if !self.all_results().iter().all(is_unconnected) {
            return None;
        }
        let mut ready = self.pods.iter().filter(|pod| counts(pod) && pod.is_ready);
        let example = ready.find_map(|pod| self.results_of(pod).next())?;
        Some(format!(
            "{} at {}: {}",
            example.pod,
            example.endpoint,
            example.defects_in_words()
        ))
    }
}
