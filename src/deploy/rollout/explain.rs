//! Why an object isn't ready: its pods' states and the last warning. What RBAC forbids is left out.

use k8s_openapi::api::core::v1::Event;
use serde_json::Value;

use crate::clock::Time;
use crate::cluster::{Cluster, Filter};
use crate::json::Fields;
use crate::objects::kind::{EVENT, JOB, POD, REPLICA_SET, WORKLOADS};
use crate::objects::{Address, Pod, typed};
use crate::pods::list::selected_by;

const PODS_SHOWN: usize = 3;

/// Clauses to append to the object's verdict, each starting with a semicolon.
pub(super) async fn explain(cluster: &Cluster, address: &Address, object: &Value) -> String {
    let runs_pods = WORKLOADS
        .iter()
        .chain(&[JOB, REPLICA_SET])
        .any(|kind| kind.is(address.kind));
    let mut pods: Vec<Pod> = Vec::new();
    if runs_pods && let Ok(selector) = typed(&object["spec"]["selector"]) {
        pods = selected_by(cluster, &address.namespace, &selector)
            .await
            .unwrap_or_default();
    }
    pods.retain(|pod| !pod.is_ready && pod.phase != "Succeeded");
    let mut clauses = String::new();
    for pod in pods.iter().take(PODS_SHOWN) {
        clauses += &format!(
            "; pod {}: {}{}",
            pod.name,
            pod.trouble,
            last_warning(cluster, &address.namespace, &pod.uid).await
        );
    }
    if pods.len() > PODS_SHOWN {
        clauses += &format!("; and {} more pods", pods.len() - PODS_SHOWN);
    }
    // A controller that can't create its pods says why in an event of its own.
    if pods.is_empty() && (runs_pods || address.kind.is(POD)) {
        clauses += &last_warning(cluster, &address.namespace, object.uid()).await;
    }
    clauses
}

async fn last_warning(cluster: &Cluster, namespace: &str, uid: &str) -> String {
    let about = Filter::Fields(format!("involvedObject.uid={uid},type=Warning"));
    let listed = cluster
        .list(EVENT, namespace, &about)
        .await
        .unwrap_or_default();
    let Some(last) = listed.iter().flat_map(typed::<Event>).max_by_key(last_seen) else {
        return String::new();
    };
    format!(
        " (last warning: {}: {})",
        last.reason.unwrap_or_default(),
        last.message.unwrap_or_default().trim()
    )
}

fn last_seen(event: &Event) -> Option<Time> {
    let in_series = event
        .series
        .as_ref()
        .and_then(|series| series.last_observed_time.as_ref());
    let precise = in_series
        .into_iter()
        .chain(&event.event_time)
        .map(|time| Time(time.0.as_second()));
    let coarse = event
        .last_timestamp
        .iter()
        .chain(&event.metadata.creation_timestamp)
        .map(Time::from);
    precise.chain(coarse).max()
}
