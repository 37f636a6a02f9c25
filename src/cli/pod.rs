//! The pod that a run may be in, and its termination message.

use std::io::Write;

use super::table;
use crate::lifecycle::Report;
use crate::objects::kind::POD;
use crate::objects::{Address, Subject};

/// The kubelet keeps only the end of a longer message, and the cause stands first.
const LONGEST_TERMINATION_MESSAGE: usize = 4096;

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

/// None outside a pod.
pub(super) fn subject(ambient_namespace: &str) -> Option<Subject> {
    variable("KUBERNETES_SERVICE_HOST")?;
    let host_name = || {
        rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned()
    };
    let name = variable("POD_NAME")
        .or_else(|| variable("HOSTNAME"))
        .unwrap_or_else(host_name);
    let namespace = variable("POD_NAMESPACE").unwrap_or_else(|| ambient_namespace.to_owned());
    Some(Subject::new(
        &Address::new(POD, &namespace, &name),
        &variable("POD_UID").unwrap_or_default(),
    ))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
