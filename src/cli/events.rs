//! The Events of a run: on what it has changed, and on its own pod if it has one.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::pod::{self, cut};
use crate::clock::Time;
use crate::cluster::Cluster;
use crate::digest::{fingerprint, hex, random};
use crate::lifecycle::{ComponentReport, Report};
use crate::objects::kind::{EVENT, SECRET};
use crate::objects::{Address, Subject};
use crate::prose::first_few;

const LONGEST_MESSAGE: usize = 1024;
const MOST_EVENTS: usize = 40;
/// With the Leases released alongside, a run still ends within two seconds of SIGTERM.
const TIME_LIMIT: Duration = Duration::from_millis(600);

struct Event {
    subject: Subject,
    is_warning: bool,
    reason: &'static str,
    message: String,
}

/// They only add detail, so a failure is none of the run's.
pub(super) async fn send(cluster: &Cluster, ambient_namespace: &str, report: &Report) {
    let own_pod = pod::subject(ambient_namespace);
    let mut events = Vec::new();
    if let Some(error) = &report.error {
        let failed = report
            .components
            .iter()
            .find(|component| !component.is_healthy());
        for subject in own_pod
            .iter()
            .chain(failed.and_then(|component| component.subject.as_ref()))
        {
            events.push(Event {
                subject: subject.clone(),
                is_warning: true,
                reason: "Failed",
                message: error.clone(),
            });
        }
    }
    for component in &report.components {
        events.extend(summary_and_warnings(component, own_pod.as_ref()));
    }
    for change in report
        .components
        .iter()
        .flat_map(|component| &component.changes)
    {
        events.extend(change.about.clone().map(|subject| Event {
            subject,
            is_warning: false,
            reason: change.reason,
            message: change.to_string(),
        }));
    }
    // Past the limit, a restart tells more than one more Secret does.
    events.sort_by_key(|event| !event.is_warning && event.subject.kind == SECRET.kind);
    let cluster = cluster.briefly();
    let sending = events
        .iter()
        .take(MOST_EVENTS)
        .map(|event| create(&cluster, event));
    let _ = tokio::time::timeout(TIME_LIMIT, join_all(sending)).await;
}

fn summary_and_warnings(component: &ComponentReport, own_pod: Option<&Subject>) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(pod) = own_pod.filter(|_| !component.changes.is_empty()) {
        let changes = first_few(component.changes.iter().map(ToString::to_string).collect());
        events.push(Event {
            subject: pod.clone(),
            is_warning: false,
            reason: "Changed",
            message: format!("{}: {changes}", component.name),
        });
    }
    if let Some(subject) = component.subject.as_ref().or(own_pod) {
        for warning in &component.warnings {
            events.push(Event {
                subject: subject.clone(),
                is_warning: true,
                reason: "Warning",
                message: warning.clone(),
            });
        }
    }
    events
}

/// A warning has the same name in each run, so it stands once for as long as the cluster keeps Events.
async fn create(cluster: &Cluster, event: &Event) {
    let subject = &event.subject;
    let suffix = if event.reason == "Warning" {
        fingerprint([&event.message])
    } else {
        hex(&random::<8>())
    };
    let name = format!(
        "{}.{suffix}",
        cut(&subject.name, 200).trim_end_matches(['-', '.'])
    );
    let now = Time::now();
    let object = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": name},
        "involvedObject": subject,
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason, "message": cut(&event.message, LONGEST_MESSAGE),
        "source": {"component": "keystrap"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
    });
    if let Err(failure) = cluster
        .create(&Address::new(EVENT, &subject.namespace, &name), &object)
        .await
    {
        tracing::debug!("no event: {failure}");
    }
}
