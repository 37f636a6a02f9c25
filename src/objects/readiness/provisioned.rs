//! The kinds that are ready once the cluster has provided something: a volume, an address, or enough pods.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::verdict::{State, Verdict, unobserved};

pub(super) fn claim(claim: PersistentVolumeClaim) -> Verdict {
    match claim.status.unwrap_or_default().phase.as_deref() {
        Some("Bound") => State::Ready.because("bound"),
        Some("Lost") => State::Failed.because("its volume is lost"),
        _ => State::Unready.because("not bound to a volume yet"),
    }
}

pub(super) fn service(service: Service) -> Verdict {
    if service.spec.unwrap_or_default().type_.as_deref() != Some("LoadBalancer") {
        return State::Ready.because("exists");
    }
    let balancer = service
        .status
        .unwrap_or_default()
        .load_balancer
        .unwrap_or_default();
    if balancer.ingress.unwrap_or_default().is_empty() {
        State::Unready.because("its load balancer has no address yet")
    } else {
        State::Ready.because("has an address")
    }
}

/// `DisruptionAllowed` won't do: it is false for a budget that allows none and is met.
pub(super) fn budget(budget: PodDisruptionBudget) -> Verdict {
    let status = budget.status.unwrap_or_default();
    if status.observed_generation < budget.metadata.generation {
        return unobserved();
    }
    let healthy = status.current_healthy;
    let wanted = status.desired_healthy;
    let state = if healthy < wanted {
        State::Unready
    } else {
        State::Ready
    };
    state.because(format!(
        "{healthy} pods are healthy, and it asks for {wanted}"
    ))
}
