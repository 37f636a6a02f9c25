//! Why an object isn't ready: its pods' states and the last warning. What RBAC forbids is left out.

use serde_json::Value;

use crate::cluster::{Cluster, Filter};
use crate::json::Fields;
use crate::objects::Address;
use crate::objects::kind::{EVENT, JOB, POD, REPLICA_SET, WORKLOADS};
use crate::objects::readiness;
use crate::restart::workload::selected_pods;

const PODS_SHOWN: usize = 3;

/// Clauses to append to the object's verdict, each starting with a semicolon.
pub(super) async fn explain(cluster: &Cluster, address: &Address, object: &Value) -> String {
    let runs_pods = WORKLOADS.iter().chain(&[JOB, REPLICA_SET]).any(|kind| kind.is(address.kind));
    let mut pods = if runs_pods {
        selected_pods(cluster, &address.namespace, object).await.unwrap_or_default()
    } else {
        Vec::new()
    };
    pods.retain(|pod| !readiness::is_ready(pod) && pod.text("/status/phase") != "Succeeded");
    let mut clauses = String::new();
    for pod in pods.iter().take(PODS_SHOWN) {
        clauses += &format!(
            "; pod {}: {}{}",
            pod.name(),
            readiness::trouble(pod),
            last_warning(cluster, &address.namespace, pod).await
        );
    }
    if pods.len() > PODS_SHOWN {
        clauses += &format!("; and {} more pods", pods.len() - PODS_SHOWN);
    }
    // A controller that can't create its pods says why in an event of its own.
    if pods.is_empty() && (runs_pods || address.kind.is(POD)) {
        clauses += &last_warning(cluster, &address.namespace, object).await;
    }
    clauses
}

async fn last_warning(cluster: &Cluster, namespace: &str, object: &Value) -> String {
    let about = Filter::Fields(format!("involvedObject.uid={},type=Warning", object.uid()));
    let events = cluster.list(EVENT, namespace, &about).await.unwrap_or_default();
    let last = events.iter().max_by_key(|event| {
        ["/series/lastObservedTime", "/lastTimestamp", "/eventTime", "/metadata/creationTimestamp"]
            .map(|field| event.text(field))
            .into_iter()
            .max()
    });
    last.map(|event| format!(" (last warning: {}: {})", event.text("/reason"), event.text("/message").trim()))
        .unwrap_or_default()
}
