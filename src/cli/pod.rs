//! What a run in a pod leaves for `kubectl describe`: its termination message and Events.

use std::io::Write;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use super::table;
use crate::clock::Time;
use crate::cluster::Cluster;
use crate::digest::{hex, random};
use crate::lifecycle::Report;
use crate::objects::Address;
use crate::objects::kind::EVENT;
use crate::prose::first_few;

/// The kubelet keeps only the end of a longer message, and the cause stands first.
const LONGEST_TERMINATION_MESSAGE: usize = 4096;
const LONGEST_EVENT: usize = 1024;
/// With the Leases released alongside, a run still ends within two seconds of SIGTERM.
const TIME_FOR_EVENTS: Duration = Duration::from_millis(600);

pub(super) fn write_termination_message(report: &Report) {
    let stated = variable("KEYSTRAP_TERMINATION_LOG");
    let path = stated.as_deref().unwrap_or("/dev/termination-log");
    let Ok(mut file) = std::fs::File::options()
        .write(true)
        .truncate(true)
        .create(stated.is_some())
        .open(path)
    else {
        return;
    };
    let verdict = if report.components.is_empty() {
        None
    } else {
        Some(table::verdict(report))
    };
    let components = report
        .components
        .iter()
        .filter(|component| component.is_healthy())
        .map(|component| format!("{}: {}", component.name, component.summary()));
    let message = report
        .error
        .iter()
        .cloned()
        .chain(verdict)
        .chain(components)
        .collect::<Vec<String>>()
        .join("\n");
    // The run's outcome doesn't depend on it.
    let _ = file.write_all(cut(&message, LONGEST_TERMINATION_MESSAGE).as_bytes());
}

/// One Event for each component that changed something, and one for a failure, about this pod.
pub(super) async fn send_events(cluster: &Cluster, ambient_namespace: &str, report: &Report) {
    let host_name = || {
        Some(
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
        )
    };
    let Some(pod) = variable("KUBERNETES_SERVICE_HOST").and_then(|_| {
        variable("POD_NAME")
            .or_else(|| variable("HOSTNAME"))
            .or_else(host_name)
    }) else {
        return;
    };
    let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| ambient_namespace.to_owned());
    let changed = report
        .components
        .iter()
        .filter(|component| !component.changes.is_empty());
    let changed = changed.map(|component| {
        (
            "Normal",
            "Changed",
            format!(
                "{}: {}",
                component.name,
                first_few(component.changes.iter().map(ToString::to_string).collect())
            ),
        )
    });
    let cluster = cluster.briefly();
    let now = Time::now();
    let send = async |(kind, reason, message): (&str, &str, String)| {
        let address = Address::new(
            EVENT,
            &namespace,
            &format!(
                "{}.{}",
                cut(&pod, 200).trim_end_matches(['-', '.']),
                hex(&random::<8>())
            ),
        );
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": address.name},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": pod, "uid": variable("POD_UID")},
            "type": kind, "reason": reason, "message": cut(&message, LONGEST_EVENT),
            "source": {"component": "keystrap"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        if let Err(failure) = cluster.create(&address, &event).await {
            tracing::debug!("no event: {failure}");
        }
    };
    let failed = report
        .error
        .iter()
        .map(|error| ("Warning", "Failed", error.clone()));
    let _ = tokio::time::timeout(TIME_FOR_EVENTS, join_all(changed.chain(failed).map(send))).await;
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
